"""The COCO suites that an experiment can run on, and the measurement of a run on each."""

import time
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.measurement import measure_solver
from hybridopt.bench.multiobjective_solvers import MULTIOBJECTIVE_SOLVERS, OutputLayout
from hybridopt.bench.solvers import SOLVERS

BOX_RADIUS = 5.0  # [-5, 5] holds the optimum of every BBOB function. bbob-biobj declares [-100, 100]


class Measurement(NamedTuple):
    evaluations: int
    seconds: float
    hits: list[int]


class Suite(NamedTuple):
    title: str
    functions: range
    instances: range
    solvers: Mapping[str, object]
    default_precision: float
    #: Called with the solver's name, the problem, its observer, the budget, the precisions and a generator.
    measure_run: Callable[[str, Any, Any, int, FloatArray, np.random.Generator], Measurement]


def create_box(dimension: int) -> FloatArray:
    return np.tile([-BOX_RADIUS, BOX_RADIUS], (dimension, 1))


@cache
def _warm_up_solver(solver: str, is_multiobjective: bool) -> None:
    """Exclude imports and compilation from the time of the first run in a process."""
    bounds, rng = np.array([[-5.0, 4.0]] * 2), np.random.default_rng(0)
    if is_multiobjective:
        solve = partial(MULTIOBJECTIVE_SOLVERS[solver], OutputLayout(np.full(2, 10.0)))
        measure_solver(solve, lambda x: abs(x[0] - [0, 1]) + abs(x[1]), bounds, 120, [], rng)
    else:
        measure_solver(SOLVERS[solver], lambda x: abs(x).max(), bounds, 400, [-1.0], rng)


def _measure_bbob_run(
    solver: str, problem: Any, observer: Any, budget: int, precisions: FloatArray, rng: np.random.Generator
) -> Measurement:
    _warm_up_solver(solver, False)
    optimum = import_optional("cocoex", "bench").BareProblem("bbob", *problem.id_triple).best_value()
    bounds, targets = create_box(problem.dimension), (optimum + precisions).tolist()
    start_time = time.process_time()
    evaluation_count, hits = measure_solver(
        SOLVERS[solver], problem, bounds, budget, targets, rng, partial(observer.signal_restart, problem)
    )
    return Measurement(evaluation_count, time.process_time() - start_time, hits)


def _measure_biobjective_run(
    solver: str, problem: Any, observer: Any, budget: int, precisions: FloatArray, rng: np.random.Generator
) -> Measurement:
    """Spend the budget, and read the hits from the observer's log: only it has the reference hypervolume."""
    _warm_up_solver(solver, True)
    solve = partial(MULTIOBJECTIVE_SOLVERS[solver], OutputLayout(problem.largest_fvalues_of_interest.copy()))
    start_time = time.process_time()
    evaluation_count, _ = measure_solver(solve, problem, create_box(problem.dimension), budget, [], rng)
    seconds = time.process_time() - start_time
    problem.free()  # closes the log
    (path,) = Path(observer.result_folder).rglob("*_hyp.dat")
    counts, gaps = np.loadtxt(path, comments="%", usecols=(0, 1), ndmin=2).T
    hits = [int(counts[np.argmax(gaps <= precision)]) for precision in precisions[precisions >= gaps[-1]]]
    return Measurement(evaluation_count, seconds, hits)


SUITES = {
    "bbob": Suite("BBOB", range(1, 25), range(1, 10_001), SOLVERS, 1e-8, _measure_bbob_run),
    # COCO has reference hypervolumes for 15 instances.
    "bbob-biobj": Suite(
        "bbob-biobj", range(1, 56), range(1, 16), MULTIOBJECTIVE_SOLVERS, 1e-5, _measure_biobjective_run
    ),
}
