"""Measure a solver's evaluations to target, and compare them with the stored runs of the peers.

    python bench/scoreboard.py run SUITE SOLVER OUT.csv
    python bench/scoreboard.py compare SUITE [OUT.csv ...]

`run` skips the runs that OUT.csv contains, so delete the file after changing the solver.
docs/benchmarks.md defines the suites and the metrics.
"""

import argparse
import csv
import time
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from extra_peers import EXTRA_PEERS
from suites import DATA_HELP, PRECISIONS, REPEAT_COUNTS, Case, create_cases
from threadpoolctl import threadpool_limits

from hybridopt._utils.typing import FloatArray
from hybridopt.bench import solvers
from hybridopt.bench.measurement import Solver, measure_solver
from hybridopt.bench.metrics import compute_penalized_mean
from hybridopt.bench.report import format_columns

BUDGET_PER_DIMENSION = 1000
PEER_DIRECTORY = Path(__file__).with_name("peer_runs")
SOLVERS = solvers.SOLVERS | EXTRA_PEERS
HIT_COLUMNS = [f"hit{index}" for index in range(len(PRECISIONS))]  # evaluation counts; 0 is a miss
COLUMNS = ["problem", "group", "d", "repeat", "budget", "evals", "cpu_s", *HIT_COLUMNS]


class RunKey(NamedTuple):
    problem: str
    dimension: int
    repeat: int


type RunTable = dict[RunKey, dict[str, str]]  # the rows of a CSV file


def measure_case(solver: Solver, case: Case) -> list[object]:
    """Run `solver` on `case`, and return the values of COLUMNS."""
    dimension = len(case.bounds)
    budget = BUDGET_PER_DIMENSION * dimension
    rng = np.random.default_rng([zlib.crc32(case.problem.encode()), dimension, case.repeat])
    start_time = time.process_time()
    evaluation_count, hits = measure_solver(solver, case.fun, case.bounds, budget, case.targets.tolist(), rng)
    seconds = round(time.process_time() - start_time, 3)
    misses = [0] * (len(case.targets) - len(hits))
    return [
        case.problem,
        case.group,
        dimension,
        case.repeat,
        budget,
        evaluation_count,
        seconds,
        *hits,
        *misses,
    ]


def record_runs(solver: str, cases: Iterable[Case], path: Path) -> RunTable:
    """Append the missing runs to the CSV file at `path`, and return the rows of `cases`."""
    stored, keys = read_runs(path) if path.exists() else {}, []
    path.parent.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1), path.open("a", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        if file.tell() == 0:
            writer.writerow(COLUMNS)
        for case in cases:
            keys.append(RunKey(case.problem, len(case.bounds), case.repeat))
            if keys[-1] not in stored:
                writer.writerow(measure_case(SOLVERS[solver], case))
    return select_runs(read_runs(path), keys)


def read_runs(path: Path) -> RunTable:
    with path.open(newline="") as file:
        reader = csv.DictReader(file)
        if reader.fieldnames not in (None, COLUMNS):
            raise ValueError(f"{path} has the columns {reader.fieldnames}, but must have {COLUMNS}")
        return {RunKey(row["problem"], int(row["d"]), int(row["repeat"])): row for row in reader}


def read_peer_runs(suite: str) -> dict[str, RunTable]:
    return {path.stem: read_runs(path) for path in sorted((PEER_DIRECTORY / suite).glob("*.csv"))}


def select_runs(table: RunTable, keys: Iterable[RunKey]) -> RunTable:
    return {key: table[key] for key in keys}


def compute_runtimes(table: RunTable) -> FloatArray:
    """Return evaluations per dimension, of shape (runs, targets), with inf for a miss."""
    hits = np.array([[int(row[column]) for column in HIT_COLUMNS] for row in table.values()])
    return np.where(hits > 0, hits, np.inf) / [[key.dimension] for key in table]


def compute_cost(table: RunTable) -> float:
    budgets = [[int(row["budget"]) / key.dimension] for key, row in table.items()]
    return compute_penalized_mean(compute_runtimes(table), budgets)


def compute_lead(table: RunTable, peers: Mapping[str, RunTable]) -> tuple[float, str]:
    """Return the smallest ratio of a peer's cost to that of `table` on their common runs, and that peer."""
    ratios = [
        (compute_cost(select_runs(peer, keys)) / compute_cost(select_runs(table, keys)), name)
        for name, peer in peers.items()
        if (keys := sorted(table.keys() & peer.keys()))
    ]
    if not ratios:
        raise ValueError("no run is among the peers' stored runs of this suite")
    return min(ratios)


def compute_microseconds_per_evaluation(table: RunTable) -> float:
    seconds, evaluations = (
        sum(float(row[column]) for row in table.values()) for column in ("cpu_s", "evals")
    )
    return 1e6 * seconds / evaluations


def print_comparison(tables: Mapping[str, RunTable], peers: Mapping[str, RunTable]) -> None:
    """Print the metrics of all solvers, with the cost per group, and the lead of each of `tables`."""
    leads = {name: compute_lead(table, peers) for name, table in tables.items()}
    all_tables = [*peers.items(), *tables.items()]
    groups = list(dict.fromkeys(row["group"] for _, table in all_tables for row in table.values()))
    rows = [["solver", "runs", "cost", "hit", "<=100d", "us/eval", *groups]]
    for name, table in sorted(all_tables, key=lambda item: compute_cost(item[1])):
        runtimes = compute_runtimes(table)
        subsets = [{key: row for key, row in table.items() if row["group"] == group} for group in groups]
        rows.append(
            [
                name,
                str(len(table)),
                f"{compute_cost(table):.0f}",
                f"{np.isfinite(runtimes).mean():.0%}",
                f"{(runtimes <= 100).mean():.0%}",
                f"{compute_microseconds_per_evaluation(table):.0f}",
                *(f"{compute_cost(subset):.0f}" if subset else "-" for subset in subsets),
            ]
        )
    print(format_columns(rows))
    for name, (lead, peer) in leads.items():
        print(f"{name}: lead {lead:.2f}x over the best peer, {peer}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    subparsers = parser.add_subparsers(dest="command", required=True)
    run_parser, compare_parser = subparsers.add_parser("run"), subparsers.add_parser("compare")
    for subparser in (run_parser, compare_parser):
        subparser.add_argument("suite", choices=REPEAT_COUNTS)
    run_parser.add_argument("solver", choices=SOLVERS)
    run_parser.add_argument("output_file", type=Path)
    run_parser.add_argument("--repeats", type=int, help="default: as many as the peers have")
    run_parser.add_argument("--data", type=Path, help=DATA_HELP)
    compare_parser.add_argument("files", type=Path, nargs="*")
    args = parser.parse_args()
    try:
        if args.command == "run":
            repeats = range(1, (args.repeats or REPEAT_COUNTS[args.suite]) + 1)
            record_runs(args.solver, create_cases(args.suite, repeats, args.data), args.output_file)
        else:
            print_comparison({str(path): read_runs(path) for path in args.files}, read_peer_runs(args.suite))
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
