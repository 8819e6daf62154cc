"""Multimodal problems by other authors: the CEC competitions (minionpy) and ESA's GTOP trajectories (fcmaes).

Most have no known optimum, so the targets are runtime-based. The seven targets of a problem are the best
median value among ten peers after 10, 20, 50, 100, 200, 500 and 1000 evaluations per dimension.
The problems of these packages that external_targets.csv does not list are a held-out set: do not run them.
"""

import csv
from pathlib import Path

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.bench.measurement import Objective


def read_targets() -> list[tuple[str, str, FloatArray]]:
    """Return the name, group and target values of each problem."""
    with Path(__file__).with_name("external_targets.csv").open(newline="") as file:
        _, *rows = csv.reader(file)
    return [(name, group, np.array(targets, dtype=float)) for name, group, *targets in rows]


def load_problem(name: str) -> tuple[Objective, FloatArray]:
    """Return the objective and bounds for a name such as gtop-Rosetta, cec2011-f7 or cec2022-f4-d10."""
    suite, function, *dimension = name.split("-")
    if suite == "gtop":
        return _load_gtop_problem(function)
    return _load_cec_problem(suite, int(function[1:]), int(dimension[0][1:]) if dimension else None)


def _load_cec_problem(suite: str, function_id: int, dimension: int | None) -> tuple[Objective, FloatArray]:
    import cma  # noqa: F401  # it imports matplotlib, which fails to load after minionpy
    import minionpy

    function = getattr(minionpy, f"{suite.upper()}Functions")(function_id, dimension)
    bounds = np.array(function.bounds if dimension is None else [(-100, 100)] * dimension, dtype=float)
    return lambda x: float(function([x.tolist()])[0]), bounds


def _load_gtop_problem(name: str) -> tuple[Objective, FloatArray]:
    from fcmaes import astro

    problem = astro.Tandem(5) if name == "Tandem" else getattr(astro, name)()
    bounds = np.column_stack([problem.bounds.lb, problem.bounds.ub]).astype(float)
    return lambda x: float(problem.fun(np.ascontiguousarray(x))), bounds
