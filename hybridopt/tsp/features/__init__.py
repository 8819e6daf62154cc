"""Features of TSP instances, under their names in the ASlib scenarios TSP-LION2015 and TSP-ECJ2018."""

from hybridopt.tsp.features.computation import FEATURE_SETS, GROUPS, InstanceFeatures, compute_features

__all__ = ["FEATURE_SETS", "GROUPS", "InstanceFeatures", "compute_features"]
