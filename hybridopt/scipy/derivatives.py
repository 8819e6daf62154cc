"""The gradient, the constraints' Jacobian and the inverse Hessian at an evaluated point."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import DerivativeRequest, Requests
from hybridopt.numerics.axis_scan import run_sampler
from hybridopt.numerics.conjugate_basis import ConjugateBasis, measure_conjugate_basis
from hybridopt.portfolio.search_state import SearchState, VerifiedMinimum
from hybridopt.scheduling.coordinates import evaluate_coordinates
from hybridopt.scipy.axis_differences import AxisDifferences

POLISH_PHASE = "polish"
MIN_EVALUATIONS_PER_AXIS = 4  # two step sizes


@dataclass(frozen=True)
class DerivativeConstants:
    first_relative_step: float = 1e-5  # of a variable's scale; finer structure of f counts as jitter
    max_relative_step: float = 0.25  # of the search region's width
    min_relative_scale: float = 1e-3  # of a variable's magnitude, or of the region's width
    zero_tolerance: float = 1e-6  # of the region's width
    max_hessian_dimension: int = 50  # without a gradient, d variables take about d² evaluations
    hessian_step_factors: tuple[float, ...] = (1.0, 1 / 3, 1 / 9, 1 / 27)  # tried in this order
    noisy_hessian_step_factors: tuple[float, ...] = (1.0, 3.0, 9.0, 1 / 3)  # likewise, below the next ratio
    min_hessian_signal_to_noise: float = 300.0
    signal_to_noise: float = 1e4  # of a second difference at the first of those steps
    min_extrapolation_signal_to_noise: float = 1e3
    min_step_fraction: float = 1 / 16  # of the step at which an axis was resolved
    target_hessian_error: float = 0.02  # between the curvatures at two step sizes
    max_hessian_error: float = 0.3
    flat_curvature_fraction: float = 1e-3  # of its axis's second difference, along a flat direction
    min_relative_curvature: float = 1e-12  # stands for a curvature that is not positive


CONSTANTS = DerivativeConstants()


def estimate_hessian_cost(state: SearchState) -> int:
    """Return the evaluations that one measurement of the Hessian adds to those of the gradient."""
    d = state.space.dimension
    if state.problem.gradient_source:
        return MIN_EVALUATIONS_PER_AXIS * d
    return d * (d + 5) if d <= CONSTANTS.max_hessian_dimension else 0


class PointDerivatives:
    """Derivatives by the free variables. An entry is NaN until measured, and for an integer variable."""

    def __init__(self, state: SearchState, index: int) -> None:
        space, d = state.space, state.space.dimension
        self._state, self.index = state, index
        self.x = state.archive.x[index, space.free_indices]
        self.low, self.high = space.low[space.free_indices], space.high[space.free_indices]
        self._widths = state.region.compute_slopes(state.archive.x[index])
        self._step_scales = self._compute_scales()
        self.scales = np.minimum(np.maximum(self._step_scales, np.abs(self.x)), self._widths)
        self.gradient, self.gradient_error = np.full(d, np.nan), np.full(d, np.nan)
        self.jacobian = np.full((state.archive.constraint_count, d), np.nan)
        self.inverse_hessian = np.full((d, d), np.nan)
        self._axes: list[AxisDifferences] = []

    def copy_from_minimum(self, minimum: VerifiedMinimum) -> Requests[None]:
        """Take the derivatives that the optimality test has measured, but prefer an exact gradient."""
        self.gradient, self.jacobian = minimum.gradient, minimum.jacobian
        if self._state.problem.gradient_source:
            exact_gradient = yield from self._request_gradient(self.index)
            self.gradient = np.where(np.isfinite(exact_gradient), exact_gradient, self.gradient)

    def measure_gradient(
        self, needs_curvature: bool, needs_jacobian: bool, is_precise: bool
    ) -> Requests[None]:
        """With `needs_curvature`, the step sizes also serve `measure_hessian`."""
        state = self._state
        exact_gradient = np.full(self.x.size, np.nan)
        if state.problem.gradient_source:
            exact_gradient = yield from self._request_gradient(self.index)
        is_exact = np.isfinite(exact_gradient)
        if not is_exact.all() or (needs_jacobian and self.jacobian.size):
            reserved_count = estimate_hessian_cost(state) * needs_curvature
            values = self._get_values(np.array([self.index]))[0]
            for axis in np.flatnonzero(~state.space.is_discrete).tolist():
                differences = self._create_differences(axis, values, of_gradient=False)
                yield from differences.request_points(
                    *self._get_step_limits(axis, reserved_count),
                    slice(None if needs_jacobian else 1),
                    needs_curvature,
                    is_precise,
                )
                slopes, errors = differences.estimate_slopes()
                self.gradient[axis], self.gradient_error[axis] = slopes[0], errors[0]
                self.jacobian[:, axis] = slopes[1:]
                self._axes.append(differences)
        self.gradient[is_exact], self.gradient_error[is_exact] = exact_gradient[is_exact], 0.0

    def measure_hessian(self) -> Requests[None]:
        """Like SciPy's, the inverse is positive definite: it is huge along a direction without a minimum."""
        if not self._axes:
            yield from self._differentiate_gradient()
        elif self.x.size <= CONSTANTS.max_hessian_dimension:
            yield from self._measure_conjugate_curvatures()

    def _compute_scales(self) -> FloatArray:
        """Return a length per variable that changes with its unit: preferably its distance from x0."""
        space, magnitudes = self._state.space, np.abs(self.x)
        fallback = np.maximum(magnitudes, CONSTANTS.min_relative_scale * self._widths)
        if space.x0 is None:
            return np.minimum(fallback, self._widths)
        x0 = space.x0[space.free_indices]
        scales = np.maximum(np.abs(self.x - x0), CONSTANTS.min_relative_scale * magnitudes)
        is_zero = (x0 == 0) & (magnitudes < CONSTANTS.zero_tolerance * self._widths)
        return np.minimum(np.where(is_zero, fallback, scales), self._widths)

    def _get_step_limits(self, axis: int, reserved_count: int = 0) -> tuple[float, float, int]:
        """Return the first step, the longest step, and the number of step sizes that the budget allows."""
        # The engine ends the run at its last evaluation, before this task could use the value.
        remaining_count, axis_count = self._state.counters.remaining_budget - 1, self.x.size - axis
        if remaining_count >= reserved_count + MIN_EVALUATIONS_PER_AXIS * axis_count:
            remaining_count -= reserved_count
        return (
            CONSTANTS.first_relative_step * self._step_scales[axis],
            CONSTANTS.max_relative_step * self._widths[axis],
            remaining_count // (2 * axis_count),
        )

    def _create_differences(self, axis: int, values: FloatArray, of_gradient: bool) -> AxisDifferences:
        evaluate = partial(self._evaluate_axis, axis, of_gradient)
        return AxisDifferences(evaluate, self.x[axis], values, (self.low[axis], self.high[axis]))

    def _differentiate_gradient(self) -> Requests[None]:
        hessian = np.empty_like(self.inverse_hessian)
        for axis in range(self.x.size):
            differences = self._create_differences(axis, self.gradient, of_gradient=True)
            yield from differences.request_points(
                *self._get_step_limits(axis), slice(axis, axis + 1), is_precise=True
            )
            hessian[axis] = differences.estimate_slopes()[0]
        if not np.isfinite(hessian).all():
            return
        # Scaling to a unit diagonal makes the eigenvalues independent of the units of x.
        norms = np.sqrt(np.abs(hessian.diagonal()))
        norms = np.where(norms > 0, norms, 1 / self._widths)
        curvatures, vectors = np.linalg.eigh((hessian + hessian.T) / 2 / norms / norms[:, None])
        directions = vectors.T / norms
        self.inverse_hessian = (
            directions.T / curvatures.clip(min=CONSTANTS.min_relative_curvature) @ directions
        )

    def _measure_conjugate_curvatures(self) -> Requests[None]:
        estimates = [differences.estimate_curvature() for differences in self._axes]
        if None in estimates:
            return
        curvatures, steps, sides, noise_levels = np.array(estimates).T
        noise = noise_levels.max()
        noise_steps = np.sqrt(CONSTANTS.signal_to_noise * noise / np.abs(curvatures))
        yield from self._measure_at_steps(
            curvatures,
            np.fmax(np.fmin(noise_steps, steps), CONSTANTS.min_step_fraction * steps),
            sides,
            noise,
        )
        # The error of a large second difference can hide its coupling to a small one, and pass for noise.
        differences = (curvatures * steps**2)[curvatures > 0]
        if np.isnan(self.inverse_hessian).any() and differences.size > 1:
            equalized_steps = np.fmin(np.sqrt(differences.min() / curvatures), steps)
            yield from self._measure_at_steps(curvatures, equalized_steps, sides, noise_levels.min())

    def _measure_at_steps(
        self, curvatures: FloatArray, steps: FloatArray, sides: FloatArray, noise: float
    ) -> Requests[None]:
        """Set the inverse Hessian, if it passes its check at a multiple of these steps along the axes."""
        is_convex, best_error = curvatures > 0, CONSTANTS.max_hessian_error
        change = np.max(np.abs(curvatures) * steps**2) or 1.0
        flat_part = np.diag(~is_convex * self._widths**2 / (CONSTANTS.min_relative_curvature * change))
        is_noisy = ((curvatures * steps**2)[is_convex] < CONSTANTS.min_hessian_signal_to_noise * noise).any()
        for factor in CONSTANTS.noisy_hessian_step_factors if is_noisy else CONSTANTS.hessian_step_factors:
            scaled_steps = np.minimum(factor * steps, (self.high - self.low) / 4) * is_convex
            basis = ConjugateBasis(
                np.diag(scaled_steps)[is_convex],
                np.zeros(is_convex.sum()),
                (curvatures * scaled_steps**2)[is_convex],
            )
            # The stencils are symmetric, so their center moves away from a bound or a failed region.
            center = np.clip(
                self.x + 2 * sides * scaled_steps, self.low + 2 * scaled_steps, self.high - 2 * scaled_steps
            )
            inverse, error = yield from self._measure_inverse_hessian(center, basis, noise)
            if error < best_error:
                self.inverse_hessian, best_error = inverse + flat_part, error
            if error < CONSTANTS.target_hessian_error:
                return

    def _measure_inverse_hessian(
        self, center: FloatArray, axis_basis: ConjugateBasis, noise: float
    ) -> Requests[tuple[FloatArray, float]]:
        """Return the inverse, and the largest relative error of its model at about half of the step."""
        (value,) = self._get_values(
            (yield from evaluate_coordinates(self._state, center[None], POLISH_PHASE))
        )[:, 0]
        bounds = np.maximum(self.low, center - self._widths), np.minimum(self.high, center + self._widths)

        def evaluate_changes(points: FloatArray) -> Requests[FloatArray]:
            return (yield from self._evaluate_even_part(center, points - center)) - value

        basis = yield from run_sampler(
            measure_conjugate_basis(center, 0.0, axis_basis, bounds), evaluate_changes
        )
        halved_curvatures = 8 * ((yield from self._evaluate_even_part(center, basis.directions / 2)) - value)
        errors = np.abs(halved_curvatures / basis.curvatures - 1)
        # Richardson extrapolation removes the quartic term, but amplifies the noise.
        is_extrapolated = (basis.curvatures > CONSTANTS.min_extrapolation_signal_to_noise * noise) & (
            errors < CONSTANTS.max_hessian_error
        )
        curvatures = np.where(
            is_extrapolated, (4 * halved_curvatures - basis.curvatures) / 3, basis.curvatures
        )
        errors = np.where(is_extrapolated, errors / 4, errors)
        is_resolved = (curvatures > 0) & (errors < CONSTANTS.max_hessian_error)
        is_flat = ~is_resolved & (curvatures < CONSTANTS.flat_curvature_fraction * axis_basis.curvatures)
        curvatures = np.where(is_flat, CONSTANTS.min_relative_curvature * axis_basis.curvatures, curvatures)
        # A flat direction is reported only if no shorter step resolves it.
        errors = np.where(is_flat, CONSTANTS.max_hessian_error / 2, errors)
        if not np.isfinite(halved_curvatures).all():
            errors[:] = math.inf
        # Far beyond the quadratic range, two steps can agree by chance. Conjugacy then fails.
        units = (basis.directions / np.sqrt(curvatures)[:, None])[~is_flat]
        length = np.sqrt(np.median(curvatures[~is_flat]) / 8) if len(units) else 0.0
        length = min(length, float(np.min(self._widths / np.abs(units) / 2, initial=np.inf)))
        changes = (yield from self._evaluate_even_part(center, length * (units[:-1] - units[1:]))) - value
        error = float(np.max([*errors, *np.abs(changes / length**2 - 1)], initial=0.0))
        return basis.directions.T / curvatures @ basis.directions, error

    def _evaluate_even_part(self, center: FloatArray, offsets: FloatArray) -> Requests[FloatArray]:
        """Return the mean of f at center ± offset, which cancels the cubic terms; NaN beyond the budget."""
        if not 0 < 2 * len(offsets) < self._state.counters.remaining_budget:
            return np.full(len(offsets), np.nan)
        indices = yield from evaluate_coordinates(
            self._state, center + np.concatenate([offsets, -offsets]), POLISH_PHASE
        )
        return self._get_values(indices)[:, 0].reshape(2, -1).mean(axis=0)

    def _evaluate_axis(self, axis: int, of_gradient: bool, coordinates: FloatArray) -> Requests[FloatArray]:
        points = np.tile(self.x, (len(coordinates), 1))
        points[:, axis] = coordinates
        indices = yield from evaluate_coordinates(self._state, points, POLISH_PHASE)
        if not of_gradient:
            return self._get_values(indices)
        gradients = np.full(points.shape, np.nan)
        for position in np.flatnonzero(self._state.archive.values[indices] < math.inf):
            gradients[position] = yield from self._request_gradient(int(indices[position]))
        return gradients

    def _request_gradient(self, index: int) -> Requests[FloatArray]:
        return (yield DerivativeRequest(index, self._widths)).gradient[self._state.space.free_indices]

    def _get_values(self, indices: IntArray) -> FloatArray:
        """Return f and the constraint entries, shape (n, 1 + m); NaN at a failed point."""
        archive = self._state.archive
        values = np.column_stack([archive.values[indices], archive.constraints[indices]])
        return np.where(values[:, :1] < math.inf, values, np.nan)
