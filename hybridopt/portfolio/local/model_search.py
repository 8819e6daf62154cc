"""A trust-region search on quadratic models of f and the constraints, at one evaluation per step.

Only the first Jacobian takes a finite difference per variable. Later ones are taken along single directions,
where the posterior of the gradient is too uncertain for the next step. The search needs smooth functions,
and ends early otherwise. It stops short of full precision, so the optimality test or another search follows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.numerics.constants import EPS, HUGE
from hybridopt.numerics.finite_differences import orient_steps
from hybridopt.numerics.linear_algebra import decompose_symmetric
from hybridopt.numerics.model_subproblem import (
    ModelStep,
    compute_violation_norm,
    minimize_model,
    split_space,
)
from hybridopt.numerics.taylor_model import TaylorModel, fit_taylor_model
from hybridopt.portfolio.context import MAX_INITIAL_LOCAL_STEP, MAX_LOCAL_STEP, Search, SolverContext
from hybridopt.portfolio.local.scaled_sampler import ScaledSampler


@dataclass(frozen=True)
class ModelSearchConstants:
    """Empirical values. Lengths are in the unit cube, and a relative one multiplies the point's magnitude."""

    max_dimension: int = 8
    max_unconstrained_dimension: int = 5  # above it, a quasi-Newton search needs no more evaluations
    # Secants
    secant_count_factor: float = 1.4  # of the number of a quadratic's coefficients
    spare_secant_count: int = 4
    spare_reused_count: int = 10  # of the latest evaluations, beyond two per variable
    initial_difference_step: float = 1e-8  # multiplies the root of the point's magnitude, as does the next
    difference_step: float = 1e-7
    min_difference_length: float = 1e-11  # a shorter one in the archive is the test for noise
    max_difference_length: float = 1e-5
    outlier_factor: float = 10.0  # of the model's error over its terms, as at a pole
    repeated_outlier_factor: float = 1e3  # the same, after another failed step
    min_amplitude: float = 1e-3  # of the Lagrangian, when rounding errors are made relative to it
    scaling_power: float = 0.4  # of an axis's curvature; 0.5 would equalize the curvatures
    min_scaling_curvature: float = 1e-4
    min_relative_curvature: float = 1e-3
    # Trust region
    initial_radius: float = 0.1
    continued_local_radius: float = 0.04
    max_radius: float = 0.5
    radius_growth_factor: float = 4.0
    poor_agreement: float = 0.1  # of the actual to the predicted reduction, as is the next
    good_agreement: float = 0.6
    penalty_factor: float = 2.5  # of a multiplier
    max_subproblem_count: int = 4
    # A difference is taken where the gradient's error exceeds this multiple of the reduced gradient, or of
    # the gradient's change over a fraction of the step.
    error_ratio: float = 1.5
    error_ratio_after_failure: float = 0.45
    step_fraction: float = 0.3
    resolution: float = 1e-6  # of a gradient, relative, and of a step
    jacobian_tolerance: float = 3e-4  # relative, at the end
    # Termination
    iteration_limit_per_dimension: int = 60
    max_failure_count: int = 6
    constrained_rejection_limit: int = 6  # per variable; SQP, which also updates its Jacobian, follows
    min_restoration_progress: float = 1e-4  # relative to the violation
    settled_step: float = 5e-5  # relative, as is the next
    settled_vertex_step: float = 5e-7
    min_magnitude: float = 0.03
    negligible_step: float = 1e-9


CONSTANTS = ModelSearchConstants()
CENTER = -1  # stands for the current iterate, as the start of a secant


def is_model_search_applicable(context: SolverContext) -> bool:
    """An exact gradient, or a worker per finite difference, makes a quasi-Newton iteration as cheap."""
    return (
        context.d
        <= (CONSTANTS.max_dimension if context.has_constraints else CONSTANTS.max_unconstrained_dimension)
        and context.counters.worker_count == 1
        and not context.options.needs_full_precision
        and not (context.has_gradient or context.noise_level or context.space.is_discrete.any())
    )


