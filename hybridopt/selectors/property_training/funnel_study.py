"""Train and validate the models of `hybridopt.features.properties`."""

from pathlib import Path

import numpy as np

from hybridopt._models.tree_ensemble import Forest
from hybridopt.features.high_level import PROPERTIES
from hybridopt.selectors.property_training.benchmark_samples import (
    generate_bbob_samples,
    generate_niching_samples,
)
from hybridopt.selectors.property_training.boosting import train_forest
from hybridopt.selectors.property_training.dataset import Dataset
from hybridopt.selectors.property_training.disc_packing import validate_disc_packing
from hybridopt.selectors.property_training.generated_samples import generate_peak_samples, generate_sample

TRAINING_SIZE = 16_000
TREE_COUNT = 300


def train_models(model_path: Path, problem_count: int = TRAINING_SIZE) -> None:
    """Train on the generated samples with seeds below `problem_count`, and save the models."""
    dataset = Dataset.from_samples(map(generate_sample, range(problem_count)))
    train_forest(dataset, PROPERTIES, TREE_COUNT).save(model_path)


def validate_models(model_path: Path, problem_count: int = TRAINING_SIZE, repeat_count: int = 10) -> str:
    """Return a Markdown report of the accuracy on problems that are not among the training problems."""
    forest = Forest.load(model_path)
    unseen_seeds = range(problem_count, problem_count + 60 * repeat_count)
    test_sets = {
        "New multiple-peaks problems, 2 to 5 variables, 20 to 200 minima": generate_peak_samples(
            100 * repeat_count
        ),
        "New problems of the training families": map(generate_sample, unseen_seeds),
        f"BBOB in 2, 3, 5 and 10 variables, instances 1 to {repeat_count}": generate_bbob_samples(
            range(1, repeat_count + 1)
        ),
        "CEC 2013 niching problems with four or more global optima": generate_niching_samples(
            range(repeat_count)
        ),
    }
    sections = [
        format_accuracy(forest, title, Dataset.from_samples(samples)) for title, samples in test_sets.items()
    ]
    return "\n".join([*sections, validate_disc_packing(forest, repeat_count)])


def format_accuracy(forest: Forest, title: str, dataset: Dataset) -> str:
    """Return a Markdown section with the accuracy of each property that all samples define."""
    log_odds = forest.predict(dataset.build_matrix(forest.features))
    lines = [
        f"## {title} ({len(log_odds)} samples)\n",
        "| Property | Accuracy | Majority class | Error rates above 5% |",
        "|---|---|---|---|",
    ]
    for name, predicted, expected in zip(forest.outputs, log_odds.T > 0, dataset.labels.T, strict=True):
        if not np.isnan(expected).any():
            is_error = predicted != expected
            error_rates = {group: is_error[dataset.groups == group].mean() for group in dataset.groups}
            high_rates = ", ".join(
                f"{group} {rate:.0%}" for group, rate in error_rates.items() if rate > 0.05
            )
            majority = max(expected.mean(), 1 - expected.mean())
            lines.append(f"| {name} | {1 - is_error.mean():.1%} | {majority:.1%} | {high_rates} |")
    return "\n".join(lines) + "\n"
