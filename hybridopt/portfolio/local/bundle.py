"""A proximal bundle method with a variable metric (Kiwiel 1990; Lukšan and Vlček 1998).

Penalties, absolute errors and maxima put the minimum where smooth pieces of f meet, and a quasi-Newton
search stalls there. This method keeps a cutting plane of each piece, and minimizes their maximum.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.numerics.bfgs_update import update_hessian
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.cutting_planes import BundleStep, CuttingPlanes
from hybridopt.numerics.tolerances import compute_value_scale, compute_value_tolerance
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch
from hybridopt.portfolio.local.scaled_sampler import Iterate


@dataclass(frozen=True)
class BundleConstants:
    """Empirical values. An agreement is the ratio of the actual to the predicted reduction."""

    max_dimension: int = 100
    evaluation_limit: int = 250  # per variable
    initial_perturbation: float = 1e-5
    initial_step: float = 0.05
    difference_step_ratio: float = 1e-4  # to the step, so that a difference stays on one smooth piece
    # Beside a stiff penalty, only a shorter difference stays on its piece, although it loses more digits.
    min_stiff_slope_ratio: float = 1e3  # of the steepest plane so far to the flattest
    stiff_difference_step_ratio: float = 1e-7
    serious_step_agreement: float = 0.01  # m_L in Kiwiel, who has 0.1
    good_step_agreement: float = 0.6  # m_R in Kiwiel, who has 0.5
    min_proximal_fraction: float = 0.1  # of the predicted reduction, from which the metric limits the step
    metric_factor: float = 4.0
    min_curvature_ratio: float = 0.2  # of one BFGS update
    max_curvature_ratio: float = 15.0
    ridge: float = 1e-6  # of the mean curvature per update; gradients of different pieces make B singular
    min_jump_ratio: float = 1e6  # of an increase of f to the predicted reduction
    relative_tolerance: float = 1e-12
    min_progress_ratio: float = 0.1  # of the latest reductions to the gap to the run's best value
    stagnation_tolerance: float = 1e-10


CONSTANTS = BundleConstants()


def is_bundle_applicable(context: SolverContext, axes: BoolArray) -> bool:
    """Return whether very short finite differences along `axes` give subgradients."""
    return bool(not context.noise_level and context.d <= CONSTANTS.max_dimension and axes.any())


class BundleSearch(ABC):
    """Continues another search along `axes`, in its coordinates and its value scale."""

    def __init__(
        self,
        context: SolverContext,
        start: Iterate,
        axes: BoolArray,
        axis_scales: FloatArray,
        value_scale: float,
        initial_value: float,
    ) -> None:
        self.context, self.current, self.axes = context, start, axes
        self._axis_scales, self._value_scale, self._initial_value = axis_scales, value_scale, initial_value
        self.has_converged = False
        self.jump_height = 0.0  # of f, at the latest step that has failed or crossed a discontinuity
        self.B = np.diag(axis_scales**-2.0)  # the metric
        self.planes = CuttingPlanes(context.d, start.F.size)

    @property
    def f(self) -> float:
        """The merit of the iterate."""
        return self.planes.compute_merit(self.current.F)

    def run(self) -> Search[None]:
        """Run until convergence, stagnation or the evaluation limit."""
        context, planes, d = self.context, self.planes, self.context.d
        evaluation_limit = context.evaluation_count + CONSTANTS.evaluation_limit * d
        # The other search has ended at a nonsmooth point, where differences mix the pieces.
        p = CONSTANTS.initial_perturbation * self._axis_scales * context.rng.standard_normal(d) * self.axes
        self.current = yield from self._evaluate_step(p)
        J = yield from self._add_planes(self.current, 1.0)
        if not 0 < (norm := np.linalg.norm(J[0] * self._axis_scales)) < np.inf:
            return
        self.B *= norm / CONSTANTS.initial_step
        planes.predicted_reduction = float(CONSTANTS.initial_step * norm)
        trajectory, null_step_count, has_planes_at_iterate = [self.current.F], 0, True
        while (
            context.evaluation_count < evaluation_limit
            and null_step_count < 2 * min(d, 20) + 6
            and not self._has_stagnated(trajectory)
        ):
            errors = self._compute_errors()
            error = errors.min(axis=0) @ np.append(1.0, planes.penalty_weights)
            if not has_planes_at_iterate and error > 0.5 * planes.predicted_reduction:
                yield from self._add_planes(self.current, np.abs(p).max())
                errors = self._compute_errors()
            _, u, F = self.current
            if (
                step := planes.solve_subproblem(errors, F, self.B, -u * self.axes, (1 - u) * self.axes)
            ) is None:
                return
            if planes.predicted_reduction < self._compute_tolerance(CONSTANTS.relative_tolerance):
                self.has_converged = True
                return
            trial = yield from self._evaluate_step(p := step.p)
            has_planes = yield from self._update_model(step, trial)
            null_step_count += 1
            if planes.compute_merit(trial.F) < self.f:
                self.current, null_step_count, has_planes_at_iterate = trial, 0, has_planes
            trajectory.append(self.current.F)

    @abstractmethod
    def _evaluate_point(self, u: FloatArray) -> Search[Iterate]: ...

    @abstractmethod
    def _estimate_jacobian(self, iterate: Iterate, step_length: float) -> Search[FloatArray]:
        """Return it for the smooth pieces that contain this point."""

    def _update_model(self, step: BundleStep, trial: Iterate) -> Search[bool]:
        """Adapt the metric to the step's agreement. Return whether planes were added at the trial point."""
        planes, p, predicted_reduction = self.planes, step.p, self.planes.predicted_reduction
        increase = planes.compute_merit(trial.F) - self.f
        agreement = -increase / predicted_reduction
        proximal_fraction = float(p @ self.B @ p) / predicted_reduction
        if agreement < -CONSTANTS.min_jump_ratio:
            self.jump_height = increase
        if increase == np.inf:
            self.B *= CONSTANTS.metric_factor
        elif agreement < CONSTANTS.serious_step_agreement:
            J = yield from self._add_planes(trial, np.abs(p).max())
            self._update_metric(p, step.coefficients @ J - step.aggregate_subgradient)
            predicted_values = self.current.F + J @ p - self._compute_errors()[-1]
            if planes.compute_merit(predicted_values) - self.f < -0.5 * predicted_reduction:
                # A function is concave, so the new planes do not cut off the step.
                self.B *= 2 / min(max(proximal_fraction, CONSTANTS.min_proximal_fraction), 1.0)
            return True
        elif (
            agreement > CONSTANTS.good_step_agreement and proximal_fraction > CONSTANTS.min_proximal_fraction
        ):
            self.B /= CONSTANTS.metric_factor
        return False

    def _compute_tolerance(self, relative_tolerance: float) -> float:
        tolerance = relative_tolerance * compute_value_scale(self.f, self._initial_value - self.f)
        return max(tolerance, compute_value_tolerance(self.f, self.context.options.tolerance), TINY)

    def _has_stagnated(self, trajectory: list[FloatArray]) -> bool:
        context, window = self.context, min(self.context.d, 20) + 5
        # Its own differences and its start may lie slightly below the iterate, which is no reason to end.
        if len(trajectory) > window and context.search_best_index != context.best:
            gap = self.f - context.lowest / self._value_scale
            if self.planes.compute_merit(trajectory[-window]) - self.f < CONSTANTS.min_progress_ratio * gap:
                return True
        if len(trajectory) <= 3 * window:
            return False
        reduction = self.planes.compute_merit(trajectory[-3 * window]) - self.f
        return reduction < self._compute_tolerance(CONSTANTS.stagnation_tolerance)

    def _evaluate_step(self, p: FloatArray) -> Search[Iterate]:
        return self._evaluate_point((self.current.u + p).clip(0.0, 1.0))

    def _add_planes(self, iterate: Iterate, step_length: float) -> Search[FloatArray]:
        J = yield from self._estimate_jacobian(iterate, step_length)
        self.planes.add_point(iterate.u, iterate.F, J)
        return J

    def _compute_errors(self) -> FloatArray:
        return self.planes.compute_errors(self.current.u, self.current.F, self.B)

    def _update_metric(self, s: FloatArray, y: FloatArray) -> None:
        """Apply a BFGS update, damped so that the curvature along s changes by a limited factor."""
        Bs = self.B @ s
        sBs, sy = s @ Bs, s @ y
        if sBs > 0 and sy != sBs and np.isfinite(sy):
            curvature = min(max(sy, CONSTANTS.min_curvature_ratio * sBs), CONSTANTS.max_curvature_ratio * sBs)
            y = Bs + (y - Bs) * (curvature - sBs) / (sy - sBs)
            self.B = update_hessian(self.B, s, y, 0.0)
            squares = self._axis_scales**2
            self.B.flat[:: s.size + 1] += CONSTANTS.ridge * (self.B.diagonal() @ squares) / s.size / squares


