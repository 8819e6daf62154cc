"""COCO's anytime measure: the percentage of the 51 targets reached within B·d evaluations on BBOB.

Each problem has one run, which receives only the largest budget. For each dimension, the output has the rows
of hybridopt, of the best single solver in COCO's data archive, and of the archive's best entry per problem
and target. The columns are B = 10, 100, 1,000 and 10,000.
"""

import argparse

import ioh
import numpy as np

import hybridopt
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.experiment import PRECISIONS
from hybridopt.bench.measurement import measure_solver
from hybridopt.bench.metrics import pad_hits
from hybridopt.bench.suites import SUITES

FUNCTIONS = SUITES["bbob"].functions
BUDGETS_PER_DIMENSION = (10, 100, 1_000, 10_000)
BEST_PUBLISHED = {
    2: (20.9, 62.2, 92.5, 97.0),
    3: (20.4, 52.6, 87.1, 96.0),
    5: (18.0, 48.1, 78.7, 92.2),
    10: (15.5, 44.0, 72.8, 88.6),
    20: (14.9, 37.4, 67.0, 81.6),
    40: (13.6, 32.3, 60.4, 76.9),
}
ARCHIVE_VIRTUAL_BEST = {
    2: (31.0, 84.8, 97.5, 99.6),
    3: (25.7, 74.9, 93.4, 98.3),
    5: (23.2, 64.1, 86.7, 96.4),
    10: (21.0, 58.3, 79.6, 93.3),
    20: (17.1, 49.7, 74.0, 88.8),
    40: (15.8, 40.2, 69.3, 85.4),
}


def measure_runtimes(function: int, instance: int, dimension: int, budget: int) -> FloatArray:
    """Return the evaluation count at which each target was reached, with inf for a miss."""
    problem = ioh.get_problem(function, instance, dimension)
    targets = (problem.optimum.y + PRECISIONS).tolist()
    _, hits = measure_solver(
        lambda fun, bounds, budget, rng: hybridopt.minimize(fun, bounds, budget, rng=rng),
        problem,
        np.tile([-5.0, 5.0], (dimension, 1)),
        budget,
        targets,
        np.random.default_rng(instance),
    )
    return pad_hits(hits, len(targets))


def report_dimension(dimension: int, instances: list[int], budget_per_dimension: int) -> float:
    """Print the rows of `dimension`, and return the mean margin over the best published solver."""
    budget = budget_per_dimension * dimension
    runtimes = np.array([[measure_runtimes(f, i, dimension, budget) for i in instances] for f in FUNCTIONS])
    limits = [limit * dimension for limit in BUDGETS_PER_DIMENSION if limit <= budget_per_dimension]
    rows = {
        "hybridopt": [100 * (runtimes <= limit).mean() for limit in limits],
        "best published": BEST_PUBLISHED[dimension][: len(limits)],
        "virtual best": ARCHIVE_VIRTUAL_BEST[dimension][: len(limits)],
    }
    for name, row in rows.items():
        print(f"d={dimension:<3}{name:16}", *(f"{score:6.1f}" for score in row), f" mean {np.mean(row):5.1f}")
    fractions = zip(FUNCTIONS, np.isfinite(runtimes).mean(axis=(1, 2)), strict=True)
    print(
        "     unsolved:", *(f"f{f} {fraction:.0%}" for f, fraction in fractions if fraction < 1), flush=True
    )
    return float(np.mean(rows["hybridopt"]) - np.mean(rows["best published"]))


def parse_integers(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dimensions", type=parse_integers, help="for example 2,5,10")
    parser.add_argument("instances", type=parse_integers, help="for example 1,2,3")
    parser.add_argument(
        "budget",
        type=int,
        nargs="?",
        choices=BUDGETS_PER_DIMENSION,
        default=BUDGETS_PER_DIMENSION[-1],
        help="evaluations per dimension",
    )
    args = parser.parse_args()
    if not set(args.dimensions) <= BEST_PUBLISHED.keys():
        parser.error(f"dimensions must be among {list(BEST_PUBLISHED)}, got {args.dimensions}")
    margins = [report_dimension(dimension, args.instances, args.budget) for dimension in args.dimensions]
    print(f"margin over the best published solver: mean {np.mean(margins):+.1f}, worst {min(margins):+.1f}")


if __name__ == "__main__":
    main()
