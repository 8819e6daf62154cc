"""The points at which searches have ended, and the distinct minima among them."""

from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray

MIN_MINIMUM_DISTANCE = 1e-3  # between distinct minima, in the unit cube


class SearchEnd(NamedTuple):
    """A record for the result. No solver reads it."""

    archive_index: int
    is_converged: bool  # False if the search stalled, or was too slow to reach the run's best value
    search_id: int | None = None  # of a search whose start was independent of the best point
    flat_axes: BoolArray | None = None  # the continuous variables on which f does not depend there


def is_distinct(
    points: FloatArray, reference: FloatArray, min_distances: FloatArray | float = MIN_MINIMUM_DISTANCE
) -> BoolArray:
    """Return whether each row differs from the reference by more than `min_distances` along some axis."""
    return np.any(np.abs(points - reference) > min_distances, axis=1)


def select_distinct_points(points: FloatArray, min_distances: FloatArray, max_count: int) -> list[int]:
    """Return the positions of the rows that are distinct from each selected earlier row.

    `min_distances` broadcasts to the shape of `points`.
    """
    min_distances = np.broadcast_to(min_distances, points.shape)
    positions: list[int] = []
    remaining = np.arange(len(points))
    while remaining.size and len(positions) != max_count:
        position, remaining = remaining[0], remaining[1:]
        positions.append(int(position))
        remaining = remaining[is_distinct(points[remaining], points[position], min_distances[remaining])]
    return positions
