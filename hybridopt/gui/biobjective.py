"""The job of the Two objectives tab: the gradient field of two functions of two variables."""

from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.multiobjective import (
    EfficientSet,
    GradientField,
    compute_gradient_field,
    compute_interaction_features,
    find_efficient_sets,
)
from hybridopt.gui.deadline import Deadline
from hybridopt.gui.fields import parse_bounds, parse_integer
from hybridopt.gui.formula import parse_formula
from hybridopt.gui.problems import format_bounds

MIN_RESOLUTION, MAX_RESOLUTION = 10, 600


class ObjectivePair(NamedTuple):
    """The unparsed fields that define two objectives and their bounds."""

    first_formula: str
    second_formula: str
    lower: str
    upper: str


PRESETS = {
    "Aspar": ObjectivePair("x1^4 - 2*x1^2 + 2*x2^2 + 1", "(x1 + 0.5)^2 + (x2 - 2)^2", "-2 -1", "2 3"),
    "Two spheres": ObjectivePair("(x1 + 1)^2 + (x2 + 0.5)^2", "(x1 - 1)^2 + (x2 - 1)^2", "-3", "3"),
    "Kursawe": ObjectivePair("-10*exp(-0.2*sqrt(sum(x^2)))", "sum(abs(x)^0.8 + 5*sin(x^3))", "-3", "3"),
    "ZDT1": ObjectivePair("x1", "1 + 9*x2 - sqrt(x1*(1 + 9*x2))", "0", "1"),
    "ZDT3": ObjectivePair("x1", "1 + 9*x2 - sqrt(x1*(1 + 9*x2)) - x1*sin(10*pi*x1)", "0", "1"),
    "DTLZ2": ObjectivePair("(1 + (x2 - 0.5)^2)*cos(pi*x1/2)", "(1 + (x2 - 0.5)^2)*sin(pi*x1/2)", "0", "1"),
}


class BiobjectiveSettings(NamedTuple):
    name: str
    objectives: ObjectivePair
    resolution: float | None


class BiobjectiveAnalysis(NamedTuple):
    name: str
    description: str
    field: GradientField
    efficient_sets: list[EfficientSet]
    features: dict[str, float]
    warnings: list[str]


def analyze_objective_pair(settings: BiobjectiveSettings, deadline: Deadline) -> BiobjectiveAnalysis:
    """Compute the gradient field, its efficient sets, and the interaction features of its cell centres."""
    first_formula, second_formula, lower, upper = settings.objectives
    functions = []
    for label, formula in (("f1", first_formula), ("f2", second_formula)):
        try:
            functions.append(parse_formula(formula, 2))
        except ValueError as error:
            raise ValueError(f"in {label}, {error}") from None
    bounds = parse_bounds(lower, upper, 2)
    resolution = parse_integer(settings.resolution, "Cells per variable", MIN_RESOLUTION, MAX_RESOLUTION)

    def evaluate_before_deadline(X: FloatArray) -> FloatArray:
        deadline.raise_if_expired()
        return np.column_stack([function(X) for function in functions])

    field = compute_gradient_field(evaluate_before_deadline, bounds, resolution, vectorized=True)
    efficient_sets, is_finite = find_efficient_sets(field), np.isfinite(field.heights)
    warnings = [f"An objective is not finite in {np.sum(~is_finite):,} cells, which are left blank."]
    return BiobjectiveAnalysis(
        settings.name,
        f"f1 = {first_formula}; f2 = {second_formula}; "
        f"{format_bounds(bounds)}; {resolution} × {resolution} cells",
        field,
        efficient_sets,
        compute_interaction_features(field.values[is_finite], efficient_sets),
        [] if is_finite.all() else warnings,
    )
