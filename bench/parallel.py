"""The speed-up in time to target and the utilization of 8 workers, relative to one worker.

`simulated` runs the 24 BBOB functions through ask/tell on a simulated clock. `real` sleeps in worker
processes, and measures the wall time of `minimize`. Both use equal and varying evaluation times.
"""

import argparse
import heapq
import itertools
import tempfile
import time
from pathlib import Path

import ioh
import numpy as np
from markdown_table import print_header, print_row

import hybridopt
from hybridopt.bench.metrics import compute_geometric_mean
from hybridopt.execution.loop import BATCH_WAIT_FRACTION

TARGETS = 10.0 ** np.arange(1, -6, -1)
LOG_DURATION_STDS = {"Equal": 0.005, "Varying": 0.5}  # the standard deviation of the logarithm of a duration
REAL_CLOCK_FUNCTIONS = (3, 8, 10, 17, 22)  # a BBOB function from each of the five groups


def draw_duration(rng: np.random.Generator, log_std: float) -> float:
    return rng.lognormal(-(log_std**2) / 2, log_std)  # of mean 1


def simulate_run(function: int, d: int, instance: int, workers: int, log_std: float) -> np.ndarray:
    """Return the time at which each target was reached, or inf if not within 1000·d evaluations."""
    problem, rng = ioh.get_problem(function, instance, d), np.random.default_rng(instance)
    optimizer = hybridopt.Optimizer([(-5, 5)] * d, 1000 * d, rng=instance)
    now, running, times, sequence_numbers = 0.0, [], np.full(TARGETS.size, np.inf), itertools.count()
    while times[-1] == np.inf:
        for x in optimizer.ask(workers - len(running)):
            heapq.heappush(running, (now + draw_duration(rng, log_std), next(sequence_numbers), now, x))
        if not running:
            break
        batch_deadline = np.inf
        while running and running[0][0] <= batch_deadline:  # as `minimize` collects results
            now, _, start_time, x = heapq.heappop(running)
            batch_deadline = min(batch_deadline, now + BATCH_WAIT_FRACTION * (now - start_time))
            optimizer.tell(x, value := problem(x))
            times[(value - problem.optimum.y <= TARGETS) & (times == np.inf)] = now
        now = batch_deadline if running else now
    return times


def report_simulated_clock(args: argparse.Namespace) -> None:
    long_runs_header = "On targets that take one worker over 100 evaluations"
    print_header("Times", "d", "Speed-up", long_runs_header, "Lost", "Gained")
    for d in args.dimensions:
        runs = list(itertools.product(range(1, 25), [d], range(1, args.instances + 1)))
        serial_time = np.array([simulate_run(*run, 1, 0.0) for run in runs])  # equals the evaluation count
        for name, log_std in LOG_DURATION_STDS.items():
            parallel_time = np.array([simulate_run(*run, args.workers, log_std) for run in runs])
            reached_serially, reached_in_parallel = np.isfinite(serial_time), np.isfinite(parallel_time)
            reached_by_both = reached_serially & reached_in_parallel
            speedups = [
                f"{compute_geometric_mean(serial_time[mask] / parallel_time[mask]):.1f}"
                for mask in (reached_by_both, reached_by_both & (serial_time > 100))
            ]
            lost = f"{np.sum(reached_serially & ~reached_in_parallel)} of {reached_serially.sum()}"
            print_row(name, d, *speedups, lost, np.sum(reached_in_parallel & ~reached_serially))


def measure_sleeping_run(function: int, options: dict, workers: int, sleep: float, log_std: float) -> tuple:
    """Return whether the target was reached, the wall time, and the workers' utilization."""
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory) / "seconds"

        def evaluate_after_sleep(x: np.ndarray) -> float:
            time.sleep(seconds := sleep * draw_duration(np.random.default_rng(), log_std))
            with log_path.open("a") as file:
                file.write(f"{seconds}\n")
            return ioh.get_problem(function, 1, len(x))(x)

        start_time = time.monotonic()
        reached = hybridopt.minimize(evaluate_after_sleep, **options, workers=workers).success
        wall_time = time.monotonic() - start_time
        return reached, wall_time, np.loadtxt(log_path).sum() / (workers * wall_time)


def report_real_clock(args: argparse.Namespace) -> None:
    """The serial time is the sum of the sleep times only, so the speed-up is underestimated."""
    print_header(
        "Function", "One worker, s", "Equal times: speed-up", "Busy", "Varying times: speed-up", "Busy"
    )
    d = 10
    for function in REAL_CLOCK_FUNCTIONS:
        problem = ioh.get_problem(function, 1, d)
        options = {"bounds": [(-5, 5)] * d, "budget": 1000 * d, "target": problem.optimum.y + 1, "rng": 1}
        serial_result = hybridopt.minimize(problem, **options)
        serial_time = serial_result.nfev * args.sleep
        cells = [f"{serial_time:.0f}" if serial_result.success else "missed"]
        for log_std in LOG_DURATION_STDS.values() if serial_result.success else ():
            reached, wall_time, utilization = measure_sleeping_run(
                function, options, args.workers, args.sleep, log_std
            )
            cells += [f"{serial_time / wall_time:.1f}" if reached else "missed", f"{utilization:.0%}"]
        print_row(f"f{function}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clock", choices=["simulated", "real"])
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 5, 10])
    parser.add_argument("--instances", type=int, default=1)
    parser.add_argument("--sleep", type=float, default=0.4, help="mean seconds of a real evaluation")
    args = parser.parse_args()
    {"simulated": report_simulated_clock, "real": report_real_clock}[args.clock](args)


if __name__ == "__main__":
    main()
