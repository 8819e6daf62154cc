"""A validated instance of the symmetric travelling salesperson problem."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.tsp.primitives import METRICS, fill_distances

MAX_CITY_COUNT = 1_000_000
MAX_MATRIX_CITY_COUNT = 10_000
MAX_MAGNITUDE = 1e100  # squares and sums of coordinates and distances stay finite
COORDINATE_METRICS = tuple(metric for metric in METRICS if metric != "matrix")
SPHERICAL_METRICS = ("GEO", "haversine")
SYMMETRY_TOLERANCE = 1e-9  # relative; admits the rounding errors of a computed matrix
TSPLIB_PI = 3.141592


class AsymmetricMatrixError(ValueError):
    row: int
    column: int


@dataclass(frozen=True, eq=False)
class Instance:
    """Cities and their distances. Create one with `from_coordinates`, `from_matrix` or `read_instance`.

    Attributes
    ----------
    metric : str
        "matrix", or the function that gives the distance between two rows of `coordinates`.
    coordinates : ndarray of shape (n, 2), or None
        With the metric "matrix", they serve for plots only.
    matrix : ndarray of shape (n, n), or None
    name : str
    labels : tuple of str, or None
        The first column of a CSV file that is not a coordinate.
    """

    metric: str
    coordinates: FloatArray | None = field(default=None, repr=False)
    matrix: FloatArray | None = field(default=None, repr=False)
    name: str = ""
    labels: tuple[str, ...] | None = field(default=None, repr=False)

    @classmethod
    def from_coordinates(cls, coordinates: ArrayLike, metric: str = "euclidean", *, name: str = "") -> Self:
        """Create an instance whose distances are computed on demand.

        Parameters
        ----------
        coordinates : array_like of shape (n, 2)
        metric : {"euclidean", "haversine", "EUC_2D", "CEIL_2D", "ATT", "GEO"}
            "haversine" takes (latitude, longitude) in degrees and gives kilometres. The names in upper case
            are the integer distances of TSPLIB.
        name : str
        """
        if metric not in COORDINATE_METRICS:
            raise ValueError(f"metric must be one of {', '.join(COORDINATE_METRICS)}, got {metric!r}")
        array = convert_array(coordinates, "coordinates")
        if array.shape[1] != 2:
            raise ValueError(f"coordinates must have shape (n, 2), got {array.shape}")
        validate_city_count(len(array), MAX_CITY_COUNT)
        validate_magnitude(array, "coordinates")
        if metric == "haversine" and (rows := np.flatnonzero(np.abs(array[:, 0]) > 90)).size:
            raise ValueError(
                f"coordinates[{rows[0]}, 0] is {array[rows[0], 0]}, but a latitude must be in [-90, 90]. "
                "The column order is latitude, longitude."
            )
        return cls(metric, coordinates=array, name=name)

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, *, name: str = "") -> Self:
        """Create an instance from a symmetric (n, n) matrix of finite distances. The diagonal is ignored."""
        array = convert_array(matrix, "matrix")
        if array.shape[0] != array.shape[1]:
            raise ValueError(f"matrix must be square, got shape {array.shape}")
        validate_city_count(len(array), MAX_MATRIX_CITY_COUNT)
        np.fill_diagonal(array, 0.0)
        validate_magnitude(array, "matrix")
        for i in range(len(array)):  # by rows, so that no second matrix is allocated
            row, column = array[i, i:], array[i:, i]
            if (is_asymmetric := np.abs(row - column) > SYMMETRY_TOLERANCE * np.abs(row)).any():
                j = i + int(is_asymmetric.argmax())
                error = AsymmetricMatrixError(
                    f"matrix must be symmetric, but matrix[{i}, {j}] is {array[i, j]} "
                    f"and matrix[{j}, {i}] is {array[j, i]}"
                )
                error.row, error.column = i, j
                raise error
            column[:] = row
        return cls("matrix", matrix=array, name=name)

    @property
    def city_count(self) -> int:
        return len(self.kernel_data)

    @property
    def metric_code(self) -> int:
        return METRICS.index(self.metric)

    @cached_property
    def kernel_data(self) -> FloatArray:
        """The `data` argument of the kernels: the matrix, or the coordinates with angles in radians."""
        if self.matrix is not None:
            return self.matrix
        assert self.coordinates is not None
        if self.metric == "GEO":  # DDD.MM: degrees and minutes
            degrees = np.trunc(self.coordinates)
            return TSPLIB_PI * (degrees + 5.0 * (self.coordinates - degrees) / 3.0) / 180.0
        return np.radians(self.coordinates) if self.metric == "haversine" else self.coordinates

    @cached_property
    def has_integer_distances(self) -> bool:
        if self.matrix is not None:
            return all((row == np.rint(row)).all() for row in self.matrix)
        return self.metric not in ("euclidean", "haversine")

    def compute_distances(self, tails: ArrayLike, heads: ArrayLike) -> FloatArray:
        """Return the distance from each city in `tails` to the one in `heads`, as a flat array."""
        edges = np.array(np.broadcast_arrays(tails, heads), dtype=np.int64).reshape(2, -1)
        if edges.size and not 0 <= edges.min() <= edges.max() < self.city_count:
            raise ValueError(f"tails and heads must be in [0, {self.city_count - 1}]")
        distances = np.empty(edges.shape[1])
        fill_distances(self.kernel_data, self.metric_code, edges[0], edges[1], distances)
        return distances

    def select_cities(self, cities: IntArray) -> Self:
        """Return the instance whose city i is `cities[i]`."""
        return replace(
            self,
            coordinates=None if self.coordinates is None else self.coordinates[cities],
            matrix=None if self.matrix is None else self.matrix[np.ix_(cities, cities)],
            labels=None,
        )


def convert_array(values: ArrayLike, name: str) -> FloatArray:
    """Return a C-contiguous 2-D copy of `values`."""
    try:
        if np.iscomplexobj(values) or np.ma.is_masked(values):
            raise TypeError("it has complex or masked entries")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a 2-D array of real numbers: {error}") from None
    if array.ndim != 2 or not array.size:
        raise ValueError(f"{name} must be a non-empty 2-D array, got shape {array.shape}")
    return array


def validate_city_count(city_count: int, limit: int) -> None:
    if city_count > limit:
        raise ValueError(f"the instance has {city_count:,} cities, but the limit is {limit:,}")


def validate_magnitude(array: FloatArray, name: str) -> None:
    if not -MAX_MAGNITUDE <= array.min() <= array.max() <= MAX_MAGNITUDE:
        i, j = np.argwhere(~(np.abs(array) <= MAX_MAGNITUDE))[0]
        raise ValueError(
            f"{name}[{i}, {j}] is {array[i, j]}, but must be finite and at most {MAX_MAGNITUDE} in magnitude"
        )


def convert_instance(instance: Instance | ArrayLike) -> Instance:
    """Interpret an (n, 2) array as Euclidean coordinates and a square array as a distance matrix."""
    if isinstance(instance, Instance):
        return instance
    try:
        shape = np.shape(instance)
    except ValueError:
        raise ValueError("the rows of instance differ in length") from None
    if shape == (2, 2):
        (a, b), (c, d) = convert_array(instance, "instance")
        if a == d == 0 and b == c != 0:
            raise ValueError(
                "instance has shape (2, 2) and can be coordinates or a distance matrix. "
                "Use Instance.from_coordinates or Instance.from_matrix."
            )
    if len(shape) == 2 and shape[1] == 2:
        return Instance.from_coordinates(instance)
    if len(shape) == 2 and shape[0] == shape[1]:
        return Instance.from_matrix(instance)
    raise ValueError(
        "instance must be coordinates of shape (n, 2) or a distance matrix of shape (n, n), "
        f"got {type(instance).__name__} of shape {shape}"
    )


def validate_tour(tour: ArrayLike, city_count: int) -> IntArray:
    array = np.asarray(tour)
    if array.shape != (city_count,) or array.dtype.kind not in "iu":
        raise ValueError(f"tour must be {city_count} integers, got {array.dtype} of shape {array.shape}")
    if not np.array_equal(np.sort(array), np.arange(city_count)):
        missing_city = np.setdiff1d(np.arange(city_count), array)[0]
        raise ValueError(f"tour must be a permutation of 0 to {city_count - 1}, but lacks {missing_city}")
    return array.astype(np.int64)


def sum_tour_edges(instance: Instance, tour: ArrayLike) -> float:
    return float(instance.compute_distances(tour, np.roll(tour, -1)).sum())


def compute_tour_length(instance: Instance | ArrayLike, tour: ArrayLike) -> float:
    """Return the length of a closed tour.

    Parameters
    ----------
    instance : Instance, or array_like of shape (n, 2) or (n, n)
    tour : array_like of shape (n,)
        A permutation of 0 to n - 1. The edge from its last city to its first is included.

    Examples
    --------
    >>> compute_tour_length([(0, 0), (3, 0), (3, 4)], [0, 1, 2])
    12.0
    """
    instance = convert_instance(instance)
    tour = validate_tour(tour, instance.city_count)
    return sum_tour_edges(instance, tour) if len(tour) > 1 else 0.0
