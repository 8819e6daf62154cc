"""Fit the pretrained selector to the stored measurements, compare learners on them, or export them."""

import argparse
from pathlib import Path

from hybridopt.scheduling.allocators import PRETRAINED_SELECTOR_PATH
from hybridopt.selectors import Scenario, learn, write_scenario
from hybridopt.selectors.portfolio_training.pretraining import (
    PRETRAINING_LEARNER,
    PretrainingData,
    compare_learners,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[1] / "portfolio" / "measured.npz")
    parser.add_argument("--model", type=Path, default=PRETRAINED_SELECTOR_PATH, help="the output")
    parser.add_argument("--compare", action="store_true", help="cross-validate several learners instead")
    parser.add_argument("--export", type=Path, metavar="DIRECTORY", help="write an ASlib scenario instead")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    table = PretrainingData.load(arguments.data).table
    if arguments.compare:
        for line in compare_learners(table, arguments.jobs):
            print(line, flush=True)
    elif arguments.export:
        write_scenario(Scenario.from_table(table, "hybridopt", measure="log_evaluations"), arguments.export)
    else:
        learn(table, PRETRAINING_LEARNER).selector().save(arguments.model)
        print(f"{arguments.model}: {arguments.model.stat().st_size:,} bytes, from {len(table)} states")


if __name__ == "__main__":
    main()
