"""The features of Mersmann, Bischl, Trautmann, Wagner, Bossek and Neumann (2013), in the unit square."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from hybridopt._utils.typing import FloatArray
from hybridopt.tsp.features.measurements import (
    Features,
    compute_hull,
    compute_neighbor_angles,
    compute_pair_distances,
    find_neighbors,
    get_coordinates,
    sample_cities,
    summarize_values,
)
from hybridopt.tsp.instance import Instance
from hybridopt.tsp.one_tree import compute_spanning_tree

STATISTICS = "mean sd var median varcoeff min max span"
TREE_STATISTICS = "min median mean max sd span coef_of_var"
MIN_CLUSTER_SIZE = 5
DENSITY_GRID_SIZE = 512
MIN_MODE_MASS = 0.01


def scale_points(instance: Instance) -> FloatArray:
    """Map each axis of the bounding box to [0, 1]."""
    points = get_coordinates(instance)
    spans = np.ptp(points, axis=0)
    return (points - points.min(axis=0)) / np.where(spans > 0, spans, 1.0)


def scale_instance(instance: Instance) -> Instance:
    return Instance.from_coordinates(scale_points(instance))


def compute_angle_features(instance: Instance) -> Features:
    return summarize_values("angle_", compute_neighbor_angles(scale_points(instance)), STATISTICS)


def compute_border_features(instance: Instance) -> Features:
    margins = 0.5 - np.abs(scale_points(instance) - 0.5).max(axis=1)
    return {
        f"fraction_of_nodes_outside_near_bounding_box_{width}": (margins < width).mean()
        for width in (0.1, 0.2, 0.3)
    }


def compute_centroid_features(instance: Instance) -> Features:
    points = scale_points(instance)
    centroid = points.mean(axis=0)
    distances = np.hypot(*(points - centroid).T)
    return {
        "centroid_x": centroid[0],
        "centroid_y": centroid[1],
        **summarize_values("centroid_", distances, STATISTICS),
    }


def compute_cluster_features(instance: Instance) -> Features:
    from sklearn.cluster import DBSCAN

    sample = sample_cities(scale_instance(instance))
    points, features = get_coordinates(sample), {}
    percentages = (1, 5, 10)
    for percentage, radius in zip(
        percentages, np.percentile(compute_pair_distances(sample), percentages), strict=True
    ):
        labels = DBSCAN(max(radius, 1e-12), min_samples=MIN_CLUSTER_SIZE).fit_predict(points)
        clusters = [points[labels == label] for label in range(labels.max() + 1)]
        distances = [np.hypot(*(cluster - cluster.mean(axis=0)).T) for cluster in clusters]
        prefix = f"cluster_{percentage:02}pct_"
        features[prefix + "number_of_clusters"] = float(len(clusters))
        features[prefix + "mean_distance_to_centroid"] = (
            np.concatenate(distances).mean() if clusters else np.nan
        )
    return features


def compute_hull_features(instance: Instance) -> Features:
    vertices, area = compute_hull(scale_points(instance))
    return {"chull_area": area, "chull_points_on_hull": len(vertices) / instance.city_count}


def compute_distance_features(instance: Instance) -> Features:
    n, distances = instance.city_count, np.sort(compute_pair_distances(scale_instance(instance)))
    values, counts = np.unique(distances.round(12), return_counts=True)
    modes = values[counts == counts.max()]
    return {
        "fraction_shorter_mean_distance": (distances < distances.mean()).mean(),
        "fraction_of_distinct_distances": len(values) / len(distances),
        "mode_frequency": counts.max() / len(distances),
        "mode_quantity": len(modes),
        "mode_mean": modes.mean(),
        "mean_tour_length": n * distances.mean(),
        "sum_of_lowest_edge_values": distances[:n].sum(),
        **summarize_values("distance_", distances, STATISTICS),
    }


def compute_mode_features(instance: Instance) -> Features:
    """Count the modes of a Gaussian kernel density estimate of the distances, with Silverman's bandwidth."""
    distances = compute_pair_distances(scale_instance(instance))
    if not distances.std():
        return {"modes_number": 1}
    counts, edges = np.histogram(distances, DENSITY_GRID_SIZE)
    bandwidth = 0.9 * distances.std() * len(distances) ** -0.2
    density = gaussian_filter1d(counts / len(distances), bandwidth / (edges[1] - edges[0]))
    minima = 1 + np.flatnonzero((density[1:-1] < density[:-2]) & (density[1:-1] <= density[2:]))
    masses = np.add.reduceat(density, np.append(0, minima))
    return {"modes_number": int((masses > MIN_MODE_MASS).sum())}


def compute_tree_features(instance: Instance) -> Features:
    """The depth of a city is the number of tree edges between it and the city nearest to the centroid."""
    scaled, n = scale_instance(instance), instance.city_count
    tails, heads, lengths = compute_spanning_tree(scaled)
    points = get_coordinates(scaled)
    root = np.hypot(*(points - points.mean(axis=0)).T).argmin()
    depths = shortest_path(
        coo_array((np.ones(n - 1), (tails, heads)), (n, n)).tocsr(), directed=False, indices=root
    )
    distance_sum = compute_pair_distances(scaled).mean() * n * (n - 1) / 2
    return {
        **summarize_values("mst_depth_", depths, TREE_STATISTICS),
        **summarize_values("mst_dists_", lengths, TREE_STATISTICS),
        "mst_dists_sum": lengths.sum() / distance_sum if distance_sum else np.nan,
    }


def compute_nearest_neighbor_features(instance: Instance) -> Features:
    points = scale_points(instance)
    distances = np.hypot(*(points[find_neighbors(points, 1)[:, 0]] - points).T)
    return summarize_values("nearest_neighbour_", distances, STATISTICS)
