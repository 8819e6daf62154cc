"""Backup schedules: short runs before the cutoff, for instances that the selected algorithm has not solved.

Runtime distributions are heavy-tailed, so an algorithm's success rate near the cutoff is often lower than
that of other algorithms at their start. Time slots are assigned greedily by instances solved per second
(Streeter and Golovin 2007), on training instances weighted by their proximity to the test instance.
"""

import numpy as np
from scipy.special import expit

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.selectors.performance import Performance

SLOT_FRACTIONS = 0.5 ** np.arange(8, 1, -1)  # of the cutoff
MAX_TOTAL_FRACTION = SLOT_FRACTIONS[-1]  # of the cutoff, for all slots together
LOG_RUNTIME_SMOOTHING = 0.3  # the scale of a logistic kernel, so that no slot overfits one recorded run
UNIFORM_PRIOR_WEIGHT = 0.5  # the total uniform weight that is added to proximities of total weight 1
MIN_RECOVERY_PROBABILITY = 0.01  # a training instance below it is ignored, for speed


class BackupScheduler:
    """Builds backup schedules of the algorithms `algorithm_indices` from their training `performance`."""

    def __init__(self, performance: Performance, algorithm_indices: IntArray) -> None:
        self.cutoff = performance.cutoff
        log_fractions = np.log(np.maximum(performance.outcomes / performance.cutoff, 1e-12))

        def estimate_success(fraction: float) -> FloatArray:
            """Return the smoothed probability (n, k) of success within `fraction` of the cutoff."""
            logits = np.clip((np.log(fraction) - log_fractions) / LOG_RUNTIME_SMOOTHING, -10, 10)
            return np.sum(performance.success_probabilities * expit(logits), axis=2)

        is_in_portfolio = np.isin(np.arange(log_fractions.shape[1]), algorithm_indices)
        slot_success = [estimate_success(fraction) * is_in_portfolio for fraction in SLOT_FRACTIONS]
        self.slot_success = np.stack(slot_success, axis=2, dtype=np.float32)  # (n, k, slots)
        self.failure_probabilities = 1 - estimate_success(1 - MAX_TOTAL_FRACTION)  # (n, k)
        recovery_probabilities = self.failure_probabilities * slot_success[-1].max(axis=1, keepdims=True)
        self.is_recoverable = recovery_probabilities > MIN_RECOVERY_PROBABILITY
        # Instances solved per cutoff, in the second half of the cutoff.
        self.tail_success_rates = 2 * (estimate_success(1) - estimate_success(1 / 2))

    def compute_time_limits(self, choices: IntArray, proximities: FloatArray | None = None) -> FloatArray:
        """Return the time limits (m, k) that follow `choices` (m,). Rows of `proximities` (m, n) sum to 1."""
        n, k = self.failure_probabilities.shape
        if proximities is None:
            weights = np.full((len(choices), n), 1 / n)
        else:
            weights = proximities + UNIFORM_PRIOR_WEIGHT / n
        fractions = np.zeros((len(choices), k))
        for choice in np.unique(choices):
            fractions[choices == choice] = self._assign_slots(choice, weights[choices == choice])
        return fractions * self.cutoff

    def _assign_slots(self, choice: int, weights: FloatArray) -> FloatArray:
        """Add or extend a slot while its success rate exceeds that of `choice` near the cutoff."""
        is_recoverable = self.is_recoverable[:, choice]
        slot_success = self.slot_success[is_recoverable]
        slot_success[:, choice] = 0
        failure_probabilities = self.failure_probabilities[is_recoverable, choice]
        unsolved_weights = (weights[:, is_recoverable] * failure_probabilities).astype(np.float32)
        baseline_rates = weights @ self.tail_success_rates[:, choice]
        fractions, rows = np.zeros((len(weights), slot_success.shape[1])), np.arange(len(weights))
        while rows.size:
            increments = SLOT_FRACTIONS - fractions[rows, :, None]
            remaining = MAX_TOTAL_FRACTION - fractions[rows].sum(axis=1)
            is_feasible = (increments > 0) & (increments <= remaining[:, None, None])
            gains = np.tensordot(unsolved_weights[rows], slot_success, 1)
            rates = (gains / np.where(is_feasible, increments, np.inf)).reshape(rows.size, -1)
            is_improvement = rates.max(axis=1) > baseline_rates[rows]
            rows = rows[is_improvement]
            algorithms, slots = np.divmod(rates[is_improvement].argmax(axis=1), SLOT_FRACTIONS.size)
            fractions[rows, algorithms] = SLOT_FRACTIONS[slots]
            unsolved_weights[rows] *= 1 - slot_success[:, algorithms, slots].T
        return fractions
