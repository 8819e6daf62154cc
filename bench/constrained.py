"""Evaluations to target with constraints and integers, against multistart SLSQP, SciPy's DE and pycma.

An evaluation is a point at which the cost or the constraints are requested; a repeated point is not counted.
All solvers receive the same x0 and are restarted until 1000·d evaluations are used. A missed target costs ten
budgets. The peers' runs are cached in the output directory; hybridopt's are not cached.
"""

import argparse
import contextlib
import itertools
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cma
import cocoex
import numpy as np
from scipy import optimize
from suites.constrained_designs import DESIGNS, ConstrainedProblem
from suites.generated_constrained import GENERATORS

import hybridopt
from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.measurement import RunFinished
from hybridopt.bench.metrics import compute_geometric_mean, compute_penalized_mean, pad_hits

FEASIBILITY_TOLERANCE = 1e-6  # for all solvers; SLSQP converges from the infeasible side
# Each of the nine objectives, with two of the six numbers of constraints.
CONSTRAINED_FUNCTIONS = [6 * k + 1 + (k + shift) % 6 for k in range(9) for shift in (0, 3)]
COCO_SUBSETS = {
    "bbob-constrained": (CONSTRAINED_FUNCTIONS, (2, 5, 10)),
    "bbob-mixint": (range(1, 25), (5, 10)),
}


class CountingSimulation:
    """Counts the distinct points of one run, and records the count at which each target is reached."""

    def __init__(self, problem: ConstrainedProblem, targets: FloatArray) -> None:
        self.problem, self.targets = problem, targets.tolist()
        self.bounds, self.d = problem.bounds, len(problem.bounds)
        self.integrality = np.arange(self.d) < problem.integer_count
        self.budget, self.call_count = 1000 * self.d, 0
        self.constraint_count = len(problem.simulate(self.bounds.mean(axis=1))[1])
        self.hits: list[int] = []
        self.evaluated: dict[bytes, tuple[float, Sequence[float]]] = {}

    def __call__(self, x: FloatArray) -> tuple[float, Sequence[float]]:
        x = np.minimum(np.maximum(x, self.bounds[:, 0]), self.bounds[:, 1])
        x[self.integrality] = np.rint(x[self.integrality])
        self.call_count += 1
        if (
            len(self.evaluated) == self.budget
            or len(self.hits) == len(self.targets)
            or self.call_count > 5 * self.budget
        ):
            raise RunFinished
        if (key := x.tobytes()) not in self.evaluated:
            cost, constraints = self.evaluated[key] = self.problem.simulate(x)
            for target in self.targets[len(self.hits) :]:
                if cost <= target and max(constraints, default=0) <= FEASIBILITY_TOLERANCE:
                    self.hits.append(len(self.evaluated))
        return self.evaluated[key]

    def evaluate_cost(self, x: FloatArray) -> float:
        return self(x)[0]

    def evaluate_constraints(self, x: FloatArray) -> FloatArray:
        return np.array(self(x)[1])


def run_hybridopt(simulation: CountingSimulation, x0: FloatArray, rng: np.random.Generator) -> None:
    fun, constraints = (simulation, True) if simulation.constraint_count else (simulation.evaluate_cost, ())
    hybridopt.minimize(
        fun,
        simulation.bounds,
        simulation.budget,
        x0=x0,
        constraints=constraints,
        integrality=simulation.integrality,
        rng=rng,
    )


def run_slsqp(simulation: CountingSimulation, x0: FloatArray, rng: np.random.Generator) -> None:
    """On the unit cube, with the cost divided by its magnitude at x0; SLSQP often fails otherwise."""
    low, width = simulation.bounds[:, 0], np.ptp(simulation.bounds, axis=1)
    cost_scale = abs(simulation.evaluate_cost(x0)) or 1.0
    optimize.minimize(
        lambda u: simulation.evaluate_cost(low + width * u) / cost_scale,
        (x0 - low) / width,
        method="SLSQP",
        bounds=[(0, 1)] * simulation.d,
        constraints=[{"type": "ineq", "fun": lambda u: -simulation.evaluate_constraints(low + width * u)}][
            : simulation.constraint_count
        ],
        options={"ftol": 1e-14, "maxiter": 200},
    )


def run_scipy_de(simulation: CountingSimulation, x0: FloatArray, rng: np.random.Generator) -> None:
    optimize.differential_evolution(
        simulation.evaluate_cost,
        simulation.bounds,
        x0=x0,
        constraints=[optimize.NonlinearConstraint(simulation.evaluate_constraints, -np.inf, 0)][
            : simulation.constraint_count
        ],
        integrality=simulation.integrality,
        tol=0,  # the default is relative to |f|, so an offset in f would end the run early
        atol=1e-9,
        rng=rng,
    )


