"""Run the ablations of the pretrained selector, on problems whose family is held out of training.

An interrupted run resumes. After changing the code or the data, delete the --out directory.
"""

import argparse
from itertools import islice
from pathlib import Path

from hybridopt.selectors.portfolio_training.ablation import format_ablations, run_ablations
from hybridopt.selectors.portfolio_training.pretraining import PretrainingData


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=500)
    parser.add_argument(
        "--variants", action="store_true", help="use those with constraints, integers or noise"
    )
    parser.add_argument("--max-budget", type=int, default=10_000)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[1] / "portfolio" / "measured.npz")
    parser.add_argument("--out", type=Path, default=Path("exdata/validation"), help="the cache of runs")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    data = PretrainingData.load(arguments.data)
    seeds = islice(data.iterate_seeds(arguments.max_budget, not arguments.variants), arguments.problems)
    results = run_ablations(data, seeds, arguments.out, arguments.jobs)
    print(f"{len(results)} problems", *format_ablations(results), sep="\n")


if __name__ == "__main__":
    main()
