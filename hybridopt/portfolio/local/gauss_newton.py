"""A derivative-free Gauss-Newton trust-region search.

A finite-difference Jacobian starts a model of the residuals, which every trial step then refines at no
cost. The Jacobian is renewed only when the steps stop being efficient. The search works in the variables' own
coordinates, scaled by their magnitudes, so it depends neither on the region's width nor on its limits.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import EPS, TINY
from hybridopt.numerics.finite_differences import estimate_jacobian
from hybridopt.numerics.secant_model import SecantModel, Secants
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.fit_findings import MeasuredJacobian, is_rounding_error
from hybridopt.portfolio.local.quasi_newton import TerminationReason
from hybridopt.portfolio.local.residual_sampler import (
    append_constraints,
    measure_jacobian,
    request_output_jacobian,
    request_output_rows,
    request_residuals,
)

MAX_COORDINATE = 1e100


@dataclass(frozen=True)
class GaussNewtonConstants:
    """Set by sweeps on generated fits. Lengths are relative to the variables' scales."""

    relative_difference_step: float = 1e-7
    forward_difference_error: float = 1e-5  # relative; assumed where the search converges on them
    zero_scale: float = 0.125  # of the region's width: the first scale of a variable that is 0
    negligible_magnitude: float = 1e-12  # of a variable, relative to the region's width
    scale_decay: float = 0.5
    min_scale_factor: float = 1e-12
    # Trust region
    initial_radius: float = 0.4  # per square root of the dimension, as is the next
    max_radius: float = 10.0
    min_failed_step: float = 1e-6  # a shorter step that fails on a new Jacobian ends the search
    poor_agreement: float = 0.1  # of the actual with the predicted reduction
    good_agreement: float = 0.7
    exact_agreement_tolerance: float = 0.05
    shrink_factor: float = 0.5
    repeated_shrink_factor: float = 0.2
    growth_factor: float = 2.0
    exact_growth_factor: float = 4.0
    # The model's data
    jacobian_count: int = 2
    extra_secant_count: int = 4  # beyond one per variable
    max_value_growth: float = 1e4  # a trial whose f has grown by more says nothing about the center
    max_model_size: int = 10**5  # entries of the Jacobian, beyond which the model keeps only the latest data
    # Renewal of the Jacobian
    base_failure_limit: float = 1.5
    failure_limit_per_dimension: float = 0.4
    success_credit: float = 0.5  # the failures that a successful step cancels
    min_efficiency: float = 0.003  # of a step, relative to the mean since the latest Jacobian
    max_steps_per_dimension: int = 3
    # Termination
    min_relative_tolerance: float = 1e-11
    jitter_tolerance: float = (
        0.01  # of the jitter of f; the model locates a minimum far better than values do
    )
    convergence_factor: float = 1e3  # the predicted reduction at a minimum, in tolerances
    max_relative_margin: float = 1.0  # above the best value, within which a minimum is of interest
    min_prediction_ratio: float = 0.1  # of the predicted reduction to the gap to that margin
    min_progress_ratio: float = 0.07  # of the window's reduction to the gap to the best value
    progress_window: int = 2  # Jacobians
    max_trailing_jacobian_count: int = 12  # of a search within the margin
    basin_radius: float = 0.05  # around an earlier minimum


CONSTANTS = GaussNewtonConstants()


class Linearization(NamedTuple):
    """In axis coordinates."""

    x: FloatArray
    r: FloatArray
    J: FloatArray
    constraint_jacobian: FloatArray


class Step(NamedTuple):
    point: FloatArray
    length: float
    predicted_reduction: float


