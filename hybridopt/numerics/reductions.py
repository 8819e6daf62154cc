"""Sums, extremes and ranks of a vector, which are identical in the two forms of a deferred kernel."""

import numpy as np

from hybridopt._utils.jit import compile_as
from hybridopt._utils.typing import FloatArray, IntArray


def _add_sequentially(x: FloatArray) -> float:
    total = x[0]
    for i in range(1, x.size):
        total += x[i]
    return total


@compile_as(_add_sequentially)
def compute_sum(x: FloatArray) -> float:
    """Add from left to right, unlike `np.sum`. x must not be empty."""
    return np.add.accumulate(x)[-1]


def find_max(x: FloatArray) -> float:
    """Like `np.max`, which takes five times as long in the interpreter."""
    return x[x.argmax()]


def is_finite(x: FloatArray) -> bool:
    """Like `np.isfinite(x).all()`, which takes twice as long on a small array."""
    return np.count_nonzero(np.isfinite(x)) == x.size


def _insert_smallest(x: FloatArray, count: int) -> IntArray:
    """An insertion sort from the end, which suits recent entries that tend to be the smallest."""
    count = min(count, x.size)
    indices, keys = np.empty(count + 1, np.int64), np.empty(count + 1)
    for size in range(x.size):
        position, index = min(size, count), x.size - 1 - size
        key = x[index]
        while position > 0 and (key <= keys[position - 1] or np.isnan(keys[position - 1])):
            indices[position], keys[position] = indices[position - 1], keys[position - 1]
            position -= 1
        indices[position], keys[position] = index, key
    return indices[:count]


@compile_as(_insert_smallest)
def select_smallest(x: FloatArray, count: int) -> IntArray:
    """Return the first `count` indices of the stable order of x, in which NaN is last."""
    return x.argsort(kind="stable")[:count]
