"""Validation of the funnel detector on packing equal discs in a square.

The thesis expects large instances to be funnels. The variables are the coordinates of n points in the unit
square, and the objective is the negated smallest distance between them.
"""

import numpy as np
from scipy.special import expit

from hybridopt._models.tree_ensemble import Forest
from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.sampling import sample_latin_hypercube
from hybridopt.selectors.property_training.dataset import Dataset, LabeledSample

DISC_COUNTS = (2, 3, 5, 7, 10, 15, 20)  # the detector accepts at most 40 variables


def evaluate_disc_packing(X: FloatArray) -> FloatArray:
    """Return the negated smallest distance between the points (x1, x2), (x3, x4), ... of each row."""
    centers = X.reshape(len(X), -1, 2)
    first, second = np.triu_indices(centers.shape[1], 1)
    return -np.linalg.norm(centers[:, first] - centers[:, second], axis=2).min(axis=1)


def validate_disc_packing(forest: Forest, repeat_count: int) -> str:
    """Return a Markdown section with the funnel probabilities from 50·d points, per number of discs."""
    lines = [
        f"## Disc packing ({repeat_count} samples per size)\n",
        "| Discs | Variables | Classified as funnel | Median probability |",
        "|---|---|---|---|",
    ]
    for disc_count in DISC_COUNTS:
        rng, dimension = np.random.default_rng([7, disc_count]), 2 * disc_count
        designs = (sample_latin_hypercube(rng, 50 * dimension, dimension) for _ in range(repeat_count))
        dataset = Dataset.from_samples(
            LabeledSample("discs", X, evaluate_disc_packing(X), ()) for X in designs
        )
        log_odds = forest.predict(dataset.build_matrix(forest.features))[:, forest.outputs.index("funnel")]
        lines.append(
            f"| {disc_count} | {dimension} | {np.mean(log_odds > 0):.0%} | {expit(np.median(log_odds)):.3f} |"
        )
    return "\n".join(lines) + "\n"
