"""Compare SciPy's `differential_evolution` and `dual_annealing` with the adapters, with default arguments.

A run has reached the optimum if it ends at or below the scoreboard's last target. SciPy's runs are cached in
the output directory; delete it to time them again. The adapters' runs are not cached.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from markdown_table import print_header, print_row
from scipy import optimize
from suites import DATA_HELP, Case, create_cases

import hybridopt.scipy
from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt.bench.metrics import compute_geometric_mean

METHODS = ("differential_evolution", "dual_annealing")


def measure_run(solver: Callable[..., optimize.OptimizeResult], case: Case, seed: int) -> list[float]:
    """Return the fraction of targets reached, the evaluation count and the CPU seconds."""
    start_time = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        result = solver(case.fun, case.bounds, rng=seed)
    return [float(np.mean(result.fun <= case.targets)), int(result.nfev), time.process_time() - start_time]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["bbob", "real"])
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--data", type=Path, help=DATA_HELP)
    parser.add_argument("--instances", type=int, nargs="+", default=[1])
    args = parser.parse_args()
    cases = list(create_cases(args.suite, args.instances, args.data))
    settings = {"instances": args.instances, "case_count": len(cases)}  # they determine the seeds

    hybridopt.scipy.dual_annealing(optimize.rosen, [(-5, 5)] * 3, rng=0)  # load the compiled code
    title = f"{args.suite}, {len(cases)} runs"
    print_header(title, "", "Optimum", "Evaluations", "Geometric mean", "CPU seconds")
    for method in METHODS:
        tasks = {
            f"{method}-{case.problem}-{len(case.bounds)}-{case.repeat}": partial(
                measure_run, getattr(optimize, method), case, seed
            )
            for seed, case in enumerate(cases)
        }
        scipy_runs = run_cached_tasks(tasks, args.output_directory / args.suite, settings)
        adapter = getattr(hybridopt.scipy, method)
        adapter_runs = [measure_run(adapter, case, seed) for seed, case in enumerate(cases)]
        for labels, runs in (((f"`{method}`", "SciPy"), scipy_runs), (("", "hybridopt"), adapter_runs)):
            fractions, evaluations, seconds = np.transpose(runs)
            print_row(
                *labels,
                f"{np.mean(fractions == 1):.0%}",
                f"{evaluations.sum():,.0f}",
                f"{compute_geometric_mean(evaluations):,.0f}",
                f"{seconds.sum():.1f}",
            )


if __name__ == "__main__":
    main()
