"""The TSPLIB instances of the thesis, and the run that the TSP benchmarks time."""

import time
from pathlib import Path

from hybridopt.tsp import Instance, read_tsplib, solve_tsp

# The optimal lengths are TSPLIB's (Reinelt 1991). Its 48,912 for d657 holds in single precision: seven edges
# of that tour have a length that ends in .5, and it measures 48,913 in double precision.
OPTIMAL_LENGTHS = {
    "att532": 27686,
    "u574": 36905,
    "rat575": 6773,
    "p654": 34643,
    "d657": 48913,
    "u724": 41910,
    "rat783": 8806,
    "pr1002": 259045,
    "u1060": 224094,
    "vm1084": 239297,
    "pcb1173": 56892,
    "d1291": 50801,
    "rl1304": 252948,
    "rl1323": 270199,
    "nrw1379": 56638,
    "fl1400": 20127,
    "u1432": 152970,
    "fl1577": 22249,
    "d1655": 62128,
    "vm1748": 336556,
    "u1817": 57201,
    "rl1889": 316536,
}


def read_thesis_instances(directory: Path) -> dict[str, Instance]:
    return {name: read_tsplib(directory / f"{name}.tsp") for name in OPTIMAL_LENGTHS}


def measure_time_to_target(
    instance: Instance, target: float, solver: str, seed: int, cutoff: float
) -> float | None:
    """Return the CPU seconds until a tour of length `target`, or None if the run ends without one."""
    start_time = time.process_time()
    result = solve_tsp(
        instance, timeout=cutoff, target_length=target, solver=solver, rng=seed, clock=time.process_time
    )
    return time.process_time() - start_time if result.length <= target else None
