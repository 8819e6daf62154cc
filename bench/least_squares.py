"""Compare `minimize_residuals` with DFO-LS and SciPy's `least_squares` (pip install DFO-LS optimagic).

A run has seven targets. Its cost is the geometric mean of the evaluations per variable that reach them, where
a miss counts as ten budgets. A peer that returns early restarts at a random point. The peers' runs are cached
in the output directory.
"""

import argparse
import contextlib
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import scipy.optimize
from markdown_table import print_header, print_row
from suites import PRECISIONS, compute_real_targets
from suites.fitting_problems import (
    FittingProblem,
    ResidualFunction,
    create_more_wild_problems,
    load_fitting_problems,
)

import hybridopt.scipy
from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.measurement import CountingObjective, measure_solver
from hybridopt.bench.metrics import compute_geometric_mean, compute_penalized_mean, pad_hits

BUDGET_PER_DIMENSION = 300
FAILED_RESIDUAL = 1e50  # the peers cannot continue from a residual that is not finite

type FitSolver = Callable[[ResidualFunction, FloatArray, FloatArray | None, int], object]


def run_dfols(fun: ResidualFunction, x0: FloatArray, bounds: FloatArray | None, budget: int) -> None:
    import dfols

    options = {} if bounds is None else {"bounds": tuple(bounds.T), "scaling_within_bounds": True}
    dfols.solve(fun, x0, maxfun=max(budget, x0.size + 2), do_logging=False, **options)


def run_scipy(
    fun: ResidualFunction, x0: FloatArray, bounds: FloatArray | None, budget: int, x_scale: str | None = None
) -> None:
    scipy.optimize.least_squares(
        fun, x0, bounds=(-np.inf, np.inf) if bounds is None else bounds.T, x_scale=x_scale
    )


PEERS: dict[str, FitSolver] = {
    "DFO-LS": run_dfols,
    "least_squares": run_scipy,
    "least_squares, x_scale=jac": partial(run_scipy, x_scale="jac"),
}


def compute_targets(problem: FittingProblem) -> FloatArray:
    """From x0, the targets are 1e-1 to 1e-7 of its gap to the best value, as in Moré and Wild (2009)."""
    if problem.x0 is None:
        return compute_real_targets(problem.compute_value, problem.bounds, problem.f_best)
    return problem.f_best + (problem.compute_value(problem.x0) - problem.f_best) * PRECISIONS / 10


def measure_run(
    peer: FitSolver | None, problem: FittingProblem, targets: FloatArray, seed: int
) -> list[float]:
    """Return the cost, the fraction of targets reached and the CPU seconds per evaluation."""
    d, residuals = problem.dimension, np.zeros(0)

    def evaluate_point(x: FloatArray) -> float:
        nonlocal residuals
        residuals = problem.compute_residuals(x)
        return residuals @ residuals

    def solve(objective: CountingObjective, _: FloatArray, budget: int, rng: np.random.Generator) -> None:
        def compute_residuals(x: FloatArray) -> FloatArray:
            objective(x)
            return np.fmax(np.fmin(residuals, FAILED_RESIDUAL), -FAILED_RESIDUAL) if peer else residuals

        if peer is None:
            hybridopt.minimize_residuals(compute_residuals, problem.bounds, budget, x0=problem.x0, rng=rng)
            return
        if problem.x0 is None:
            x0 = rng.uniform(*problem.bounds.T)
        else:
            spread = np.maximum(np.abs(problem.x0), 1.0) * bool(objective.evaluation_count)
            x0 = problem.x0 + spread * rng.standard_normal(d)
        with contextlib.suppress(np.linalg.LinAlgError, ValueError):
            peer(compute_residuals, x0, problem.bounds, budget)

    bounds = np.tile([-np.inf, np.inf], (d, 1)) if problem.bounds is None else problem.bounds
    budget, start_time = BUDGET_PER_DIMENSION * d, time.process_time()
    count, hits = measure_solver(solve, evaluate_point, bounds, budget, targets, np.random.default_rng(seed))
    cost = compute_penalized_mean(pad_hits(hits, len(targets)), budget) / d
    return [cost, len(hits) / len(targets), (time.process_time() - start_time) / count]


