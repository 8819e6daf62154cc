"""The feature groups and sets, and the measurement of each group's cost."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from numpy.typing import ArrayLike

from hybridopt.tsp.features import pihera, probing, tspmeta, ubc
from hybridopt.tsp.features.measurements import Features
from hybridopt.tsp.instance import Instance, convert_instance
from hybridopt.tsp.search import MIN_CITY_COUNT

MAX_FEATURE_CITY_COUNT = 20_000

# Groups share no intermediate results, so the cost of several is the sum of their costs.
GROUPS: dict[str, Callable[[Instance], Features]] = {
    "ubc_distances": ubc.compute_distance_features,
    "ubc_mst": ubc.compute_tree_features,
    "ubc_bottleneck": ubc.compute_bottleneck_features,
    "ubc_local_search": probing.compute_local_search_features,
    "ubc_autocorrelation": ubc.compute_autocorrelation_features,
    "tspmeta_angles": tspmeta.compute_angle_features,
    "tspmeta_border": tspmeta.compute_border_features,
    "tspmeta_centroid": tspmeta.compute_centroid_features,
    "tspmeta_clusters": tspmeta.compute_cluster_features,
    "tspmeta_hull": tspmeta.compute_hull_features,
    "tspmeta_distances": tspmeta.compute_distance_features,
    "tspmeta_modes": tspmeta.compute_mode_features,
    "tspmeta_mst": tspmeta.compute_tree_features,
    "tspmeta_nearest_neighbors": tspmeta.compute_nearest_neighbor_features,
    **{
        f"pihera_nn{label.rstrip('.')}": partial(pihera.compute_graph_features, label=label)
        for label in pihera.NEIGHBOR_COUNTS
    },
    "pihera_geometry": pihera.compute_geometric_features,
    "eax_probing": probing.compute_eax_features,
}


def find_groups(prefix: str) -> tuple[str, ...]:
    return tuple(group for group in GROUPS if group.startswith(prefix))


FEATURE_SETS = {
    "ubc_cheap": ("ubc_distances", "ubc_mst"),
    "ubc_all": find_groups("ubc"),
    "tspmeta": find_groups("tspmeta"),
    "pihera": find_groups("pihera"),
    "eax_probing": ("eax_probing",),
}
# Features whose value is the cost of some groups.
TIMERS = {
    "stdTime": ("ubc_distances",),
    "mstTime": ("ubc_mst",),
    "clusterTime": ("ubc_bottleneck",),
    "lpTime": ("ubc_local_search",),
    "acfTime": ("ubc_autocorrelation",),
    "remainingFeatureCosts": find_groups("pihera_nn"),
    "geometricFeatureCosts": ("pihera_geometry",),
}


class InstanceFeatures(NamedTuple):
    values: dict[str, float]  # by feature name; NaN where undefined
    costs: dict[str, float]  # CPU seconds, by group name


def compute_features(
    instance: Instance | ArrayLike, sets: str | Iterable[str] = "ubc_cheap"
) -> InstanceFeatures:
    """Compute features of an instance, and the CPU time of each group of them.

    Parameters
    ----------
    instance : Instance, or array_like of shape (n, 2) or (n, n)
        With 9 to 20,000 cities. The tspmeta and pihera features need coordinates.
    sets : str or iterable of str, default "ubc_cheap"
        Names of sets in `FEATURE_SETS`, or of single groups in `GROUPS`.

    Examples
    --------
    >>> values, costs = compute_features([(x, 0) for x in range(10)])
    >>> values["mst_length"], list(costs)
    (9.0, ['ubc_distances', 'ubc_mst'])
    """
    instance, groups = convert_instance(instance), list[str]()
    for name in [sets] if isinstance(sets, str) else sets:
        if name not in FEATURE_SETS | GROUPS:
            raise ValueError(f"sets must be among {', '.join(FEATURE_SETS | GROUPS)}, got {name!r}")
        if instance.coordinates is None and name.startswith(("tspmeta", "pihera")):
            raise ValueError(f"{name} needs coordinates, but the instance has only a distance matrix")
        groups += FEATURE_SETS.get(name, [name])
    if not MIN_CITY_COUNT <= instance.city_count <= MAX_FEATURE_CITY_COUNT:
        raise ValueError(
            f"features need {MIN_CITY_COUNT} to {MAX_FEATURE_CITY_COUNT:,} cities, "
            f"got {instance.city_count:,}"
        )
    values: Features = {}
    costs = {}
    for group in dict.fromkeys(groups):
        start_time = time.process_time()
        values |= {name: float(value) for name, value in GROUPS[group](instance).items()}
        costs[group] = time.process_time() - start_time
    for name, timed_groups in TIMERS.items():
        if costs.keys() >= set(timed_groups):
            values[name] = sum(costs[group] for group in timed_groups)
    return InstanceFeatures(values, costs)
