"""The features of Hutter, Xu, Hoos and Leyton-Brown (2014), except those from branch and cut."""

import numpy as np
from scipy.cluster.hierarchy import cophenet, linkage

from hybridopt.tsp.features.measurements import (
    Features,
    compute_pair_distances,
    summarize_values,
)
from hybridopt.tsp.instance import Instance, sum_tour_edges
from hybridopt.tsp.one_tree import compute_spanning_tree

STATISTICS = "avg std skew"
WALK_LENGTH = 2_000


def compute_distance_features(instance: Instance) -> Features:
    distances = compute_pair_distances(instance)
    return {"num_nodes": instance.city_count, **summarize_values("cost_matrix_", distances, STATISTICS)}


def compute_tree_features(instance: Instance) -> Features:
    tails, heads, lengths = compute_spanning_tree(instance)
    return {
        "mst_length": lengths.sum(),
        **summarize_values("mst_length_", lengths, STATISTICS),
        **summarize_values("mst_degree_", np.bincount(np.append(tails, heads)), STATISTICS),
    }


def compute_bottleneck_features(instance: Instance) -> Features:
    """Summarize over all pairs of cities the longest edge of the path that minimizes it."""
    distances = compute_pair_distances(instance)
    shift = min(distances.min(), 0.0)  # linkage needs non-negative distances
    bottlenecks = cophenet(linkage(distances - shift, "single")) + shift
    return summarize_values("cluster_distance_", bottlenecks, STATISTICS)


def compute_autocorrelation_features(instance: Instance) -> Features:
    """Estimate 1 / (1 - ρ), for the correlation ρ of tour lengths that are one random 2-opt move apart."""
    n, rng = instance.city_count, np.random.default_rng(0)
    lengths, changes = [], []
    for _ in range(WALK_LENGTH // 10):  # independent tours, since a walk needs about n steps to decorrelate
        tour = rng.permutation(n)
        i = rng.integers(n, size=10)
        j = i + rng.integers(2, n - 1, size=10)
        a, b, c, d = tour[np.array([i, i + 1, j, j + 1]) % n]
        distances = instance.compute_distances([a, b, a, c], [c, d, b, d]).reshape(4, -1)
        changes.append(distances[:2].sum(axis=0) - distances[2:].sum(axis=0))
        lengths.append(sum_tour_edges(instance, tour))
    mean_square_change = np.square(changes).mean()  # equals 2 (1 - ρ) times the variance of the length
    return {"acc": 2 * np.var(lengths) / mean_square_change if mean_square_change else np.nan}
