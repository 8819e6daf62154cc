"""The values and Jacobians of f and the constraints, in the scaled units of a constrained local search."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import RankingRequest
from hybridopt.numerics.constants import EPS, HUGE
from hybridopt.numerics.finite_differences import estimate_jacobian, orient_steps
from hybridopt.portfolio.context import Search, SolverContext


@dataclass(frozen=True)
class SamplerConstants:
    """Empirical values. Steps are in the unit cube."""

    relative_difference_step: float = 1e-8
    max_rounding_step: float = 1e-5
    central_step_factor: float = 100.0
    max_central_step: float = 1e-3
    min_resolved_change: float = 100 * EPS  # of f, relative; below it the first Jacobian takes a longer step
    fallback_difference_step: float = 1e-4
    rounded_change: float = 1e4 * EPS  # of f, relative; only a rounded output hides it
    test_step: float = 1e-5  # relative; a Jacobian must predict the changes over it
    max_slope_error: float = 0.01


CONSTANTS = SamplerConstants()


class Iterate(NamedTuple):
    archive_index: int
    u: FloatArray  # in the untransformed unit cube
    F: FloatArray  # f and then the constraints, each divided by its scale


def predicts_changes(J: FloatArray, start: Iterate, end: Iterate) -> bool:
    """Return whether J has a slope of f, and explains each function's finite change between two iterates."""
    s, changes = end.u - start.u, end.F - start.F
    max_errors = CONSTANTS.max_slope_error * (np.sqrt(np.square(J) @ np.square(s)) + np.abs(changes))
    max_errors += CONSTANTS.rounded_change * np.abs(start.F)  # the rounding of an offset is no roughness
    return bool(J[0].any() and not (np.abs(changes - J @ s) > max_errors).any())


