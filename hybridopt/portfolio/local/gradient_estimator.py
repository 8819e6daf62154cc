"""Gradients from the user's `jac`, or from finite differences with steps adapted to curvature and noise."""

from dataclasses import dataclass

import numpy as np

from hybridopt._utils.jit import defer_compilation, select_value, sliced_range
from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.numerics.axis_scan import run_sampler
from hybridopt.numerics.constants import EPS, TINY
from hybridopt.numerics.finite_differences import estimate_jacobian, orient_steps
from hybridopt.numerics.noise_level import measure_noise_level
from hybridopt.portfolio.context import Search, SolverContext


@dataclass(frozen=True)
class DifferenceConstants:
    """Empirical values. Steps are in the unit cube; a relative step multiplies the point's magnitude."""

    initial_relative_step: float = 1e-7
    min_relative_step: float = 1e-13
    max_step: float = 0.1
    max_noiseless_step: float = 1e-4
    max_local_step: float = 1e-3  # a longer step spans an integer or a plateau
    # Multiplies sqrt(noise / curvature). Gill, Murray and Wright (1981, section 8.6) have 2, without the
    # correction for curvature that is applied here.
    step_factor: float = 4.0
    central_step_factor: float = 30.0
    noisy_central_step_factor: float = 3.0
    plateau_threshold: float = 10 * EPS  # of the change of f, relative to f
    plateau_step_factor: float = 1000.0
    plateau_attempt_count: int = 4
    min_noise_change: float = 4.0  # the factor by which a new noise level must differ from the last
    min_subgradient_step: float = 1e-12  # relative
    max_subgradient_step: float = 1e-8
    subgradient_resolution: float = 100.0  # the least change of f, in rounding errors


CONSTANTS = DifferenceConstants()


class GradientEstimator:
    """Works in the untransformed unit cube, on values divided by `value_scale`."""

    def __init__(self, context: SolverContext, value_scale: float) -> None:
        self.context, self.value_scale = context, value_scale
        self.use_central_differences = False
        self.steps = np.zeros(context.d)  # of the latest gradient
        self.noise_level = context.noise_level / value_scale
        self._min_steps = np.zeros(context.d)  # per axis, f was constant over a shorter step
        self._planned_steps: dict[tuple[bytes, float], FloatArray] = {}  # by point and noise level

    def evaluate_points(self, points: FloatArray) -> Search[tuple[FloatArray, FloatArray]]:
        """Return the points as they were evaluated, after rounding, and their values."""
        context = self.context
        values = yield context.transform.apply(points)
        return context.region.encode(context.archive.x[context.rows]), values / self.value_scale

    def estimate_value_error(self, f: float) -> float:
        """Return the error of the value f from rounding and noise."""
        return 2 * EPS * abs(f) + self.noise_level

    def update_noise_level(self, u: FloatArray) -> Search[bool]:
        """Measure it near u. Return whether it has changed so much that the last gradient is outdated."""

        def evaluate_values(points: FloatArray) -> Search[FloatArray]:
            return (yield from self.evaluate_points(points))[1]

        previous, axes = self.noise_level, ~self.context.space.is_discrete
        sampler = measure_noise_level(u, axes, self._compute_magnitudes(u), previous)
        level = yield from run_sampler(sampler, evaluate_values)
        if is_changed := max(level, previous) > CONSTANTS.min_noise_change * min(level, previous):
            self.noise_level, self.use_central_differences = level, False
            self._min_steps[:] = 0.0
        return is_changed

    def request_exact_gradient(self, index: int, axes: BoolArray) -> Search[FloatArray | None]:
        """Return the gradient from `jac`, or None if there is none or it is not finite."""
        context = self.context
        if not context.has_gradient:
            return None
        g = (yield from context.request_derivatives(index)).gradient[context.space.free_indices]
        if not np.isfinite(g).all():
            return None
        return g * context.region.compute_slopes(context.archive.x[index]) / self.value_scale * axes

    def estimate_subgradient(
        self, u: FloatArray, f: float, index: int, step: float, slope_norm: float, axes: BoolArray
    ) -> Search[FloatArray]:
        """Return the gradient along `axes` from `jac`, or by forward differences of about `step`.

        `slope_norm` is the expected largest entry of the gradient, or 0 if it is unknown.
        """
        if (g := (yield from self.request_exact_gradient(index, axes))) is None:
            magnitudes, g = self._compute_magnitudes(u), np.zeros(u.size)
            h = np.clip(
                step, CONSTANTS.min_subgradient_step * magnitudes, CONSTANTS.max_subgradient_step * magnitudes
            )
            if slope_norm:  # the change of f must exceed its rounding error
                rounding_step = CONSTANTS.subgradient_resolution * self.estimate_value_error(f) / slope_norm
                h = np.maximum(h, min(rounding_step, CONSTANTS.max_noiseless_step))
            estimate = yield from estimate_jacobian(
                self._evaluate_as_column, u, f, np.flatnonzero(axes), orient_steps(u, h)[axes]
            )
            g[axes] = estimate.J[0]
        return np.where(np.isfinite(g), g, 0.0)

    def estimate_gradient(
        self, u: FloatArray, f: float, curvatures: FloatArray | None, axes: BoolArray
    ) -> Search[FloatArray]:
        """Return the gradient along `axes`, and 0 elsewhere. `curvatures` is the Hessian's diagonal."""
        h, g = self._planned_steps.get((u.tobytes(), self.noise_level)), np.zeros(u.size)
        self._planned_steps.clear()
        if h is None or self.use_central_differences:
            h = self._select_steps(u, f, curvatures)
        (pending_axes,) = axes.nonzero()
        for attempt in range(CONSTANTS.plateau_attempt_count):
            J, steps, changes, is_two_sided = yield from estimate_jacobian(
                self._evaluate_as_column,
                u,
                f,
                pending_axes,
                orient_steps(u, h)[pending_axes],
                self.use_central_differences,
            )
            slopes, changes, lengths = J[0], changes[0], h[pending_axes]
            if curvatures is not None:
                is_local = lengths < CONSTANTS.max_local_step
                _store_corrected_slopes(
                    g, pending_axes, slopes, steps, changes, is_two_sided, is_local, curvatures
                )
                break
            g[pending_axes] = np.where(np.isfinite(slopes), slopes, 0.0)
            # At the first point, a constant f indicates a plateau or rounded output rather than a minimum.
            threshold = CONSTANTS.plateau_threshold * abs(f)
            is_flat = np.abs(changes) <= threshold
            # Where the rounding of f explains the shorter step's result, the cause is an offset of f.
            is_explained = np.abs(changes) <= CONSTANTS.plateau_step_factor * threshold
            self._min_steps[pending_axes[is_explained & ~is_flat]] = 0.0
            is_flat &= lengths < CONSTANTS.max_step
            if not is_flat.any() or (not g.any() and is_flat.size > 1 and attempt >= 1):
                break
            pending_axes = pending_axes[is_flat]
            longer_steps = np.minimum(h[pending_axes] * CONSTANTS.plateau_step_factor, CONSTANTS.max_step)
            h[pending_axes] = self._min_steps[pending_axes] = longer_steps
        self.steps = h
        return g

    def plan_gradient(
        self, point: FloatArray, f: float, curvatures: FloatArray, axes: BoolArray
    ) -> FloatArray:
        """Return the forward differences that `estimate_gradient` will request at an unevaluated point."""
        region, transform = self.context.region, self.context.transform
        u = region.encode(region.decode(transform.invert(transform.apply(point[None]))))[0]
        h = self._planned_steps[u.tobytes(), self.noise_level] = self._select_steps(u, f, curvatures)
        return (u + np.diag(orient_steps(u, h)))[axes]

    def _select_steps(self, u: FloatArray, f: float, curvatures: FloatArray | None) -> FloatArray:
        context, magnitudes = self.context, self._compute_magnitudes(u)
        if curvatures is None:
            noise_step = np.sqrt(self.noise_level / (abs(f) + self.noise_level + TINY))
            h = np.maximum(CONSTANTS.initial_relative_step * magnitudes.clip(0.01, 1.0), noise_step)
        else:
            factor = 1.0
            if self.use_central_differences:
                factor = (
                    CONSTANTS.noisy_central_step_factor if self.noise_level else CONSTANTS.central_step_factor
                )
            h = _balance_errors(
                curvatures,
                magnitudes,
                abs(f),
                self.estimate_value_error(f),
                factor * CONSTANTS.step_factor,
                CONSTANTS.max_step if self.noise_level else CONSTANTS.max_noiseless_step,
            )
        _clip_steps(h, magnitudes, CONSTANTS.min_relative_step, self._min_steps, CONSTANTS.max_step)
        if context.space.is_discrete.any():
            spacing = context.compute_integer_spacing(context.transform.apply(u))
            h = np.maximum(h, spacing * context.transform.compute_slopes(u))
        return h

    def _compute_magnitudes(self, u: FloatArray) -> FloatArray:
        """Return the magnitudes that the rounding errors of the point's coordinates are relative to."""
        return _compute_rounding_magnitudes(u, self.context.region.zero_position)

    def _evaluate_as_column(self, points: FloatArray) -> Search[tuple[FloatArray, FloatArray]]:
        points, values = yield from self.evaluate_points(points)
        return points, values[:, None]


