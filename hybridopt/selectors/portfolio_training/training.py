"""Training a selector on a user's problems, and comparing it with the pretrained one on held-out problems."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy import stats

from hybridopt._models.selector import Selector
from hybridopt._utils.task_cache import open_cache_directory, run_cached_tasks
from hybridopt._utils.typing import FloatArray
from hybridopt._utils.validation import validate_number
from hybridopt.core.objective import Objective
from hybridopt.core.options import parse_run_options
from hybridopt.core.problem import Problem
from hybridopt.core.search_region import SearchRegion
from hybridopt.core.search_space import SearchSpace
from hybridopt.portfolio import MEMBERS, Solver
from hybridopt.scheduling.allocators import load_pretrained_selector
from hybridopt.selectors.learner import Learner
from hybridopt.selectors.portfolio_training.forkable_run import ForkableRun, TrainingProblem, compute_log_cost
from hybridopt.selectors.portfolio_training.measurement import (
    MIN_PROBLEM_COUNT,
    Measurement,
    build_table,
    measure_arms,
)
from hybridopt.selectors.table import Table
from hybridopt.selectors.validation import learn

DEFAULT_LEARNER = Learner(params={"min_samples_leaf": 5}, trees=100)
MAX_ATTEMPT_COUNT = 5
RANGE_MARGIN_FACTOR = 10  # each feature's training range is extended by this, over the number of problems
FINGERPRINT_POINT_COUNT = 3


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """A selector trained on all problems, and the cross-validated gain of its training procedure."""

    selector: Selector
    table: Table  # a row per measured state; the costs are logarithms of evaluation counts
    log_gains: FloatArray  # per problem: the logarithm of the pretrained selector's cost over the new one's

    @property
    def gain(self) -> float:
        """The geometric mean of the pretrained selector's evaluation count over the new one's."""
        return math.exp(self.log_gains.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of `gain`."""
        margin = stats.t.ppf(0.975, self.log_gains.size - 1) * stats.sem(self.log_gains)
        return self.gain * math.exp(-margin), self.gain * math.exp(margin)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the selector to `path`, for the argument `selector` of `minimize`."""
        self.selector.save(path)

    def __repr__(self) -> str:
        low, high = self.interval
        verdict = "beats" if low > 1 else "is worse than" if high < 1 else "does not clearly beat"
        return (
            f"Your selector {verdict} the pretrained one, which needs {self.gain:.2f} times its evaluations "
            f"on {self.log_gains.size} held-out problems (95% interval {low:.2f} to {high:.2f})."
        )


def train(
    problems: Iterable[Sequence[Any]],
    budget: int,
    *,
    repeats: int = 2,
    folder: str | PathLike[str] | None = None,
    workers: int = 1,
    folds: int = 5,
    learner: Learner = DEFAULT_LEARNER,
    seed: int = 0,
) -> TrainingResult:
    """Measure every solver in `MEMBERS` on some problems, fit a selector, and cross-validate it.

    Parameters
    ----------
    problems : iterable of (fun, bounds) or (fun, bounds, f_best)
        At least four. A known minimum `f_best` lets runs stop early.
    budget : int
        The budget of the runs in which the selector will be used.
    repeats : int, default 2
        The number of measurements per problem. Each takes up to about 20 budgets of evaluations.
    folder : str or path, optional
        The directory that caches the measurements, so that the same call resumes after an interruption.
        By default a temporary one, which is kept and named in the exception if the call fails.
    workers : int, default 1
        The number of processes, or -1 for one per core.
    folds : int, default 5
        The number of cross-validation folds.
    learner : Learner, optional
        By default, regression by 100 extra trees.
    seed : int, default 0

    Returns
    -------
    TrainingResult
    """
    parsed_problems = [_parse_problem(problem, budget, i) for i, problem in enumerate(problems)]
    if len(parsed_problems) < MIN_PROBLEM_COUNT:
        raise ValueError(
            f"training needs at least {MIN_PROBLEM_COUNT} problems, but got {len(parsed_problems)}"
        )
    for name, value, minimum in (("repeats", repeats, 1), ("folds", folds, 2), ("seed", seed, 0)):
        if not isinstance(value, int | np.integer) or value < minimum:
            raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}")
    if not isinstance(workers, int) or not (workers > 0 or workers == -1):
        raise ValueError(f"workers must be at least 1, or -1 for every core, got {workers!r}")
    with open_cache_directory(folder, "folder") as directory:
        return _train_and_validate(parsed_problems, directory, repeats, workers, folds, learner, seed)


def _train_and_validate(
    problems: list[TrainingProblem],
    directory: Path,
    repeats: int,
    workers: int,
    fold_count: int,
    learner: Learner,
    seed: int,
) -> TrainingResult:
    solvers = dict(MEMBERS)
    settings = {"budget": problems[0].budget, "members": list(solvers)}
    names = [f"{i}-{_compute_fingerprint(problem)}-{seed}" for i, problem in enumerate(problems)]
    tasks = {
        f"{names[i]}-{repeat}": partial(_measure_unsolved_run, problem, [seed, i, repeat], solvers)
        for i, problem in enumerate(problems)
        for repeat in range(repeats)
    }
    measurements = run_cached_tasks(tasks, directory / "measured", settings, workers)
    table = build_table(measurements, np.repeat(np.arange(len(problems)), repeats).tolist())

    folds = table.assign_folds(fold_count)
    fold_by_problem = dict(zip(table.groups.tolist(), folds.tolist(), strict=True))
    selectors = {
        fold: _fit_with_margin(table.select_rows(folds != fold), learner) for fold in set(folds.tolist())
    }
    comparisons: dict[str, Callable[[], float]] = {}
    for i, problem in enumerate(problems):
        if target_lists := [
            m["targets"] for m in measurements[i * repeats : (i + 1) * repeats] if m["targets"]
        ]:
            targets = np.array(min(target_lists, key=lambda values: values[-1]))
            selector = selectors[fold_by_problem.get(i, 0)]  # a problem without rows is in no training set
            comparisons[names[i]] = partial(
                _measure_log_gain, problem, [seed, i], solvers, selector, targets, repeats
            )
    configuration_hash = joblib.hash((names, repeats, fold_count, learner))[:8]
    log_gains = run_cached_tasks(
        comparisons, directory / f"validated-{configuration_hash}", settings, workers
    )
    return TrainingResult(_fit_with_margin(table, learner), table, np.array(log_gains))


def _measure_unsolved_run(
    problem: TrainingProblem, seed: list[int], solvers: Mapping[str, Solver]
) -> Measurement:
    """A run that is solved before a solver is chosen measures nothing, so it is repeated with other seeds."""
    for attempt in range(MAX_ATTEMPT_COUNT):
        if (measurement := measure_arms(problem, [*seed, attempt], solvers))["states"]:
            break
    return measurement


def _fit_with_margin(table: Table, learner: Learner) -> Selector:
    """Fit a selector and extend its training ranges, since few problems cover only part of their family."""
    selector = learn(table, learner).selector()
    with np.errstate(invalid="ignore"):
        widths = np.nan_to_num(selector.high - selector.low, posinf=0, neginf=0)
    margins = widths * RANGE_MARGIN_FACTOR / np.unique(table.groups).size
    return replace(selector, low=selector.low - margins, high=selector.high + margins)


def _parse_problem(problem: Sequence[Any], budget: int, index: int) -> TrainingProblem:
    if not (isinstance(problem, tuple | list) and len(problem) in (2, 3) and callable(problem[0])):
        raise TypeError(f"problems[{index}] must be (fun, bounds) or (fun, bounds, f_best), got {problem!r}")
    if budget is None:
        raise ValueError("budget is None, but must be the budget that the selector will be used with")
    fun, bounds, *optional = problem
    try:
        budget = parse_run_options(Problem(SearchSpace(bounds)), budget).budget
        return TrainingProblem(
            fun, bounds, budget, validate_number(optional[0], "f_best") if optional else None
        )
    except ValueError as error:
        raise ValueError(f"problems[{index}]: {error}") from None


def _compute_fingerprint(problem: TrainingProblem) -> str:
    """Hash a few points and their values, so that a changed problem does not reuse cached measurements."""
    space = SearchSpace(problem.bounds)
    objective = Objective(problem.fun, space)
    points = SearchRegion(space).sample_points(np.random.default_rng(0), FINGERPRINT_POINT_COUNT)
    return joblib.hash((points, [f"{objective.evaluate(x).value:.6g}" for x in points], problem.f_best))[:8]


@np.errstate(all="ignore")
def _measure_log_gain(
    problem: TrainingProblem,
    seed: list[int],
    solvers: Mapping[str, Solver],
    selector: Selector,
    targets: FloatArray,
    repeats: int,
) -> float:
    """Return the mean log cost of the pretrained selector minus that of `selector`, with new seeds."""
    MEMBERS.update(solvers)
    log_gains = []
    for repeat in range(repeats, 2 * repeats):
        initial = ForkableRun(problem, [*seed, repeat], targets[-1]).run_initial_phases()
        pretrained_cost, cost = (
            compute_log_cost(initial.fork(allocation).run_searches().best_values, targets, problem.budget)
            for allocation in (load_pretrained_selector(), selector)
        )
        log_gains.append(pretrained_cost - cost)
    return float(np.mean(log_gains))
