"""The scoreboard's suites. A suite is a sequence of cases, each a problem with seven target values."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import ioh
import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.bench.measurement import Objective
from suites import external_problems, real_problems

PRECISIONS = 10.0 ** -np.arange(7)  # 1 down to 1e-6
REPEAT_COUNTS = {"bbob": 5, "real": 3, "external": 3}  # of the peers' stored runs
BBOB_DIMENSIONS = (2, 3, 5, 10)
BBOB_GROUPS = {
    "separable": range(1, 6),
    "moderate": range(6, 10),
    "ill-conditioned": range(10, 15),
    "multimodal": range(15, 20),
    "weak-structure": range(20, 25),
}
DATA_HELP = (
    "the directory of the real problems' data files; without it, the problems that need one are skipped"
)


@dataclass(frozen=True)
class Case:
    problem: str
    group: str
    repeat: int  # the instance number in BBOB; it also enters the seed
    fun: Objective
    bounds: FloatArray
    targets: FloatArray  # descending values of `fun`


def create_cases(suite: str, repeats: Sequence[int], data_directory: Path | None = None) -> Iterator[Case]:
    if suite == "bbob":
        return _create_bbob_cases(repeats)
    if suite == "real":
        return _create_real_cases(repeats, data_directory)
    return (
        Case(name, group, repeat, *external_problems.load_problem(name), targets)
        for repeat, (name, group, targets) in product(repeats, external_problems.read_targets())
    )


def _create_bbob_cases(instances: Sequence[int]) -> Iterator[Case]:
    """Even instances are translated to [0, 10], so that the bounds do not identify the suite."""
    for instance, dimension, (group, functions) in product(instances, BBOB_DIMENSIONS, BBOB_GROUPS.items()):
        offset = 0.0 if instance % 2 else 5.0
        for function in functions:
            problem = ioh.get_problem(function, instance, dimension)
            bounds = np.tile([-5.0, 5.0], (dimension, 1)) + offset
            fun = _translate_objective(problem, offset)
            yield Case(f"f{function}", group, instance, fun, bounds, problem.optimum.y + PRECISIONS)


def _translate_objective(fun: Objective, offset: float) -> Objective:
    return lambda x: fun(x - offset)


def _create_real_cases(repeats: Sequence[int], data_directory: Path | None) -> Iterator[Case]:
    problems = real_problems.create_standalone_problems()
    if data_directory is None:
        print(f"Without --data, the suite has only {len(problems)} of its problems.", file=sys.stderr)
    else:
        problems = real_problems.load_data_problems(data_directory) + problems
    targets = {
        problem.name: compute_real_targets(problem.fun, problem.bounds, problem.f_best)
        for problem in problems
    }
    for repeat, problem in product(repeats, problems):
        yield Case(problem.name, "real", repeat, problem.fun, problem.bounds, targets[problem.name])


def compute_real_targets(fun: Objective, bounds: FloatArray, f_best: float) -> FloatArray:
    """The targets are 1e-1 to 1e-7 of the gap from the best known value to the 2% quantile of a sample."""
    points = np.random.default_rng(0).uniform(*bounds.T, (1000, len(bounds)))
    gap = np.sort([fun(x) for x in points])[20] - f_best
    if f_best != 0:  # the sample of a regression can be so poor that any local minimum would pass
        gap = min(gap, 100 * abs(f_best))
    return f_best + gap * PRECISIONS / 10
