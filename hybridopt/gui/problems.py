"""The objective functions of the page: the catalog, and formulas that the user enters."""

from typing import NamedTuple

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray
from hybridopt.features.sample import BatchFunction
from hybridopt.gui.fields import parse_bounds, parse_integer
from hybridopt.gui.formula import parse_formula
from hybridopt.problems.mpm2 import generate_multiple_peaks

MAX_VARIABLES, MAX_INSTANCE = 40, 10_000


class Problem(NamedTuple):
    name: str
    fun: BatchFunction  # from (n, d) to (n,)
    bounds: FloatArray  # (d, 2)


class Definition(NamedTuple):
    formula: str
    bounds: list[tuple[float, float]]  # one pair for any dimension, or one pair per variable


TEST_FUNCTIONS = {
    "Sphere": Definition("sum(x^2)", [(-5, 5)]),
    "Rosenbrock": Definition("sum(100*(x[2:d] - x[1:d-1]^2)^2 + (1 - x[1:d-1])^2)", [(-2, 2)]),
    "Rastrigin": Definition("10*d + sum(x^2 - 10*cos(2*pi*x))", [(-5.12, 5.12)]),
    "Ackley": Definition(
        "20 + e - 20*exp(-0.2*sqrt(mean(x^2))) - exp(mean(cos(2*pi*x)))", [(-32.768, 32.768)]
    ),
    "Griewank": Definition("1 + sum(x^2)/4000 - prod(cos(x/sqrt(i)))", [(-100, 100)]),
    "Schwefel": Definition("418.9829*d - sum(x*sin(sqrt(abs(x))))", [(-500, 500)]),
    "Styblinski-Tang": Definition("sum(x^4 - 16*x^2 + 5*x)/2", [(-5, 5)]),
    "Michalewicz": Definition("-sum(sin(x)*sin(i*x^2/pi)^20)", [(0, np.pi)]),
    "Himmelblau": Definition("(x1^2 + x2 - 11)^2 + (x1 + x2^2 - 7)^2", [(-5, 5), (-5, 5)]),
    "Branin": Definition(
        "(x2 - 5.1*x1^2/(4*pi^2) + 5*x1/pi - 6)^2 + 10*(1 - 1/(8*pi))*cos(x1) + 10", [(-5, 10), (0, 15)]
    ),
    "Six-hump camel": Definition(
        "(4 - 2.1*x1^2 + x1^4/3)*x1^2 + x1*x2 + 4*(x2^2 - 1)*x2^2", [(-3, 3), (-2, 2)]
    ),
}
PEAK_TOPOLOGIES = {"20 peaks in a funnel": "funnel", "20 random peaks": "random"}
BBOB_FUNCTION_IDS = {f"BBOB f{function_id}": function_id for function_id in range(1, 25)}


class CatalogSource(NamedTuple):
    """The unparsed fields that select a function of the catalog."""

    name: str
    dimension: float | None
    instance: float | None = 1

    def create_problem(self) -> Problem:
        name, dimension = self.name, parse_integer(self.dimension, "Variables", 1, MAX_VARIABLES)
        if dimension == 1 and (name in BBOB_FUNCTION_IDS or name == "Rosenbrock"):
            raise ValueError(f"{name} requires at least 2 variables, but Variables is 1")
        if name in TEST_FUNCTIONS:
            formula, bounds = TEST_FUNCTIONS[name]
            if len(bounds) not in (1, dimension):
                raise ValueError(f"{name} has {len(bounds)} variables, but Variables is {dimension}")
            return Problem(name, parse_formula(formula, dimension), np.full((dimension, 2), bounds, float))
        instance = parse_integer(self.instance, "Instance", 1, MAX_INSTANCE)
        if name in PEAK_TOPOLOGIES:
            fun, limits = (
                generate_multiple_peaks(dimension, 20, PEAK_TOPOLOGIES[name], rng=instance),
                (0.0, 1.0),
            )
        else:
            ioh = import_optional("ioh", "gui")
            fun, limits = ioh.get_problem(BBOB_FUNCTION_IDS[name], instance, dimension), (-5.0, 5.0)
        return Problem(
            f"{name}, instance {instance}",
            lambda X: np.array(fun(X), ndmin=1),
            np.tile(limits, (dimension, 1)),
        )


class FormulaSource(NamedTuple):
    """The unparsed fields that define a formula and its bounds."""

    formula: str
    dimension: float | None
    lower: str
    upper: str

    def create_problem(self) -> Problem:
        dimension = parse_integer(self.dimension, "Variables", 1, MAX_VARIABLES)
        fun = parse_formula(self.formula, dimension)
        return Problem(" ".join(self.formula.split()), fun, parse_bounds(self.lower, self.upper, dimension))


def format_bounds(bounds: FloatArray) -> str:
    """Return a text such as "x1 to x3 in [-5, 5]" or "x1 in [0, 1], x2 in [2, 3]"."""
    intervals = [f"[{lower:.15g}, {upper:.15g}]" for lower, upper in bounds]
    if len(set(intervals)) == 1 and len(bounds) > 1:
        return f"x1 {'and' if len(bounds) == 2 else 'to'} x{len(bounds)} in {intervals[0]}"
    return ", ".join(f"x{number} in {interval}" for number, interval in enumerate(intervals, start=1))