class GaussNewtonSearch:
    """The point `x` is in axis coordinates. Categorical variables stay fixed."""

    def __init__(self, context: SolverContext, index: int) -> None:
        assert context.loss
        self.context, self.index, self._loss = context, index, context.loss
        space, region = context.space, context.region
        self.x, self.f = region.to_axis_coordinates(context.archive.x[index]), context.archive.values[index]
        self.linearization: Linearization | None = None  # the latest
        self.termination_reason: TerminationReason | None = None
        self.needs_fallback = (
            False  # whether it has ended at the run's best point, but found no smooth minimum
        )
        self.basin_index: int | None = None  # the minimum that it has reached, or was approaching
        self._low = np.maximum(region.to_axis_coordinates(space.low), -MAX_COORDINATE)
        self._high = np.minimum(region.to_axis_coordinates(space.high), MAX_COORDINATE)
        self._outputs, self._residual_count = np.zeros(0), 0  # the residuals, and then any constraints
        self._scales = self._compute_magnitudes()
        is_zero = (self._scales == 0) | (self._scales < CONSTANTS.negligible_magnitude * region.width) & (
            space.x0 is None
        )
        self._scales[is_zero] = CONSTANTS.zero_scale * region.width[is_zero]
        self._radius = CONSTANTS.initial_radius * math.sqrt(context.d)
        self._jacobian_secants: list[Secants] = []
        self._trial_secants: list[Secants] = []
        self._sensitivities = np.zeros(context.d)  # the norms of the latest Jacobian's columns
        self._jacobian_values: list[float] = []  # f at each Jacobian
        self._measured_jacobian: MeasuredJacobian | None = None  # whose steps replace the forward differences
        self._value_jitter = 0.0

    @property
    def _r(self) -> FloatArray:
        return self._outputs[: self._residual_count]

    def run(self) -> Search[None]:
        context = self.context
        context.mark_descents(self.index)
        if (r := (yield from request_residuals(context, self.index))) is None:
            return
        self._outputs, self._residual_count = append_constraints(context, r, self.index), r.size
        if context.fit.jacobian and context.fit.jacobian.has_jitter:
            self._adopt_steps(context.fit.jacobian)
        yield from self._iterate()
        if self._has_failed_at_best() and not self._measured_jacobian:
            # Short differences fail on rounded or jittery residuals.
            yield from measure_jacobian(context, self.index)
            if jacobian := context.fit.find_jacobian(self._get_free_variables()):
                self._adopt_steps(jacobian)
                yield from self._iterate()
                self.needs_fallback = self._has_failed_at_best() and not jacobian.has_jitter
        if self.termination_reason is TerminationReason.CONVERGED:
            self._record_minimum()
        context.record_end(
            self.index if self.basin_index is None else self.basin_index,
            self.termination_reason is TerminationReason.CONVERGED,
            (self._sensitivities == 0) & ~context.space.is_discrete,
        )
        context.mark_descents(self.index, context.search_best_index)

    def _iterate(self) -> Search[None]:
        while not self.termination_reason:
            yield from self._renew_jacobian()
            self.termination_reason = yield from self._take_steps()

    def _get_free_variables(self) -> FloatArray:
        return self.context.archive.x[self.index, self.context.space.free_indices]

    def _compute_slopes(self) -> FloatArray:
        """Return the derivative of each free variable by its axis coordinate."""
        return np.where(self.context.space.is_logarithmic, self._get_free_variables(), 1.0)

    def _compute_magnitudes(self) -> FloatArray:
        space = self.context.space
        magnitudes = np.where(space.is_logarithmic, 1.0, np.maximum(np.abs(self.x), space.is_discrete))
        return np.minimum(magnitudes, self._high - self._low)

    def _update_scales(self) -> None:
        """A variable near 0 takes its scale from the change that would account for the residuals."""
        reach = math.sqrt(self._r @ self._r) / (self._sensitivities + TINY)
        floor = np.minimum(np.maximum(reach, CONSTANTS.scale_decay * self._scales), self._scales)
        self._scales = np.maximum(self._compute_magnitudes(), floor)

    def _compute_model_scales(self) -> FloatArray:
        """A variable such as the position of a narrow peak matters on a scale far below its magnitude."""
        effects = self._scales * self._sensitivities + TINY
        nonzero_effects = np.sort(effects[effects > TINY])
        median_effect = nonzero_effects[nonzero_effects.size // 2] if nonzero_effects.size else TINY
        return self._scales * np.clip(median_effect / effects, CONSTANTS.min_scale_factor, 1.0)

    def _evaluate_points(self, points: FloatArray) -> Search[tuple[FloatArray, FloatArray]]:
        """Return the points as they were evaluated, after rounding, and their outputs."""
        context = self.context
        rows = yield from request_output_rows(context, context.region.to_points(points.copy()))
        return context.region.to_axis_coordinates(context.archive.x[context.rows]), rows

    def _select_difference_steps(self) -> FloatArray:
        h, x, slopes = CONSTANTS.relative_difference_step * self._scales, self.x, self._compute_slopes()
        if jacobian := self._measured_jacobian:
            h *= np.fmin(jacobian.scales / np.abs(jacobian.x), 1.0)  # for a variable with a large offset
            h = np.maximum(h, np.minimum(jacobian.steps / slopes, self._scales))
        h = np.where(self.context.space.is_discrete, 1 / slopes, np.maximum(h, 100 * EPS * np.abs(x)))
        return np.where(self._high - x >= np.minimum(h, x - self._low), h, -h)

    def _renew_jacobian(self) -> Search[None]:
        context, x, is_movable = self.context, self.x, ~self.context.space.is_categorical
        h = self._select_difference_steps()
        if (exact := (yield from request_output_jacobian(context, self.index))) is not None:
            J = exact * self._compute_slopes() * is_movable
        else:
            J, axes = np.zeros((self._outputs.size, x.size)), np.flatnonzero(is_movable)
            if axes.size:
                is_central = self._measured_jacobian is not None
                estimate = yield from estimate_jacobian(
                    self._evaluate_points, x, self._outputs, axes, h[axes], is_central
                )
                J[:, axes] = np.where(np.isfinite(estimate.J).all(axis=0), estimate.J, 0.0)
        self.linearization = Linearization(x, self._r, J[: self._residual_count], J[self._residual_count :])
        self._sensitivities = np.linalg.norm(self.linearization.J, axis=0)
        self._update_scales()
        self._jacobian_secants.append(Secants(np.diag(h), np.tile(x, (x.size, 1)), (J * h).T))
        del self._jacobian_secants[: -1 if self._is_model_large() else -CONSTANTS.jacobian_count]
        self._jacobian_values.append(self.f)

    def _is_model_large(self) -> bool:
        return self._r.size * self.x.size > CONSTANTS.max_model_size

    def _compute_merit(self, index: int) -> float:
        return self.context.archive.values[index]

    def _create_model(self, secants: Secants) -> SecantModel:
        return SecantModel(self._outputs, secants, self._loss)

    def _propose_step(self) -> Step:
        """Integers are rounded from the relaxed step, and the other variables then adapt to them."""
        context, space, x, scales = self.context, self.context.space, self.x, self._compute_model_scales()
        secants = zip(*self._jacobian_secants, *self._trial_secants, strict=True)
        steps, midpoints, changes = map(np.concatenate, secants)
        model = self._create_model(Secants(steps / scales, (midpoints - x) / scales, changes))
        lower, upper = (np.array([self._low, self._high]) - x) / scales * ~space.is_categorical
        s, reduction = model.minimize_merit(self._radius, lower, upper)
        if space.is_discrete.any():
            rounded = context.region.to_axis_coordinates(context.region.to_points((x + s * scales)[None]))[0]
            for fixed in ((rounded - x) / scales, np.zeros(x.size)):
                limits = (np.where(space.is_discrete, fixed, limit) for limit in (lower, upper))
                s, reduction = model.minimize_merit(self._radius, *limits)
                if reduction > 0:
                    break
        point = np.where(s >= upper, self._high, np.where(s <= lower, self._low, x + s * scales))
        return Step(np.where(s == 0, x, point), math.sqrt(s @ s), reduction)

    def _take_steps(self) -> Search[TerminationReason | None]:
        """Step on the model until a new Jacobian is due, or return why the search ends."""
        d, jacobian_index, jacobian_value = self.context.d, self.index, self.f
        jacobian_cost = 0 if self.context.has_gradient else d
        failure_limit = CONSTANTS.base_failure_limit + CONSTANTS.failure_limit_per_dimension * jacobian_cost
        step, failure_count, step_count = self._propose_step(), 0.0, 0
        if step.predicted_reduction <= self._compute_tolerance() and step.length > 0.9 * self._radius:
            self._radius = CONSTANTS.initial_radius * math.sqrt(d)  # an older Jacobian has shrunk it
            step = self._propose_step()
        final_reason = self._classify_point(step)
        if final_reason is not TerminationReason.CONVERGED and self._is_dominated(step):
            return TerminationReason.DOMINATED
        while True:
            is_fresh = self.index == jacobian_index
            mean_reduction = (jacobian_value - self.f) / max(step_count + jacobian_cost, 1)
            min_reduction = CONSTANTS.min_efficiency * min(mean_reduction, self.f)
            if not step.predicted_reduction > max(self._compute_tolerance(), min_reduction):
                return final_reason if is_fresh else None
            known_count = self.context.archive.count
            agreement, step_count = (yield from self._try_step(step)), step_count + 1
            if not is_fresh and self.context.rows[0] < known_count and agreement <= 0:
                return None  # the model has proposed a known point
            if self.index != jacobian_index and self._find_known_basin():
                return TerminationReason.DOMINATED
            if agreement >= CONSTANTS.poor_agreement:
                failure_count = max(failure_count - CONSTANTS.success_credit, 0.0)
                self._expand_radius(step, agreement)
            elif is_fresh and step.length < CONSTANTS.min_failed_step:
                return final_reason
            else:
                failure_count += 1
                # With an old Jacobian, the failure of a short step is no evidence against the radius.
                length = min(step.length, self._radius) if is_fresh else max(step.length, self._radius / 2)
                is_repeated = is_fresh and failure_count > 2
                self._radius = length * (
                    CONSTANTS.repeated_shrink_factor if is_repeated else CONSTANTS.shrink_factor
                )
            is_due = failure_count >= failure_limit or step_count > CONSTANTS.max_steps_per_dimension * (
                d + 1
            )
            if self.index != jacobian_index and (is_due or not jacobian_cost):
                return None
            step = self._propose_step()

    def _try_step(self, step: Step) -> Search[float]:
        """Move to the step's point if it is better. Return the actual reduction over the predicted one."""
        (point,), (outputs,) = yield from self._evaluate_points(step.point[None])
        index = int(self.context.rows[0])
        value, previous_value = self._compute_merit(index), self.f
        if value < CONSTANTS.max_value_growth * self.f and (point != self.x).any():
            self._trial_secants.append(
                Secants((point - self.x)[None], (point + self.x)[None] / 2, (outputs - self._outputs)[None])
            )
            del self._trial_secants[
                : -CONSTANTS.extra_secant_count - (0 if self._is_model_large() else point.size)
            ]
        if value < self.f and np.isfinite(outputs).all():
            self.index, self.x, self._outputs, self.f = index, point, outputs, value
            self._update_scales()
        return float((previous_value - self.f) / step.predicted_reduction)

    def _expand_radius(self, step: Step, agreement: float) -> None:
        if agreement > CONSTANTS.good_agreement:
            is_exact = abs(agreement - 1) < CONSTANTS.exact_agreement_tolerance
            radius = step.length * (CONSTANTS.exact_growth_factor if is_exact else CONSTANTS.growth_factor)
            self._radius = min(max(self._radius, radius), CONSTANTS.max_radius * math.sqrt(self.context.d))

    def _compute_tolerance(self) -> float:
        """Return the reduction of f that is negligible, or that jitter or the rounding of x explains."""
        relative_tolerance = max(self.context.options.tolerance, CONSTANTS.min_relative_tolerance)
        rounding = EPS * float(np.max(self._sensitivities * np.maximum(np.abs(self.x), 1e-3 * self._scales)))
        return relative_tolerance * self.f + rounding * rounding + self._value_jitter

    def _classify_point(self, step: Step) -> TerminationReason:
        """Return what the point of a new Jacobian is, if no step from it succeeds."""
        assert self.linearization
        if is_rounding_error(self._r, self.linearization.J, self.x):
            return TerminationReason.CONVERGED
        if not self._sensitivities.any():
            return TerminationReason.FLAT
        if step.predicted_reduction < CONSTANTS.convergence_factor * self._compute_tolerance():
            return TerminationReason.CONVERGED
        return TerminationReason.STALLED

    def _is_dominated(self, step: Step) -> bool:
        """Return whether the search is too slow to reach a value that fits about as well as the best one."""
        context, values, window = self.context, self._jacobian_values, CONSTANTS.progress_window
        margin = min((2 * context.d + 4) / max(self._r.size - context.d, 1), CONSTANTS.max_relative_margin)
        gap = self.f - context.lowest * (1 + margin)
        is_interior = step.length < 0.9 * self._radius
        if (
            len(values) > 1
            and is_interior
            and step.predicted_reduction < CONSTANTS.min_prediction_ratio * gap
        ):
            return True
        if len(values) <= (window if gap > 0 else CONSTANTS.max_trailing_jacobian_count):
            return False
        return values[-1 - window] - self.f < CONSTANTS.min_progress_ratio * (self.f - context.lowest)

    def _find_known_basin(self) -> bool:
        """Set `basin_index` to a better minimum near x, and return whether there is one."""
        context = self.context
        if context.fit.minimum_indices:
            indices = np.array(context.fit.minimum_indices)
            distances = np.abs(context.region.to_axis_coordinates(context.archive.x[indices]) - self.x)
            is_near = (distances < CONSTANTS.basin_radius * self._compute_model_scales()).all(axis=1)
            indices = indices[is_near & (context.archive.values[indices] < self.f)]
            self.basin_index = int(indices[0]) if indices.size else None
        return self.basin_index is not None

    def _has_failed_at_best(self) -> bool:
        """A zero column may be the rounding of the residuals, which hides a short difference."""
        context = self.context
        has_zero_column = not self._sensitivities[~context.space.is_discrete].all()
        is_converged = self.termination_reason is TerminationReason.CONVERGED
        if is_converged and (self._measured_jacobian or not has_zero_column or self.f == 0):
            return False
        return context.best in (self.index, context.search_best_index)

    def _adopt_steps(self, jacobian: MeasuredJacobian) -> None:
        """Start afresh, with central differences at the steps of this Jacobian."""
        self._measured_jacobian, self._jacobian_secants, self._trial_secants = jacobian, [], []
        self._value_jitter = (
            CONSTANTS.jitter_tolerance * jacobian.estimate_value_jitter() if jacobian.has_jitter else 0.0
        )
        self._radius = CONSTANTS.initial_radius * math.sqrt(self.context.d)
        self.termination_reason, self._jacobian_values = None, []

    def _record_minimum(self) -> None:
        """Convergence shows that the Jacobian is sound, so it serves until an accurate one is measured."""
        context, x, slopes = self.context, self._get_free_variables(), self._compute_slopes()
        self.basin_index = self.index
        context.fit.add_minimum(self.index)
        is_best = context.best in (self.index, context.search_best_index)
        if is_best and self.linearization and not (self._measured_jacobian or context.fit.find_jacobian(x)):
            is_continuous = ~context.space.is_discrete
            J, A = (matrix / slopes * is_continuous for matrix in self.linearization[2:])
            scales = self._scales * slopes * is_continuous
            errors, steps = np.full(x.size, CONSTANTS.forward_difference_error), np.zeros(x.size)
            context.fit.set_jacobian(
                MeasuredJacobian(x, self._r, J, A, errors, steps, scales, is_final=False)
            )