@defer_compilation()
def _compute_rounding_magnitudes(u: FloatArray, zero_position: FloatArray) -> FloatArray:
    magnitudes = np.empty(u.size)
    for i in sliced_range(u.size):
        magnitudes[i] = np.maximum(np.minimum(np.abs(u[i] - zero_position[i]), 1e3), u[i]) + 1e-7
    return magnitudes


@defer_compilation()
def _balance_errors(
    curvatures: FloatArray,
    magnitudes: FloatArray,
    value_magnitude: float,
    value_error: float,
    factor: float,
    max_step: float,
) -> FloatArray:
    """Return steps that balance truncation against rounding, of f and of the terms that cancel inside it."""
    h = np.empty(curvatures.size)
    for i in sliced_range(h.size):
        error = value_error + EPS * np.sqrt(value_magnitude * curvatures[i]) * magnitudes[i]
        h[i] = np.minimum(factor * np.sqrt(error / curvatures[i]), max_step)
    return h


@defer_compilation()
def _clip_steps(
    h: FloatArray, magnitudes: FloatArray, min_relative_step: float, min_steps: FloatArray, max_step: float
) -> None:
    for i in sliced_range(h.size):
        h[i] = np.minimum(np.fmax(np.fmax(h[i], min_relative_step * magnitudes[i]), min_steps[i]), max_step)


@defer_compilation()
def _store_corrected_slopes(
    g: FloatArray,
    axes: IntArray,
    slopes: FloatArray,
    steps: FloatArray,
    changes: FloatArray,
    is_two_sided: BoolArray,
    is_local: BoolArray,
    curvatures: FloatArray,
) -> None:
    """Subtract the truncation error of each forward difference. A slope that is not finite counts as 0."""
    for i in sliced_range(axes.size):
        error = 0.5 * curvatures[axes[i]] * steps[i] * is_local[i]
        slope = slopes[i] - select_value(is_two_sided[i] | (changes[i] == 0), 0.0, error)
        g[axes[i]] = select_value(np.isfinite(slope), slope, 0.0)
