"""The CPU seconds of worker processes on a cheap function, beside SciPy's `differential_evolution`.

Both make the same number of evaluations. The time includes the workers and their start-up.
"""

import argparse
import itertools

import numpy as np
import psutil
from markdown_table import print_header, print_row
from scipy.optimize import differential_evolution

import hybridopt

POPULATION_SIZE_PER_DIMENSION = 15  # SciPy's default


def evaluate_rastrigin(x: np.ndarray) -> float:
    return float(np.sum(x * x - 10 * np.cos(2 * np.pi * x) + 10))


def run_scipy(d: int, budget: int, workers: int) -> int:
    options = {"tol": 0, "atol": -1, "polish": False, "updating": "deferred", "rng": 0}
    generation_count = budget // (POPULATION_SIZE_PER_DIMENSION * d) - 1
    bounds = [(-4, 6)] * d
    return differential_evolution(
        evaluate_rastrigin, bounds, maxiter=generation_count, workers=workers, **options
    ).nfev


def run_hybridopt(d: int, budget: int, workers: int) -> int:
    return hybridopt.minimize(evaluate_rastrigin, [(-4, 6)] * d, budget, workers=workers, rng=0).nfev


def read_cpu_time() -> float:
    """Return the CPU time of this process and of its running and ended descendants."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    runs = [(run_hybridopt, args.workers), (run_hybridopt, 1), (run_scipy, args.workers)]
    print_header(
        "d", "Evaluations", f"{args.workers} workers", "No workers", f"SciPy, {args.workers} workers"
    )
    for d, budget in [(2, 3000), (10, 3000), (2, 30_000), (10, 30_000)]:
        run_hybridopt(d, 3000, 1)  # completes the imports
        durations = np.empty((args.repeats, len(runs)))
        for repeat, (index, (run, workers)) in itertools.product(range(args.repeats), enumerate(runs)):
            start_time = read_cpu_time()
            assert run(d, budget, workers) == budget
            durations[repeat, index] = read_cpu_time() - start_time
        print_row(d, f"{budget:,}", *(f"{seconds:.2f}" for seconds in np.median(durations, axis=0)))


if __name__ == "__main__":
    main()
