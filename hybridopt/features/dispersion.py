"""disp: distances among the best points relative to those among all points (Lunacek and Whitley 2006)."""

import math

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.controls import get_minkowski_exponent
from hybridopt.features.pairwise import MAX_CHUNK_PAIRS, compute_pair_distances, summarize_pair_distances
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import Features, compute_quantile, compute_ratio, format_percent

MAX_EXACT_POINT_COUNT = 20_000


def compute_disp(sample: Sample) -> Features:
    """Compute the `disp` features."""
    p, order = get_minkowski_exponent(sample.controls, "disp"), np.argsort(sample.loss)
    X, y = sample.X[order], sample.loss[order]
    subset_sizes = {
        format_percent(q): int(y.searchsorted(compute_quantile(y, q), side="right"))
        for q in sample.controls["disp.quantiles"]
    }
    statistics = {
        size: compute_distance_statistics(X[:size], p)
        for size in {*subset_sizes.values(), sample.point_count}
    }
    return {
        f"{comparison}_{statistic}_{name}": compare(statistics[size][k], statistics[sample.point_count][k])
        for comparison, compare in (("ratio", compute_ratio), ("diff", np.subtract))
        for k, statistic in enumerate(("mean", "median"))
        for name, size in subset_sizes.items()
    }


def compute_distance_statistics(X: FloatArray, p: float) -> tuple[float, float]:
    """Return the mean and median of all pairwise distances, without storing all of them.

    Above MAX_EXACT_POINT_COUNT points, they are estimated from the pairs within random groups of equal size.
    Every point is then in equally many pairs, so only the error of sampling the pairs remains.
    """
    groups = [X]
    if len(X) > MAX_EXACT_POINT_COUNT:
        group_count = math.ceil((len(X) / MAX_EXACT_POINT_COUNT) ** 2)
        groups = np.array_split(np.random.default_rng(1).permutation(X), group_count)
    pair_count = sum(math.comb(len(group), 2) for group in groups)
    if pair_count == 0:
        return math.nan, math.nan
    lower_middle, upper_middle = (pair_count - 1) // 2, pair_count // 2
    if pair_count <= MAX_CHUNK_PAIRS:
        distances = compute_pair_distances(X, p)
        distances.partition(upper_middle)
        median = (distances[: lower_middle + 1].max() + distances[upper_middle]) / 2
        return distances.sum() / pair_count, median

    # Count the distances below a narrow interval around the median, and store only those within it.
    low, high = _bracket_median(X, p, draw_count=int(pair_count ** (2 / 3)))
    total, count_below, candidates = 0.0, 0, []
    for chunk_total, chunk_count_below, within_interval in summarize_pair_distances(groups, p, low, high):
        total, count_below = total + chunk_total, count_below + chunk_count_below
        candidates.append(within_interval)
    assert count_below <= lower_middle

    # Reduce the interval to the bins that contain the median, which are small enough to sort.
    bin_edges = np.append(np.linspace(low, high, 1000), np.inf)
    cumulative_counts = sum(
        np.append(0, n.cumsum())[v.searchsorted(bin_edges)] for v, n in candidates
    ) + np.full(bin_edges.size, count_below)
    first, last = cumulative_counts.searchsorted([lower_middle, upper_middle], side="right")
    slices = [slice(*v.searchsorted(bin_edges[[first - 1, last]])) for v, _ in candidates]
    values, counts = (
        np.concatenate([a[k] for a, k in zip(part, slices, strict=True)])
        for part in zip(*candidates, strict=True)
    )
    count_below, order = cumulative_counts[first - 1], np.argsort(values)
    middle = (count_below + np.cumsum(counts[order])).searchsorted([lower_middle, upper_middle], side="right")
    return total / pair_count, values[order[middle]].mean()


def _bracket_median(X: FloatArray, p: float, draw_count: int) -> tuple[float, float]:
    """Return the median of random pairs ± 8 standard errors, which fails with probability 1e-15."""
    rng, n = np.random.default_rng(0), len(X)
    distances = []
    for _ in range(math.ceil(draw_count / n)):
        i = rng.integers(n, size=n)
        distances.append(np.linalg.norm(X[i] - X[(i + rng.integers(1, n, size=n)) % n], p, axis=1))
    sorted_distances, margin = np.sort(np.concatenate(distances)), 4 / math.sqrt(draw_count)
    low, high = (compute_quantile(sorted_distances, q) for q in (0.5 - margin, 0.5 + margin))
    return low * (1 - 1e-12), high * (1 + 1e-12)
