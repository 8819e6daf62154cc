"""Exact Euclidean neighbor searches in the leaves of a k-d tree, for large samples in few variables.

SciPy's tree supports neither the removal of points, nor a restriction to better points, nor flacco's
tie-breaking rules. Distances are accumulated in the same order as in `pairwise`, and rounding is
monotonic, so a leaf's bound never exceeds its distances and the results equal those of the exhaustive search.
Reading the leaves takes most of the time, so they hold float32 coordinates, which only screen the points.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridopt._utils.blas_threads import map_in_threads
from hybridopt._utils.jit import compile_concurrent_kernel, compile_kernel
from hybridopt._utils.typing import FloatArray, IntArray

MAX_LEAF_SIZE = 256  # a multiple of 32
SCREENING_ERROR = 1e-6  # per variable: it exceeds the float32 error of a distance in a cube of width 1
MIN_SQUARE = 1e-300  # smaller squares lose digits to underflow
MIN_POINTS = 20_000  # on smaller samples, the gain is less than the compilation time


class Leaves(NamedTuple):
    screening_points: NDArray[np.float32]  # (n, d): X less its minimum, over `scale`
    scale: float  # the largest range of a variable
    columns: NDArray[np.float32]  # (leaves, d, MAX_LEAF_SIZE): the screening points of each leaf
    indices: IntArray  # (leaves, MAX_LEAF_SIZE): their indices in X, in increasing order
    sizes: IntArray  # (leaves,)
    lower: FloatArray  # (d, leaves): the bounding boxes
    upper: FloatArray


class Scratch(NamedTuple):
    bounds: FloatArray  # (leaves,): the squared distance to each bounding box
    pending_leaves: IntArray
    squares: NDArray[np.float32]  # (MAX_LEAF_SIZE,)


def is_tree_applicable(X: FloatArray, p: float) -> bool:
    """Return whether the tree prunes enough to beat the exhaustive search, and no distance overflows."""
    n, d = X.shape
    return p == 2 and n >= MIN_POINTS and d <= math.log2(n) - 4 and np.abs(X).max() < 1e150


def find_nearest_in_tree(
    X: FloatArray, stops: IntArray, priority: IntArray, shifts: IntArray
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the results of `pairwise.find_nearest_neighbors` for zero `starts`, with squared distances."""
    indices, squared_distances = np.empty(len(X), dtype=np.int64), np.empty((2, len(X)))
    leaves = _build_leaves(X)

    def search_from_leaf(leaf: int) -> None:  # the searches from one leaf read the same other leaves
        rows = leaves.indices[leaf, : leaves.sizes[leaf]]
        _search_from_points(
            leaves, X, rows, stops, priority, shifts, _create_scratch(leaves), indices, squared_distances
        )

    list(map_in_threads(search_from_leaf, range(leaves.sizes.size)))
    return indices, squared_distances[0], squared_distances[1]


def build_tour_in_tree(X: FloatArray, start: int) -> IntArray:
    """Return the result of `pairwise.build_nearest_neighbor_tour`."""
    leaves, tour = _build_leaves(X), np.full(len(X), start)
    point_leaves = np.empty(len(X), dtype=np.int64)
    for leaf, size in enumerate(leaves.sizes):
        point_leaves[leaves.indices[leaf, :size]] = leaf
    _construct_tour(leaves, X, point_leaves, np.arange(len(X)), _create_scratch(leaves), tour)
    return tour


