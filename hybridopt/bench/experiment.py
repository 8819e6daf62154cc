"""Run solvers on BBOB problems under COCO's observer, and record when each target is reached."""

import math
import shutil
from collections.abc import Container, Iterable
from contextlib import chdir
from dataclasses import asdict, dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt.bench.suites import SUITES

DIMENSIONS = (2, 3, 5, 10, 20, 40)
TARGETS_PER_DECADE = 5
# COCO's 51 targets, from 1e2 to 1e-8.
PRECISIONS = 10.0 ** (2 - np.arange(10 * TARGETS_PER_DECADE + 1) / TARGETS_PER_DECADE)


@dataclass(frozen=True)
class BenchmarkRun:
    """The result of one solver on one BBOB problem. The field names are the keys of the stored record.

    Attributes
    ----------
    solver : str
    function, dimension, instance : int
    budget, evaluations : int
        The maximum and the actual number of evaluations.
    seconds : float
        CPU time, including the function and the observer.
    hits : list of int
        The evaluation count at which the error reached each of COCO's targets, up to the last one reached.
    """

    solver: str
    function: int
    dimension: int
    instance: int
    budget: int
    evaluations: int
    seconds: float
    hits: list[int]

    def get_runtime(self, precision: float) -> float:
        """Return the evaluation count at which f - f_opt reached `precision`, or inf if it did not."""
        index = find_target_index(precision)
        return self.hits[index] if index < len(self.hits) else math.inf


@cache
def find_target_index(precision: float) -> int:
    matches = np.flatnonzero(np.isclose(PRECISIONS, precision, atol=0))
    if not matches.size:
        raise ValueError(f"precision {precision:g} is not a COCO target; use a power of ten from 1e2 to 1e-8")
    return int(matches[0])


def run_experiment(
    output_directory: str | Path,
    solvers: Iterable[str] = ("hybridopt",),
    functions: Iterable[int] | None = None,
    dimensions: Iterable[int] = (2, 3, 5, 10),
    instances: Iterable[int] = range(1, 6),
    *,
    suite: str = "bbob",
    budget: float = 1000,
    precision: float | None = None,
    seed: int = 0,
    jobs: int = 1,
) -> list[BenchmarkRun]:
    """Run each solver on each BBOB problem, skipping the runs that `output_directory` already contains.

    A solver receives the bounds and the budget, and is restarted if it returns early.

    Parameters
    ----------
    output_directory : str or Path
        Stores the runs. cocopp reads its subdirectories `coco/SOLVER`.
    solvers : iterable of str
        Names of the suite's solvers, which docs/coco.md lists.
    functions, dimensions, instances : iterable of int
        The problems are all combinations of these. By default all functions of the suite run.
    suite : {"bbob", "bbob-biobj"}, default "bbob"
    budget : float, default 1000
        The maximum number of evaluations per dimension.
    precision : float, optional
        The last target. On bbob, a run ends when f - f_opt reaches it (default 1e-8). On bbob-biobj it is the
        gap to COCO's reference hypervolume (default 1e-5), and every run spends its budget.
    seed : int, default 0
        Together with the problem, it determines a run.
    jobs : int, default 1
        The number of processes, or -1 for one per core.

    Returns
    -------
    list of BenchmarkRun
        All requested runs, ordered by solver, instance, dimension and function.
    """
    _validate_selection("suite", [suite], SUITES, f"one of {', '.join(SUITES)}")
    known = SUITES[suite]
    functions = known.functions if functions is None else functions
    precision = known.default_precision if precision is None else precision
    selections = (
        _validate_selection("solver", solvers, known.solvers, f"one of {', '.join(known.solvers)}"),
        _validate_selection("instance", instances, known.instances, f"from 1 to {known.instances[-1]}"),
        _validate_selection("dimension", dimensions, DIMENSIONS, f"one of {DIMENSIONS}"),
        _validate_selection("function", functions, known.functions, f"from 1 to {known.functions[-1]}"),
    )
    if not 1 <= budget < math.inf:
        raise ValueError(f"budget is {budget:g}, but must be at least 1 evaluation per dimension")
    if seed < 0:
        raise ValueError(f"seed is {seed}, but must be non-negative")
    find_target_index(precision)
    import_optional("cocoex", "bench")
    directory = Path(output_directory).resolve()
    settings: dict[str, Any] = {"budget": budget, "precision": precision, "seed": seed}
    if suite != "bbob":  # format 1 stores no name for that suite
        settings["suite"] = suite
    tasks = {}
    for solver, instance, dimension, function in product(*selections):
        name = f"{solver}/f{function}_d{dimension}_i{instance}"
        tasks[name] = partial(
            _run_observed, directory, name, solver, function, dimension, instance, **settings
        )
    return [BenchmarkRun(**record) for record in run_cached_tasks(tasks, directory, settings, jobs)]


def _validate_selection(name: str, values: Iterable[Any], allowed: Container, description: str) -> list[Any]:
    """Return the distinct `values` in order, each of which must be in `allowed`."""
    unique: dict[Any, None] = {}
    for value in [values] if isinstance(values, str) else values:
        if value not in allowed:
            raise ValueError(f"{name} {value} does not exist: it must be {description}")
        unique[value if isinstance(value, str) else int(value)] = None
    if not unique:
        raise ValueError(f"{name}s is empty")
    return list(unique)


def _run_observed(
    output_directory: Path,
    name: str,
    solver: str,
    function: int,
    dimension: int,
    instance: int,
    budget: float,
    precision: float,
    seed: int,
    suite: str = "bbob",
) -> dict[str, Any]:
    cocoex = import_optional("cocoex", "bench")
    cocoex.log_level("warning")
    precisions = PRECISIONS[: find_target_index(precision) + 1]
    max_evaluations = int(budget * dimension)
    rng = np.random.default_rng([seed, function, dimension, instance])

    # The observer writes to a temporary directory, so that cocopp never reads an incomplete run.
    temporary_directory = output_directory / f"unfinished_{name.replace('/', '_')}"
    final_directory = output_directory / "coco" / name
    for directory in (temporary_directory, final_directory):
        shutil.rmtree(directory, ignore_errors=True)
    temporary_directory.mkdir(parents=True)
    with chdir(temporary_directory):  # COCO's option strings cannot contain every path
        problems = cocoex.Suite(
            suite, f"instances:{instance}", f"dimensions:{dimension} function_indices:{function}"
        )
        observer = cocoex.Observer(suite, f"result_folder: run algorithm_name: {solver}")
        with problems.get_problem(0, observer) as problem:
            measurement = SUITES[suite].measure_run(
                solver, problem, observer, max_evaluations, precisions, rng
            )
    final_directory.parent.mkdir(parents=True, exist_ok=True)
    (temporary_directory / observer.result_folder).rename(final_directory)
    shutil.rmtree(temporary_directory)
    return asdict(BenchmarkRun(solver, function, dimension, instance, max_evaluations, *measurement))
