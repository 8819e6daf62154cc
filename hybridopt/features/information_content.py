"""ic: the information content of the slopes along a tour of the sample (Muñoz, Kirley and Halgamuge 2015)."""

import math
from typing import NamedTuple

import numpy as np

from hybridopt._utils.jit import defer_compilation, vectorized_range
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.pairwise import build_nearest_neighbor_tour
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import Features, compute_quantile

FEATURE_NAMES = ("h.max", "eps.s", "eps.max", "eps.ratio", "m0")


class InformationCurves(NamedTuple):
    epsilon: FloatArray  # slopes below this magnitude count as zero; epsilon[0] is 0
    H: FloatArray  # information content
    M: FloatArray  # partial information


def compute_ic(sample: Sample) -> Features:
    """Compute the `ic` features."""
    epsilon, H, M = compute_information_curves(sample)
    if np.isnan(H[0]):
        return dict.fromkeys(FEATURE_NAMES, math.nan)
    settled = epsilon[sample.controls["ic.settling_sensitivity"] > H]
    informative = epsilon[sample.controls["ic.info_sensitivity"] * M[0] < M]
    values = (
        H.max(),
        np.log10(settled[0]) if settled.size else math.nan,
        compute_quantile(epsilon[H.max() == H], 0.5),
        np.log10(informative[-1]) if informative.size else math.nan,
        M[0],
    )
    return dict(zip(FEATURE_NAMES, values, strict=True))


def compute_information_curves(sample: Sample) -> InformationCurves:
    """Return the information content H and the partial information M for each threshold epsilon."""
    epsilon = np.unique(np.append(0, sample.controls["ic.epsilon"]))
    slopes = _compute_tour_slopes(sample)
    pair_count = slopes.size - 1
    if pair_count < 1:
        return InformationCurves(epsilon, *np.full((2, epsilon.size), np.nan))
    # A slope counts as zero from epsilon[level] on, so the curves change only at the levels that occur.
    levels = epsilon.searchsorted(np.abs(slopes), side="right")
    is_breakpoint = np.zeros(epsilon.size + 1, dtype=bool)
    is_breakpoint[0] = is_breakpoint[levels] = True
    breakpoints = np.flatnonzero(is_breakpoint)
    pair_frequencies, sign_change_counts = (
        np.zeros((breakpoints.size, 9), dtype=np.int64),
        np.zeros(breakpoints.size, dtype=np.int64),
    )
    _count_symbols(
        np.sign(slopes).astype(np.int64), levels, breakpoints, pair_frequencies, sign_change_counts
    )
    # Sorting makes H exactly equal for any permutation of the frequencies.
    p = np.sort(pair_frequencies[:, [1, 2, 3, 5, 6, 7]], axis=1) / pair_count
    H = (p * np.log(1 / np.where(p > 0, p, 1))).sum(axis=1) / math.log(6)
    breakpoint_indices = np.cumsum(is_breakpoint[:-1]) - 1
    return InformationCurves(
        epsilon, H[breakpoint_indices], sign_change_counts[breakpoint_indices] / pair_count
    )


def _compute_tour_slopes(sample: Sample) -> FloatArray:
    X, y, controls = sample.X, sample.y, sample.controls
    rng, start = sample.create_rng("ic", controls["ic.seed"]), controls["ic.nn.start"]
    if start is None:
        start = int(rng.integers(sample.point_count))
    first_coordinates = np.sort(X[:, 0])
    if (first_coordinates[1:] == first_coordinates[:-1]).any():  # necessary for duplicate points
        X, y, merged_indices = _merge_duplicates(X, y)
        start = int(merged_indices[start])
    tour = (
        build_nearest_neighbor_tour(X, start) if controls["ic.sorting"] == "nn" else rng.permutation(len(X))
    )
    steps = X[tour[1:]] - X[tour[:-1]]
    slopes = (y[tour[1:]] - y[tour[:-1]]) / np.sqrt(np.einsum("ij,ij->i", steps, steps))
    return slopes[~np.isnan(slopes)]


def _merge_duplicates(X: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray, IntArray]:
    """Merge duplicate points, with the mean of their distinct values. Those with several values come last.

    The third result maps each original index to its merged index.
    """
    values: dict[bytes, set[float]] = {}
    keys = [point.tobytes() for point in X + 0.0]  # adding zero turns -0.0 into 0.0
    for key, value in zip(keys, y.tolist(), strict=True):
        values.setdefault(key, set()).add(value)
    points = sorted(values, key=lambda key: len(values[key]) > 1)
    indices = {key: index for index, key in enumerate(points)}
    means = np.array([sum(values[key]) / len(values[key]) for key in points])
    return (
        np.frombuffer(b"".join(points)).reshape(len(points), -1),
        means,
        np.array([indices[key] for key in keys]),
    )


@defer_compilation(lambda signs, *_: signs.size <= 5000)
def _count_symbols(
    signs: IntArray,
    levels: IntArray,
    breakpoints: IntArray,
    pair_frequencies: IntArray,
    sign_change_counts: IntArray,
) -> None:
    """At each breakpoint, count the nine pairs of successive symbols and the sign changes, skipping zeros."""
    for s in vectorized_range(breakpoints.size):
        previous = last_sign = change_count = 0
        for i in range(signs.size):
            symbol = signs[i] * (levels[i] > breakpoints[s])
            pair_frequencies[s, 3 * previous + symbol + 4] += i > 0
            change_count += symbol * last_sign < 0
            last_sign = symbol + last_sign * (symbol == 0)
            previous = symbol
        sign_change_counts[s] = change_count
