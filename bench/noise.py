"""The true error of the returned point under noise, for hybridopt and pycma's NoiseHandler.

The error is the noise-free f - f_opt of BBOB functions, floored at 1e-8. pycma returns the mean of its
distribution, as its authors advise under noise. After changing hybridopt, delete OUT/runs/hybridopt.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import cma
import ioh
import numpy as np

import hybridopt
from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.measurement import Objective
from hybridopt.bench.metrics import compute_geometric_mean
from hybridopt.bench.report import format_columns

# Additive: f + level·N(0, 1). Multiplicative: f·exp(level·N(0, 1)), with the minimum of f at 0.
NOISE_MODELS = [*product(["additive"], [0.01, 0.1, 1.0]), *product(["multiplicative"], [0.01, 0.1, 1.0])]


def run_hybridopt(fun: Objective, d: int, budget: int, rng: np.random.Generator) -> FloatArray:
    return hybridopt.minimize(fun, [(-5, 5)] * d, budget, rng=rng).x


def run_pycma(repeats: int, fun: Objective, d: int, budget: int, rng: np.random.Generator) -> FloatArray:
    """The handler evaluates each point up to `repeats` times. The last generation may exceed the budget."""
    options = {"bounds": [-5, 5], "verbose": -9, "seed": int(rng.integers(1, 2**31)), "maxfevals": budget}
    handler = cma.NoiseHandler(d, maxevals=[1, 1, repeats])
    _, strategy = cma.fmin2(fun, rng.uniform(-4, 4, d), 2.0, options, noise_handler=handler)
    return strategy.result.xfavorite


SOLVERS: dict[str, Callable[..., FloatArray]] = {
    "hybridopt": run_hybridopt,
    "pycma-default": partial(run_pycma, 1),
    "pycma-averaging": partial(run_pycma, 30),
}


def measure_true_error(
    solver: str, noise_type: str, level: float, function: int, d: int, instance: int, budget: int
) -> float:
    problem = ioh.get_problem(function, instance, d)
    optimum = problem.optimum.y
    noise_rng, rng = np.random.default_rng(
        [function, d, instance, NOISE_MODELS.index((noise_type, level))]
    ).spawn(2)

    def evaluate_with_noise(x: FloatArray) -> float:
        value, noise_term = problem(x) - optimum, level * noise_rng.standard_normal()
        return value + noise_term if noise_type == "additive" else value * math.exp(noise_term)

    return max(problem(SOLVERS[solver](evaluate_with_noise, d, budget * d, rng)) - optimum, 1e-8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("exdata/noise"), help="the output directory")
    parser.add_argument("--functions", type=int, nargs="+", default=[1, 2, 6, 8, 10, 14, 15, 21])
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 5, 10])
    parser.add_argument("--instances", type=int, nargs="+", default=[1])
    parser.add_argument("--budget", type=int, default=400, help="evaluations per dimension")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()

    tasks = {
        f"{solver}/{noise_type}{level}_f{f}_d{d}_i{i}": partial(
            measure_true_error, solver, noise_type, level, f, d, i, args.budget
        )
        for (noise_type, level), f, d, i in product(
            NOISE_MODELS, args.functions, args.dimensions, args.instances
        )
        for solver in SOLVERS
    }
    results = run_cached_tasks(tasks, args.out, {"budget": args.budget}, args.jobs)
    errors = np.reshape(results, (len(NOISE_MODELS), -1, len(SOLVERS)))

    rows = [["noise", *SOLVERS, "lead", "wins", "losses"]]
    labels = [f"{noise_type} {level:g}" for noise_type, level in NOISE_MODELS]
    for label, table in [*zip(labels, errors, strict=True), ("all", np.concatenate(errors))]:
        means = [compute_geometric_mean(column) for column in table.T]
        peer = 1 + int(np.argmin(means[1:]))
        wins, losses = np.sum(table[:, 0] < table[:, peer]), np.sum(table[:, 0] > table[:, peer])
        rows.append([label, *(f"{m:.3g}" for m in means), f"{means[peer] / means[0]:.2f}", wins, losses])
    print(f"Geometric mean of the true error after {args.budget}·d evaluations, against the better peer")
    print(format_columns(rows))


if __name__ == "__main__":
    main()
