"""The second-order sufficient conditions for a minimum, checked with few evaluations.

The test passes only where f and the active constraints prove smooth, and the Lagrangian is strictly convex
in their tangent space (Nocedal and Wright 2006, theorem 12.6). Any other point is left to `verification`.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import Requests
from hybridopt.numerics.active_set import ActiveSet
from hybridopt.numerics.axis_scan import run_sampler
from hybridopt.numerics.conjugate_basis import ConjugateBasis
from hybridopt.numerics.constants import EPS
from hybridopt.numerics.convex_model import (
    MIN_SIGNAL_TO_NOISE,
    MODEL_TOLERANCE,
    check_fine_scale,
    equalize_curvatures,
    find_flat_directions,
    measure_convex_model,
    poll_finest_scale,
    precondition_directions,
)
from hybridopt.numerics.descent_poll import poll_at_all_scales
from hybridopt.numerics.tolerances import estimate_term_magnitude
from hybridopt.portfolio.context import MAX_LOCAL_STEP
from hybridopt.portfolio.search_state import SearchState, VerifiedMinimum
from hybridopt.scheduling.constraint_offsets import detect_constraint_offsets
from hybridopt.scheduling.coordinates import (
    VERIFY_PHASE,
    evaluate_coordinates,
    get_coordinates,
)
from hybridopt.scheduling.local_lagrangian import CONSTANTS as LAGRANGIAN_CONSTANTS
from hybridopt.scheduling.local_lagrangian import (
    Linearization,
    LocalLagrangian,
)
from hybridopt.scheduling.zero_minimum import verify_zero_minimum


@dataclass(frozen=True)
class OptimalityConstants:
    """Distances are in steps, unless they are relative."""

    max_dimension: int = 30
    max_relative_reach: float = 0.03  # of the region's width
    jitter_step: float = 1e-3
    max_newton_length: float = 100.0  # in the model's directions
    max_correction_count: int = 3
    relative_gap: float = 1e-10  # of x, within which an active constraint is met
    absolute_gap: float = 1e-10
    feasibility_margin: float = 1e3  # in rounding errors, by which the ranking may prefer a nearby point
    interior_margin: float = 4 * EPS  # of a constraint's terms
    origin_distance: float = 10.0
    interior_distance: float = 100.0
    cancellation_sample_size: int = 10
    min_cancellation_factor: float = 1e3
    max_poll_length: float = 3e3
    max_round_count: int = 8


CONSTANTS = OptimalityConstants()
MAX_POLL_STEP = 0.03  # relative to the region's width
MAX_LOCAL_POLL_STEP = 3e-4  # the same, in a run that must stay in the basin of x0


def is_test_applicable(state: SearchState) -> bool:
    options, space = state.options, state.space
    return (
        options.may_end_after_descent
        and not (state.noise_level or space.is_discrete.any())
        and space.dimension <= CONSTANTS.max_dimension
    )


def verify_optimality(
    state: SearchState, linearization: Linearization | None = None, hessian: FloatArray | None = None
) -> Requests[bool]:
    """Test the best point, and again after a long Newton step. Record the minimum if a test passes.

    `hessian` estimates that of the Lagrangian by the free variables. It only sets the steps of the test.
    """
    if not (is_test_applicable(state) and state.ranking.has_feasible_point):
        return False
    memory = state.solver_memory.setdefault(VERIFY_PHASE, {})
    model: ConjugateBasis | None = None
    if hessian is None and (jacobian := state.fit.find_jacobian(get_coordinates(state, state.best_index))):
        hessian = 2 * jacobian.J.T @ jacobian.J
    for round_index in range(CONSTANTS.max_round_count):
        test = OptimalityTest(state, state.best_index)
        if not round_index and not linearization and test.has_same_point(memory.get("failed_index")):
            break
        if minimum := (yield from test.run(linearization, hessian, model)):
            state.set_verified_minimum(minimum)
            return True
        memory.update(failed_index=test.index, descent_point=test.descent_point)
        model = test.model
        if test.lagrangian.has_stale_gradient:
            linearization = None
        elif state.best_index != test.newton_index:
            break
    return (yield from verify_zero_minimum(state))


def pop_descent_point(state: SearchState) -> FloatArray | None:
    """Return the free variables of a point towards which the Lagrangian fell in the last failed test."""
    return state.solver_memory.get(VERIFY_PHASE, {}).pop("descent_point", None)


class OptimalityTest:
    """The test at one evaluation."""

    def __init__(self, state: SearchState, index: int) -> None:
        self._state, self.index = state, index
        self.lagrangian = lagrangian = LocalLagrangian(state, index)
        widths = state.region.compute_slopes(state.archive.x[index])
        reach = CONSTANTS.max_relative_reach * widths
        self._reach = (
            np.maximum(lagrangian.low, lagrangian.x - reach),
            np.minimum(lagrangian.high, lagrangian.x + reach),
        )
        self._max_step = widths * (MAX_LOCAL_STEP if state.options.is_local else 1.0)
        self._max_poll_steps = widths * (MAX_LOCAL_POLL_STEP if state.options.is_local else MAX_POLL_STEP)
        self._cancelled_terms = self._estimate_cancelled_terms()
        self.newton_index: int | None = None
        self.model: ConjugateBasis | None = None  # of the Lagrangian, once it has passed its check
        self.descent_point: FloatArray | None = None

    def run(
        self,
        linearization: Linearization | None,
        hessian: FloatArray | None,
        previous_model: ConjugateBasis | None,
    ) -> Requests[VerifiedMinimum | None]:
        lagrangian = self.lagrangian
        state, first_index = self._state, self._state.archive.count
        if (active_set := (yield from lagrangian.find_active_set(linearization))) is None:
            return None
        # A constraint is 0 through cancellation, so its terms do not vanish with x.
        scales = np.maximum(np.abs(lagrangian.x), lagrangian.steps / LAGRANGIAN_CONSTANTS.relative_step)
        term_magnitudes = np.append(
            self._cancelled_terms, np.abs(lagrangian.J[1 : lagrangian.function_count]) @ scales
        )
        magnitudes = np.abs(lagrangian.F[: lagrangian.function_count]) + term_magnitudes
        noise = 2 * EPS * float(np.abs(lagrangian.coefficients[: lagrangian.function_count]) @ magnitudes)
        model: ConjugateBasis | None = ConjugateBasis(active_set.tangents, np.zeros(0), np.zeros(0))
        model_index = state.archive.count
        if active_set.tangents.size:
            directions, curvatures = active_set.tangents, None
            if previous_model and previous_model.directions.shape == directions.shape:
                projection = np.linalg.pinv(directions / lagrangian.steps) @ directions
                directions = previous_model.directions / lagrangian.steps @ projection
                curvatures = previous_model.curvatures
            elif hessian is not None:
                directions = precondition_directions(directions, hessian, noise)
            model = self.model = yield from lagrangian.sample_changes(
                measure_convex_model(lagrangian.x, directions, self._reach, noise, curvatures), self.index
            )
        if model is None:
            self._find_descent_point(np.arange(model_index, state.archive.count), noise)
            return (yield from self._test_degenerate_minimum(active_set, first_index))
        if not self._is_gradient_accurate(model, noise):
            return None
        if not (yield from self._take_newton_step(active_set, model, noise)):
            if state.best_index >= first_index and not self.has_same_point(state.best_index):
                return None
            # The step may have violated a constraint that has no multiplier.
            return (yield from self._test_degenerate_minimum(active_set, first_index))
        if not self._is_best(first_index):
            return None
        if not (yield from self._test_fine_structure(model, noise)):
            return None
        if (yield from self._detect_offsets(state.best_index)):
            return None
        return self._create_minimum(state.best_index, model)

    def _test_degenerate_minimum(
        self, active_set: ActiveSet, first_index: int
    ) -> Requests[VerifiedMinimum | None]:
        """Poll the Lagrangian, and accept gains that moving x by its gap to the constraints would exceed."""
        lagrangian = self.lagrangian
        state, rows = self._state, slice(lagrangian.function_count)
        is_constrained = lagrangian.function_count > 1 or active_set.rows.size
        if state.options.needs_full_precision or not (is_constrained and active_set.tangents.size):
            return None
        term_magnitudes = np.abs(lagrangian.J[rows]) @ np.abs(lagrangian.x)
        noise = (
            2
            * EPS
            * float(np.abs(lagrangian.coefficients[rows]) @ (np.abs(lagrangian.F[rows]) + term_magnitudes))
        )
        tolerance, change = 10 * noise, np.abs(lagrangian.J[0]) @ lagrangian.steps
        if lagrangian.errors[0] <= LAGRANGIAN_CONSTANTS.jacobian_tolerance * change:
            if change and (yield from self._detect_jitter(noise)):
                return None
            tolerance += CONSTANTS.relative_gap * term_magnitudes[0]
        elif lagrangian.errors[0] < LAGRANGIAN_CONSTANTS.min_vanishing_error * change:
            return None
        lagrangian.has_stale_gradient = False
        max_steps = np.minimum(self._max_poll_steps, CONSTANTS.max_poll_length * lagrangian.steps)
        directions = active_set.tangents / np.abs(active_set.tangents / max_steps).max(axis=1, keepdims=True)
        sampler = poll_at_all_scales(lagrangian.x, directions, self._reach, tolerance)
        if not (
            yield from run_sampler(sampler, partial(self._evaluate_on_constraints, active_set, tolerance))
        ):
            return None
        model = ConjugateBasis(active_set.tangents[:0], np.zeros(0), np.zeros(0))
        if not (yield from self._take_newton_step(active_set, model, tolerance / 10)):
            return None
        if not self._is_best(first_index) or (yield from self._detect_offsets(state.best_index)):
            return None
        return self._create_minimum(state.best_index, model)._replace(model=None)

    def _detect_jitter(self, noise: float) -> Requests[bool]:
        """Under jitter, the gradient can pass one check by chance, but not another at a far shorter step."""
        lagrangian = self.lagrangian
        steps = (
            CONSTANTS.jitter_step
            * np.where(lagrangian.x + lagrangian.steps > lagrangian.high, -1, 1)
            * lagrangian.steps
        )
        (index,) = yield from evaluate_coordinates(self._state, (lagrangian.x + steps)[None], VERIFY_PHASE)
        step = get_coordinates(self._state, index) - lagrangian.x
        error = abs(lagrangian.get_values(index)[0] - lagrangian.F[0] - lagrangian.J[0] @ step)
        return (
            not error
            <= LAGRANGIAN_CONSTANTS.min_vanishing_error * np.abs(lagrangian.J[0]) @ np.abs(step) + 10 * noise
        )

    def _evaluate_on_constraints(
        self, active_set: ActiveSet, tolerance: float, coordinates: FloatArray
    ) -> Requests[FloatArray]:
        """Return the Lagrangian's changes. A point at which it falls is projected onto the constraints."""
        lagrangian = self.lagrangian
        state, rows = self._state, active_set.rows
        indices = yield from evaluate_coordinates(state, coordinates, VERIFY_PHASE)
        changes = lagrangian.compute_changes(indices, self.index)
        for position in np.argsort(changes)[: (changes < -tolerance).sum()]:
            index = indices[position]
            for _ in range(CONSTANTS.max_correction_count):
                step = active_set.inverse @ (lagrangian.get_values(index) - lagrangian.F)[rows]
                point, previous_change = get_coordinates(state, index) - step, changes[position]
                if not (np.abs(step) > CONSTANTS.relative_gap * np.abs(point)).any():
                    break
                (index,) = yield from evaluate_coordinates(state, point[None], VERIFY_PHASE)
                changes[position] = lagrangian.compute_changes(index, self.index)
                if not previous_change / 2 < changes[position] < -tolerance:
                    break
            if changes[position] < -tolerance:
                break
        return changes

    def _estimate_cancelled_terms(self) -> float:
        """Return the magnitude of terms that cancel in f: in its residuals, or by its trailing zero bits."""
        if jacobian := self._state.fit.find_jacobian(self.lagrangian.x):
            return jacobian.estimate_term_magnitude()
        archive = self._state.archive
        values = np.append(
            archive.values[: archive.count][-CONSTANTS.cancellation_sample_size :], self.lagrangian.F[0]
        )
        values = np.unique(values[np.isfinite(values) & (values != 0)])
        if 2 * values.size < CONSTANTS.cancellation_sample_size:
            return 0.0
        magnitude = estimate_term_magnitude(values, archive.values[0])
        return magnitude if magnitude > CONSTANTS.min_cancellation_factor * np.abs(values).min() else 0.0

    def _is_best(self, first_index: int) -> bool:
        """With new feasibility tolerances, a distant point may have become the best one."""
        state = self._state
        is_near = state.best_index >= first_index or self.has_same_point(state.best_index)
        return is_near and state.ranking.has_feasible_point

    def measure_inverse_hessian(self, minimum: VerifiedMinimum) -> Requests[FloatArray | None]:
        """Return that of f by all variables, from a model slightly inside the active bounds."""
        lagrangian = self.lagrangian
        margins = np.minimum(
            CONSTANTS.interior_distance * lagrangian.steps, (lagrangian.high - lagrangian.low) / 2
        )
        x = np.clip(lagrangian.x, lagrangian.low + margins, lagrangian.high - margins)
        (index,) = (yield from evaluate_coordinates(self._state, x[None], VERIFY_PHASE)).tolist()
        noise = 2 * EPS * abs(self._state.archive.values[index])
        is_active = ~minimum.model.directions.any(axis=0) if minimum.model else np.zeros(x.size, dtype=bool)
        steps = np.diag(margins)[is_active]
        poll = find_flat_directions(
            x, steps, noise, CONSTANTS.interior_distance * LAGRANGIAN_CONSTANTS.relative_step
        )
        is_flat = np.zeros(x.size, dtype=bool)
        is_flat[is_active] = yield from lagrangian.sample_changes(poll, index)
        model = minimum.model
        if model is None or (is_flat != is_active).any():
            sampler = measure_convex_model(x, np.diag(lagrangian.steps)[~is_flat], self._reach, noise)
            if (model := (yield from lagrangian.sample_changes(sampler, index))) is None:
                if not (self._state.options.is_local and minimum.model):
                    return None
                model, is_flat = minimum.model, is_active  # f is not convex across the active bounds
        scales = lagrangian.steps / LAGRANGIAN_CONSTANTS.relative_step
        flat_part = np.divide(scales, EPS * np.abs(minimum.gradient), where=is_flat, out=np.zeros(x.size))
        return model.compute_inverse_hessian() + np.diag(flat_part)

    def has_same_point(self, index: int | None) -> bool:
        return index is not None and bool(
            (np.abs(get_coordinates(self._state, index) - self.lagrangian.x) < self.lagrangian.steps).all()
        )

    def _find_descent_point(self, indices: IntArray, noise: float) -> None:
        lagrangian = self.lagrangian
        changes = np.nan_to_num(lagrangian.compute_changes(indices, self.index))
        if changes.min(initial=0.0) < -MIN_SIGNAL_TO_NOISE * noise:
            step = get_coordinates(self._state, indices[changes.argmin()]) - lagrangian.x
            self.descent_point = np.clip(lagrangian.x + CONSTANTS.max_newton_length * step, *self._reach)

    def _is_gradient_accurate(self, model: ConjugateBasis, noise: float) -> bool:
        """Where the gradient vanishes, its error must be that of a short displacement."""
        lagrangian = self.lagrangian
        curvatures = model.curvatures / np.abs(model.directions / lagrangian.steps).max(axis=1) ** 2
        limit = LAGRANGIAN_CONSTANTS.jacobian_tolerance * np.abs(lagrangian.J[0]) @ lagrangian.steps
        if self._cancelled_terms:
            limit += MIN_SIGNAL_TO_NOISE**0.5 * noise
        return bool(
            lagrangian.errors[0] <= limit + LAGRANGIAN_CONSTANTS.max_jacobian_distance * curvatures.sum()
        )

    def _take_newton_step(self, active_set: ActiveSet, model: ConjugateBasis, noise: float) -> Requests[bool]:
        """Return whether the model holds up to its minimum, and the best point has the value of that."""
        lagrangian = self.lagrangian
        state, rows, lengths = self._state, active_set.rows, -model.slopes / model.curvatures
        change = float(model.predict_changes(lengths))
        min_value = lagrangian.coefficients @ np.where(lagrangian.coefficients, lagrangian.F, 0.0) + change
        curvature = model.curvatures.min() if lengths.size else 0.0
        gaps = CONSTANTS.relative_gap * np.abs(lagrangian.x) + CONSTANTS.absolute_gap * lagrangian.steps
        tolerance = tangent_tolerance = 10 * noise
        if (rows < lagrangian.function_count).any():
            tangent_tolerance += MODEL_TOLERANCE**2 * curvature
            tolerance = tangent_tolerance + np.abs(lagrangian.J[0]) @ gaps
        # A tangent error of x changes f only to second order, so it has its own tolerance.
        excess = max(float(lagrangian.compute_changes(state.best_index, self.index)), 0.0) - change
        needs_tangent_step = excess > tangent_tolerance
        gap = state.archive.values[state.best_index] - min_value
        if gap <= tolerance and not needs_tangent_step and state.ranking.has_feasible_point:
            return True
        # The ranking prefers a strictly feasible point, so the step ends just inside each inequality.
        is_inequality = (rows < lagrangian.function_count) & ~(
            lagrangian.J[rows, None] == -lagrangian.J[1 : lagrangian.function_count]
        ).all(axis=2).any(axis=1)
        margins = (
            CONSTANTS.interior_margin * is_inequality * (np.abs(lagrangian.J[rows]) @ np.abs(lagrangian.x))
        )
        first_index = state.archive.count
        step = lengths @ model.directions
        x, F = lagrangian.x + step / max(1.0, np.max(np.abs(step) / self._max_step)), lagrangian.F
        model_error = MODEL_TOLERANCE * (curvature + model.curvatures @ np.abs(lengths)) + tolerance
        for _ in range(CONSTANTS.max_correction_count):
            x = x - active_set.inverse @ (F[rows] + margins)
            (index,) = (yield from evaluate_coordinates(state, x[None], VERIFY_PHASE)).tolist()
            x, F, self.newton_index = get_coordinates(self._state, index), lagrangian.get_values(index), index
            gap = state.archive.values[state.best_index] - min_value
            gap -= CONSTANTS.feasibility_margin * noise * bool(rows.size)
            is_accepted = state.best_index >= first_index or not (needs_tangent_step and F[rows].any())
            if gap <= model_error and state.ranking.has_feasible_point and is_accepted:
                break
            if not np.isfinite(F[rows]).all():
                break
        return bool(
            (np.abs(lengths) <= CONSTANTS.max_newton_length).all()
            and abs(lagrangian.compute_changes(index, self.index) - change) <= model_error
            and gap <= model_error
        )

    def _test_fine_structure(self, model: ConjugateBasis, noise: float) -> Requests[bool]:
        """Near zero the magnitude of x is no scale, and the steps may have spanned finer structure."""
        lagrangian = self.lagrangian
        state = self._state
        x = get_coordinates(self._state, index := state.best_index)
        value = abs(state.archive.values[index])
        noise = max(noise - 2 * EPS * abs(lagrangian.F[0]), 0.0)  # that of the constraints
        if not model.curvatures.size:
            is_origin = (np.abs(x) < lagrangian.steps).all()
            return not is_origin or (yield from self._evaluate_origin(np.zeros(x.size), noise)) is not None
        steps, curvature = equalize_curvatures(model), model.curvatures.min()
        reach = CONSTANTS.origin_distance * np.abs(steps).sum(axis=0)
        if (np.abs(x) < reach)[reach > 0].all() and value < CONSTANTS.origin_distance**2 * curvature:
            # Neither x nor f has a scale, so the minimum must be the origin itself, at any resolution.
            origin = np.where(reach > 0, 0.0, x)
            if (origin_index := (yield from self._evaluate_origin(origin, noise))) is None:
                return False
            index = origin_index
            sampler = poll_finest_scale(origin, model, noise + 2 * EPS * abs(state.archive.values[index]))
        elif (np.abs(x) < lagrangian.steps).any():
            # In a sum of squares, the rounding error of each residual is multiplied by that residual.
            length = np.abs(x / lagrangian.steps).max() / np.abs(steps / lagrangian.steps).max(axis=1).min()
            sampler = check_fine_scale(
                x, model, noise + EPS * (2 * value + np.sqrt(value * curvature) * length)
            )
        else:
            return True
        return (yield from lagrangian.sample_changes(sampler, index))

    def _evaluate_origin(self, origin: FloatArray, noise: float) -> Requests[int | None]:
        """Return its evaluation if that is feasible and as good as the best one."""
        state = self._state
        (index,) = (yield from evaluate_coordinates(state, origin[None], VERIFY_PHASE)).tolist()
        value, best_value = state.archive.values[[index, state.best_index]]
        if not (state.ranking.is_feasible(index) and value <= best_value + noise):
            return None
        return None if index != state.best_index and (yield from self._detect_offsets(index)) else index

    def _detect_offsets(self, index: int) -> Requests[bool]:
        lagrangian = self.lagrangian
        rows = slice(1, lagrangian.function_count)
        return detect_constraint_offsets(
            self._state, index, lagrangian.J[rows], lagrangian.coefficients[rows] != 0
        )

    def _create_minimum(self, index: int, model: ConjugateBasis) -> VerifiedMinimum:
        """The model corrects the gradient in the tangent space."""
        lagrangian = self.lagrangian
        gradient, J = lagrangian.J[0].copy(), lagrangian.J[1 : lagrangian.function_count]
        if model.curvatures.size:
            norms = np.abs(model.directions / lagrangian.steps).max(axis=1)
            inverse = np.linalg.pinv(model.directions / lagrangian.steps / norms[:, None])
            lengths = (
                (get_coordinates(self._state, index) - lagrangian.x) / lagrangian.steps @ inverse / norms
            )
            errors = (
                model.slopes
                + model.curvatures * lengths
                - model.directions @ (lagrangian.coefficients @ lagrangian.J)
            )
            gradient += inverse @ (errors / norms) / lagrangian.steps
        return VerifiedMinimum(
            index, gradient, J, lagrangian.coefficients[1 : lagrangian.function_count], model
        )
