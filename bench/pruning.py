"""Training steps to the result of Optuna's TPE sampler with its Hyperband pruner, on scikit-learn tasks.

Every run is cached in --out. Delete the directory "hybridopt" there to measure a change.
"""

import argparse
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sklearn
from markdown_table import print_header, print_row
from pruning_tasks import MODELS, STEP_COUNT, TASKS, Point, load_dataset
from small_budget import suggest_parameter

import hybridopt
from hybridopt._utils.task_cache import run_cached_tasks

TRIAL_COUNT = 80
MATCH_TOLERANCE = 1e-3  # relative

type SteppedObjective = Callable[[Point], Iterator[float]]


def run_hybridopt(fun: SteppedObjective, space: dict[str, Any], seed: int) -> None:
    hybridopt.minimize(fun, space, TRIAL_COUNT, rng=seed)


def run_optuna(fun: SteppedObjective, space: dict[str, Any], seed: int) -> None:
    def evaluate_trial(trial: optuna.Trial) -> float:
        point: Point = {}
        for name, parameter in space.items():
            if all(k in point and point[k] in values for k, values in (parameter.active_if or {}).items()):
                point[name] = suggest_parameter(trial, name, parameter)
        with closing(fun(point)) as values:  # type: ignore[type-var]
            for step, value in enumerate(values, 1):
                trial.report(value, step)
                if step < STEP_COUNT and trial.should_prune():
                    raise optuna.TrialPruned
        return value

    optuna.create_study(
        study_name=str(seed),  # it determines each trial's bracket
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=STEP_COUNT),
    ).optimize(evaluate_trial, TRIAL_COUNT)


SOLVERS = {"TPE": run_optuna, "hybridopt": run_hybridopt}


def measure_run(solver: str, model: str, data_name: str, seed: int) -> dict[str, Any]:
    """Return the value of each step, which is NaN unless it completes a trial, and the solver's overhead."""
    (train_model, space), data = MODELS[model], load_dataset(data_name)
    final_values: list[float] = []
    training_seconds = 0.0

    def train_timed(point: Point) -> Iterator[float]:
        nonlocal training_seconds
        start_time = time.process_time()
        for step, value in enumerate(train_model(point, data), 1):
            training_seconds += time.process_time() - start_time
            final_values.append(value if step == STEP_COUNT else math.nan)
            yield value
            start_time = time.process_time()

    start_time = time.process_time()
    with warnings.catch_warnings(action="ignore"), sklearn.config_context(skip_parameter_validation=True):
        SOLVERS[solver](train_timed, space, seed)
    overhead = 1e3 * (time.process_time() - start_time - training_seconds) / TRIAL_COUNT
    return {"final_values": final_values, "overhead": overhead}


def compute_median_curve(runs: list[dict[str, Any]]) -> np.ndarray:
    """Return the median over the runs of the best completed value after each step."""
    table = np.full((len(runs), TRIAL_COUNT * STEP_COUNT), np.inf)
    for row, run in zip(table, runs, strict=True):
        row[: len(run["final_values"])] = np.fmin(run["final_values"], np.inf)
    return np.median(np.minimum.accumulate(table, axis=1), axis=0)


def count_steps_to_match(runs: dict[str, list[dict[str, Any]]]) -> list[int]:
    """Return each solver's steps to TPE's final median, or to hybridopt's where that is worse."""
    curves = [compute_median_curve(runs[solver]) for solver in SOLVERS]
    target = max(curve[-1] for curve in curves) * (1 + MATCH_TOLERANCE)
    return [int((curve <= target).argmax()) + 1 for curve in curves]


def compute_mean_ratio(task_runs: list[dict[str, list[dict[str, Any]]]]) -> float:
    return float(np.exp(np.mean([np.log(np.divide(*count_steps_to_match(runs))) for runs in task_runs])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the directory for the runs")
    parser.add_argument("--seeds", type=int, default=11)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    settings = {name: version(name) for name in ("optuna", "scikit-learn")}

    def collect_runs(solver: str, model: str, data: str) -> list[dict[str, Any]]:
        tasks = {
            f"{model} on {data} {seed}": partial(measure_run, solver, model, data, seed)
            for seed in range(args.seeds)
        }
        return run_cached_tasks(tasks, args.out / solver, settings)

    task_runs = [{solver: collect_runs(solver, *task) for solver in SOLVERS} for task in TASKS]
    print_header("Task", "Loss, TPE", "Loss, hybridopt", "Steps, TPE", "Steps, hybridopt", "Ratio")
    for task, runs in zip(TASKS, task_runs, strict=True):
        losses = (f"{compute_median_curve(runs[solver])[-1]:.4f}" for solver in SOLVERS)
        step_counts = count_steps_to_match(runs)
        print_row(" on ".join(task), *losses, *step_counts, f"{np.divide(*step_counts):.2f}")
    rng = np.random.default_rng(0)
    resampled_ratios = [
        compute_mean_ratio([{s: list(rng.choice(r[s], args.seeds)) for s in SOLVERS} for r in task_runs])
        for _ in range(200)
    ]
    low, high = np.quantile(resampled_ratios, [0.05, 0.95])
    print(f"\nGeometric mean: {compute_mean_ratio(task_runs):.2f} (90% interval {low:.2f} to {high:.2f})")
    for solver in SOLVERS:
        solver_runs = [run for runs in task_runs for run in runs[solver]]
        step_count = np.mean([len(run["final_values"]) for run in solver_runs])
        overhead = np.mean([run["overhead"] for run in solver_runs])
        print(f"{solver}: {step_count:.0f} steps per run, {overhead:.1f} ms of overhead per trial")


if __name__ == "__main__":
    main()