def compare_costs(problems: list[FittingProblem], repeat_count: int, cache_directory: Path) -> None:
    targets = {problem: compute_targets(problem) for problem in problems}
    cases, results = list(product(problems, range(repeat_count))), {}
    for position, (name, peer) in enumerate(PEERS.items()):
        tasks = {
            f"{position}-{problem.name}-{seed}": partial(measure_run, peer, problem, targets[problem], seed)
            for problem, seed in cases
        }
        results[name] = run_cached_tasks(tasks, cache_directory, {"budget": BUDGET_PER_DIMENSION})
    results["hybridopt"] = [measure_run(None, problem, targets[problem], seed) for problem, seed in cases]
    tables = np.reshape(list(results.values()), (len(results), len(problems), repeat_count, 3))
    print_header("Cost", *results)
    for position, problem in enumerate(problems):
        print_row(problem.name, *(f"{compute_geometric_mean(table[position, :, 0]):.1f}" for table in tables))
    print_row("all", *(f"{compute_geometric_mean(table[..., 0]):.2f}" for table in tables))
    print_row("targets reached", *(f"{table[..., 1].mean():.0%}" for table in tables))
    print_row("µs per evaluation", *(f"{1e6 * np.median(table[..., 2]):.0f}" for table in tables))


def compare_digits(problems: list[FittingProblem]) -> None:
    """Run without a budget. The exact Jacobian is that of complex-step differentiation."""
    print_header("Problem", "Evaluations", "Digits of the minimum", "Digits of the standard errors")
    for problem in problems:
        result = hybridopt.minimize_residuals(problem.compute_residuals, problem.bounds, rng=0)
        steps = 1e-100j * np.eye(problem.dimension)
        J = np.transpose([problem.compute_residuals(result.x + step).imag * 1e100 for step in steps])
        norms = np.linalg.norm(J, axis=0)
        variances = np.sum(np.linalg.pinv(J / norms) ** 2, axis=1) * result.fun / (len(J) - problem.dimension)
        errors = result.fun / problem.f_best - 1, result.standard_errors * norms / np.sqrt(variances) - 1
        digits = (-np.log10(np.max(np.abs(error)) + 1e-11) for error in errors)
        print_row(problem.name, result.nfev, *(f"{count:.1f}" for count in digits))


def compare_times(repeat_count: int) -> None:
    def predict_decay(x: FloatArray, amplitude: float, rate: float, offset: float) -> FloatArray:
        return amplitude * np.exp(-rate * x) + offset

    x = np.linspace(0, 4, 100)
    y = predict_decay(x, 2.5, 1.3, 0.5) + np.random.default_rng(0).normal(0, 0.1, x.size)
    print_header("curve_fit", "Evaluations", "CPU milliseconds")
    for name, fit in (
        ("SciPy", scipy.optimize.curve_fit),
        ("hybridopt", hybridopt.scipy.curve_fit),
        ("hybridopt, local", partial(hybridopt.scipy.curve_fit, options={"local": True})),
    ):
        evaluation_count, start_time = (
            fit(predict_decay, x, y, full_output=True)[2]["nfev"],
            time.process_time(),
        )
        for _ in range(repeat_count):
            fit(predict_decay, x, y)
        print_row(name, evaluation_count, f"{1e3 * (time.process_time() - start_time) / repeat_count:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["more-wild", "fits", "digits", "time"])
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--data", type=Path, help="the directory of the data files, for fits and digits")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each fit")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.measure == "more-wild":
        return compare_costs(create_more_wild_problems(), 1, args.output_directory / args.measure)
    if args.measure == "time":
        return compare_times(args.repeats)
    if args.data is None:
        parser.error(f"{args.measure} needs --data")
    problems = load_fitting_problems(args.data)
    if args.measure == "fits":
        return compare_costs(problems, args.repeats, args.output_directory / args.measure)
    return compare_digits([problem for problem in problems if problem.name.startswith("nist")])


if __name__ == "__main__":
    main()
