"""Measure how often a result's verdict and its local minima are right.

    python bench/verdict.py run SUITE OUT.csv [--repeat N]
    python bench/verdict.py report OUT.csv ...

Each run of a scoreboard problem is stopped at a budget, and then continued to four times that budget.
Independently, SciPy's Nelder-Mead descends from the solution and from other reported minima.
`run` skips the runs that OUT.csv contains. docs/results.md has the results.
"""

import argparse
import csv
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize
from suites import DATA_HELP, REPEAT_COUNTS, Case, create_cases
from threadpoolctl import threadpool_limits

from hybridopt._utils.typing import FloatArray
from hybridopt.bench.report import format_columns
from hybridopt.core.objective import Objective
from hybridopt.core.options import parse_run_options
from hybridopt.core.search_space import SearchSpace
from hybridopt.engine.factory import create_engine
from hybridopt.engine.result_builder import build_result
from hybridopt.execution.loop import run_evaluations

BUDGETS_PER_DIMENSION = (30, 100, 400)
CONTINUATION_FACTOR = 4
MAX_DIMENSION = 10
SIMPLEX_SIZE = 1e-6  # relative to the box, so that the descent stays in its basin
DESCENT_LIMIT_PER_DIMENSION = 300
MAX_POSITION_ERROR = 1e-3  # of a reported minimum, relative to the box
CHECKED_MINIMUM_COUNT = 3
VERDICT_FIELDS = ["is_verified", "is_converged", "search_count", "is_improving", "stagnant_count"]
COLUMNS = [
    *["problem", "d", "repeat", "budget", *VERDICT_FIELDS],
    *["descent_improves", "continuation_improves", "checked_minima", "true_minima", "result_seconds"],
]


def run_descent(case: Case, x: FloatArray) -> tuple[float, float]:
    """Return the value that Nelder-Mead reaches from x, and the distance that it moves."""
    low, high = case.bounds.T
    steps = SIMPLEX_SIZE * (high - low) * np.where(x < (low + high) / 2, 1, -1)
    options = {
        "initial_simplex": np.vstack([x, x + np.diag(steps)]),
        "maxfev": DESCENT_LIMIT_PER_DIMENSION * x.size,
        "xatol": 1e-4 * np.abs(steps).min(),
        "fatol": np.inf,
        "adaptive": True,
    }
    with np.errstate(all="ignore"):
        result = optimize.minimize(case.fun, x, method="Nelder-Mead", bounds=case.bounds, options=options)
    return result.fun, float((np.abs(result.x - x) / (high - low)).max())


def measure_verdict(case: Case, budget: int) -> list[object]:
    """Return the values of COLUMNS. An improvement counts if it exceeds the last target's precision."""
    precision = (case.targets[-2] - case.targets[-1]) / 9
    objective = Objective(case.fun, SearchSpace(case.bounds))
    engine = create_engine(objective.problem, parse_run_options(objective.problem, budget), case.repeat)
    run_evaluations(engine, objective)
    start_time = time.process_time()
    result = build_result(engine)
    seconds = time.process_time() - start_time
    engine.set_budget(CONTINUATION_FACTOR * budget)
    run_evaluations(engine, objective)
    others = [minimum for minimum in result.local_minima if minimum.fun != result.fun]
    others = others[:: 1 + len(others) // (CHECKED_MINIMUM_COUNT + 1)][:CHECKED_MINIMUM_COUNT]
    return [
        *[case.problem, len(case.bounds), case.repeat, budget],
        *[getattr(result.verdict, name, None) for name in VERDICT_FIELDS],
        result.fun - run_descent(case, result.x)[0] > precision,
        result.fun - build_result(engine).fun > precision,
        len(others),
        sum(run_descent(case, minimum.x)[1] < MAX_POSITION_ERROR for minimum in others),
        seconds,
    ]


def record_runs(suite: str, repeat: int, data_directory: Path | None, path: Path) -> None:
    stored = set(pd.read_csv(path).iloc[:, :4].itertuples(index=False, name=None)) if path.exists() else None
    with threadpool_limits(1), path.open("a", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        if stored is None:
            writer.writerow(COLUMNS)
        for case, factor in product(create_cases(suite, [repeat], data_directory), BUDGETS_PER_DIMENSION):
            d = len(case.bounds)
            if d <= MAX_DIMENSION and (case.problem, d, repeat, factor * d) not in (stored or ()):
                writer.writerow(measure_verdict(case, factor * d))


def print_report(table: pd.DataFrame) -> None:
    print(f"{len(table)} runs, of which {table.is_improving.isna().sum()} are noisy or have no verdict")
    table = table.dropna().astype(dict.fromkeys(["is_verified", "is_converged", "is_improving"], bool))
    groups: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
        "verified": lambda t: t.is_verified,
        "converged, not verified": lambda t: t.is_converged & ~t.is_verified,
        "not converged": lambda t: ~t.is_converged,
        "still improving": lambda t: t.is_improving,
        "not improving": lambda t: ~t.is_improving,
        "not improving, not converged": lambda t: ~t.is_improving & ~t.is_converged,
        "converged, 1 search": lambda t: t.is_converged & (t.search_count == 1),
        "converged, 2 searches": lambda t: t.is_converged & (t.search_count == 2),
        "converged, 3 or more searches": lambda t: t.is_converged & (t.search_count >= 3),
    }
    rows = [["verdict", "runs", "a descent improves", "the longer run improves"]]
    for name, select_rows in groups.items():
        group = table[select_rows(table)]
        shares = [f"{group[column].mean():.0%}" for column in ("descent_improves", "continuation_improves")]
        rows.append([name, str(len(group)), *shares])
    print(format_columns(rows))
    print(f"other minima: {table.true_minima.sum()} of {table.checked_minima.sum()} confirmed")
    print(f"building a result: median {1e3 * table.result_seconds.median():.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    subparsers = parser.add_subparsers(dest="command", required=True)
    run_parser = subparsers.add_parser("run")
    run_parser.add_argument("suite", choices=REPEAT_COUNTS)
    run_parser.add_argument("output_file", type=Path)
    run_parser.add_argument("--repeat", type=int, default=1, help="the BBOB instance, and the seed")
    run_parser.add_argument("--data", type=Path, help=DATA_HELP)
    subparsers.add_parser("report").add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    if args.command == "run":
        record_runs(args.suite, args.repeat, args.data, args.output_file)
    else:
        print_report(pd.concat(map(pd.read_csv, args.files)))


if __name__ == "__main__":
    main()
