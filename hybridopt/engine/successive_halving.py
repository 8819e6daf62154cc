"""Asynchronous successive halving (Li et al. 2020), in the variant that stops trials instead of pausing them.

It also estimates the final values of the pruned trials, which the solvers need.
"""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import IntArray
from hybridopt.core.archive import MAX_MAGNITUDE, Archive
from hybridopt.core.learning_curve import NO_PRUNING, NOISE_TEST_PHASE, PruningRule
from hybridopt.core.ranking import Ranking

#: Differences, line searches and the estimates under noise need final values, so other phases are not pruned.
PRUNABLE_PHASES = frozenset({"design", "fill", "gp", "cma", "de", "pycma"})


@dataclass(frozen=True)
class HalvingConstants:
    """Set by sweeps on small neural networks with synthetic data, and on parametric curves."""

    window_size: int = 256  # trials that are compared: the best and the latest
    survival_fraction: float = 1 / 3  # of the trials that reach a rung
    # A rung is used if the median step count of the completed trials, over its step, is in this range.
    min_length_ratio: float = 1.5
    max_length_ratio: float = 12.0


CONSTANTS = HalvingConstants()


class SuccessiveHalving:
    """Holds the scores of a window of trials, and writes the estimates to `archive.values`."""

    def __init__(self, archive: Archive, ranking: Ranking, sign: float, min_step_count: float) -> None:
        self._archive, self._ranking, self._sign = archive, ranking, sign
        self._min_step_count = min_step_count
        self._indices: IntArray = np.zeros(0, dtype=np.int64)
        self._scores = np.zeros((0, 0))  # a row per index, as minimized; NaN beyond its last rung
        self._rule = NO_PRUNING

    def get_rule(self, phase: str) -> PruningRule:
        if phase == NOISE_TEST_PHASE:
            return PruningRule(tuple(t if t == math.inf else -math.inf for t in self._rule.thresholds))
        return self._rule if phase in PRUNABLE_PHASES else NO_PRUNING

    @np.errstate(all="ignore")
    def add_evaluation(self, index: int) -> None:
        """Add an evaluation that has a curve, after the ranking has seen it."""
        archive = self._archive
        if archive.is_pruned[index] and archive.phases[index] == NOISE_TEST_PHASE:
            if index:  # it takes the value of the point that it perturbs
                distances = np.abs(archive.x[:index] - archive.x[index]).max(axis=1)
                archive.values[index] = math.nextafter(archive.values[distances.argmin()], math.inf)
        elif archive.is_pruned[index] or archive.values[index] < math.inf:
            self._append_row(index)
            if self._ranking.best_index is not None:
                self._rule = PruningRule(self._compute_thresholds(), self._sign)
                self._estimate_final_values(float(archive.values[self._ranking.best_index]))

    def _append_row(self, index: int) -> None:
        indices, table = self._indices, self._scores
        if len(indices) == CONSTANTS.window_size:
            position = int(indices[0] == self._ranking.best_index)
            indices, table = np.delete(indices, position), np.delete(table, position, axis=0)
        curve = self._archive.curves[index]
        row = self._sign * np.array([curve.compute_score(rung) for rung in range(len(curve.rung_values))])
        self._indices = np.append(indices, index)
        self._scores = np.full((len(self._indices), max(row.size, table.shape[1])), np.nan)
        self._scores[:-1, : table.shape[1]] = table
        self._scores[-1, : row.size] = np.where(row < np.inf, row.clip(-MAX_MAGNITUDE), np.inf)

    def _compute_thresholds(self) -> tuple[float, ...]:
        """Infeasible trials set no threshold, and a trial as good as the best at a rung is not pruned."""
        archive, indices, table = self._archive, self._indices, self._scores
        is_pruned = archive.is_pruned[indices]
        is_feasible = self._ranking.is_feasible(indices)
        completed = np.flatnonzero(is_feasible & ~is_pruned)
        if not completed.size:
            return ()
        best_row = table[completed[archive.values[indices[completed]].argmin()]]
        length = np.median([archive.curves[index].step_count for index in indices[completed].tolist()])
        first_step = max(self._min_step_count, length / CONSTANTS.max_length_ratio)
        has_unknown_feasibility = np.isnan(archive.constraints[indices]).any(axis=1)
        thresholds = [math.inf] * table.shape[1]
        for rung, column in enumerate(table[is_feasible | has_unknown_feasibility].T):
            if first_step <= 2**rung <= length / CONSTANTS.min_length_ratio and best_row[rung] != math.inf:
                values = np.sort(column[~np.isnan(column)])
                quantile = values[math.ceil(CONSTANTS.survival_fraction * len(values)) - 1]
                thresholds[rung] = float(np.fmax(min(quantile, MAX_MAGNITUDE), best_row[rung]))
        return tuple(thresholds)

    def _estimate_final_values(self, best_value: float) -> None:
        """Map each pruned trial's last score to the same quantile of the results of those that continued.

        Later rungs come first, so that their estimates count among those results.
        """
        indices, table, values = self._indices, self._scores, self._archive.values
        last_rungs = np.where(self._archive.is_pruned[indices], (~np.isnan(table)).sum(axis=1) - 1, np.inf)
        for rung in reversed(range(table.shape[1])):
            column = table[:, rung]
            if not (is_pruned_here := last_rungs == rung).any():
                continue
            is_reference = (last_rungs > rung) & np.isfinite(column) & (values[indices] < np.inf)
            if is_reference.any():
                inputs, outputs = np.sort(column[is_reference]), np.sort(values[indices[is_reference]])
                last_scores = column[is_pruned_here]
                estimates = np.interp(last_scores, inputs, outputs) + np.maximum(last_scores - inputs[-1], 0)
                values[indices[is_pruned_here]] = np.maximum(estimates, math.nextafter(best_value, math.inf))
