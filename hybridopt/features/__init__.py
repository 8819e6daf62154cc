"""Exploratory landscape analysis: numerical features of a function, computed from an evaluated sample."""

from hybridopt.features.additional_properties import predict_all_properties
from hybridopt.features.computation import SETS, SOLVER_SETS, compute
from hybridopt.features.high_level import describe, format_properties, funnel_probability, properties
from hybridopt.features.sampling import draw, of_function
from hybridopt.features.surrogate import compute_surrogate_features

__all__ = [
    "SETS",
    "SOLVER_SETS",
    "compute",
    "compute_surrogate_features",
    "describe",
    "draw",
    "format_properties",
    "funnel_probability",
    "of_function",
    "predict_all_properties",
    "properties",
]
