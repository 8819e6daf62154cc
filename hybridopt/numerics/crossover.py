"""Binomial crossover (Storn and Price 1997)."""

import numpy as np

from hybridopt._utils.typing import FloatArray


def apply_crossover(
    parents: FloatArray, donors: FloatArray, rate: FloatArray | float, rng: np.random.Generator
) -> FloatArray:
    """Take each coordinate from `donors` with probability `rate`, and at least one per point."""
    count, d = donors.shape
    is_from_donor = rng.random((count, d)) < rate
    is_from_donor[np.arange(count), rng.integers(d, size=count)] = True
    return np.where(is_from_donor, donors, parents)
