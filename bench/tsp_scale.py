"""First-call time, peak memory, timeout accuracy and feature costs of hybridopt.tsp, in CPU seconds.

Usage: python bench/tsp_scale.py [startup] [memory] [features]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from hybridopt.tsp import FEATURE_SETS, compute_features, generate_instance, solve_tsp
from hybridopt.tsp.solve import load_kernels

FIRST_CALL = """
import time
from hybridopt.tsp import solve_tsp
import_time = time.process_time()
solve_tsp([(i, i * i % 17) for i in range(20)], rng=0)
print(f"import {import_time:.1f} s, first call {time.process_time() - import_time:.1f} s")
"""


def print_startup_times() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for state in ("cold", "warm"):
            print(f"{state} cache: ", end="", flush=True)
            subprocess.run(
                [sys.executable, "-c", FIRST_CALL],
                env=os.environ | {"NUMBA_CACHE_DIR": directory},
                check=True,
            )


def measure_run(city_count: int, timeout: float | None, solver: str) -> str:
    load_kernels()
    points, readings = np.random.default_rng(0).random((city_count, 2)), []

    def read_clock() -> float:
        readings.append(time.process_time())
        return readings[-1]

    result = solve_tsp(points, timeout=timeout, solver=solver, rng=0, clock=read_clock)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux reports KiB
    return (
        f"| {city_count:,} | {solver} | {timeout} | {result.solver_time:.2f} | {np.diff(readings).max():.2f} "
        f"| {megabytes:.0f} | {result.length / np.sqrt(city_count):.4f} |"
    )


def print_memory_use() -> None:
    print("| Cities | Solver | Timeout | Seconds | Longest time between checks | Peak MB | Length / √n |")
    for arguments in [
        (100, None, "auto"),
        (1000, None, "auto"),
        (100_000, 10, "auto"),
        (1_000_000, 40, "auto"),
    ]:
        with ProcessPoolExecutor(1) as executor:  # a new process, for its own peak memory
            print(executor.submit(measure_run, *arguments).result(), flush=True)


def print_feature_costs() -> None:
    compute_features(generate_instance("morphed", 50, rng=0), FEATURE_SETS)  # imports and compiles
    for group, seconds in compute_features(
        generate_instance("morphed", 1000, rng=0), FEATURE_SETS
    ).costs.items():
        print(f"{group:<28}{1000 * seconds:6.1f} ms")


if __name__ == "__main__":
    parts = {"startup": print_startup_times, "memory": print_memory_use, "features": print_feature_costs}
    for name in sys.argv[1:] or parts:
        parts[name]()
