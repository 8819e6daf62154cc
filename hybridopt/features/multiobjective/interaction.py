"""Features of the interaction between objectives, which ratios of single-objective features omit."""

import math
from collections.abc import Sequence
from itertools import combinations

import moocore
import numpy as np
from numpy.typing import ArrayLike

from hybridopt.features.multiobjective.efficient_sets import EfficientSet
from hybridopt.features.sample import check_sample_arrays, scale_to_unit_range
from hybridopt.features.statistics import compute_correlation

MAX_OBJECTIVES = 4  # the time of the exact hypervolume grows exponentially with their number
REFERENCE_VALUE = 1.1  # of each objective scaled to [0, 1]; above 1, so that the extreme points contribute


def compute_interaction_features(
    y: ArrayLike, efficient_sets: Sequence[EfficientSet] | None = None
) -> dict[str, float]:
    """Compute features of the dominance relation of a sample. All objectives are minimized.

    Parameters
    ----------
    y : (n, m) array or DataFrame
        The finite values of 2 to 4 objectives at n points that fill the box evenly.
    efficient_sets : sequence of EfficientSet, optional
        The result of `find_efficient_sets`. It adds `interaction.efficient_set_count`.

    Returns
    -------
    dict
        `interaction.nondominated_fraction`, `.front_count`, `.rank_correlation` and `.hypervolume`.

    Examples
    --------
    >>> compute_interaction_features([[0, 1], [1, 0], [1, 1]])["interaction.front_count"]
    2.0
    """
    from scipy.stats import rankdata

    placeholder_points = np.zeros(len(np.atleast_1d(y)) or 1)  # valid, so that each error concerns y
    values = check_sample_arrays(placeholder_points, y)[1]
    objective_count = values.shape[1]
    if not 2 <= objective_count <= MAX_OBJECTIVES:
        raise ValueError(
            f"y must have 2 to {MAX_OBJECTIVES} columns, one per objective, got {objective_count}"
        )
    front_indices = moocore.pareto_rank(values)
    front = scale_to_unit_range(values[front_indices == 0], values)
    with np.errstate(all="ignore"):
        correlations = [compute_correlation(*pair) for pair in combinations(rankdata(values, axis=0).T, 2)]
    features = {
        "nondominated_fraction": len(front) / len(values),
        "front_count": front_indices.max() + 1,
        "rank_correlation": math.fsum(correlations) / len(correlations),
        "hypervolume": moocore.hypervolume(front / REFERENCE_VALUE, ref=np.ones(objective_count)),
    }
    if efficient_sets is not None:
        features["efficient_set_count"] = len(efficient_sets)
    return {f"interaction.{name}": float(value) for name, value in features.items()}