class ModelSearch:
    """Values are f and then the constraints, each divided by the largest entry of its first gradient."""

    def __init__(self, context: SolverContext, index: int) -> None:
        self.context, self._sampler = context, ScaledSampler(context)
        self._set_iterate(index)
        self.stop_condition: Callable[[], bool] | None = None  # called before each evaluation
        self.has_settled = self.is_stopped = False
        self.linearization: tuple[int, FloatArray] | None = None  # as in `SqpSearch`, once it has settled
        self.hessian: FloatArray | None = None  # of the Lagrangian by the free variables, likewise
        constraint_count = context.archive.constraint_count
        self._coefficients = np.append(1.0, np.zeros(constraint_count))  # of the values in the Lagrangian
        self._penalty_weights = np.zeros(constraint_count)
        self._secants: list[tuple[int, int]] = []  # the evaluations at the start and the end of each
        self._axis_scales = np.ones(context.d)  # the model's prior and the trust region are isotropic in them
        self._amplitude = self._slope = 1.0  # of the Lagrangian's model
        self._max_radius = MAX_LOCAL_STEP if context.options.is_local else CONSTANTS.max_radius
        self._radius = MAX_INITIAL_LOCAL_STEP if context.options.is_local else CONSTANTS.initial_radius
        self._failure_count = 0  # of steps, since the last that agreed with the model
        self._has_outlier = False  # at the last step
        self._rejection_count = 0  # of steps, in all

    def run(self, reuses_archive: bool = False) -> Search[None]:
        """With `reuses_archive`, the latest evaluations replace the first Jacobian if they can."""
        d = self.context.d
        if not (yield from self._initialize(reuses_archive)):
            return
        for iteration in range(CONSTANTS.iteration_limit_per_dimension * (d + 1)):
            self.is_stopped = bool(self.stop_condition and self.stop_condition())
            if self.is_stopped or not (model := self._fit_model()):
                return
            if iteration > d:
                self._update_axis_scales(model)
            step = self._solve_subproblem(model, is_first=not iteration)
            direction = self._select_difference(model, step)
            if self.has_settled:
                iterate = self._sampler.get_iterate(self.index)
                self.linearization = self.index, self._sampler.convert_jacobian(iterate, model.J)
                self.hessian = self._sampler.convert_hessian(iterate, model.H.T @ self._coefficients)
                return
            if direction is None or self._difference_count >= d:
                can_continue = yield from self._try_step(model, step)
            else:
                can_continue = yield from self._measure_difference(direction)
            if not can_continue:
                return

    def _initialize(self, reuses_archive: bool) -> Search[bool]:
        """Set the scales from the first Jacobian. Return False if that is not finite."""
        context, u = self.context, self.u
        if reuses_archive and self._load_secants() and (model := self._fit_model()):
            self._radius = max(self._radius, CONSTANTS.continued_local_radius)
        else:
            magnitudes = context.region.compute_magnitudes(u, 0.01, 1e3)
            h = orient_steps(u, CONSTANTS.initial_difference_step * np.sqrt(magnitudes))
            yield context.transform.apply(u + np.diag(h))
            self._secants = [(CENTER, self.index), *((self.index, row) for row in context.rows.tolist())]
            if not (model := self._fit_model()):
                return False
        J, self._slope = self._sampler.set_scales(self._values, model.J), 1.0
        self._set_iterate(self.index)  # its values have new scales
        yield from self._sampler.update_tolerances(self._sampler.get_iterate(self.index), J)
        return True

    def _load_secants(self) -> bool:
        """Return whether the latest evaluations span the space. Adjacent ones form finite differences."""
        count, d = self.context.archive.count, self.context.d
        indices = np.arange(max(0, count - 2 * d - CONSTANTS.spare_reused_count), count)
        indices = indices[np.isfinite(self._get_values(indices)).all(axis=1)]
        points, centers = self._get_points(indices), list[int]()
        for position, index in enumerate(indices.tolist()):
            distances = np.abs(points[centers] - points[position]).max(axis=1)
            if (distance := distances.min(initial=np.inf)) > CONSTANTS.max_difference_length:
                centers.append(position)
                self._secants.append((CENTER, index))
            elif distance > CONSTANTS.min_difference_length:
                self._secants.append((int(indices[centers[distances.argmin()]]), index))
        starts, ends = self._get_points(self._get_secants())
        return not len(split_space(ends - starts)[1])

    def _get_secants(self) -> IntArray:
        """Return the evaluations at their starts and their ends, shape (2, n)."""
        secants = np.fromiter(chain.from_iterable(self._secants), np.int64).reshape(-1, 2).T
        secants[0, secants[0] == CENTER] = self.index
        return secants[:, secants[0] != secants[1]]

    def _get_points(self, indices: IntArray | int) -> FloatArray:
        return self.context.region.encode(self.context.archive.x[indices])

    def _get_values(self, indices: IntArray | int) -> FloatArray:
        archive = self.context.archive
        if not archive.constraint_count:
            return archive.values[indices][..., None] / self._sampler.scales
        parts = archive.values[indices][..., None], np.maximum(archive.constraints[indices], -HUGE)
        return np.concatenate(parts, axis=-1) / self._sampler.scales

    def _set_iterate(self, index: int) -> None:
        self.index, self.u = index, self._get_points(index)
        self._values = self._get_values(index)
        self._magnitudes = self.context.region.compute_magnitudes(self.u, CONSTANTS.min_magnitude)
        self._difference_count = 0  # at this iterate

    def _fit_model(self) -> TaylorModel | None:
        """Fit the secants that are nearest to the iterate."""
        d, secants, weights = self.context.d, self._get_secants(), self._coefficients
        points = self._get_points(secants) - self.u
        count = int(CONSTANTS.secant_count_factor * (d + 1) * (d + 2) / 2) + CONSTANTS.spare_secant_count
        nearest = np.square(points).sum(axis=2).max(axis=0).argsort(kind="stable")[:count]
        (starts, ends), (start_values, end_values) = points[:, nearest], self._get_values(secants[:, nearest])
        errors = 4 * EPS * (np.abs(end_values) @ weights + self._slope)
        noise = errors / max(self._amplitude, CONSTANTS.min_amplitude)
        changes = end_values - start_values
        model = fit_taylor_model(starts, ends, changes, noise, weights, self._axis_scales)
        if model:
            if weights.size > 2:
                # An equality is recognized by its exactly opposite rows, which the fit rounds differently.
                is_opposite = (changes[:, 1:, None] == -changes[:, None, 1:]).all(axis=0)
                rows, columns = is_opposite.nonzero()
                firsts, seconds = 1 + rows[rows < columns], 1 + columns[rows < columns]
                model.J[seconds], model.H[seconds] = -model.J[firsts], -model.H[firsts]
            self._slope = float(weights @ np.abs(model.J).max(axis=1))
        return model

    def _update_axis_scales(self, model: TaylorModel) -> None:
        curvatures = self._coefficients @ np.abs(model.H.diagonal(axis1=1, axis2=2))
        if curvatures.max() > CONSTANTS.min_scaling_curvature:
            ratios = curvatures / curvatures.max() + CONSTANTS.min_relative_curvature
            logarithms = (np.log(self._axis_scales) + CONSTANTS.scaling_power * np.log(ratios)) / 2
            self._axis_scales = np.exp(logarithms - logarithms.mean())

    def _solve_subproblem(self, model: TaylorModel, is_first: bool) -> ModelStep:
        """Shrink the trust region until the step reduces the model's merit."""
        F, u = self._values, self.u
        for _ in range(CONSTANTS.max_subproblem_count):
            radii = self._radius / self._axis_scales
            lower, upper = np.minimum(np.maximum(-u, -radii), 0.0), np.maximum(np.minimum(1 - u, radii), 0.0)
            step = minimize_model(model, F[1:], lower, upper, self._coefficients[1:])
            if is_first and step.is_restoring and self._radius < MAX_LOCAL_STEP:
                self._radius = MAX_LOCAL_STEP  # an infeasible start has no basin to stay in
                continue
            predicted_values = F + model.predict_changes(step.p)
            if (
                self._compute_reduction(step, F, predicted_values) > 0
                or np.abs(step.p).max() < CONSTANTS.resolution
            ):
                break
            self._radius = float(np.abs(step.p * self._axis_scales).max()) / 2
        self._coefficients = np.concatenate([[1.0], step.multipliers])
        return step

    def _compute_penalty_weights(self, step: ModelStep) -> FloatArray:
        """Apply Powell's rule."""
        weights = CONSTANTS.penalty_factor * step.multipliers
        return np.maximum(weights, (self._penalty_weights + weights) / 2)

    def _compute_reduction(self, step: ModelStep, F: FloatArray, new_values: FloatArray) -> float:
        """Return that of an exact penalty function, or of the violation alone for a restoring step."""
        if F.size == 1 and not step.is_restoring:
            return float(F[0] - new_values[0])
        if step.is_restoring:
            return compute_violation_norm(F[1:]) - compute_violation_norm(new_values[1:])
        reductions = np.maximum(F[1:], 0.0) - np.maximum(new_values[1:], 0.0)
        return float(F[0] - new_values[0] + self._compute_penalty_weights(step) @ reductions)

    def _select_difference(self, model: TaylorModel, step: ModelStep) -> FloatArray | None:
        """Return the direction of a difference that must precede the step, and set `has_settled`."""
        p, is_active = step.p, self._coefficients > 0
        is_on_bound = np.abs(self.u + p - 0.5) > 0.5 - 1e-12
        normals = model.predict_jacobian(p)[is_active][1:]
        _, tangents = split_space(np.concatenate([normals, np.eye(p.size)[is_on_bound]]))
        if (direction := self._find_uncertain_slope(model, step, tangents)) is not None:
            return direction
        relative_length = np.max(np.abs(p) / self._magnitudes)
        if relative_length >= CONSTANTS.settled_step and self._failure_count < 2:
            return None
        deviation, direction = _find_uncertain_direction(model, np.eye(p.size))
        is_blocked = self._failure_count > 1 or step.is_restoring
        if is_blocked and deviation > CONSTANTS.step_fraction * max(math.sqrt(p @ p), CONSTANTS.resolution):
            return direction
        settled_step = CONSTANTS.settled_step if len(tangents) else CONSTANTS.settled_vertex_step
        if not (relative_length < settled_step and self._is_at_solution(p)):
            return None
        # The optimality test reuses the Jacobian if the gradients of f and the active constraints hold,
        # and tolerates errors in a gradient that vanishes.
        errors = deviation * np.linalg.norm(model.residuals, axis=0)
        is_inaccurate = errors > CONSTANTS.jacobian_tolerance * np.linalg.norm(model.J, axis=1)
        is_inaccurate[0] &= np.abs(model.J[0]).max() > CONSTANTS.jacobian_tolerance * np.abs(model.H[0]).max()
        if len(normals) and is_inaccurate[is_active].any() and self._difference_count < p.size:
            return direction
        self.has_settled = True
        return None

    def _find_uncertain_slope(
        self, model: TaylorModel, step: ModelStep, tangents: FloatArray
    ) -> FloatArray | None:
        """Return a direction along which the slope that the step follows may be wrong, if there is one."""
        coefficients = self._coefficients
        self._amplitude = _compute_norm(model.residuals @ coefficients) or self._amplitude
        if step.is_restoring:
            violations = np.append(0.0, np.maximum(self._values[1:], 0.0))
            deviation, direction = _find_uncertain_direction(model, np.eye(step.p.size))
            error = deviation * _compute_norm(model.residuals @ violations)
            max_error = _compute_norm(violations @ model.J)
        elif len(tangents):
            deviation, direction = _find_uncertain_direction(model, tangents)
            error = deviation * _compute_norm(model.residuals @ coefficients)
            curvature = _compute_norm(tangents @ (model.H.T @ coefficients) @ direction)
            min_length = CONSTANTS.settled_step * _compute_norm(self._magnitudes * direction)
            max_error = max(
                _compute_norm(tangents @ (coefficients @ model.J)),
                float(CONSTANTS.step_fraction * curvature * np.maximum(_compute_norm(step.p), min_length)),
                CONSTANTS.resolution * float(np.abs(model.J[0]).max()),
            ) * (CONSTANTS.error_ratio_after_failure if self._failure_count else CONSTANTS.error_ratio)
        else:
            return None
        return direction if error > max_error and deviation > CONSTANTS.resolution else None

    def _is_at_solution(self, p: FloatArray) -> bool:
        """Return whether the iterate is feasible, and near the best point or stationary."""
        context = self.context
        distances = np.abs(self._get_points(context.best) - self.u) / self._magnitudes
        return bool(context.ranking.is_feasible(self.index)) and bool(
            distances.max() < CONSTANTS.settled_step or np.abs(p).max() < CONSTANTS.negligible_step
        )

    def _evaluate_step(self, p: FloatArray) -> Search[int]:
        yield self.context.transform.apply((self.u + p)[None])
        return int(self.context.rows[0])

    def _measure_difference(self, direction: FloatArray) -> Search[bool]:
        """Return whether its values are finite. If bounds block both sides, the nearest axis is measured."""
        h = CONSTANTS.difference_step * np.sqrt(self._magnitudes)
        steps = np.outer([1.0, -1.0], direction) / _compute_norm(direction / h)
        excesses = np.abs(np.clip(self.u + steps, 0.0, 1.0) - self.u - steps).sum(axis=1)
        p = steps[excesses.argmin()]
        if excesses.min() > CONSTANTS.negligible_step:
            p = orient_steps(self.u, h) * (np.arange(h.size) == np.abs(direction).argmax())
        index = yield from self._evaluate_step(p)
        self._secants.append((self.index, index))
        self._difference_count += 1
        return bool(np.isfinite(self._get_values(index)).all())

    def _try_step(self, model: TaylorModel, step: ModelStep) -> Search[bool]:
        """Accept or reject it, and update the trust region. Return whether the search can continue."""
        p, F = step.p, self._values
        index = yield from self._evaluate_step(p)
        if any(index == end for _, end in self._secants):
            return False
        new_values, predicted_values = self._get_values(index), F + model.predict_changes(p)
        is_finite = np.isfinite(new_values).all()
        reduction = self._compute_reduction(step, F, new_values) if is_finite else -np.inf
        predicted_reduction = self._compute_reduction(step, F, predicted_values)
        self._penalty_weights = self._compute_penalty_weights(step)
        length = float(np.abs(p * self._axis_scales).max())
        # Near a solution, the merit cannot resolve a step that only restores feasibility.
        is_correction = (
            (np.abs(p) < CONSTANTS.settled_step * self._magnitudes).all()
            and not self.context.ranking.is_feasible(self.index)
            and new_values[1:].max() < F[1:].max() / 2
        )
        if not (reduction > 0 or (is_finite and is_correction)):
            self._failure_count += 1
            self._rejection_count += 1
            is_first = self._failure_count == 1
            # A second outlier, at a quarter of the step, rather shows that the model lacks curvature.
            self._has_outlier = not self._has_outlier and self._is_outlier(
                model, p, new_values, predicted_values
            )
            if is_finite and not self._has_outlier:
                self._secants.append((CENTER, index))
                self._radius = min(self._radius / 2, length if is_first else length / 2)
            else:
                self._radius = length / (4 if is_finite else 2)
            max_count = CONSTANTS.constrained_rejection_limit * (p.size + 1) if F.size > 1 else np.inf
            return self._failure_count <= CONSTANTS.max_failure_count and self._rejection_count <= max_count
        self._secants.append((CENTER, index))
        self._has_outlier = False
        self._set_iterate(index)
        if reduction > CONSTANTS.poor_agreement * predicted_reduction:
            self._failure_count = 0
        else:
            self._radius = max(length, self._radius / 2)
        if reduction > CONSTANTS.good_agreement * predicted_reduction:
            max_radius = CONSTANTS.max_radius if step.is_restoring else self._max_radius
            self._radius = min(max(self._radius, CONSTANTS.radius_growth_factor * length), max_radius)
        min_reduction = CONSTANTS.min_restoration_progress * compute_violation_norm(F[1:])
        return not step.is_restoring or reduction >= min_reduction

    def _is_outlier(
        self, model: TaylorModel, p: FloatArray, values: FloatArray, predicted_values: FloatArray
    ) -> bool:
        """Return whether the model, once it has curvature, is so wrong that the point would distort it."""
        terms = (np.abs(model.J) + np.abs(model.H) @ np.abs(p)) @ np.abs(p) + 1e-12
        is_relevant = (values > 0) | (self._coefficients > 0)
        factor = CONSTANTS.outlier_factor if self._failure_count == 1 else CONSTANTS.repeated_outlier_factor
        is_wrong = np.abs(values - predicted_values) > factor * terms
        return len(self._secants) > p.size + 1 and bool((is_wrong & is_relevant).any())


def _find_uncertain_direction(model: TaylorModel, basis: FloatArray) -> tuple[float, FloatArray]:
    """Return the gradient's largest posterior deviation in the span of these rows, and its direction."""
    if not (decomposition := decompose_symmetric(basis @ model.covariance @ basis.T)):
        return 0.0, basis[0]
    variances, vectors = decomposition
    return float(np.sqrt(max(variances[-1], 0.0))), vectors[:, -1] @ basis


def _compute_norm(v: FloatArray) -> float:
    """It takes a third of the time of `np.linalg.norm`."""
    return math.sqrt(v.dot(v))