def _build_leaves(X: FloatArray) -> Leaves:
    """Split the points at the median of their widest variable until each group fits in a leaf."""
    groups, variables = [np.arange(len(X))], X.T.copy()

    def split_group(group: IntArray) -> list[IntArray]:
        columns = variables.take(group, axis=1)
        order = columns[np.ptp(columns, axis=1).argmax()].argpartition(group.size // 2)
        return np.split(group[order], [group.size // 2])

    while max(map(len, groups)) > MAX_LEAF_SIZE:
        groups = [half for group in groups for half in split_group(group)]
    # Pad each leaf by repeating its points, which leaves its bounding box unchanged.
    indices = np.array([np.resize(np.sort(group), MAX_LEAF_SIZE) for group in groups])
    sizes, scale = np.array([group.size for group in groups]), float(np.ptp(variables, axis=1).max()) or 1.0
    screening_points = ((X - variables.min(axis=1)) / scale).astype(np.float32, order="C")
    columns, exact_columns = screening_points[indices].mT.copy(), variables.take(indices, axis=1)
    return Leaves(
        screening_points, scale, columns, indices, sizes, exact_columns.min(axis=2), exact_columns.max(axis=2)
    )


def _create_scratch(leaves: Leaves) -> Scratch:
    count = leaves.sizes.size
    return Scratch(
        np.empty(count), np.empty(count, dtype=np.int64), np.empty(MAX_LEAF_SIZE, dtype=np.float32)
    )


@compile_kernel
def _fill_leaf_bounds(leaves: Leaves, x: FloatArray, bounds: FloatArray) -> None:
    """Write the squared distance from x to each leaf's bounding box into `bounds`."""
    for leaf in range(bounds.size):
        bounds[leaf] = 0.0
    for k in range(x.size):
        lower, upper, value = leaves.lower[k], leaves.upper[k], x[k]
        for leaf in range(bounds.size):
            difference = max(lower[leaf] - value, value - upper[leaf], 0.0)
            bounds[leaf] += difference * difference


@compile_kernel
def _search_leaves(
    leaves: Leaves,
    X: FloatArray,
    i: int,
    stop: int,
    priority: IntArray,
    shift: int | np.int64,
    scratch: Scratch,
) -> tuple[np.int64, float]:
    """Return the index and squared distance of the point nearest to X[i], among the others before `stop`."""
    (n, d), columns, indices, point = X.shape, leaves.columns, leaves.indices, leaves.screening_points[i]
    best_index, best, threshold = np.int64(-1), np.inf, np.float32(np.inf)
    bounds, pending_leaves, squares = scratch
    pending_count = bounds.size
    for leaf in range(pending_count):
        pending_leaves[leaf] = leaf
    # Visit the leaves in rings of increasing bound, because the nearest ones reduce `best` most.
    for fraction in (0.0, 0.15, 0.5, 1.0):
        limit, kept_count = fraction * min(best, 1e308), 0
        for position in range(pending_count):
            leaf = pending_leaves[position]
            if bounds[leaf] > min(limit, best):
                pending_leaves[kept_count] = leaf
                kept_count += bounds[leaf] <= best
                continue
            size = leaves.sizes[leaf]
            if stop < n:
                size = np.searchsorted(indices[leaf, :size], stop)
            padded_size = (size + 31) // 32 * 32  # the vectorized loops then have no scalar remainder
            for j in range(padded_size):
                squares[j] = 0.0
            for k in range(d):
                value = point[k]
                for j in range(padded_size):
                    rounded_difference = columns[leaf, k, j] - value
                    squares[j] += rounded_difference * rounded_difference
            has_candidate = False
            for j in range(padded_size):
                has_candidate |= squares[j] <= threshold
            for j in range(size if has_candidate else 0):
                if squares[j] > threshold or indices[leaf, j] == i:
                    continue
                index, square = indices[leaf, j], 0.0
                for k in range(d):
                    square += (X[index, k] - X[i, k]) * (X[index, k] - X[i, k])
                if square < best or (
                    square == best and priority[(index + shift) % n] < priority[(best_index + shift) % n]
                ):
                    best_index, best = index, square
                    radius = np.sqrt(best + MIN_SQUARE) / leaves.scale + SCREENING_ERROR * d
                    threshold = np.float32(radius * radius)
        pending_count = kept_count
    return best_index, best


@compile_concurrent_kernel
def _search_from_points(
    leaves: Leaves,
    X: FloatArray,
    rows: IntArray,
    stops: IntArray,
    priority: IntArray,
    shifts: IntArray,
    scratch: Scratch,
    indices: IntArray,
    squared_distances: FloatArray,
) -> None:
    for i in rows:
        _fill_leaf_bounds(leaves, X[i], scratch.bounds)
        index, distance = _search_leaves(leaves, X, i, len(X), priority, shifts[i], scratch)
        squared_distances[1, i] = distance
        if index >= stops[i]:
            index, distance = _search_leaves(leaves, X, i, stops[i], priority, shifts[i], scratch)
        indices[i], squared_distances[0, i] = index, distance


@compile_kernel
def _construct_tour(
    leaves: Leaves,
    X: FloatArray,
    point_leaves: IntArray,
    priority: IntArray,
    scratch: Scratch,
    tour: IntArray,
) -> None:
    """Fill `tour` from its first entry on, removing each visited point from its leaf."""
    for step in range(tour.size - 1):
        i = tour[step]
        leaf, slot = point_leaves[i], 0
        while leaves.indices[leaf, slot] != i:
            slot += 1
        last = leaves.sizes[leaf] = leaves.sizes[leaf] - 1
        leaves.indices[leaf, slot] = leaves.indices[leaf, last]
        for k in range(X.shape[1]):
            leaves.columns[leaf, k, slot] = leaves.columns[leaf, k, last]
        _fill_leaf_bounds(leaves, X[i], scratch.bounds)
        tour[step + 1] = _search_leaves(leaves, X, i, len(X), priority, np.int64(0), scratch)[0]
