"""The append-only record of a run's evaluations."""

import math
from typing import Any

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.evaluation import Evaluation, FailureDetails
from hybridopt.core.learning_curve import LearningCurve
from hybridopt.core.residual_cache import ArrayCache

MAX_MAGNITUDE = 1e307  # solvers see finite values clipped to this, so that differences stay finite
INITIAL_CAPACITY = 64
COLUMN_NAMES = ("x", "raw_values", "values", "constraints", "objectives", "is_pruned")


class Archive:
    """Evaluations in order of arrival. Only the engine writes to it.

    The arrays have spare capacity: only the first `count` rows are defined. A pruned trial has the raw
    value NaN, and in `values` an estimate of its final value, which changes as further trials complete.
    """

    def __init__(self, variable_count: int) -> None:
        self.count = 0
        self.x = np.empty((INITIAL_CAPACITY, variable_count))
        self.raw_values = np.empty(INITIAL_CAPACITY)  # as `fun` returned them, negated when maximizing
        self.values = np.empty(INITIAL_CAPACITY)  # as solvers see them: inf for a failed point
        self.constraints = np.empty((INITIAL_CAPACITY, 0))
        self.objectives = np.empty((INITIAL_CAPACITY, 0))  # of a multi-objective problem, as minimized
        self.is_pruned = np.zeros(INITIAL_CAPACITY, dtype=bool)
        self.curves: dict[int, LearningCurve] = {}
        self.phases: list[str] = []
        self.gradients: dict[int, FloatArray] = {}
        # A batch of central differences must fit, beside the evaluations of concurrent tasks.
        self.residuals = ArrayCache(min_count=4 * variable_count + 16)
        self.residual_jacobians = ArrayCache(min_count=4)
        self.failure_details: dict[int, FailureDetails] = {}
        self.failure_count = 0
        self._index_by_hash: dict[int, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Omit the spare capacity, and the hashes, which differ between processes."""
        columns = {name: getattr(self, name)[: self.count] for name in COLUMN_NAMES}
        return vars(self) | columns | {"_index_by_hash": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._index_by_hash = {hash(self.x[index].tobytes()): index for index in reversed(range(self.count))}

    @property
    def constraint_count(self) -> int:
        """0 until an evaluation has had constraint values."""
        return self.constraints.shape[1]

    @property
    def objective_count(self) -> int:
        """0 until an evaluation has had a vector of objective values."""
        return self.objectives.shape[1]

    def append(self, x: FloatArray, evaluation: Evaluation, phase: str) -> int:
        """Store an evaluation and return its index."""
        index = self.count
        if index == len(self.values):
            self._double_capacity()
        value, constraints, gradient, failure, _, _, objectives, curve = evaluation
        self.x[index], self.raw_values[index] = x, value
        self.phases.append(phase)
        self._index_by_hash.setdefault(hash(x.tobytes()), index)
        self.count = index + 1
        if gradient is not None:
            self.gradients[index] = gradient
        if failure is not None:
            self.failure_details[index] = failure
        is_pruned = False
        if curve is not None:
            self.is_pruned[index] = is_pruned = curve.is_pruned
            self.curves[index] = curve
        if objectives is not None or self.objectives.size:
            self._store_objectives(index, objectives)
        is_valid = value < math.inf
        if constraints is not None or self.constraints.size:
            is_valid = self._store_constraints(index, constraints) and is_valid
        if is_valid:
            self.values[index] = value if abs(value) < MAX_MAGNITUDE else math.copysign(MAX_MAGNITUDE, value)
        else:
            self.values[index] = math.inf
            self.failure_count += not is_pruned
        return index

    def find_index(self, key: bytes) -> int | None:
        """Return the first index whose point has these bytes."""
        index = self._index_by_hash.get(hash(key))
        return index if index is not None and self.x[index].tobytes() == key else None

    def compute_violations(self, indices: IntArray | int) -> FloatArray:
        """Return the amount by which each evaluation violates each constraint."""
        return np.maximum(self.constraints[indices], 0.0)

    def _double_capacity(self) -> None:
        for name in COLUMN_NAMES:
            column = getattr(self, name)
            enlarged = np.zeros((max(2 * len(column), INITIAL_CAPACITY), *column.shape[1:]), column.dtype)
            enlarged[: len(column)] = column
            setattr(self, name, enlarged)

    def _store_objectives(self, index: int, objectives: FloatArray | None) -> None:
        if objectives is not None and not self.objective_count:
            self.objectives = np.full((len(self.values), objectives.size), np.nan)
        self.objectives[index] = np.nan if objectives is None else objectives

    def _store_constraints(self, index: int, constraints: FloatArray | None) -> bool:
        """Return whether the constraint values are present, of the expected count, and below +inf."""
        if constraints is not None and not self.constraint_count:
            self.constraints = np.full((len(self.values), constraints.size), np.nan)
        is_complete = constraints is not None and constraints.size == self.constraint_count
        self.constraints[index] = constraints if is_complete else np.nan
        entries = self.constraints[index]
        return bool(entries[entries.argmax()] < math.inf)  # three times as fast as `max`
