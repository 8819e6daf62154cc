"""The phases of a multi-objective run: a design, then batches from the operators."""

import math
from functools import partial

import moocore
import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.options import RunOptions
from hybridopt.core.problem import Problem
from hybridopt.core.replicates import CONFIRM_PHASE, GIVEN_PHASE
from hybridopt.core.requests import Requests
from hybridopt.core.search_region import SearchRegion
from hybridopt.multiobjective.coordinate_search import CoordinateOperator
from hybridopt.multiobjective.front import REFERENCE_OFFSET
from hybridopt.multiobjective.front_state import FrontState
from hybridopt.multiobjective.model_search import repair_points
from hybridopt.multiobjective.noise_detection import estimate_noise_deviations, request_repeats
from hybridopt.multiobjective.operator_selection import Operator, OperatorSelection
from hybridopt.multiobjective.solution_set import SolutionSet
from hybridopt.multiobjective.surrogate import ComponentWeights
from hybridopt.numerics.sampling import sample_latin_hypercube
from hybridopt.portfolio.search_state import SearchState

DESIGN_WIDTH = 0.6  # of the first design, around the center; the operators reach the bounds
DESIGN_FACTOR = 2
MIN_VALID_COUNT = 3  # evaluations that must have succeeded before the operators start
MAX_MODEL_BATCH_SIZE, MAX_BATCH_SIZE = 32, 256
MAX_REPAIR_STEP_COUNT = 8
DEFAULT_TOLERANCE = 0.005  # the relative growth of the hypervolume while the evaluation count doubles
MIN_CONVERGENCE_COUNT = 100  # evaluations per variable, at which the hypervolume is first recorded
MIN_NOISE_TEST_BUDGET = 10
MAX_NOISE_TEST_DELAY = 100  # evaluations
NOISE_ALLOWANCE = 0.5  # standard deviations, by which doubling the draws can improve the best of them
BATCH_PERIOD, BATCH_PERIOD_PER_VARIABLE = 100, 10  # evaluations after which batches grow by one point


