"""Several objectives: hybridopt against NSGA-II, SMS-EMOA, COMO-CMA-ES and Optuna's TPE.

A lead is the evaluation count at which a peer reached its final hypervolume, divided by hybridopt's count to
the same value. The peers' runs are cached in --out; hybridopt's are not.
"""

import argparse
import math
import re
import time
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import cocoex
import moocore
import numpy as np
from markdown_table import print_header, print_row
from pymoo.problems import get_problem
from threadpoolctl import threadpool_limits

from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.measurement import RunFinished, measure_solver
from hybridopt.bench.metrics import MISS_PENALTY, compute_geometric_mean
from hybridopt.bench.multiobjective_solvers import MULTIOBJECTIVE_SOLVERS, OutputLayout
from hybridopt.bench.suites import SUITES, create_box

BUDGET = 300  # evaluations per variable
PEER_BUDGETS = {"pymoo-nsga2": BUDGET, "pymoo-sms-emoa": BUDGET, "como-cma-es": BUDGET, "optuna-tpe": 40}
COLUMNS = {
    "Better of NSGA-II and SMS-EMOA": ("pymoo-nsga2", "pymoo-sms-emoa"),
    "COMO-CMA-ES": ("como-cma-es",),
    "TPE at 40·d": ("optuna-tpe",),
}
TPE_PERIOD = 5  # TPE takes up to 20 ms per evaluation, so it runs on every fifth function of bbob-biobj
CLASSIC_GROUPS = {
    "ZDT": [f"zdt{i}" for i in (1, 2, 3, 4, 6)],
    "DTLZ": [f"dtlz{i}" for i in range(1, 8)],
    "Welded beam": ["welded_beam"],
}
CENTERED_PROBLEMS = ["zdt4", *CLASSIC_GROUPS["DTLZ"][:5]]  # the others have their optimum on the bounds
CLASSIC_DIMENSION = 10  # of ZDT and DTLZ
WELDED_BEAM_EXTREMES = [[2.3, 0.0004], [37.0, 0.0158]]  # rounded outwards; pymoo downloads its front
REFERENCE_MARGIN = 0.1  # beyond the nadir of a classic problem, relative to the front's extent


class Problem(NamedTuple):
    name: str
    fun: Callable[[FloatArray], FloatArray]
    bounds: FloatArray
    ideal_point: FloatArray
    layout: OutputLayout
    seed: int
    has_tpe_run: bool = True

    def compute_indicator(self, outputs: list[FloatArray]) -> float:
        """Return COCO's indicator: the normalized hypervolume, or minus the distance to its region."""
        values, constraints = self.layout.split_outputs(np.array(outputs))
        values = values[(constraints <= 1e-8).all(axis=1)]
        values = (values - self.ideal_point) / (self.layout.reference_point - self.ideal_point)
        distance = np.linalg.norm(np.maximum(values - 1, 0), axis=1).min(initial=1e300)
        return float(-distance or moocore.hypervolume(values, ref=1.0))

    def find_runtime(self, outputs: list[FloatArray], target: float) -> float:
        """Return the evaluation count at which the indicator reached `target`, or inf."""
        counts = range(1, len(outputs) + 1)
        index = bisect_left(counts, target - 1e-12, key=lambda n: self.compute_indicator(outputs[:n]))
        return counts[index] if index < len(counts) else math.inf

    def run_solver(self, solver: str, budget: int, target: float = math.inf) -> list[FloatArray]:
        """Return all outputs. The run ends soon after the indicator has reached `target`."""
        outputs, d = [], len(self.bounds)

        def evaluate(x: FloatArray) -> FloatArray:
            outputs.append(np.array(self.fun(x)))
            if (
                target < math.inf
                and len(outputs) % (10 * d) == 0
                and self.compute_indicator(outputs) >= target
            ):
                raise RunFinished
            return outputs[-1]

        solve = partial(MULTIOBJECTIVE_SOLVERS[solver], self.layout)
        measure_solver(solve, evaluate, self.bounds, budget * d, [], np.random.default_rng(self.seed))
        return outputs


def create_coco_problem(function: int, d: int, instance: int) -> Problem:
    suite = cocoex.Suite("bbob-biobj", f"instances:{instance}", f"dimensions:{d} function_indices:{function}")
    problem = suite.get_problem(0)
    parts = re.findall(r"bbob_f(\d+)_i(\d+)", problem.name)
    ideal = np.array([cocoex.BareProblem("bbob", int(f), d, int(i)).best_value() for f, i in parts])
    layout = OutputLayout(problem.largest_fvalues_of_interest.copy())
    seed, has_tpe_run = 100 * function + instance, (function - instance) % TPE_PERIOD == 0
    return Problem(problem.id, problem, create_box(d), ideal, layout, seed, has_tpe_run)


def create_classic_problem(name: str, seed: int) -> Problem:
    if name == "welded_beam":
        problem, extremes = get_problem(name), np.array(WELDED_BEAM_EXTREMES)
    else:
        problem = get_problem(name, n_var=CLASSIC_DIMENSION)
        extremes = compute_optimal_values(name, problem)

    def evaluate(x: FloatArray) -> FloatArray:
        return np.concatenate(problem.evaluate(x, return_values_of=["F", "G"]))

    reference = extremes.max(axis=0) + REFERENCE_MARGIN * np.ptp(extremes, axis=0)
    layout, bounds = OutputLayout(reference, problem.n_ieq_constr), np.column_stack(problem.bounds())
    return Problem(f"{name}_{seed}", evaluate, bounds, extremes.min(axis=0), layout, seed)


