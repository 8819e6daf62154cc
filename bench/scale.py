"""hybridopt's CPU overhead and peak memory on large jobs, and its start-up times. Linux only.

Every figure is measured in a new process with one BLAS thread. The output is two Markdown tables.
After changing hybridopt, delete OUT.
"""

import argparse
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from markdown_table import print_header, print_row

import hybridopt
from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt._utils.typing import FloatArray

PRELUDE = """
import hybridopt, numpy as np
rosenbrock = lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
bounds, t = [(-5, 5)] * 5, np.linspace(0, 1, 30)
"""
FIRST_CALLS = {
    "`import hybridopt`": "",
    "`minimize`, d = 5, 50 evaluations": "hybridopt.minimize(rosenbrock, bounds, 50, rng=0)",
    "`minimize`, d = 5, 2,000 evaluations": "hybridopt.minimize(rosenbrock, bounds, 2000, rng=0)",
    "`minimize`, d = 10, 10,000 evaluations": (
        "hybridopt.minimize(lambda x: rosenbrock(x) + 30 * np.sin(9 * x).sum(), 2 * bounds, 10_000, rng=0)"
    ),
    "`minimize_residuals`, d = 2": (
        "hybridopt.minimize_residuals(lambda p: p[0] * np.exp(p[1] * t) - t, x0=[1, 1], rng=0)"
    ),
    "`minimize_multiobjective`, d = 5, 200 evaluations": (
        "hybridopt.minimize_multiobjective(lambda x: (x @ x, rosenbrock(x)), bounds, 200, rng=0)"
    ),
    "`features.compute`, 250 points": (
        "from hybridopt.features import compute, draw; X = draw(bounds, rng=0); compute(X, np.sin(X).sum(1))"
    ),
}
LONG_RUNS = ((10, 100_000), (100, 100_000), (1000, 20_000))  # dimension and budget
PRINT_STATUS = "\nprint(open('/proc/self/status').read())"


def evaluate_rastrigin(x: FloatArray) -> float:
    """Rastrigin's function of coupled variables, which the search does not solve within the budget."""
    z = x - 1.3 + 0.4 * x[::-1]
    return float(z @ z + 10 * (x.size - np.cos(2 * np.pi * z).sum()))


def read_memory_megabytes(field: str, status: str | None = None) -> float:
    """Read a field of a process's status file, by default of this process's."""
    return int(re.findall(rf"{field}:\s*(\d+)", status or Path("/proc/self/status").read_text())[0]) / 1024


def measure_long_run(d: int, budget: int) -> list[str]:
    hybridopt.minimize(evaluate_rastrigin, [(-5, 5)] * 5, 2000, rng=0)  # completes the imports
    start_time = time.process_time()
    result = hybridopt.minimize(evaluate_rastrigin, [(-5, 5)] * d, budget, rng=0)
    end_time = time.process_time()
    for _ in range(5000):
        evaluate_rastrigin(result.x)
    overhead = end_time - start_time - (time.process_time() - end_time) * result.nfev / 5000
    return [
        f"d = {d:,}, {result.nfev:,} evaluations",
        f"{1e6 * overhead / result.nfev:.0f}",
        f"{read_memory_megabytes('VmHWM'):.0f}",
    ]


def measure_short_runs(run_count: int) -> list[str]:
    measurements = []
    for seed in range(run_count):
        hybridopt.minimize(evaluate_rastrigin, [(-5, 5)] * 2, 300, rng=seed)
        if seed + 1 in (run_count // 10, run_count):
            gc.collect()
            measurements.append(f"{read_memory_megabytes('VmRSS'):.0f} after {seed + 1}")
    return [f"{run_count} runs of 300 evaluations", "", ", ".join(measurements)]


def run_in_new_process(function: Callable[..., list[str]], *args: int) -> list[str]:
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def measure_startup(label: str, bytecode_directory: Path) -> list[str]:
    """Run a script with an empty numba cache, and then again. Return the CPU time and the memory of each."""
    command, cells = [sys.executable, "-c", PRELUDE + FIRST_CALLS[label] + PRINT_STATUS], [label]
    # pip writes the bytecode when it installs, so a first run that is not measured writes it here.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bytecode_directory)}
    subprocess.run(command, env=environment, check=True, capture_output=True)
    with tempfile.TemporaryDirectory() as cache_directory:
        environment["NUMBA_CACHE_DIR"] = cache_directory
        for _ in range(2):
            start_time = sum(os.times()[2:4])
            status = subprocess.check_output(command, env=environment, text=True)
            cells += [
                f"{sum(os.times()[2:4]) - start_time:.1f}",
                f"{read_memory_megabytes('VmHWM', status):.0f}",
            ]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("exdata/scale"), help="the output directory")
    parser.add_argument("--million", action="store_true", help="add a run of 1,000,000 evaluations")
    args = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

    def print_table(tasks: dict[str, Callable[[], list[str]]], *header: str) -> None:
        print_header(*header)
        for cells in run_cached_tasks(tasks, args.out, {}):
            print_row(*cells)

    startup_tasks = {
        f"startup-{index}": partial(measure_startup, label, args.out.resolve() / "bytecode")
        for index, label in enumerate(FIRST_CALLS)
    }
    print_table(startup_tasks, "Script", "After an install: seconds", "MB", "Later: seconds", "MB")
    run_tasks = {
        f"run-{d}-{budget}": partial(run_in_new_process, measure_long_run, d, budget)
        for d, budget in [*LONG_RUNS, *[(10, 1_000_000)] * args.million]
    }
    run_tasks["short-runs"] = partial(run_in_new_process, measure_short_runs, 200)
    print()
    print_table(run_tasks, "Job", "Own µs per evaluation", "Peak MB")


if __name__ == "__main__":
    main()
