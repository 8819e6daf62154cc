"""The distances, trees, angles and statistics that several feature sets use."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull, KDTree, QhullError

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.tsp.instance import Instance

type Features = dict[str, float]

MAX_SAMPLE_SIZE = 2_000  # cities on which features of quadratic cost are computed


def compute_skewness(values: FloatArray) -> float:
    """Return the third standardized moment, or 0 for constant values."""
    deviation = values.std()
    if deviation <= 1e-12 * abs(values.mean()):
        return 0.0
    scores = (values - values.mean()) / deviation
    return float((scores * scores * scores).mean())


def compute_deviation(values: FloatArray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0


def compute_variation(values: FloatArray) -> float:
    return compute_deviation(values) / values.mean() if values.mean() else math.nan


STATISTICS: dict[str, Callable[[FloatArray], float]] = {
    "min": np.min,
    "max": np.max,
    "span": np.ptp,
    "skew": compute_skewness,
    "var": lambda values: compute_deviation(values) ** 2,
    **dict.fromkeys(["mean", "avg"], np.mean),
    **dict.fromkeys(["median", "med", "M", "Mdeg"], np.median),
    **dict.fromkeys(["sd", "std"], compute_deviation),
    **dict.fromkeys(["varcoeff", "coef_of_var"], compute_variation),
}


def summarize_values(prefix: str, values: ArrayLike, statistics: str) -> Features:
    """Return the space-separated `statistics` of `values`, each named by `prefix` and its own name."""
    array = np.asarray(values, dtype=np.float64)
    return {prefix + name: float(STATISTICS[name](array)) for name in statistics.split()}


def get_coordinates(instance: Instance) -> FloatArray:
    assert instance.coordinates is not None
    return instance.coordinates


def sample_cities(instance: Instance) -> Instance:
    if instance.city_count <= MAX_SAMPLE_SIZE:
        return instance
    return instance.select_cities(np.random.default_rng(0).permutation(instance.city_count)[:MAX_SAMPLE_SIZE])


def compute_pair_distances(instance: Instance) -> FloatArray:
    """Return the condensed distance matrix of `sample_cities(instance)`."""
    sample = sample_cities(instance)
    return sample.compute_distances(*np.triu_indices(sample.city_count, 1))


def find_neighbors(points: FloatArray, count: int) -> IntArray:
    """Return the indices (n, count) of the nearest other points."""
    indices = KDTree(points).query(points, count + 1)[1]
    is_other = indices != np.arange(len(points))[:, None]
    is_other[is_other.all(axis=1), -1] = False  # among many duplicates, a point can be missing from its row
    return indices[is_other].reshape(-1, count)


def compute_neighbor_angles(points: FloatArray) -> FloatArray:
    """Return the angle in [0, π] at each point between its two nearest neighbours."""
    (x0, y0), (x1, y1) = (points[find_neighbors(points, 2)] - points[:, None]).transpose(1, 2, 0)
    return np.abs(np.arctan2(x0 * y1 - y0 * x1, x0 * x1 + y0 * y1))


def compute_hull(points: FloatArray) -> tuple[FloatArray, float]:
    """Return the vertices of the convex hull in counterclockwise order, and its area."""
    with suppress(QhullError):
        hull = ConvexHull(points)
        return points[hull.vertices], float(hull.volume)
    return points[np.lexsort(points.T)[[0, -1]]], 0.0  # the points are collinear


def divide_features(features: Mapping[str, float], suffix: str, divisor: float) -> Features:
    return {name + suffix: value / divisor for name, value in features.items()}