def move_optimum_off_center(problem: Problem) -> Problem:
    """Cut 5% to 35% off one end of each distance variable, since hybridopt evaluates the center first."""
    rng, bounds = np.random.default_rng(problem.seed), problem.bounds.copy()
    for limits in bounds[problem.layout.reference_point.size - 1 :]:
        side = rng.integers(2)
        limits[side] += rng.uniform(0.05, 0.35) * (limits[1 - side] - limits[side])
    return problem._replace(name=f"{problem.name}_off_center", bounds=bounds, has_tpe_run=False)


def compute_optimal_values(name: str, problem: object) -> FloatArray:
    """Return the front on a grid of the position variables, with the others at their optimum."""
    position_count = problem.n_obj - 1
    grid = np.meshgrid(*[np.linspace(0, 1, 101)] * position_count)
    optimum = (problem.xl + problem.xu) / 2 if name in CENTERED_PROBLEMS else problem.xl
    X = np.tile(optimum, (grid[0].size, 1))
    X[:, :position_count] = np.reshape(grid, (position_count, -1)).T
    return moocore.filter_dominated(problem.evaluate(X))


def measure_peer(problem: Problem, peer: str) -> tuple[float, float]:
    """Return the final indicator, and the evaluation count at which it was reached."""
    outputs = problem.run_solver(peer, PEER_BUDGETS[peer])
    indicator = problem.compute_indicator(outputs)
    return indicator, problem.find_runtime(outputs, indicator)


def measure_leads(problem: Problem, output_directory: Path) -> dict[str, tuple[float, bool]]:
    """Return by column the lead, and whether hybridopt missed the target."""
    settings = {name: version(name) for name in ("pymoo", "comocma", "optuna")}
    results = {}
    for column, peers in COLUMNS.items():
        if problem.has_tpe_run or "optuna-tpe" not in peers:
            tasks = {f"{peer}/{problem.name}": partial(measure_peer, problem, peer) for peer in peers}
            results[column] = max(run_cached_tasks(tasks, output_directory, settings))
    outputs = problem.run_solver("hybridopt", BUDGET, max(results.values())[0])
    leads = {}
    for column, (indicator, peer_runtime) in results.items():
        runtime = problem.find_runtime(outputs, indicator)
        leads[column] = (
            peer_runtime / min(runtime, MISS_PENALTY * BUDGET * len(problem.bounds)),
            runtime == math.inf,
        )
    return leads


def print_leads(groups: dict[str, list[Problem]], output_directory: Path) -> None:
    """Each cell has the geometric mean and the median of the leads, and the misses among the runs."""

    def print_group(name: str, results: list[dict[str, tuple[float, bool]]]) -> None:
        cells = []
        for column in COLUMNS:
            if not (pairs := [result[column] for result in results if column in result]):
                cells.append("not run")
                continue
            leads, misses = np.transpose(pairs)
            mean, median = compute_geometric_mean(leads), np.median(leads)
            cells.append(f"{mean:.1f} / {median:.1f} / {misses.sum():.0f} of {leads.size}")
        print_row(name, *cells)

    print_header("Problems", *COLUMNS)
    all_results = []
    for name, problems in groups.items():
        results = [measure_leads(problem, output_directory) for problem in problems]
        print_group(name, results)
        all_results += results
    print_group("All", all_results)


def print_own_times(evaluation_count: int) -> None:
    """Print CPU microseconds per evaluation on two spheres, without the function's own time."""
    solvers = ("hybridopt", "pymoo-nsga2", "pymoo-sms-emoa")
    print_header("Variables", *solvers)
    for d in (2, 5, 10, 30):
        centers = np.random.default_rng(d).uniform(-4, 4, (2, d))

        def evaluate(x: FloatArray, centers: FloatArray = centers) -> FloatArray:
            return ((x - centers) ** 2).sum(axis=1)

        def measure_seconds(solve: Callable[..., object], budget: int, d: int = d) -> float:
            start_time = time.process_time()
            measure_solver(solve, evaluate, create_box(d), budget, [], np.random.default_rng(0))
            return time.process_time() - start_time

        idle_seconds = measure_seconds(
            lambda fun, bounds, budget, _: [fun(bounds[:, 0]) for _ in range(budget)], evaluation_count
        )
        cells = []
        for solver in solvers:
            solve = partial(MULTIOBJECTIVE_SOLVERS[solver], OutputLayout(np.zeros(2)))
            measure_seconds(solve, 300)  # loads and compiles
            cells.append(
                f"{1e6 * (measure_seconds(solve, evaluation_count) - idle_seconds) / evaluation_count:.0f}"
            )
        print_row(d, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["bbob-biobj", "classic", "time"])
    parser.add_argument("--out", type=Path, default=Path("exdata/multiobjective"), help="for the peers' runs")
    parser.add_argument("--repeats", type=int, default=1, help="instances of bbob-biobj, or seeds")
    parser.add_argument("--evaluations", type=int, default=10_000, help="of each timed run")
    args = parser.parse_args()
    threadpool_limits(1)
    repeats = range(1, args.repeats + 1)
    if args.suite == "time":
        return print_own_times(args.evaluations)
    if args.suite == "classic":
        groups = {
            group: [create_classic_problem(name, seed) for name in names for seed in repeats]
            for group, names in CLASSIC_GROUPS.items()
        }
        groups["ZDT4 and DTLZ1 to 5, off center"] = [
            move_optimum_off_center(create_classic_problem(name, seed))
            for name in CENTERED_PROBLEMS
            for seed in repeats
        ]
    else:
        groups = {
            f"d = {d}": [create_coco_problem(f, d, i) for f in SUITES[args.suite].functions for i in repeats]
            for d in (2, 5, 10)
        }
    return print_leads(groups, args.out)


if __name__ == "__main__":
    main()
