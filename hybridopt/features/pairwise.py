"""Searches over all pairs of points, in memory linear in the number of points.

The kernels take the points as columns, (d, n), so that the inner loop runs over points and is vectorized.
Distances are Minkowski distances with exponent p, stored as sums of p-th powers until they are returned.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hybridopt._utils.blas_threads import map_in_threads
from hybridopt._utils.jit import compile_concurrent_kernel, compile_kernel, defer_compilation, sliced_range
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.kd_tree import build_tour_in_tree, find_nearest_in_tree, is_tree_applicable

MAX_CHUNK_PAIRS = 2**22
TILE_SIZE = 1024  # points whose coordinates stay in the processor's cache


def compute_pair_distances(X: FloatArray, p: float) -> FloatArray:
    """Return the distances of all unordered pairs."""
    powers = np.empty(len(X) * (len(X) - 1) // 2)
    _fill_pair_powers(X.T.copy(), p, powers)
    return _take_root(powers, p)


def summarize_pair_distances(
    groups: list[FloatArray], p: float, low: float, high: float
) -> Iterator[tuple[float, int, tuple[FloatArray, IntArray]]]:
    """Split the unordered pairs within each group of points into chunks of at most about MAX_CHUNK_PAIRS.

    For each, yield the sum of its distances, the count of those below `low`, and the distinct ones from `low`
    to `high` with their counts.
    """
    chunks = []
    for X in groups:
        columns, first = X.T.copy(), 1
        while first < len(X):
            stop = min(len(X), max(first + 1, math.isqrt(first**2 + 2 * MAX_CHUNK_PAIRS)))
            chunks.append((columns, first, stop))
            first = stop

    def summarize_chunk(chunk: tuple[FloatArray, int, int]) -> tuple[float, int, tuple[FloatArray, IntArray]]:
        columns, first, stop = chunk
        selected = np.empty((stop * stop - first * first) // 2 + 1)
        sums, scratch, is_selected = np.zeros(TILE_SIZE), np.empty(TILE_SIZE), np.zeros(TILE_SIZE, np.uint8)
        count_below, selected_count = _summarize_tiles(
            columns,
            p,
            first,
            stop,
            low,
            high,
            sums,
            selected,
            scratch,
            is_selected,
            is_selected.view(np.uint64),
        )
        return sums.sum(), count_below, np.unique(selected[:selected_count], return_counts=True)

    return map_in_threads(summarize_chunk, chunks)


def find_nearest_neighbors(
    X: FloatArray, starts: IntArray, stops: IntArray, priority: IntArray, shifts: IntArray, p: float = 2.0
) -> tuple[IntArray, FloatArray, FloatArray]:
    """For each point i, find its nearest neighbor among X[starts[i]:stops[i]], excluding i.

    Ties are broken by the lowest priority[(j + shifts[i]) % n]. Return the neighbor's index (-1 if none), its
    distance, and the distance to the nearest of all points that have the same entry in `starts`.
    """
    if is_tree_applicable(X, p) and not starts.any():
        indices, powers, nearest_powers = find_nearest_in_tree(X, stops, priority, shifts)
        return indices, np.sqrt(powers), np.sqrt(nearest_powers)
    n = len(X)
    indices, powers, nearest_powers = np.full(n, -1), np.full(n, np.inf), np.full(n, np.inf)
    _search_neighbors(
        X.T.copy(), p, starts, stops, priority, shifts, indices, powers, nearest_powers, np.empty(n)
    )
    return indices, _take_root(powers, p), _take_root(nearest_powers, p)


def build_nearest_neighbor_tour(X: FloatArray, start: int) -> IntArray:
    """Return the point indices in the order of the nearest-neighbor heuristic, beginning at `start`."""
    if is_tree_applicable(X, 2):
        return build_tour_in_tree(X, start)
    indices = np.arange(len(X))
    _construct_tour(X.T.copy(), 2.0, start, indices, np.empty(len(X)))
    return indices[::-1]


def _take_root(powers: FloatArray, p: float) -> FloatArray:
    if p not in (1, np.inf):
        powers **= 1 / p
    return powers


def _is_small_sample(columns: FloatArray, p: float, *_: object) -> bool:
    """Return whether one interpreted search takes under 0.3 s. Other exponents need the compiled `**`."""
    return p == 2 and columns.shape[1] <= 2000 and columns.size <= 50_000


@compile_kernel
def _fill_distance_powers(
    columns: FloatArray, p: float, i: int, start: int | np.int64, out: FloatArray
) -> None:
    """Write the p-th powers of the distances from point i to points start:start + out.size into `out`."""
    for j in sliced_range(out.size):
        out[j] = 0.0
    d = columns.shape[0]
    unrolled_count = d - d % 4 if p == 2 else 0
    for k in range(0, unrolled_count, 4):  # four variables per pass over `out`, summed in the same order
        c0, c1 = columns[k, start:], columns[k + 1, start:]
        c2, c3 = columns[k + 2, start:], columns[k + 3, start:]
        x0, x1, x2, x3 = columns[k, i], columns[k + 1, i], columns[k + 2, i], columns[k + 3, i]
        for j in sliced_range(out.size):
            e0, e1, e2, e3 = c0[j] - x0, c1[j] - x1, c2[j] - x2, c3[j] - x3
            out[j] = out[j] + e0 * e0 + e1 * e1 + e2 * e2 + e3 * e3
    for k in range(unrolled_count, d):
        others, x = columns[k, start:], columns[k, i]
        if p == 2:
            for j in sliced_range(out.size):
                difference = others[j] - x
                out[j] += difference * difference
        else:
            for j in range(out.size):
                difference = abs(others[j] - x)
                if p < np.inf:
                    out[j] += difference**p
                elif difference > out[j]:
                    out[j] = difference


@defer_compilation(_is_small_sample)
def _fill_pair_powers(columns: FloatArray, p: float, out: FloatArray) -> None:
    offset = 0
    for i in range(1, columns.shape[1]):
        # A literal 0 would compile a second signature.
        _fill_distance_powers(columns, p, i, np.int64(0), out[offset : offset + i])
        offset += i


@compile_concurrent_kernel
def _summarize_tiles(
    columns: FloatArray,
    p: float,
    first: int,
    stop: int,
    low: float,
    high: float,
    sums: FloatArray,
    selected: FloatArray,
    scratch: FloatArray,
    is_selected: NDArray[np.uint8],
    selection_words: NDArray[np.uint64],
) -> tuple[int, int]:
    """Pair points first:stop with all earlier ones. Return the counts below `low` and in `selected`.

    `selection_words` is a view of `is_selected`, through which eight flags are tested at once.
    """
    count_below = selected_count = 0
    for start in range(0, stop, TILE_SIZE):
        for i in range(max(first, start + 1), stop):
            size = min(TILE_SIZE, i - start)
            _fill_distance_powers(columns, p, i, start, scratch[:size])
            if p != 2 and p < np.inf:
                for j in range(size):
                    scratch[j] **= 1 / p
            for j in range(size):
                distance = scratch[j] = np.sqrt(scratch[j]) if p == 2 else scratch[j]
                sums[j] += distance
                count_below += distance < low
                is_selected[j] = (low <= distance) & (distance <= high)
            for word in range((size + 7) // 8):
                if selection_words[word]:
                    for j in range(8 * word, min(8 * word + 8, size)):
                        selected[selected_count] = scratch[j]
                        selected_count += is_selected[j] > 0
    return count_below, selected_count


@defer_compilation(_is_small_sample)
def _search_neighbors(
    columns: FloatArray,
    p: float,
    starts: IntArray,
    stops: IntArray,
    priority: IntArray,
    shifts: IntArray,
    indices: IntArray,
    powers: FloatArray,
    nearest_powers: FloatArray,
    scratch: FloatArray,
) -> None:
    n = indices.size
    for i in range(n):
        start, stop = starts[i], stops[i]
        out = scratch[: (stop if stop > i else i) - start]
        _fill_distance_powers(columns, p, i, start, out)
        earlier, min_power = nearest_powers[start:i], np.inf
        for j in sliced_range(earlier.size):
            earlier[j] = np.fmin(out[j], earlier[j])
        best_index, best = -1, np.inf
        for j in range(out.size):
            if out[j] <= best and j + start != i:
                min_power = out[j] if out[j] < min_power else min_power
                if j + start < stop and (
                    out[j] < best
                    or priority[(j + start + shifts[i]) % n] < priority[(best_index + shifts[i]) % n]
                ):
                    best_index, best = j + start, out[j]
        indices[i], powers[i], nearest_powers[i] = best_index, best, min_power


@defer_compilation(_is_small_sample)
def _construct_tour(
    columns: FloatArray, p: float, current: int, indices: IntArray, scratch: FloatArray
) -> None:
    """Swap each visited point behind the unvisited ones, so that `indices` ends as the reversed tour."""
    for remaining_count in range(indices.size - 1, 0, -1):
        indices[current], indices[remaining_count] = indices[remaining_count], indices[current]
        for k in range(columns.shape[0]):
            columns[k, current], columns[k, remaining_count] = (
                columns[k, remaining_count],
                columns[k, current],
            )
        _fill_distance_powers(columns, p, remaining_count, np.int64(0), scratch[:remaining_count])
        current, best = 0, scratch[0]
        for j in range(remaining_count):
            if scratch[j] <= best and (scratch[j] < best or indices[j] < indices[current]):
                current, best = j, scratch[j]
