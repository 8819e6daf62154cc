"""The exact penalty of constraints c <= 0, and its weights."""

import numpy as np

from hybridopt._utils.typing import FloatArray

MULTIPLIER_FACTOR = 2.0  # the penalty is exact if each weight exceeds its constraint's multiplier
CHANGE_FACTOR = 10.0  # empirical


def compute_penalty(constraints: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the weighted sum of the violations along the last axis."""
    return np.maximum(constraints, 0.0) @ weights


@np.errstate(all="ignore")
def estimate_weights(changes: FloatArray, default_weights: FloatArray) -> FloatArray:
    """Without multipliers, a typical change of a constraint outweighs that of f, which is `changes[0]`."""
    return replace_invalid_weights(CHANGE_FACTOR * changes[0] / changes[1:], default_weights)


def replace_invalid_weights(weights: FloatArray, default_weights: FloatArray) -> FloatArray:
    return np.where((weights > 0) & (weights < np.inf), weights, default_weights)
