"""Train the five additional models of `predict_all_properties`, and write additional_results.md."""

import argparse
from pathlib import Path

from hybridopt.features.additional_properties import ADDITIONAL_MODEL_PATH
from hybridopt.selectors.property_training import additional_study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--problems", type=int, default=additional_study.TRAINING_SIZE, help="training problems"
    )
    parser.add_argument("--instances", type=int, default=3, help="BBOB instances for validation")
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 3, 5, 10], help="BBOB dimensions")
    parser.add_argument("--model", type=Path, default=ADDITIONAL_MODEL_PATH)
    parser.add_argument("--report", type=Path, default=Path(__file__).with_name("additional_results.md"))
    arguments = parser.parse_args()
    sections = [
        "# Accuracy of the additional property models\n",
        f"Written by `python features/train_additional.py`, from {arguments.problems} problems.\n",
        additional_study.train_models(arguments.model, arguments.problems),
        additional_study.validate_models(arguments.model, arguments.instances, arguments.dimensions),
    ]
    arguments.report.write_text("\n".join(sections))


if __name__ == "__main__":
    main()
