"""Train the TSP solver selector, and compare it with the fixed schedule and the single best solver.

Usage: python bench/tsp_selector.py OUTPUT_DIRECTORY [--tsplib DIRECTORY] [--install]

Writes OUTPUT_DIRECTORY/selector.npz and the ASlib scenario OUTPUT_DIRECTORY/scenario. The target of a
generated instance is the length from a reference run without a timeout. An interrupted benchmark resumes.
"""

import argparse
import shutil
from functools import cache, partial
from pathlib import Path

import numpy as np
from tsp_common import OPTIMAL_LENGTHS, measure_time_to_target, read_thesis_instances

from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt.selectors import FeatureStep, Learner, Scenario, Selector, Table, learn, write_scenario
from hybridopt.tsp import Instance, compute_features, generate_instance, solve_tsp
from hybridopt.tsp.generators import FAMILIES
from hybridopt.tsp.selection import SELECTOR_FEATURE_GROUPS, SELECTOR_PATH, compute_selector_features
from hybridopt.tsp.solve import load_kernels
from hybridopt.tsp.solvers import PORTFOLIO

CITY_COUNTS = (250, 500, 750, 1000)
CLUSTER_COUNTS = (2, 5, 10)
STRATEGIES = (*PORTFOLIO, "schedule")
CUTOFF, TSPLIB_CUTOFF = 2.0, 20.0
FOLD_COUNT = 10
REFERENCE_SEED = 1000


