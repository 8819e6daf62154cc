"""Generated problems with kinks, with rounded outputs, or with integers that shift the other variables.

Each has the minimum 1 by construction: the gradient of f balances those of the active constraints there.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hybridopt._utils.typing import FloatArray
from suites.constrained_designs import ConstrainedProblem

SIGNIFICANT_DIGITS = 7

type Outputs = tuple[float, Sequence[float]]


def create_smooth_problem(rng: np.random.Generator, d: int) -> Callable[[FloatArray], Outputs]:
    """A convex f that is not quadratic, and d balls, of which half are active at the minimum."""
    minimizer, A = rng.uniform(-3, 3, d), rng.normal(size=(d, d)) / np.sqrt(d)
    centers, is_active = 3 * rng.normal(size=(d, d)), np.arange(d) < d // 2
    squared_radii = np.square(centers).sum(axis=1) * np.where(is_active, 1.0, 2.0)
    slope = rng.uniform(1, 3, d) * is_active / squared_radii @ (2 * centers)

    def simulate(x: FloatArray) -> Outputs:
        z = x - minimizer
        cost = np.sqrt(1 + np.square(A @ z).sum()) + slope @ z
        return float(cost), np.square(z - centers).sum(axis=1) / squared_radii - 1

    return simulate


def create_maximum_problem(rng: np.random.Generator, d: int) -> ConstrainedProblem:
    """Only the largest of the constraints is returned."""
    simulate = create_smooth_problem(rng, d)

    def simulate_maximum(x: FloatArray) -> Outputs:
        cost, constraints = simulate(x)
        return cost, [max(constraints)]

    return ConstrainedProblem(simulate_maximum, np.tile([-5.0, 5.0], (d, 1)), 1.0)


def create_rounded_problem(rng: np.random.Generator, d: int) -> ConstrainedProblem:
    """The cost and the loads, whose limit is 1, are read from text."""
    simulate = create_smooth_problem(rng, d)

    def simulate_rounded(x: FloatArray) -> Outputs:
        cost, constraints = simulate(x)
        cost, *loads = (float(f"{value:.{SIGNIFICANT_DIGITS}g}") for value in [cost, *np.add(constraints, 1)])
        return cost, [load - 1 for load in loads]

    return ConstrainedProblem(simulate_rounded, np.tile([-5.0, 5.0], (d, 1)), 1.0)


def create_mixed_problem(rng: np.random.Generator, d: int) -> ConstrainedProblem:
    """A rotated convex function without constraints, in which every third variable is an integer."""
    integer_count, minimizer = d // 3, rng.uniform(-3, 3, d)
    minimizer[:integer_count] = np.rint(minimizer[:integer_count])
    A = np.linalg.qr(rng.normal(size=(d, d)))[0] * np.geomspace(0.5, 5, d)

    def simulate(x: FloatArray) -> Outputs:
        return float(np.sqrt(1 + np.square((x - minimizer) @ A).sum())), ()

    return ConstrainedProblem(simulate, np.tile([-5.0, 5.0], (d, 1)), 1.0, integer_count)


GENERATORS = {
    "maximum of constraints": create_maximum_problem,
    "rounded outputs": create_rounded_problem,
    "coupled integers": create_mixed_problem,
}
