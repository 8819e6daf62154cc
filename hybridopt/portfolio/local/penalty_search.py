"""The penalty method, for constraints that measure a violation instead of having a sign.

A sum of violations, an absolute error and their squares are never negative. They have no gradient where they
are satisfied, so SQP and cutting planes stall near them. The unconstrained local search does not.
"""

from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.core.penalty import compute_penalty, estimate_weights
from hybridopt.portfolio.context import Search, SolverContext, run_requests, run_solver
from hybridopt.portfolio.local import descend


@dataclass(frozen=True)
class PenaltyConstants:
    """Empirical values. Steps are in the unit cube."""

    poll_step: float = 0.01
    weight_growth: float = 100.0
    max_round_count: int = 6
    max_initial_step: float = 0.01
    max_confirming_move: float = 1e-3
    min_distinct_count: int = 10  # of a constraint's values; with fewer it is a flag or a count


CONSTANTS = PenaltyConstants()


def is_penalty_search_applicable(context: SolverContext, start_count: int) -> bool:
    """Return whether a constraint that was never negative is violated after `start_count` evaluations."""
    archive = context.archive
    if (
        not (context.has_constraints and context.ranking.has_feasible_point)
        or context.space.is_discrete.any()
    ):
        return False
    is_valid = archive.values[: archive.count] < np.inf
    constraints = archive.constraints[: archive.count]
    is_unsigned = (constraints[is_valid] >= 0).all(axis=0) & (constraints[start_count:] > 0).any(axis=0)
    return any(
        np.unique(column).size >= CONSTANTS.min_distinct_count
        for column in constraints[is_valid].T[is_unsigned]
    )


class PenaltyContext(SolverContext):
    """Shows an unconstrained problem: f plus weighted violations, with only the evaluation `index` known.

    Its minima may be infeasible, so they are not recorded.
    """

    def __init__(self, parent: SolverContext, index: int, weights: FloatArray) -> None:
        self._memory: dict[str, dict[object, object]] = {}
        super().__init__(parent._state, parent.name, parent.transform, parent.region)
        self.has_constraints, self.has_gradient, self.loss = False, False, None
        self.search_best_index, self._weights = index, weights
        self._is_nonsmooth = False

    @property
    def best(self) -> int:
        assert self.search_best_index is not None
        return self.search_best_index

    @property
    def lowest(self) -> float:
        return float(self.values(self.best))

    @property
    def optima(self) -> IntArray:
        return np.zeros(0, dtype=np.int64)

    @property
    def is_nonsmooth(self) -> bool:
        return self._is_nonsmooth

    def values(self, rows: IntArray | int) -> FloatArray:
        penalty = compute_penalty(self.archive.constraints[rows], self._weights)
        return np.fmin(self.archive.values[rows] + penalty, np.inf)

    def is_significant_improvement(self, index: int, reference_index: int) -> bool:
        return bool(self.values(index) < self.values(reference_index))

    def get_shared_memory(self, name: str) -> dict[object, object]:
        return self._memory.setdefault(name, {})

    def record_end(self, index: int | None, is_converged: bool, flat_axes: BoolArray | None = None) -> None:
        pass

    def mark_nonsmooth(self) -> None:
        self._is_nonsmooth = True


def confirm_with_penalties(context: SolverContext) -> Search[bool]:
    """Descend from the best point, and raise the violated constraints' weights until the end is feasible.

    Return whether the best point has stayed near its start.
    """
    index, weights = context.best, (yield from _poll_weights(context))
    start = context.points(index)
    for _ in range(CONSTANTS.max_round_count):
        penalized = PenaltyContext(context, index, weights)
        yield from run_requests(
            context, run_solver(penalized, descend(penalized, index, CONSTANTS.max_initial_step))
        )
        index = penalized.best
        is_violated = context.archive.constraints[index] > context.ranking.constraint_tolerances
        if not is_violated.any():
            break
        weights = np.where(is_violated, CONSTANTS.weight_growth * weights, weights)
    return bool(np.abs(context.points(context.best) - start).max() < CONSTANTS.max_confirming_move)


def _poll_weights(context: SolverContext) -> Search[FloatArray]:
    """Poll the axes. A constraint that does not change there takes its scale from the whole archive."""
    archive, index, steps = context.archive, context.best, CONSTANTS.poll_step * np.eye(context.d)
    yield context.points(index) + np.concatenate([steps, -steps])

    def compute_ranges(indices: IntArray) -> FloatArray:
        changes = np.column_stack([archive.values[indices], archive.constraints[indices]])
        changes = np.abs(changes - np.append(archive.values[index], archive.constraints[index]))
        return changes.max(axis=0, where=np.isfinite(changes), initial=0.0)

    weights = estimate_weights(compute_ranges(np.arange(archive.count)), np.ones(archive.constraint_count))
    return estimate_weights(compute_ranges(context.rows), weights)