class UnconstrainedBundleSearch(BundleSearch):
    """Continues a quasi-Newton search along its smooth axes."""

    def __init__(self, start: QuasiNewtonSearch) -> None:
        model, iterate = start.models[0], Iterate(start.index, start.u, np.array([start.f]))
        initial_value = start.trajectory[0][1]
        super().__init__(
            start.context, iterate, start.smooth_axes, model.slopes, start.value_scale, initial_value
        )
        self._estimator = start.gradient_estimator
        self._slope_norm = float(np.abs(model.g / model.slopes).max())
        self._min_slope, self._max_slope = np.inf, 0.0

    def _evaluate_point(self, u: FloatArray) -> Search[Iterate]:
        points, values = yield from self._estimator.evaluate_points(u[None])
        return Iterate(int(self.context.rows[0]), points[0], values)

    def _estimate_jacobian(self, iterate: Iterate, step_length: float) -> Search[FloatArray]:
        is_stiff = self._max_slope > CONSTANTS.min_stiff_slope_ratio * self._min_slope
        ratio = CONSTANTS.stiff_difference_step_ratio if is_stiff else CONSTANTS.difference_step_ratio
        subgradient = yield from self._estimator.estimate_subgradient(
            iterate.u,
            float(iterate.F[0]),
            iterate.archive_index,
            ratio * step_length,
            self._slope_norm,
            self.axes,
        )
        slope = float(np.linalg.norm(subgradient))
        self._min_slope, self._max_slope = min(self._min_slope, slope), max(self._max_slope, slope)
        return subgradient[None]
