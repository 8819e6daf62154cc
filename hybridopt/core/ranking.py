"""The order of a run's evaluations, with and without constraints."""

import math
from typing import Protocol

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.core.archive import Archive
from hybridopt.core.feasibility import FeasibilityTolerances
from hybridopt.core.penalty import compute_penalty, estimate_weights, replace_invalid_weights
from hybridopt.core.requests import RankingRequest
from hybridopt.core.search_region import SearchRegion

MAX_ESTIMATION_INDEX = 1000  # penalty weights are estimated from the archive up to this size


class Ranking(Protocol):
    """Only the engine calls `add_evaluation` and `apply_request`."""

    best_index: int | None  # of least violation, then of least value; None while every evaluation has failed

    @property
    def has_feasible_point(self) -> bool: ...

    @property
    def constraint_tolerances(self) -> FloatArray: ...

    def compute_merit(self, indices: IntArray | int) -> FloatArray:
        """Return the values that a solver without constraint handling minimizes."""

    def is_feasible(self, indices: IntArray | int) -> BoolArray: ...

    def add_evaluation(self, index: int) -> None: ...

    def apply_request(self, request: RankingRequest) -> None: ...


class ScalarRanking:
    """Orders evaluations by value."""

    constraint_tolerances = np.zeros(0)

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.best_index: int | None = None
        self._best_value = math.inf

    @property
    def has_feasible_point(self) -> bool:
        return self.best_index is not None

    def compute_merit(self, indices: IntArray | int) -> FloatArray:
        return self._archive.values[indices]

    def is_feasible(self, indices: IntArray | int) -> BoolArray:
        return np.array(True) if type(indices) is int else np.ones(np.shape(indices), dtype=bool)

    def add_evaluation(self, index: int) -> None:
        if (value := self._archive.raw_values[index]) < self._best_value:
            self.best_index, self._best_value = index, value

    def apply_request(self, request: RankingRequest) -> None:
        if (index := request.preferred_index) is not None:
            self.best_index, self._best_value = index, self._archive.raw_values[index]


class PenaltyRanking:
    """Orders evaluations by violation and then by value. The merit is an exact penalty function."""

    def __init__(self, archive: Archive, region: SearchRegion) -> None:
        self._archive = archive
        self._tolerances = FeasibilityTolerances(archive, region)
        self.best_index: int | None = None
        self.constraint_tolerances = np.zeros(0)
        self._weights = np.zeros(0)  # the merit of a unit of violation of each constraint
        self._best_key = (math.inf, math.inf)  # violation and value
        self._has_multipliers = False  # whether a solver has set the weights
        self._next_estimation_index = 0

    @property
    def has_feasible_point(self) -> bool:
        return self._best_key[0] == 0.0

    def compute_merit(self, indices: IntArray | int) -> FloatArray:
        penalty_term = compute_penalty(self._archive.constraints[indices], self._weights)
        if self._archive.curves:  # a pruned trial may have ended before it had constraint values
            penalty_term = np.fmax(penalty_term, 0.0)
        # If the weights are too low, an infeasible point still ranks behind the best point.
        floor = self._best_key[1] - 0.9 * penalty_term if self.has_feasible_point else -np.inf
        values = self._archive.values[indices]
        return np.fmin(np.where(penalty_term > 0, np.maximum(values, floor), values) + penalty_term, np.inf)

    def is_feasible(self, indices: IntArray | int) -> BoolArray:
        return (self._archive.constraints[indices] <= self.constraint_tolerances).all(axis=-1)

    def add_evaluation(self, index: int) -> None:
        archive = self._archive
        if self._weights.size < archive.constraint_count:
            self._weights = np.ones(archive.constraint_count)
            self.constraint_tolerances = np.zeros(archive.constraint_count)
        if archive.values[index] == math.inf or archive.is_pruned[index]:
            return
        if index >= self._next_estimation_index:
            self._next_estimation_index = 2 * index + 1
            self.constraint_tolerances = self._tolerances.update_magnitudes()
            if not self._has_multipliers and 0 < index < MAX_ESTIMATION_INDEX:
                self._estimate_weights()
            return self._find_best()
        position = (entries := archive.constraints[index]).argmax()
        value, violation = float(archive.raw_values[index]), float(entries[position])
        if violation < 0:
            key = (0.0, value)
        elif violation <= self.constraint_tolerances[position] and self.is_feasible(index):
            key = (0.0, value + float(self._compute_tie_penalty(index)))
        else:
            key = (violation, value)
        if key < self._best_key:
            self.best_index, self._best_key = index, key
        return None

    def apply_request(self, request: RankingRequest) -> None:
        if request.penalty_weights is not None:
            self._has_multipliers = True
            self._weights = replace_invalid_weights(request.penalty_weights, self._weights)
            self._find_best()
        if request.constraint_offsets is not None:
            self._tolerances.limit_resolution_errors(request.constraint_offsets)
        if request.linearization is not None:
            tolerances, previous = (
                self._tolerances.update_linearization(*request.linearization, request.resolved_axes),
                self.constraint_tolerances,
            )
            if (np.maximum(tolerances, previous) > 2 * np.minimum(tolerances, previous)).any():
                self.constraint_tolerances = tolerances
                self._find_best()
        if (index := request.preferred_index) is not None:
            value = self._archive.raw_values[index] + self._compute_tie_penalty(index)
            self.best_index, self._best_key = index, (0.0, float(value))

    @np.errstate(all="ignore")
    def _find_best(self) -> None:
        archive = self._archive
        indices = np.flatnonzero(
            (archive.values[: archive.count] < np.inf) & ~archive.is_pruned[: archive.count]
        )
        is_feasible = self.is_feasible(indices)
        violations = np.where(is_feasible, 0.0, archive.constraints[indices].max(axis=1))
        values = archive.raw_values[indices] + np.where(is_feasible, self._compute_tie_penalty(indices), 0.0)
        position = np.lexsort([values, violations])[0]
        self.best_index, self._best_key = (
            int(indices[position]),
            (float(violations[position]), float(values[position])),
        )

    def _compute_tie_penalty(self, indices: IntArray | int) -> FloatArray:
        """Cancel what a point gains from the tolerances, and slightly favour a strictly feasible point.

        The two entries of an equality count as one violated constraint, so they shift all points alike.
        """
        violated_count = np.heaviside(self._archive.constraints[indices], 0.5).sum(axis=-1)
        margin = violated_count * 1e-3 * (self.constraint_tolerances * self._weights).min()
        return compute_penalty(self._archive.constraints[indices], self._weights) + margin

    @np.errstate(all="ignore")
    def _estimate_weights(self) -> None:
        archive = self._archive
        table = np.column_stack([archive.values[: archive.count], archive.constraints[: archive.count]])
        table = table[(table[:, 0] < np.inf) & ~archive.is_pruned[: archive.count]]
        spreads = np.abs(table - table[len(table) // 2]).mean(axis=0)
        spreads[0] = spreads[0] or 1.0
        self._weights = estimate_weights(spreads, self._weights)
