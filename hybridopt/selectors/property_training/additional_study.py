"""Train and validate the models of the five additional properties."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import GroupKFold

from hybridopt._models.tree_ensemble import Forest
from hybridopt._utils.typing import FloatArray
from hybridopt.features.additional_properties import ADDITIONAL_PROPERTIES, compute_additional_inputs
from hybridopt.selectors.property_training.boosting import train_forest
from hybridopt.selectors.property_training.dataset import Dataset
from hybridopt.selectors.property_training.measured_samples import (
    generate_measured_bbob_samples,
    generate_measured_samples,
)

TRAINING_SIZE = 3000
TREE_COUNT = 150
FOLD_COUNT = 4


def train_models(model_path: Path, problem_count: int = TRAINING_SIZE) -> str:
    """Train and save the models. Return a Markdown report of cross-validation over problem families."""
    dataset = Dataset.from_samples(generate_measured_samples(problem_count), compute_additional_inputs)
    train_forest(dataset, ADDITIONAL_PROPERTIES, TREE_COUNT).save(model_path)
    log_odds = np.empty_like(dataset.labels)
    for training_indices, test_indices in GroupKFold(FOLD_COUNT).split(dataset.labels, groups=dataset.groups):
        forest = train_forest(dataset.select(training_indices), ADDITIONAL_PROPERTIES, TREE_COUNT)
        log_odds[test_indices] = forest.predict(dataset.select(test_indices).build_matrix(forest.features))
    title = f"Generated problems, {FOLD_COUNT}-fold cross-validation with whole families left out"
    return format_scores(title, log_odds, dataset.labels)


def validate_models(model_path: Path, instance_count: int, dimensions: Sequence[int]) -> str:
    """Return a Markdown report of the scores on BBOB, and of the repeatability of its labels."""
    forest = Forest.load(model_path)
    samples = generate_measured_bbob_samples(range(1, instance_count + 1), dimensions)
    dataset = Dataset.from_samples(samples, compute_additional_inputs)
    log_odds = forest.predict(dataset.build_matrix(forest.features))
    title = f"BBOB in {', '.join(map(str, dimensions))} variables, instances 1 to {instance_count}"
    relabeled = np.array([s.labels for s in generate_measured_bbob_samples(range(1, 2), dimensions, seed=1)])
    repeat_title = "BBOB instance 1: the labels of a second seed as predictions"
    return "\n".join(
        [
            format_scores(title, log_odds, dataset.labels),
            format_scores(repeat_title, relabeled - 0.5, dataset.labels[::instance_count]),
        ]
    )


def format_scores(title: str, log_odds: FloatArray, labels: FloatArray) -> str:
    """Return a Markdown section with each property's scores, over the samples where it is defined."""
    lines = [
        f"## {title}\n",
        "| Property | Samples | Positive | Accuracy | Balanced accuracy | AUC |",
        "|---|---|---|---|---|---|",
    ]
    for name, all_scores, all_labels in zip(ADDITIONAL_PROPERTIES, log_odds.T, labels.T, strict=True):
        is_defined = ~np.isnan(all_scores + all_labels)
        scores, expected = all_scores[is_defined], all_labels[is_defined] == 1
        balanced_accuracy = recall_score(expected, scores > 0, average="macro")
        lines.append(
            f"| {name} | {expected.size} | {expected.mean():.1%} | {np.mean((scores > 0) == expected):.1%} "
            f"| {balanced_accuracy:.1%} | {roc_auc_score(expected, scores):.2f} |"
        )
    return "\n".join(lines) + "\n"
