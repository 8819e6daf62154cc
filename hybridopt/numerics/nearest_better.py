"""Nearest-better distances (Preuss 2010): a point far from every better one probably has its own basin."""

import numpy as np
from scipy.spatial.distance import cdist

from hybridopt._utils.typing import FloatArray, IntArray


def compute_nearest_better_distances(
    points: FloatArray, values: FloatArray, selected: IntArray | slice = slice(None)
) -> FloatArray:
    """Return the distance from each selected point to the nearest point with a lower value, or inf."""
    return np.where(values < values[selected, None], cdist(points[selected], points), np.inf).min(axis=1)
