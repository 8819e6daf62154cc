"""CPU time to an optimal tour on the thesis's 22 TSPLIB instances, beside LKH.

Usage: python bench/tsp_optimum.py TSPLIB_DIRECTORY OUTPUT_DIRECTORY

Needs elkai, which wraps LKH. LKH has the parameters of the thesis: its defaults, with unlimited trials up to
the optimal length. A run that misses the optimum counts as the cutoff. An interrupted benchmark resumes.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from elkai import _elkai
from tsp_common import OPTIMAL_LENGTHS, measure_time_to_target, read_thesis_instances

from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt.tsp.solve import load_kernels


def measure_lkh(path: Path, seed: int, cutoff: float) -> float:
    """Return the CPU time until LKH reaches the published optimum, in its own rounding, or the cutoff."""
    target = OPTIMAL_LENGTHS[path.stem] - (path.stem == "d657")
    parameters = (
        f"PROBLEM_FILE = :stdin:\nRUNS = 1\nMAX_TRIALS = 100000000\nSEED = {seed + 1}\nOPTIMUM = {target}\n"
        f"STOP_AT_OPTIMUM = YES\nTOTAL_TIME_LIMIT = {cutoff}\n"
    )
    problem, start_time = path.read_text(), time.process_time()
    _elkai.solve_problem(parameters, problem)
    return time.process_time() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tsplib_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cutoff", type=float, default=60.0)
    parser.add_argument("--lkh-cutoff", type=float, default=60.0, help="a lower value favours LKH's mean")
    args = parser.parse_args()
    load_kernels()
    instances, tasks = read_thesis_instances(args.tsplib_directory), {}
    for seed in range(args.seeds):
        for name, instance in instances.items():
            target, path = OPTIMAL_LENGTHS[name], args.tsplib_directory / f"{name}.tsp"
            tasks[f"{name}-hybridopt-{seed}"] = partial(
                measure_time_to_target, instance, target, "auto", seed, args.cutoff
            )
            tasks[f"{name}-lkh-{seed}"] = partial(measure_lkh, path, seed, args.lkh_cutoff)
    cutoffs = [args.cutoff, args.lkh_cutoff]
    results = run_cached_tasks(tasks, args.output_directory, {"cutoffs": cutoffs})
    seconds = np.array(results, float).reshape(args.seeds, len(instances), 2).transpose(1, 2, 0)
    is_solved = seconds <= np.c_[cutoffs]
    seconds = np.where(is_solved, seconds, np.c_[cutoffs])
    print(f"{'instance':<10}{'hybridopt':<{10 * args.seeds}}LKH")
    for name, times, flags in zip(instances, seconds, is_solved, strict=True):
        cells = (
            f"{value:.2f}" if flag else "miss" for value, flag in zip(times.flat, flags.flat, strict=True)
        )
        print(f"{name:<10}" + "".join(f"{cell:<10}" for cell in cells))
    for index, solver in enumerate(["hybridopt", "LKH"]):
        print(
            f"{solver}: {is_solved[:, index].sum()} of {is_solved[:, index].size} runs solved, "
            f"geometric mean {np.exp(np.log(seconds[:, index]).mean()):.2f} s"
        )
    log_ratios = np.log(seconds[:, 1] / seconds[:, 0]).mean(axis=1)
    error = log_ratios.std(ddof=1) / np.sqrt(len(log_ratios))
    print(
        f"speedup {np.exp(log_ratios.mean()):.2f} (standard error: a factor of {np.exp(error):.2f}); "
        f"faster on {(log_ratios > 0).sum()} of {len(log_ratios)} instances"
    )


if __name__ == "__main__":
    main()