def run_pycma(simulation: CountingSimulation, x0: FloatArray, rng: np.random.Generator) -> None:
    """With its augmented Lagrangian and its handling of integers, doubling the population on restart."""
    options = {
        "bounds": (simulation.bounds + np.outer(simulation.integrality, [-0.49, 0.49])).T.tolist(),
        "CMA_stds": np.ptp(simulation.bounds, axis=1),
        "integer_variables": list(range(simulation.problem.integer_count)),
        "seed": int(rng.integers(1, 2**31 - 1)),
        "verbose": -9,
    }
    if simulation.constraint_count:
        cma.fmin_con2(
            simulation.evaluate_cost, x0, 0.2, simulation.evaluate_constraints, options=options, restarts=9
        )
    else:
        cma.fmin2(simulation.evaluate_cost, x0, 0.2, options, restarts=9)


PEERS = {"multistart-slsqp": run_slsqp, "scipy-de": run_scipy_de, "pycma": run_pycma}


def measure_run(
    solver: Callable[..., None], problem: ConstrainedProblem, targets: FloatArray, seed: int
) -> dict[str, float]:
    simulation, rng = CountingSimulation(problem, targets), np.random.default_rng(seed)
    x0 = rng.uniform(*problem.bounds.T) if problem.x0 is None else problem.x0
    start_time = time.process_time()
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(RunFinished):
        while True:
            solver(simulation, np.where(simulation.integrality, np.rint(x0), x0), rng)
            x0 = rng.uniform(*problem.bounds.T)
    return {
        "cost": compute_penalized_mean(pad_hits(simulation.hits, len(targets)), simulation.budget),
        "hit": len(simulation.hits) / len(targets),
        "seconds": time.process_time() - start_time,
    }


def load_coco_problem(suite: str, function: int, d: int, instance: int) -> ConstrainedProblem:
    problem = cocoex.Suite(
        suite, "", f"dimensions:{d} function_indices:{function} instance_indices:{instance}"
    )[0]
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        problem._best_parameter("print")  # cocoex gives the optimum only by writing this file
        f_best = float(problem(np.loadtxt("._bbob_problem_best_parameter.txt")))
    return ConstrainedProblem(
        lambda x: (float(problem(x)), problem.constraint(x) if problem.number_of_constraints else ()),
        np.column_stack([problem.lower_bounds, problem.upper_bounds]),
        f_best,
        problem.number_of_integer_variables,
        np.array(problem.initial_solution, dtype=float),
    )


def create_cases(suite: str, instance: int) -> Iterator[tuple[str, ConstrainedProblem, FloatArray, int]]:
    """Yield each run's group, problem, targets and seed."""
    if suite == "designs":
        for name, problem in DESIGNS.items():
            for seed in range(10 * instance, 10 * instance + 10):
                yield name, problem, problem.f_best * (1 + 10.0 ** -np.arange(2, 7)), seed
        return
    if suite == "generated":
        for (name, create_problem), d, seed in itertools.product(
            GENERATORS.items(), (3, 6, 9), range(4 * instance, 4 * instance + 4)
        ):
            yield (
                name,
                create_problem(np.random.default_rng([seed, d]), d),
                1 + 10.0 ** -np.arange(1, 6),
                seed,
            )
        return
    functions, dimensions = COCO_SUBSETS[suite]
    for d in dimensions:
        for function in functions:
            problem = load_coco_problem(suite, function, d, instance)
            yield f"d={d}", problem, problem.f_best + 10.0 ** -np.arange(7), 1000 * instance + function


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["designs", "generated", *COCO_SUBSETS])
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--instance", type=int, default=1)
    args = parser.parse_args()
    runs = list(create_cases(args.suite, args.instance))
    results = {}
    for name, solver in PEERS.items():
        tasks = {f"{name}-{i}": partial(measure_run, solver, *run[1:]) for i, run in enumerate(runs)}
        results[name] = run_cached_tasks(
            tasks, args.output_directory / args.suite, {"instance": args.instance}
        )
    results["hybridopt"] = [measure_run(run_hybridopt, *run[1:]) for run in runs]

    costs = np.array([[result["cost"] for result in rows] for rows in results.values()])
    groups = np.array([run[0] for run in runs])
    print(f"| {args.suite}", *results, "Lead |\n" + "|---" * 6 + "|", sep=" | ")
    for group in [*dict.fromkeys(groups), "all"]:
        means = [compute_geometric_mean(row[(groups == group) | (group == "all")]) for row in costs]
        lead = min(means[:-1]) / means[-1]
        print(f"| {group}", *(f"{mean:,.0f}" for mean in means), f"{lead:.1f} |", sep=" | ")
    hit_fractions = [np.mean([row["hit"] for row in rows]) for rows in results.values()]
    print("| targets hit", *(f"{fraction:.0%}" for fraction in hit_fractions), "|", sep=" | ")
    seconds = [sum(row["seconds"] for row in rows) for rows in results.values()]
    print("| CPU seconds", *(f"{total:.1f}" for total in seconds), "|", sep=" | ")
    leads = costs[:-1].min(axis=0) / costs[-1]
    print(f"\nLead over the best peer of each run: {compute_geometric_mean(leads):.2f}")
    print(f"Runs in which a peer was ahead: {np.sum(leads < 1)} of {leads.size}")


if __name__ == "__main__":
    main()
