"""Compare hybridopt with published BBOB runtimes.

By default this is the measure of Kerschke's thesis: ERT to 1e-2 on instances 1-5 in 2, 3, 5 and 10
dimensions, relative to the best of its 12 solvers. A problem that no run solves is run again
with the next cap, and its ERT counts the runs of all caps. With --d20 it is the lead in 20 dimensions over
pycma-bipop, pycma-lq on the functions where that is affordable, and the published lq-CMA-ES on all.

The data directory contains thesis_best_ert.csv and ert_selected.csv, derived from the COCO archive, with the
columns algorithm, function, dimension, precision and ert. After changing hybridopt, delete
OUT/*/runs/hybridopt; the peers' runs remain valid.
"""

import argparse
import csv
import math
from pathlib import Path

import numpy as np

from hybridopt.bench import BenchmarkRun, compute_cost, expected_runtime, run_experiment
from hybridopt.bench.metrics import MISS_PENALTY, compute_geometric_mean, compute_penalized_mean, group_runs
from hybridopt.bench.report import format_columns, format_summary, list_decades

UNSOLVED_PENALTY = 36690.3  # the thesis's ratio for an unsolved problem: ten times its worst finite one
D20_BUDGET = 1000
PUBLISHED_PRECISIONS = (1.0, 1e-1, 1e-2, 1e-3, 1e-5)  # those of our seven that the archive's tables have


def read_published_erts(path: Path, algorithm: str | None = None) -> dict[tuple[int, int, float], float]:
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if algorithm in (None, row["algorithm"])]
    return {(int(r["function"]), int(r["dimension"]), float(r["precision"])): float(r["ert"]) for r in rows}


def report_thesis_measure(args: argparse.Namespace) -> None:
    best_erts = read_published_erts(args.data / "thesis_best_ert.csv")
    runs: list[BenchmarkRun] = []
    ratios = {(f, d): math.inf for f in args.functions for d in (2, 3, 5, 10)}
    for cap in args.caps:
        settings = {"budget": cap, "precision": 1e-2, "jobs": args.jobs}
        for f, d in [problem for problem, ratio in ratios.items() if ratio == math.inf]:
            runs += run_experiment(args.out / f"cap{cap:.0f}", args.solver, [f], [d], **settings)
            group = [run for run in runs if (run.function, run.dimension) == (f, d)]
            ratios[f, d] = expected_runtime(group, 1e-2) / best_erts[f, d, 1e-2]
        print(f"cap {cap:,.0f} per dimension: solved {sum(map(math.isfinite, ratios.values()))}", flush=True)
    dimensions = sorted(group_runs(runs, "dimension"))
    table = [[f"f{f}", *(f"{ratios[f, d]:.2f}" for d in dimensions)] for f in group_runs(runs, "function")]
    print(format_columns([["relative ERT", *(f"{d}-D" for d in dimensions)], *table]))

    values = np.array(list(ratios.values()))
    solved, penalized = values[np.isfinite(values)], np.where(np.isfinite(values), values, UNSOLVED_PENALTY)
    print(f"\nsolved: {solved.size} of {values.size}")
    for label, sample in (
        (f"all, with {UNSOLVED_PENALTY} for the unsolved", penalized),
        ("solved only", solved),
    ):
        if sample.size:
            print(f"{label}: mean {sample.mean():.2f}, geometric mean {compute_geometric_mean(sample):.2f}")
    print("published, on all 96: HCMA 30.37 (geometric mean 3.99), the thesis's selector 14.24")


def report_dimension_20(args: argparse.Namespace) -> None:
    lq_erts = read_published_erts(args.data / "ert_selected.csv", "lq-CMA-ES")
    settings = {"budget": D20_BUDGET, "precision": 1e-6, "jobs": args.jobs}
    for peer, functions in (("pycma-bipop", args.functions), ("pycma-lq", args.lq_functions)):
        runs = run_experiment(args.out / "d20", [args.solver, peer], functions, [20], [1], **settings)
        costs = {
            name: compute_cost(group, list_decades(1e-6))
            for name, group in group_runs(runs, "solver").items()
        }
        print(f"functions {', '.join(map(str, functions))}\n{format_summary(runs, 1e-6)}")
        print(f"lead over {peer}: {costs[peer] / costs[args.solver]:.2f}\n")

    runs = run_experiment(args.out / "d20", args.solver, args.functions, [20], [1], **settings)
    hybridopt_cost = compute_cost(runs, PUBLISHED_PRECISIONS)
    erts = np.array([lq_erts[f, 20, p] / 20 for f in args.functions for p in PUBLISHED_PRECISIONS])
    print(
        f"published lq-CMA-ES (ERT over 15 instances), precisions {PUBLISHED_PRECISIONS}; "
        f"our cost {hybridopt_cost:.1f}"
    )
    for rule, limit in (
        (f"ERT capped at {MISS_PENALTY} budgets", math.inf),
        ("ERT past the budget is a miss", D20_BUDGET),
    ):
        peer_cost = compute_penalized_mean(np.where(erts <= limit, erts, math.inf), D20_BUDGET)
        print(f"{rule}: cost {peer_cost:.1f}, lead {peer_cost / hybridopt_cost:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of published runtimes")
    parser.add_argument("--out", type=Path, default=Path("exdata/thesis"), help="the output directory")
    parser.add_argument("--caps", type=float, nargs="+", default=[1e4, 1e5], help="evaluations per dimension")
    parser.add_argument("--solver", default="hybridopt")
    parser.add_argument("--functions", type=int, nargs="+", default=range(1, 25))
    parser.add_argument("--d20", action="store_true")
    parser.add_argument("--lq-functions", type=int, nargs="+", default=[1, 2, 5, 8, 10, 14])
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    (report_dimension_20 if args.d20 else report_thesis_measure)(args)


if __name__ == "__main__":
    main()