@cache
def create_instance(index: int) -> Instance:
    family, city_count = FAMILIES[index % 3], CITY_COUNTS[index // 3 % 4]
    return generate_instance(
        family, city_count, cluster_count=CLUSTER_COUNTS[index // 12 % 3], rng=1000 + index
    )


def measure_reference(index: int) -> dict:
    instance = create_instance(index)
    values, costs = compute_selector_features(instance)
    target = solve_tsp(instance, solver="eax-restart", rng=REFERENCE_SEED).length
    return {"target": target, "features": values, "costs": costs}


def measure_strategies(index: int, target: float, seed: int) -> list[float | None]:
    return [measure_time_to_target(create_instance(index), target, name, seed, CUTOFF) for name in STRATEGIES]


def compute_par10(seconds: np.ndarray, cutoff: float) -> np.ndarray:
    """Return the mean over the last axis, with ten cutoffs for a run that failed."""
    return np.where(seconds <= cutoff, seconds, 10 * cutoff).mean(axis=-1)


def train_selector(features: np.ndarray, costs: np.ndarray, names: list[str]) -> Selector:
    table = Table(features, costs, names, list(PORTFOLIO))
    return learn(table, Learner("regression", trees=50, transform=np.sqrt)).selector()


def print_comparison(title: str, costs: dict[str, np.ndarray], baseline: str) -> None:
    """Print each mean PAR10 and its ratio to that of `baseline`, with standard errors over instances."""
    print(f"\n{title}\n| Strategy | PAR10 (s) | Ratio to {baseline} |")
    count = len(costs[baseline])
    samples = np.random.default_rng(0).integers(count, size=(2000, count))
    for name, values in costs.items():
        ratios = values[samples].mean(axis=1) / costs[baseline][samples].mean(axis=1)
        print(
            f"| {name} | {values.mean():.2f} ± {values.std(ddof=1) / np.sqrt(count):.2f} "
            f"| {values.mean() / costs[baseline].mean():.2f} ± {ratios.std():.2f} |"
        )


def export_scenario(directory: Path, seconds: np.ndarray, references: list[dict], folds: np.ndarray) -> None:
    names = tuple(references[0]["features"])
    steps = {"size": FeatureStep(("num_nodes",))}
    for group in SELECTOR_FEATURE_GROUPS:
        steps[group] = FeatureStep(tuple(compute_features(create_instance(0), group).values.keys() & names))
    scenario = Scenario(
        name="TSP-HYBRIDOPT",
        instances=tuple(f"{create_instance(index).name}-{index}" for index in range(len(references))),
        algorithms=tuple(PORTFOLIO),
        measure="runtime",
        values=np.where(seconds <= CUTOFF, seconds, CUTOFF),
        status=np.where(seconds <= CUTOFF, "ok", "timeout"),
        is_runtime=True,
        cutoff=CUTOFF,
        steps=steps,
        default_steps=tuple(steps),
        feature_names=names,
        features=np.array([list(reference["features"].values()) for reference in references]),
        step_status=np.full((len(references), len(steps)), "ok"),
        step_costs=np.array([[0.0, *reference["costs"].values()] for reference in references]),
        folds=folds + 1,
    )
    shutil.rmtree(directory, ignore_errors=True)
    write_scenario(scenario, directory)


def compare_on_tsplib(args: argparse.Namespace, selector: Selector, single_best: str) -> None:
    """Run the selector's choice on each instance, and charge it the time of the features."""
    instances, choices, feature_costs, tasks = read_thesis_instances(args.tsplib), {}, [], {}
    for name, instance in instances.items():
        values, costs = compute_selector_features(instance)
        choices[name] = selector.choose(values)
        feature_costs.append(sum(costs.values()))
        for solver in (single_best, "schedule", choices[name]):
            for seed in range(args.tsplib_seeds):
                arguments = instance, OPTIMAL_LENGTHS[name], solver, seed, TSPLIB_CUTOFF
                tasks[f"{name}-{solver}-{seed}"] = partial(measure_time_to_target, *arguments)
    results = run_cached_tasks(tasks, args.output_directory / "tsplib", {"cutoff": TSPLIB_CUTOFF})
    seconds, costs = dict(zip(tasks, results, strict=True)), {}
    for strategy in (single_best, "schedule", "selector"):
        solvers = choices if strategy == "selector" else dict.fromkeys(instances, strategy)
        runs = [
            [seconds[f"{name}-{solvers[name]}-{seed}"] for seed in range(args.tsplib_seeds)]
            for name in instances
        ]
        overhead = np.array(feature_costs)[:, None] if strategy == "selector" else 0.0
        costs[strategy] = compute_par10(np.array(runs, float) + overhead, TSPLIB_CUTOFF)
    print_comparison(f"TSPLIB, cutoff {TSPLIB_CUTOFF:g} s", costs, single_best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--instances", type=int, default=120)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--tsplib", type=Path, help="also compare on the thesis's instances in this directory"
    )
    parser.add_argument("--tsplib-seeds", type=int, default=2)
    parser.add_argument("--install", action="store_true", help="replace the package's selector")
    args = parser.parse_args()
    load_kernels()
    run_tasks = partial(run_cached_tasks, output_directory=args.output_directory, settings={"cutoff": CUTOFF})
    references = run_tasks({f"reference-{i}": partial(measure_reference, i) for i in range(args.instances)})
    tasks = {
        f"runs-{index}-{seed}": partial(measure_strategies, index, reference["target"], seed)
        for seed in range(args.seeds)
        for index, reference in enumerate(references)
    }
    seconds = np.array(run_tasks(tasks), float).reshape(args.seeds, args.instances, -1).transpose(1, 2, 0)
    costs = dict(zip(STRATEGIES, compute_par10(seconds, CUTOFF).T, strict=True))
    solver_costs = np.column_stack([costs[name] for name in PORTFOLIO])
    names = list(references[0]["features"])
    features = np.array([list(reference["features"].values()) for reference in references])

    folds = np.random.default_rng(0).permutation(args.instances) % FOLD_COUNT
    costs["selector"] = np.empty(args.instances)
    for fold in range(FOLD_COUNT):
        selector = train_selector(features[folds != fold], solver_costs[folds != fold], names)
        for index in np.flatnonzero(folds == fold):
            choice = STRATEGIES.index(selector.choose(references[index]["features"]))
            feature_cost = sum(references[index]["costs"].values())
            costs["selector"][index] = compute_par10(seconds[index, choice] + feature_cost, CUTOFF)
    costs["virtual best"] = solver_costs.min(axis=1)
    single_best = min(PORTFOLIO, key=lambda name: costs[name].mean())
    print_comparison(f"Generated instances, cutoff {CUTOFF:g} s", costs, single_best)

    selector = train_selector(features, solver_costs, names)
    selector.save(args.output_directory / "selector.npz")
    if args.install:
        selector.save(SELECTOR_PATH)
    export_scenario(args.output_directory / "scenario", seconds[:, : len(PORTFOLIO)], references, folds)
    if args.tsplib:
        compare_on_tsplib(args, selector, single_best)


if __name__ == "__main__":
    main()
