"""Small budgets: hybridopt against Optuna's TPE and GP samplers, on tuning tasks or on BBOB at 20·d.

The peers' runs are cached in --out; hybridopt's are not cached. The GP sampler needs PyTorch.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import ioh
import numpy as np
import optuna
from markdown_table import print_header, print_row
from small_budget_tasks import TASKS, create_task
from suites import BBOB_GROUPS
from threadpoolctl import threadpool_limits

import hybridopt
from hybridopt._utils.task_cache import run_cached_tasks

NamedObjective = Callable[[dict[str, Any]], float]
PEERS = ("TPE", "GP")


class Problem(NamedTuple):
    name: str
    create_objective: Callable[[int], tuple[NamedObjective, dict[str, Any]]]  # given the seed
    budget: int


def create_bbob_objective(function: int, d: int, seed: int) -> tuple[NamedObjective, dict[str, Any]]:
    problem = ioh.get_problem(function, seed + 1, d)
    space = {f"x{i}": hybridopt.Real(-5, 5) for i in range(d)}
    return lambda point: problem(list(point.values())) - problem.optimum.y, space


def suggest_parameter(trial: optuna.Trial, name: str, parameter: Any) -> Any:
    if isinstance(parameter, hybridopt.Choice):
        return trial.suggest_categorical(name, parameter.options)
    suggest_number = trial.suggest_int if isinstance(parameter, hybridopt.Integer) else trial.suggest_float
    return suggest_number(name, parameter.low, parameter.high, log=parameter.log)


def measure_run(solver: str, problem: Problem, seed: int) -> dict[str, Any]:
    """Return the values in order, and the solver's overhead in CPU milliseconds per evaluation."""
    (fun, space), values, objective_seconds = problem.create_objective(seed), [], []

    def evaluate_timed(point: dict[str, Any]) -> float:
        start_time = time.process_time()
        values.append(fun(point))
        objective_seconds.append(time.process_time() - start_time)
        return values[-1]

    start_time = time.process_time()
    if solver == "hybridopt":
        hybridopt.minimize(evaluate_timed, space, problem.budget, rng=seed)
    else:
        study = optuna.create_study(sampler=getattr(optuna.samplers, f"{solver}Sampler")(seed=seed))
        study.optimize(
            lambda t: evaluate_timed({k: suggest_parameter(t, k, p) for k, p in space.items()}),
            problem.budget,
        )
    return {
        "values": values,
        "own": 1e3 * (time.process_time() - start_time - sum(objective_seconds)) / len(values),
    }


class Summary:
    """The medians over seeds of each solver's best value so far and of its overhead, on one problem."""

    def __init__(self, problem: Problem, peers: list[str], seed_count: int, output_directory: Path) -> None:
        self.problem, self.curves, self.overheads = problem, {}, {}
        for solver in ("hybridopt", *peers):
            tasks = {
                f"{solver} {problem.name} {i}": partial(measure_run, solver, problem, i)
                for i in range(seed_count)
            }
            if solver == "hybridopt":
                runs = [run_task() for run_task in tasks.values()]
            else:
                runs = run_cached_tasks(tasks, output_directory, {"optuna": version("optuna")})
            self.curves[solver] = np.median([np.fmin.accumulate(run["values"]) for run in runs], axis=0)
            self.overheads[solver] = np.median([run["own"] for run in runs])

    def get_final_value(self, solver: str) -> float:
        return self.curves[solver][-1]

    def compute_matching_fraction(self, peer: str) -> float:
        """Return the fraction of the budget after which hybridopt matches the peer's final value, or inf."""
        reached = np.flatnonzero(self.curves["hybridopt"] <= self.get_final_value(peer) * (1 + 1e-3) + 1e-8)
        return (reached[0] + 1) / self.problem.budget if reached.size else np.inf


def format_evaluations_to_match(summary: Summary, peer: str) -> str:
    fraction = summary.compute_matching_fraction(peer)
    return f"{fraction * summary.problem.budget:.0f}" if fraction <= 1 else "not reached"


def print_tuning_table(summaries: list[Summary], peers: list[str]) -> None:
    print_header("Task", "hybridopt", *peers, *(f"Evaluations to match {peer}" for peer in peers))
    for summary in summaries:
        print_row(
            summary.problem.name,
            *(f"{summary.get_final_value(k):.4f}" for k in summary.curves),
            *(format_evaluations_to_match(summary, peer) for peer in peers),
        )


def print_bbob_table(summaries: list[Summary], functions: list[int], peers: list[str]) -> None:
    criteria = [(peers[0], 0.5), *((peer, 1) for peer in peers)]
    print_header(
        "Functions", "Problems", f"Match {peers[0]} in half the budget", *(f"Match {peer}" for peer in peers)
    )
    for name, group in (BBOB_GROUPS | {"all": functions}).items():
        group_summaries = [
            summary for summary, function in zip(summaries, functions, strict=True) if function in group
        ]
        print_row(
            name,
            len(group_summaries),
            *(
                sum(summary.compute_matching_fraction(peer) <= max_fraction for summary in group_summaries)
                for peer, max_fraction in criteria
            ),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["tuning", "bbob"])
    parser.add_argument("--out", type=Path, required=True, help="the directory for the peers' runs")
    parser.add_argument("--seeds", type=int, help="by default 7 for tuning, and 3 for bbob")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    threadpool_limits(1)
    if args.suite == "tuning":
        problems = [
            Problem(f"{model} on {d}", lambda _, model=model, d=d: create_task(model, d), 60)
            for model, d in TASKS
        ]
        summaries = [Summary(problem, args.peers, args.seeds or 7, args.out) for problem in problems]
        print_tuning_table(summaries, args.peers)
    else:
        pairs = [(f, d) for f in range(1, 25) for d in (2, 4)]
        problems = [Problem(f"f{f} d{d}", partial(create_bbob_objective, f, d), 20 * d) for f, d in pairs]
        summaries = [Summary(problem, args.peers, args.seeds or 3, args.out) for problem in problems]
        print_bbob_table(summaries, [f for f, _ in pairs], args.peers)
    times = (
        f"{solver} {np.mean([summary.overheads[solver] for summary in summaries]):.2f}"
        for solver in summaries[0].curves
    )
    print(f"\nOverhead in milliseconds per evaluation: {', '.join(times)}")


if __name__ == "__main__":
    main()
