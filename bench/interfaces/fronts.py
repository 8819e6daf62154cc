"""`minimize_multiobjective` against pymoo's NSGA-II, on DTLZ2 in ten variables. Sizes count evaluations."""

from functools import partial

import numpy as np
from case import Case

DIMENSION = 10


def evaluate_dtlz2(objective_count, x):
    angles, rest = np.pi / 2 * x[: objective_count - 1], x[objective_count - 1 :] - 0.4
    return (1 + rest @ rest) * np.append(1, np.cos(angles).cumprod()) * np.append(np.sin(angles), 1)


def prepare_hybridopt(objective_count, size):
    from hybridopt import minimize_multiobjective

    run = partial(minimize_multiobjective, partial(evaluate_dtlz2, objective_count), [(0, 1)] * DIMENSION)
    run(300, rng=1)  # completes the imports
    return partial(run, size, rng=0)


def prepare_pymoo(objective_count, size):
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import ElementwiseProblem
    from pymoo.optimize import minimize

    class Problem(ElementwiseProblem):
        def _evaluate(self, x, out):
            out["F"] = evaluate_dtlz2(objective_count, x)

    def run(budget):
        minimize(
            Problem(n_var=DIMENSION, n_obj=objective_count, xl=0, xu=1), NSGA2(), ("n_eval", budget), seed=0
        )

    run(300)
    return partial(run, size)


CASES = [
    Case(
        f"minimize_multiobjective, {count} objectives",
        "pymoo's NSGA-II",
        (1000, 10_000),
        partial(prepare_hybridopt, count),
        partial(prepare_pymoo, count),
    )
    for count in (2, 4)
]
