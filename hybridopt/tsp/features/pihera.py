"""The features of Pihera and Musliu (2014): nearest-neighbour graphs, angles and the convex hull."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from hybridopt.tsp.features.measurements import (
    Features,
    compute_hull,
    compute_neighbor_angles,
    divide_features,
    find_neighbors,
    get_coordinates,
    summarize_values,
)
from hybridopt.tsp.instance import Instance

STATISTICS = "min avg max Mdeg std skew"
# The number of neighbours k as a function of n, by its label in the feature names.
NEIGHBOR_COUNTS: dict[str, Callable[[int], float]] = {
    "3": lambda n: 3,
    "5": lambda n: 5,
    "7": lambda n: 7,
    "N.1.3": np.cbrt,
    "2.N.1.3.": lambda n: 2 * np.cbrt(n),
    "0.5.N.1.2.": lambda n: np.sqrt(n) / 2,
    "N.1.2": np.sqrt,
}


def compute_graph_features(instance: Instance, label: str) -> Features:
    """Summarize the in-degrees and the components of the directed k-nearest-neighbour graph."""
    n, prefix = instance.city_count, f"nn{label}."
    k = int(NEIGHBOR_COUNTS[label](n) + 1e-9)
    heads = find_neighbors(get_coordinates(instance), k).ravel()
    graph = csr_array((np.ones(n * k), heads, np.arange(n + 1) * k), (n, n))
    degrees = np.bincount(heads, minlength=n)
    # The scenarios name the third quartile after the label: nn5.q5deg.
    quantile_names = [f"{prefix}{name}deg" for name in ("min", "q1", "M", f"q{label}", "max")]
    features = dict(zip(quantile_names, np.percentile(degrees, [0, 25, 50, 75, 100]), strict=True))
    features |= summarize_values(prefix, degrees, "avg std skew")
    for kind, connection in (("sc", "strong"), ("wc", "weak")):
        count, labels = connected_components(graph, connection=connection)
        sizes = summarize_values(f"{prefix}{kind}.", np.bincount(labels), "min max avg M std skew")
        sizes[prefix + kind] = count
        features |= sizes | divide_features(sizes, ".n", n)
    features[prefix + "sc.wc"] = features[prefix + "sc"] / features[prefix + "wc"]
    return features


def compute_geometric_features(instance: Instance) -> Features:
    points = get_coordinates(instance)
    angles, (vertices, area) = compute_neighbor_angles(points), compute_hull(points)
    edges = np.roll(vertices, -1, axis=0) - vertices
    edge_lengths = np.hypot(*edges.T)
    hull_distances = np.full(len(points), np.inf if area else 0.0)
    if area:  # inside a convex polygon, the nearest edge is the one on the nearest line
        for vertex, (dx, dy) in zip(vertices, edges / edge_lengths[:, None], strict=True):
            hull_distances = np.minimum(hull_distances, np.abs((points - vertex) @ [-dy, dx]))
    return {
        **summarize_values("nn2angle.", angles, STATISTICS),
        **summarize_values("nn2cosangle.", np.cos(angles), STATISTICS),
        "hullarea": area,
        "hullpoints": len(vertices),
        **summarize_values("hulledge.", edge_lengths, STATISTICS),
        **summarize_values("hulldist.", hull_distances, STATISTICS),
    }
