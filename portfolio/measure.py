"""Measure every solver on generated problems, and store the training data of the pretrained selector.

An interrupted run resumes. After changing a solver or a feature, delete the --out directory.
"""

import argparse
from pathlib import Path

from hybridopt.selectors.portfolio_training.pretraining import measure_generated_problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=5000)
    parser.add_argument(
        "--data", type=Path, default=Path(__file__).with_name("measured.npz"), help="the output"
    )
    parser.add_argument("--out", type=Path, default=Path("exdata/portfolio"), help="the cache of runs")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    data = measure_generated_problems(arguments.problems, arguments.out, arguments.jobs)
    data.save(arguments.data)
    print(f"{arguments.data}: {len(data.table)} states of {arguments.problems} problems")


if __name__ == "__main__":
    main()