class ScaledSampler:
    """Each function is divided by the largest entry of its first gradient."""

    def __init__(self, context: SolverContext) -> None:
        self.context, self.scales = context, np.ones(1 + context.archive.constraint_count)
        self.use_central_differences = False
        self.stencil = 0.0  # the minimum step of a finite difference, during implicit filtering
        self.max_difference_step = math.inf  # keeps a difference on one smooth piece of a function
        self._is_rounded = False  # whether the first differences were 0 although f has a slope
        self._is_undefined = np.zeros(context.d, dtype=bool)  # the axes along which f failed on both sides

    def get_iterate(self, index: int) -> Iterate:
        archive = self.context.archive
        F = np.append(archive.values[index], np.maximum(archive.constraints[index], -HUGE)) / self.scales
        return Iterate(index, self.context.region.encode(archive.x[index]), F)

    def evaluate_points(self, points: FloatArray) -> Search[list[Iterate]]:
        yield self.context.transform.apply(points)
        return [self.get_iterate(index) for index in self.context.rows.tolist()]

    def is_feasible(self, iterate: Iterate) -> bool:
        return bool((iterate.F[1:] * self.scales[1:] <= self.context.ranking.constraint_tolerances).all())

    def compute_integer_spacing(self, iterate: Iterate) -> FloatArray:
        return self.context.region.compute_integer_spacing(self.context.archive.x[iterate.archive_index])

    def set_scales(self, F: FloatArray, J: FloatArray) -> FloatArray:
        """Take them from the first values and Jacobian, and return that Jacobian in the new units."""
        slopes = np.abs(J).max(axis=1)
        self.scales = np.where(slopes > 0, slopes, np.abs(F) + (F == 0))
        return J / self.scales[:, None]

    def convert_jacobian(self, iterate: Iterate, J: FloatArray) -> FloatArray:
        """Return it in the user's units, with NaN along an axis that had no finite difference."""
        return np.where(self._is_undefined, np.nan, J) * self.scales[:, None] / self._compute_widths(iterate)

    def convert_hessian(self, iterate: Iterate, H: FloatArray) -> FloatArray:
        """Return that of f or the Lagrangian in the user's units."""
        widths = self._compute_widths(iterate)
        return H * self.scales[0] / np.outer(widths, widths)

    def complete_jacobian(
        self, iterate: Iterate, J: FloatArray, curvatures: FloatArray | None
    ) -> Search[FloatArray]:
        """Fill in exact derivatives, and differences where J has NaN. The first call has no `curvatures`."""
        context = self.context
        if context.has_gradient and not self.stencil:
            gradient, jacobian, _ = yield from context.request_derivatives(iterate.archive_index)
            exact = gradient[None] if jacobian is None else np.vstack([gradient, jacobian])
            exact = exact[:, context.space.free_indices] * self._compute_widths(iterate)
            J[: len(exact)] = exact / self.scales[: len(exact), None] * ~context.space.is_categorical
        if (missing_axes := np.flatnonzero(~np.isfinite(J).all(axis=0))).size:
            differences = yield from self._compute_differences(iterate, missing_axes, curvatures)
            J[:, missing_axes] = np.where(np.isfinite(J[:, missing_axes]), J[:, missing_axes], differences)
        return J

    def detect_roughness(self, iterate: Iterate, J: FloatArray) -> Search[bool]:
        """Return whether jitter or rounded values spoil the differences in J. This takes one evaluation."""
        context = self.context
        if context.has_gradient or context.space.is_discrete.all():
            return False
        if self._is_rounded:
            return True
        s = CONSTANTS.test_step * np.sqrt(context.region.compute_magnitudes(iterate.u, 0.01, 1e3))
        s = orient_steps(iterate.u, s * np.linspace(0.5, 1.0, s.size)) * ~context.space.is_discrete
        (trial,) = yield from self.evaluate_points((iterate.u + s)[None])
        return not predicts_changes(J, iterate, trial)

    def update_tolerances(self, iterate: Iterate, J: FloatArray) -> Search[None]:
        """A Jacobian of the search that holds the best point sets the feasibility tolerances."""
        context, index = self.context, iterate.archive_index
        if (
            context.has_constraints
            and context.best in (index, context.search_best_index)
            and not self.stencil
        ):
            jacobian = J[1:] * self.scales[1:, None] / self._compute_widths(iterate)
            is_resolved = (
                context.region.compute_magnitudes(iterate.u, 0.0) > CONSTANTS.relative_difference_step
            )
            request = RankingRequest(linearization=(index, jacobian), resolved_axes=is_resolved)
            yield from context.request_ranking_update(request)

    def _compute_widths(self, iterate: Iterate) -> FloatArray:
        """Return the derivative of each variable by its coordinate in the unit cube."""
        return self.context.region.compute_slopes(self.context.archive.x[iterate.archive_index])

    def _compute_differences(
        self, iterate: Iterate, axes: IntArray, curvatures: FloatArray | None
    ) -> Search[FloatArray]:
        u, F = iterate.u, iterate.F
        magnitudes = self.context.region.compute_magnitudes(u, 0.01, 1e3)
        h = CONSTANTS.relative_difference_step * np.sqrt(magnitudes)
        if curvatures is not None:  # long enough to exceed the rounding error of f
            rounding_step = np.sqrt(EPS * abs(F[0]) / curvatures)
            h = np.maximum(
                h, np.minimum(rounding_step, max(CONSTANTS.max_rounding_step, np.sqrt(EPS * abs(F[0]))))
            )
        h = np.minimum(h, self.max_difference_step)
        if self.use_central_differences:
            h = np.minimum(h * CONSTANTS.central_step_factor, np.maximum(h, CONSTANTS.max_central_step))
        h = np.maximum(h, np.maximum(self.compute_integer_spacing(iterate), self.stencil))
        estimate = yield from estimate_jacobian(
            self._evaluate_as_matrix, u, F, axes, orient_steps(u, h)[axes], self.use_central_differences
        )
        is_first = curvatures is None and self.context.has_constraints
        if is_first and np.abs(estimate.changes[0]).max() < CONSTANTS.min_resolved_change * abs(F[0]):
            # With constraints, an offset of f is a more probable cause than a stationary point.
            long_steps = orient_steps(u, np.maximum(h, CONSTANTS.fallback_difference_step))[axes]
            estimate = yield from estimate_jacobian(self._evaluate_as_matrix, u, F, axes, long_steps, True)
            expected_change = np.abs(estimate.J[0] * h[axes]).max()
            self._is_rounded = expected_change > CONSTANTS.rounded_change * abs(F[0])
        is_finite = np.isfinite(estimate.J)
        self._is_undefined[axes] = ~is_finite[0]
        return np.where(is_finite, estimate.J, 0.0)

    def _evaluate_as_matrix(self, points: FloatArray) -> Search[tuple[FloatArray, FloatArray]]:
        iterates = yield from self.evaluate_points(points)
        values = np.array([iterate.F for iterate in iterates])
        values[values[:, 0] == np.inf] = np.nan  # the constraint values of a failed point are unreliable
        return np.array([iterate.u for iterate in iterates]), values
