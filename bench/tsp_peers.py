"""Tour length after 1 and 10 CPU seconds, beside fast-tsp and PyVRP.

Usage: python bench/tsp_peers.py OUTPUT_DIRECTORY

The peers get their distance matrix free of charge. Coordinates are in [0, 46000]², because fast-tsp takes
16-bit distances. An interrupted benchmark resumes.
"""

import argparse
import signal
import time
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import fast_tsp
import numpy as np
import pyvrp

from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt.tsp import Instance, compute_tour_length, generate_instance, solve_tsp
from hybridopt.tsp.solve import load_kernels

TIMEOUTS = (1.0, 10.0)
PYVRP_TIME_LIMIT = 15.0
CITY_COUNTS = (200, 1000, 3000, 10_000)


def compute_matrix(instance: Instance, dtype: type[np.integer]) -> np.ndarray:
    cities = np.arange(instance.city_count)
    return np.array([instance.compute_distances(city, cities).astype(dtype) for city in cities])


def run_fast_tsp(instance: Instance, matrix: np.ndarray, timeout: float) -> tuple[float, float]:
    """Return the length and the CPU time. fast-tsp counts wall time, so its timeout is scaled by the load."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    while time.perf_counter() - wall_start < 0.5:
        pass
    duration = timeout * (time.perf_counter() - wall_start) / (time.process_time() - cpu_start)
    while True:
        start_time = time.process_time()
        tour = fast_tsp.find_tour(matrix, duration)
        seconds = time.process_time() - start_time
        if seconds >= 0.8 * timeout:
            return compute_tour_length(instance, tour), seconds
        duration *= timeout / seconds


def run_pyvrp(instance: Instance) -> list[tuple[float, float]]:
    """Return the length and the CPU time at the first iteration after each timeout."""
    matrix = compute_matrix(instance, np.int64)
    locations = [pyvrp.Location(x, y) for x, y in instance.coordinates]
    clients = [pyvrp.Client(city) for city in range(1, instance.city_count)]
    data = pyvrp.ProblemData(locations, clients, [pyvrp.Depot(0)], [pyvrp.VehicleType(1)], [matrix], [matrix])
    records, start_time = [], time.process_time()
    signal.setitimer(signal.ITIMER_PROF, PYVRP_TIME_LIMIT)  # SIGPROF terminates the process

    def should_stop(best_cost: int) -> bool:
        seconds = time.process_time() - start_time
        records.extend((best_cost, seconds) for timeout in TIMEOUTS[len(records) :] if seconds >= timeout)
        return len(records) == len(TIMEOUTS)

    pyvrp.solve(data, should_stop, collect_stats=False)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return records


def run_pyvrp_with_limit(instance: Instance) -> list[tuple[float, float]]:
    """PyVRP checks no timeout before its first local optimum, so it runs in a process with a CPU limit."""
    with suppress(BrokenProcessPool), ProcessPoolExecutor(1) as executor:
        return executor.submit(run_pyvrp, instance).result()
    return [(np.inf, PYVRP_TIME_LIMIT)] * len(TIMEOUTS)


def run_hybridopt(instance: Instance, timeout: float) -> tuple[float, float]:
    start_time = time.process_time()
    result = solve_tsp(instance, timeout=timeout, rng=0, clock=time.process_time)
    return result.length, time.process_time() - start_time


def compare_solvers(family: str, city_count: int, seed: int) -> list[list[tuple[float, float]]]:
    coordinates = np.rint(generate_instance(family, city_count, rng=seed).coordinates * 0.046)
    instance = Instance.from_coordinates(coordinates, "EUC_2D")
    matrix, rows = compute_matrix(instance, np.uint16), []
    for timeout, pyvrp_record in zip(TIMEOUTS, run_pyvrp_with_limit(instance), strict=True):
        peer_record = run_fast_tsp(instance, matrix, timeout)
        rows.append([run_hybridopt(instance, min(timeout, peer_record[1])), peer_record, pyvrp_record])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--families", nargs="+", default=["uniform", "clustered"])
    args = parser.parse_args()
    load_kernels()
    tasks = {
        f"{family}{count}": partial(compare_solvers, family, count, args.seed)
        for family in args.families
        for count in CITY_COUNTS
    }
    results = run_cached_tasks(tasks, args.output_directory, {"seed": args.seed})
    print("| Instance | Timeout | hybridopt (CPU s) | fast-tsp | PyVRP |")
    for name, rows in zip(tasks, results, strict=True):
        for timeout, ((length, seconds), *peers) in zip(TIMEOUTS, rows, strict=True):
            cells = " | ".join(f"{other / length - 1:+.3%} ({spent:.1f})" for other, spent in peers)
            print(f"| {name} | {timeout:g} s | {length:,.0f} ({seconds:.1f}) | {cells} |")


if __name__ == "__main__":
    main()
