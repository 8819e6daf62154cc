"""Solvers, features and per-instance solver selection for the symmetric travelling salesperson problem."""

from hybridopt.tsp.features import FEATURE_SETS, InstanceFeatures, compute_features
from hybridopt.tsp.generators import generate_instance
from hybridopt.tsp.instance import Instance, compute_tour_length
from hybridopt.tsp.plot import plot_tour
from hybridopt.tsp.reading import read_instance
from hybridopt.tsp.solve import TSPResult, solve_tsp
from hybridopt.tsp.tsplib import read_tour, read_tsplib, write_tour

__all__ = [
    "FEATURE_SETS",
    "Instance",
    "InstanceFeatures",
    "TSPResult",
    "compute_features",
    "compute_tour_length",
    "generate_instance",
    "plot_tour",
    "read_instance",
    "read_tour",
    "read_tsplib",
    "solve_tsp",
    "write_tour",
]
