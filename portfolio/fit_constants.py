"""Fit fields of the solvers' CONSTANTS on generated problems, and test the result on further ones.

The result is printed. Copy it into the modules only if the test shows a gain, and then rebuild the selector.
An interrupted run resumes. After changing a solver, delete the --out directory.
"""

import argparse
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt.selectors.portfolio_training.constant_fitting import (
    Constants,
    compare_constants,
    estimate_effects,
    fit_constants,
    measure_log_cost,
    read_constants,
    scale_constants,
)
from hybridopt.selectors.portfolio_training.pretraining import PretrainingData


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("constants", nargs="+", help="such as portfolio.cma:time_slice,initial_step_size")
    parser.add_argument("--problems", type=int, default=2000, help="each is run twice")
    parser.add_argument("--test-problems", type=int, default=600)
    parser.add_argument("--limit", type=int, default=300, help="evaluations per variable and run")
    parser.add_argument("--max-budget", type=int, default=30_000, help="of a problem, for it to be used")
    parser.add_argument(
        "--data", type=Path, default=Path(__file__).with_name("measured.npz"), help="the targets"
    )
    parser.add_argument("--out", type=Path, default=Path("exdata/constants"), help="the cache of runs")
    parser.add_argument("--jobs", type=int, default=-1)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    data, initial = PretrainingData.load(arguments.data), read_constants(arguments.constants)

    def run_trials(stage: str, pairs: Mapping[int, tuple[Constants, Constants]]) -> np.ndarray:
        tasks = {
            str(seed): partial(
                compare_constants,
                partial(measure_log_cost, seed, data.compute_targets(seed), arguments.limit),
                *pair,
            )
            for seed, pair in pairs.items()
        }
        settings = {"limit": arguments.limit, "constants": list(next(iter(pairs.values())))}
        return np.array(run_cached_tasks(tasks, arguments.out / stage, settings, arguments.jobs))

    seeds = data.iterate_seeds(arguments.max_budget)
    test_seeds = list(islice(seeds, arguments.test_problems))
    signs = {
        seed: np.random.default_rng(seed).choice([-1.0, 1.0], len(initial))
        for seed in islice(seeds, arguments.problems)
    }
    pairs = {
        seed: (scale_constants(initial, row), scale_constants(initial, -row)) for seed, row in signs.items()
    }
    effects = estimate_effects(np.array(list(signs.values())), run_trials("fit", pairs))
    fitted = fit_constants(initial, effects)
    print(f"cost at the larger magnitude over that at the smaller, ± {effects.standard_error:.3f}:")
    for (name, value), ratio in zip(initial.items(), np.exp(effects.log_ratios), strict=True):
        print(f"{ratio:.3f}  {name} = {value:.3g}" + (f" -> {fitted[name]:.3g}") * (fitted[name] != value))
    if fitted != initial:
        log_ratios = run_trials("test", dict.fromkeys(test_seeds, (fitted, initial)))
        ratio, standard_error = np.exp(log_ratios.mean()), log_ratios.std() / np.sqrt(log_ratios.size)
        print(f"relative cost on {log_ratios.size} other problems: {ratio:.3f} ± {standard_error:.3f}")


if __name__ == "__main__":
    main()
