"""Random instances of the three families in Kerschke, Kotthoff, Bossek, Hoos and Trautmann (2018)."""

import numbers

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist

from hybridopt._utils.typing import FloatArray
from hybridopt._utils.validation import validate_number
from hybridopt.tsp.instance import MAX_CITY_COUNT, Instance

FAMILIES = ("uniform", "clustered", "morphed")
SIDE_LENGTH = 100.0
OUTPUT_SIDE_LENGTH = 1e6
MAX_MORPHED_CITY_COUNT = 5_000  # the assignment needs an n × n matrix and up to cubic time
MAX_CLUSTER_COUNT = 1_000
DESIGN_COUNT = 50  # Latin hypercubes, of which the one with the largest minimum distance is used


def validate_integer(value: object, name: str, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer from {low:,} to {high:,}, got {value!r}")
    return int(value)


def sample_clusters(city_count: int, cluster_count: int, rng: np.random.Generator) -> FloatArray:
    strata = rng.permuted(np.tile(np.arange(cluster_count)[:, None], (DESIGN_COUNT, 1, 2)), axis=1)
    designs = (strata + rng.random(strata.shape)) * SIDE_LENGTH / cluster_count
    centers = max(designs, key=lambda design: pdist(design).min())
    variances = np.sort(cdist(centers, centers), axis=1)[:, 1]
    labels = np.arange(city_count) % cluster_count
    points = rng.normal(centers[labels], np.sqrt(variances[labels, None]))
    return SIDE_LENGTH - np.abs(points % (2 * SIDE_LENGTH) - SIDE_LENGTH)  # reflection at the bounds


def generate_instance(
    family: str,
    city_count: int,
    *,
    cluster_count: int = 5,
    weight: float = 0.5,
    rng: np.random.Generator | int | None = None,
) -> Instance:
    """Generate an instance with integer coordinates in [0, 10⁶]² and the metric EUC_2D.

    Parameters
    ----------
    family : {"uniform", "clustered", "morphed"}
        Clusters are normal, of equal size, and centred on a maximin Latin hypercube. A morphed instance
        interpolates between a clustered and a uniform one, matched by a minimum-cost assignment.
    city_count : int
    cluster_count : int, default 5
    weight : float, default 0.5
        The weight of the clustered instance in a morphed one.
    rng : numpy.random.Generator or int, optional

    Examples
    --------
    >>> generate_instance("clustered", 500, rng=0).city_count
    500
    """
    if family not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(FAMILIES)}, got {family!r}")
    limit = MAX_MORPHED_CITY_COUNT if family == "morphed" else MAX_CITY_COUNT
    city_count = validate_integer(city_count, "city_count", 1, limit)
    cluster_count = validate_integer(cluster_count, "cluster_count", 2, MAX_CLUSTER_COUNT)
    weight = validate_number(weight, "weight", 0, 1)
    rng = np.random.default_rng(rng)
    points = rng.uniform(0.0, SIDE_LENGTH, (city_count, 2))
    if family != "uniform":
        uniform_points, points = points, sample_clusters(city_count, cluster_count, rng)
        if family == "morphed":
            _, matches = linear_sum_assignment(cdist(points, uniform_points))
            points = weight * points + (1 - weight) * uniform_points[matches]
    coordinates = np.rint(points * OUTPUT_SIDE_LENGTH / SIDE_LENGTH)
    return Instance.from_coordinates(coordinates, "EUC_2D", name=f"{family}{city_count}")
