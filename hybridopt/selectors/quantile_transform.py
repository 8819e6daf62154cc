"""A quantile transform of features that can be folded into the thresholds of a forest."""

from dataclasses import replace

import numpy as np

from hybridopt._models.tree_ensemble import Forest, round_thresholds
from hybridopt._utils.typing import FloatArray

MAX_FEATURE_MAGNITUDE = 1e37  # within the range of float32


class QuantileTransform:
    """Maps each feature to its quantile in the training data, by linear interpolation.

    Features span many orders of magnitude, which degrades the uniform random splits of extra trees and the
    distances of a kernel.
    """

    def __init__(self, features: FloatArray) -> None:
        self.knots = []  # per feature: its distinct values and their mid-rank quantiles
        for column in _round_to_float32(features).T:
            values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            quantiles = (np.cumsum(counts) - counts / 2) / counts.sum()
            self.knots.append((values, quantiles) if values.size else (np.zeros(1), np.full(1, 0.5)))

    def transform(self, features: FloatArray) -> FloatArray:
        """Map `features` (n, p) to quantiles. NaN is preserved."""
        columns = _round_to_float32(features).T
        quantiles = [np.interp(column, *knots) for column, knots in zip(columns, self.knots, strict=True)]
        return np.where(np.isnan(features), np.nan, np.column_stack(quantiles))

    def invert_thresholds(self, forest: Forest) -> Forest:
        """Convert a forest that splits on quantiles to one that splits on the original features."""
        thresholds = forest.threshold.astype(float)
        for i, (values, quantiles) in enumerate(self.knots):
            is_split = (forest.feature == i) & np.isfinite(thresholds)  # a split at inf only tests for NaN
            thresholds[is_split] = np.interp(thresholds[is_split], quantiles, values)
        return replace(forest, threshold=round_thresholds(thresholds))


def _round_to_float32(features: FloatArray) -> FloatArray:
    """Round to the precision in which a stored forest compares features."""
    return np.clip(features, -MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE).astype(np.float32).astype(float)
