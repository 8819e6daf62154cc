"""Train the models of `hybridopt.features.properties`, validate them, and write results.md."""

import argparse
from pathlib import Path

from hybridopt.features.high_level import MODEL_PATH
from hybridopt.selectors.property_training import funnel_study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=funnel_study.TRAINING_SIZE, help="training problems")
    parser.add_argument("--repeats", type=int, default=10, help="validation samples per function")
    parser.add_argument("--test-only", action="store_true", help="validate the existing model file")
    parser.add_argument("--model", type=Path, default=MODEL_PATH)
    parser.add_argument("--report", type=Path, default=Path(__file__).with_name("results.md"))
    arguments = parser.parse_args()
    if not arguments.test_only:
        funnel_study.train_models(arguments.model, arguments.problems)
    arguments.report.write_text(
        "# Accuracy of the property models\n\n"
        f"Written by `python features/train.py`, from {arguments.problems} problems.\n\n"
        + funnel_study.validate_models(arguments.model, arguments.problems, arguments.repeats)
    )


if __name__ == "__main__":
    main()
