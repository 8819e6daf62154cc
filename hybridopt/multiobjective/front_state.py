"""What the operators of a multi-objective run share."""

from collections.abc import Callable

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.core.objective_set import MIN_OBJECTIVE_COUNT
from hybridopt.core.requests import Requests
from hybridopt.multiobjective.embedding import Embedding
from hybridopt.multiobjective.front import Front, compute_spreads
from hybridopt.multiobjective.noise_detection import find_repeats
from hybridopt.portfolio.search_state import SearchState

MAX_MAGNITUDE = 1e300  # objective values are clipped to it, so that their differences stay finite
TOURNAMENT_SIZE = 12
PRIORITY_DECAY = 0.7  # of a point, each time that it is an anchor
SPREAD_SAMPLE_SIZE = 200
EARLY_POOL_SIZE, RECENT_POOL_SIZE = 1000, 2000
FEASIBILITY_GAIN = 0.01  # of a point that lowers the violation, while none is feasible

#: Requests rows of the unit cube, and returns their indices once the state has read them.
type BatchEvaluation = Callable[[FloatArray], Requests[IntArray]]


class FrontState:
    """The archive's evaluations in the unit cube, and their front. The arrays have spare rows."""

    def __init__(self, state: SearchState) -> None:
        assert state.problem.objectives
        self._objective_set = state.problem.objectives
        self.archive, self.ranking, self.region = state.archive, state.ranking, state.region
        self.space, self.d, self.rng = state.space, state.space.dimension, state.rng
        self.embedding = Embedding(state.space)
        self.count = 0  # the evaluations that have been read
        self.points, self.coordinates = np.empty((0, self.d)), np.empty((0, self.embedding.size))
        self.gains = np.empty(0)  # at each evaluation's arrival; 0 if it had none
        self.priorities = np.empty(0)
        self.front = Front(MIN_OBJECTIVE_COUNT, None)  # replaced when the objective count is known
        self.constraint_spreads = np.zeros(0)
        self.is_equality: BoolArray = np.zeros(0, dtype=bool)  # by constraint entry
        self._objective_spreads, self._next_spread_count = np.zeros(0), 0
        self._tolerances = state.ranking.constraint_tolerances
        self._pending_batches: list[FloatArray] = []
        self._is_repeat: BoolArray = np.zeros(0, dtype=bool)  # the search ignores the test for noise

    def get_objectives(self, indices: IntArray) -> FloatArray:
        return np.maximum(np.minimum(self.archive.objectives[indices], MAX_MAGNITUDE), -MAX_MAGNITUDE)

    def compute_violations(self, indices: IntArray) -> FloatArray:
        """Return the largest violation of each evaluation, relative to the constraint's spread."""
        violations = (self.archive.constraints[indices] / self.constraint_spreads).max(axis=1, initial=0.0)
        return np.where(self.ranking.is_feasible(indices), 0.0, violations)

    def compute_integer_spacing(self, indices: IntArray | int) -> FloatArray:
        return self.region.compute_integer_spacing(self.archive.x[indices])

    def list_pool(self) -> tuple[IntArray, IntArray]:
        """Return the valid and the failed evaluations that models draw on. Their number is bounded."""
        indices = np.arange(min(self.count, EARLY_POOL_SIZE + RECENT_POOL_SIZE))
        if self.count > indices.size:
            indices[EARLY_POOL_SIZE:] += self.count - indices.size
            others = np.append(self.front.indices[: self.front.count], self.ranking.best_index or 0)
            others = np.unique(others[(others >= EARLY_POOL_SIZE) & (others < indices[EARLY_POOL_SIZE])])
            indices = np.concatenate([indices, others])
        indices = indices[~self._is_repeat[indices]]
        is_valid = self.archive.values[indices] < np.inf
        return indices[is_valid], indices[~is_valid]

    def add_pending_batch(self, x: FloatArray) -> None:
        self._pending_batches.append(x)

    def list_pending_coordinates(self) -> FloatArray:
        """Return the points that concurrent tasks have requested."""
        if not self._pending_batches:
            return self.coordinates[:0]
        return self.embedding.encode_points(self.region.encode(np.concatenate(self._pending_batches)))

    def read_evaluations(self) -> None:
        """Take in the evaluations that have arrived since the last call."""
        archive, start, end = self.archive, self.count, self.archive.count
        self._pending_batches = [
            x for x in self._pending_batches if archive.find_index(x[-1].tobytes()) is None
        ]
        if start == end:
            return
        if end > len(self.points):
            self.points = np.resize(self.points, (2 * end, self.d))
            self.coordinates = np.resize(self.coordinates, (2 * end, self.embedding.size))
            self.gains, self.priorities = np.resize(self.gains, 2 * end), np.resize(self.priorities, 2 * end)
            self._is_repeat = np.resize(self._is_repeat, 2 * end)
        self._is_repeat[start:end] = find_repeats(archive, start)
        self.points[start:end] = self.region.encode(archive.x[start:end])
        self.coordinates[start:end] = self.embedding.encode_points(self.points[start:end])
        self.gains[start:end], self.priorities[start:end], self.count = 0.0, 1.0, end
        if (best_index := self.ranking.best_index) is None:
            return
        if end >= self._next_spread_count:
            self._update_spreads()
        tolerances, previous = self.ranking.constraint_tolerances, self._tolerances
        if self.front.count and tolerances is not previous and (tolerances < previous).any():
            self.front.count = start = 0
        self._tolerances = tolerances
        indices = start + np.flatnonzero((archive.values[start:end] < np.inf) & ~self._is_repeat[start:end])
        if archive.constraint_count:
            indices = indices[self.ranking.is_feasible(indices)]
        if indices.size:
            self._extend_front(indices)
        elif not self.front.count:
            self.gains[best_index] = FEASIBILITY_GAIN
            self.front.update_scales(self._objective_spreads, self.get_objectives(np.array([best_index])))

    def select_anchors(self, anchor_count: int) -> IntArray:
        """Return the indices of points to search from: large contributors that have seldom been anchors.

        Without a feasible point, it is the point of least violation.
        """
        front = self.front
        if not front.count:
            return np.full(anchor_count, self.ranking.best_index)
        rows = self.rng.integers(front.count, size=anchor_count * TOURNAMENT_SIZE)
        indices, contributions = front.indices[rows], front.compute_contributions(rows)
        priorities = self.priorities[indices]
        scores = np.where(contributions > 0, contributions * priorities, contributions / priorities)
        winners = scores.reshape(anchor_count, -1).argmax(axis=1) + TOURNAMENT_SIZE * np.arange(anchor_count)
        self.lower_priorities(indices[winners])
        return indices[winners]

    def lower_priorities(self, indices: IntArray | int) -> None:
        self.priorities[indices] *= PRIORITY_DECAY

    def _update_spreads(self) -> None:
        archive, self._next_spread_count = self.archive, 2 * self.count
        indices = np.flatnonzero(archive.values[: self.count] < np.inf)[:SPREAD_SAMPLE_SIZE]
        if not self._objective_spreads.size:
            reference, signs = self._objective_set.reference_point, self._objective_set.signs
            self.front = Front(archive.objective_count, None if reference is None else signs * reference)
        self._objective_spreads = compute_spreads(self.get_objectives(indices))
        constraints = np.maximum(archive.constraints[indices], -MAX_MAGNITUDE)
        self.constraint_spreads = compute_spreads(constraints)
        columns = {column.tobytes() for column in constraints.T + 0.0}
        self.is_equality = np.array(
            [column.tobytes() in columns for column in 0.0 - constraints.T], dtype=bool
        )

    def _extend_front(self, indices: IntArray) -> None:
        front, values = self.front, self.get_objectives(indices)
        if not front.count:
            front.update_scales(self._objective_spreads, values)
        self.gains[indices] = np.maximum(front.insert_points(values, indices), 0.0)
        if (front.indices[: front.count] >= indices[0]).any():
            front.update_scales(self._objective_spreads, front.values[: front.count])
            front.limit_size(self.rng)
