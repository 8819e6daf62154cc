"""The distance function and the random number generator, which all TSP kernels share.

numba invalidates a cached kernel only when the kernel's own file changes. After editing this file, delete
`hybridopt/tsp/__pycache__`.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import FloatArray, IntArray

type CityArray = NDArray[np.int32]
type RandomState = NDArray[np.uint64]  # (1,)

METRICS = ("EUC_2D", "euclidean", "matrix", "CEIL_2D", "ATT", "GEO", "haversine")
EUC_2D, EUCLIDEAN, MATRIX, CEIL_2D, ATT, GEO, HAVERSINE = range(len(METRICS))
TSPLIB_EARTH_RADIUS_KM = 6378.388
MEAN_EARTH_RADIUS_KM = 6371.0088

# numba compiles a subroutine once per combination of argument types, and each literal has its own type.
to_int64 = cast(Callable[[int | np.integer], int], np.int64)


def compile_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels, without reference counting. It cannot allocate arrays."""
    return cast(Function, register_jitable(_nrt=False, error_model="numpy")(function))


@compile_subroutine
def compute_spherical_distance(
    metric: int, latitude_a: float, longitude_a: float, latitude_b: float, longitude_b: float
) -> float:
    """Return the great-circle distance in kilometres between two points given in radians."""
    if metric == GEO:
        q1 = math.cos(longitude_a - longitude_b)
        q2 = math.cos(latitude_a - latitude_b)
        q3 = math.cos(latitude_a + latitude_b)
        cosine = max(-1.0, min(1.0, 0.5 * ((1.0 + q1) * q2 - (1.0 - q1) * q3)))
        return np.floor(TSPLIB_EARTH_RADIUS_KM * math.acos(cosine) + 1.0)
    north, east = math.sin(0.5 * (latitude_a - latitude_b)), math.sin(0.5 * (longitude_a - longitude_b))
    haversine = north * north + math.cos(latitude_a) * math.cos(latitude_b) * east * east
    return 2.0 * MEAN_EARTH_RADIUS_KM * math.asin(math.sqrt(min(1.0, haversine)))


@register_jitable(_nrt=False, error_model="numpy", forceinline=True)
def compute_distance(data: FloatArray, metric: int, a: int, b: int) -> float:
    """Return the distance between cities `a` and `b`. `data` is the matrix or the (n, 2) coordinates."""
    if metric == MATRIX:
        return data[a, b]
    if metric >= GEO:
        return compute_spherical_distance(metric, data[a, 0], data[a, 1], data[b, 0], data[b, 1])
    dx, dy = data[a, 0] - data[b, 0], data[a, 1] - data[b, 1]
    square = dx * dx + dy * dy
    if metric == EUC_2D:
        return np.floor(math.sqrt(square) + 0.5)
    if metric == EUCLIDEAN:
        return math.sqrt(square)
    return np.ceil(math.sqrt(square / 10.0 if metric == ATT else square))


@compile_kernel
def fill_distances(data: FloatArray, metric: int, tails: IntArray, heads: IntArray, out: FloatArray) -> None:
    for i in range(len(out)):
        out[i] = compute_distance(data, metric, tails[i], heads[i])


def create_random_state(rng: np.random.Generator) -> RandomState:
    return rng.integers(2**64, size=1, dtype=np.uint64)


@compile_subroutine
def draw_integer(state: RandomState, bound: int) -> int:
    """Return an integer in [0, bound) from the high bits of Knuth's 64-bit linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (to_int64(state[0] >> np.uint64(33)) * bound) >> 31
