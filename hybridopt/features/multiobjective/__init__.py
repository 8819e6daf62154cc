"""Landscapes of several objectives: gradient fields, local efficient sets and interaction features.

This package requires the `multiobjective` extra. `hybridopt.features` does not import it.
"""

from hybridopt.features.multiobjective.efficient_sets import EfficientSet, find_efficient_sets
from hybridopt.features.multiobjective.gradient_field import GradientField, compute_gradient_field
from hybridopt.features.multiobjective.interaction import compute_interaction_features
from hybridopt.features.multiobjective.plots import plot_gradient_field

__all__ = [
    "EfficientSet",
    "GradientField",
    "compute_gradient_field",
    "compute_interaction_features",
    "find_efficient_sets",
    "plot_gradient_field",
]
