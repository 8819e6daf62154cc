"""The merit function of SQP: an exact penalty that approaches the Lagrangian as the multipliers converge.

That avoids the Maratos effect.
"""

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.penalty import MULTIPLIER_FACTOR

# A multiplier's error is the largest of these multiples of its change, its previous error and itself.
CHANGE_FACTOR, ERROR_DECAY, ERROR_DIVISOR = 3.0, 0.3, 100.0


class MeritFunction:
    """Its argument F holds f and then the constraints c <= 0."""

    def __init__(self, constraint_count: int, use_plain_penalty: bool) -> None:
        self.multipliers = np.zeros(constraint_count)
        # The slopes of the merit by a constraint's value, where it is violated and where it is satisfied.
        self.penalty_weights = np.zeros(constraint_count)
        self.multiplier_lower_bounds = np.zeros(constraint_count)
        self.use_plain_penalty = use_plain_penalty  # keeps `multiplier_lower_bounds` at 0
        self.is_restoring = False  # the subproblem is infeasible, so the merit is the violation alone
        self._multiplier_error = np.zeros(constraint_count)

    def compute_value(self, F: FloatArray) -> float:
        """Return inf where f has failed."""
        if not F[0] < np.inf:
            return np.inf
        violations = np.maximum(F[1:], 0.0)
        if self.is_restoring:
            return float(np.sqrt(violations @ violations))
        slacks = F[1:] - violations
        return float(F[0] + self.penalty_weights @ violations + self.multiplier_lower_bounds @ slacks)

    def update_weights(self, multipliers: FloatArray, may_use_lagrangian: bool) -> None:
        """The merit is exact if each true multiplier lies between its lower bound and its penalty weight."""
        error = np.maximum(
            CHANGE_FACTOR * np.abs(multipliers - self.multipliers), ERROR_DECAY * self._multiplier_error
        )
        error = self._multiplier_error = np.maximum(error, multipliers / ERROR_DIVISOR)
        is_accurate = (error < multipliers) & (may_use_lagrangian and not self.use_plain_penalty)
        # Powell's rule for the weights, applied to twice the multipliers.
        plain_weights = np.maximum(MULTIPLIER_FACTOR * multipliers, self.penalty_weights / 2 + multipliers)
        self.penalty_weights = np.where(is_accurate, multipliers + error, plain_weights)
        self.multipliers, self.multiplier_lower_bounds = multipliers, is_accurate * (multipliers - error)