class FrontScheduler:
    """Creates the tasks of a multi-objective run, which share one front."""

    def __init__(self, problem: Problem, options: RunOptions, rng: np.random.Generator) -> None:
        self.state = SearchState(problem, options, SearchRegion(problem.space), rng)
        self.solutions = SolutionSet(self.state)
        self.search_count = 1  # the run has no restarts
        self._front_state = FrontState(self.state)
        self._selection, self._repair_weights = OperatorSelection(), ComponentWeights()
        self._coordinate_operator = CoordinateOperator(problem.space.dimension)
        self._has_design = self._is_noise_tested = False
        self._recorded_front: FloatArray | None = None
        self._next_record_count = MIN_CONVERGENCE_COUNT * problem.space.dimension

    def create_task(self) -> Requests[None]:
        state, has_repeated = self.state, False
        if not self._has_design:
            yield from self._request_design()
        while not self._has_converged():
            if state.archive.count - state.archive.failure_count < MIN_VALID_COUNT:
                yield state.create_request(state.rng.random((1, state.space.dimension)), "design")
                continue
            self._front_state.read_evaluations()
            if (index := self._select_noise_test_point()) is not None:
                self._is_noise_tested = True
                yield from request_repeats(state, index)
                continue
            if self._coordinate_operator.is_due(self._front_state):
                evaluate = partial(self._evaluate_points, phase="step")
                yield from self._coordinate_operator.run_round(self._front_state, evaluate)
            # A model that proposes known points, as on a grid, would cost time without making progress.
            operator = self._selection.mutation
            if not has_repeated:
                operator = self._selection.select_operator(state.rng, state.archive.count)
            has_repeated = yield from self._run_operator(operator)

    def add_supplied_evaluation(self, index: int, phase: str) -> None:
        """`FrontState` reads every evaluation from the archive."""
        self._is_noise_tested |= phase == CONFIRM_PHASE

    def update_search_region(self) -> bool:
        """The region is the whole space, and never changes."""
        return False

    def _request_design(self) -> Requests[None]:
        """The center and a Latin hypercube, less the evaluations that the user has supplied."""
        state, space, self._has_design = self.state, self.state.space, True
        size = min(int(DESIGN_FACTOR * space.dimension) + 2, max(state.counters.budget // 3, MIN_VALID_COUNT))
        if (size := max(size, state.counters.worker_count) - state.archive.count) > 0:
            points = sample_latin_hypercube(state.rng, size, space.dimension)
            points[0] = 0.5
            points = np.where(space.is_categorical, points, 0.5 + DESIGN_WIDTH * (points - 0.5))
            yield state.create_request(points, "design")

    def _select_noise_test_point(self) -> int | None:
        """Return a point of the front once the test is due. A value that the user supplied may be rounded."""
        state, front, budget = self.state, self._front_state.front, self.state.counters.budget
        if self._is_noise_tested or not MIN_NOISE_TEST_BUDGET <= budget < state.space.point_count:
            return None
        if state.counters.dispatched_count < min(budget // 2, MAX_NOISE_TEST_DELAY):
            return None
        indices = front.indices[: front.count].tolist()
        return max((index for index in indices if state.archive.phases[index] != GIVEN_PHASE), default=None)

    def _compute_batch_size(self, operator: Operator) -> int:
        """Batches grow with the run, which keeps the time per evaluation of a long run low."""
        state = self.state
        stage = state.archive.count / (BATCH_PERIOD + BATCH_PERIOD_PER_VARIABLE * state.space.dimension)
        size = max(1 + int(stage), state.counters.worker_count // 8)
        return min(size, MAX_MODEL_BATCH_SIZE if operator.has_model else MAX_BATCH_SIZE)

    def _run_operator(self, operator: Operator) -> Requests[bool]:
        """Evaluate one batch, and return whether all its points were known."""
        front_state, start = self._front_state, self.state.archive.count
        evaluate = partial(self._evaluate_points, phase=operator.name)
        indices = yield from operator.run(front_state, self._compute_batch_size(operator), evaluate)
        if self.state.archive.constraint_count and (operator.has_model or front_state.is_equality.any()):
            indices = np.concatenate([indices, *(yield from self._repair_points(indices[indices >= start]))])
        self._selection.add_gains(operator, front_state.gains[indices] * (indices >= start))
        return bool(indices.max() < start)

    def _evaluate_points(self, points: FloatArray, phase: str) -> Requests[IntArray]:
        request = self.state.create_request(points, phase)
        self._front_state.add_pending_batch(request.points)
        indices = yield request
        self._front_state.read_evaluations()
        return indices

    def _repair_points(self, indices: IntArray) -> Requests[list[IntArray]]:
        """Move infeasible points with a gain onto the constraints, while their violation halves."""
        front_state, batches = self._front_state, []
        limits = np.full(indices.size, math.inf)
        for _ in range(MAX_REPAIR_STEP_COUNT * (not self.state.space.is_discrete.all())):
            violations = front_state.compute_violations(indices)
            is_repaired = (
                (self.state.archive.values[indices] < math.inf) & (violations > 0) & (violations < limits)
            )
            if front_state.front.count and is_repaired.any():
                values = front_state.get_objectives(indices[is_repaired])
                is_repaired[is_repaired] = front_state.front.compute_gains(values) > 0
            if not is_repaired.any():
                break
            limits = violations[is_repaired] / 2
            points = repair_points(front_state, indices[is_repaired], self._repair_weights)
            indices = yield from self._evaluate_points(points, "repair")
            batches.append(indices)
        return batches

    def _has_converged(self) -> bool:
        """Compare the hypervolume with that at half the evaluations."""
        state = self.state
        if not state.options.stop_on_convergence or state.archive.count < self._next_record_count:
            return False
        self._front_state.read_evaluations()
        front, self._next_record_count = self._front_state.front, 2 * state.archive.count
        previous, self._recorded_front = self._recorded_front, front.values[: front.count].copy()
        if previous is None or not (len(previous) and front.count):
            return previous is not None and not front.count
        current = self._recorded_front + NOISE_ALLOWANCE * estimate_noise_deviations(state.archive)
        reference = front.reference
        if not (current < reference).all(axis=1).any():  # else both volumes are 0, whatever the progress
            reference = np.maximum(reference, current.max(axis=0) + REFERENCE_OFFSET * front.scales)
        previous_volume, volume = (
            moocore.hypervolume((values - reference) / front.scales, ref=0.0)
            for values in (previous, current)
        )
        return volume - previous_volume <= (state.options.tolerance or DEFAULT_TOLERANCE) * volume
