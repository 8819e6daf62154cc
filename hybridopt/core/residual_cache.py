"""The residual vectors and Jacobians of a run's latest evaluations, in bounded memory."""

from collections import OrderedDict
from collections.abc import Iterable

from hybridopt._utils.typing import FloatArray
from hybridopt.core.evaluation import Evaluation

MAX_CACHE_SIZE = 2**26  # bytes


class ArrayCache:
    """Arrays of one shape, by archive index. Beyond `MAX_CACHE_SIZE`, all but `min_count` can be evicted."""

    def __init__(self, min_count: int) -> None:
        self._arrays: OrderedDict[int, FloatArray] = OrderedDict()
        self._min_count = min_count
        self.row_count = 0  # of each array; 0 until one was added

    def get(self, index: int) -> FloatArray | None:
        return self._arrays.get(index)

    def add(self, index: int, array: FloatArray, retained_index: int | None) -> None:
        """Store an array, and evict the oldest one other than that at `retained_index` if necessary."""
        self._arrays[index], self.row_count = array, len(array)
        if len(self._arrays) > max(self._min_count, MAX_CACHE_SIZE // array.nbytes):
            del self._arrays[next(key for key in self._arrays if key != retained_index)]


def find_count_error(residuals: FloatArray | None, expected_count: int) -> ValueError | None:
    """Return the error for a vector whose length differs from a nonzero `expected_count`."""
    if residuals is None or expected_count in (0, residuals.size):
        return None
    return ValueError(
        f"fun returned {residuals.size} residuals, but {expected_count} before. The length must be the same "
        "at every point; return NaN for a point that fails."
    )


def validate_residual_counts(evaluations: Iterable[Evaluation], expected_count: int) -> None:
    for evaluation in evaluations:
        if error := find_count_error(evaluation.residuals, expected_count):
            raise error
        if evaluation.residuals is not None:
            expected_count = evaluation.residuals.size
