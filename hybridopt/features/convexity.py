"""ela_conv: whether f lies below the chords between sample points (Mersmann et al. 2011)."""

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import Features, compute_mean


def compute_ela_conv(sample: Sample) -> Features:
    """Compute the `ela_conv` features, with one evaluation per random pair of points."""
    X, y, n, rng = sample.X, sample.y, sample.point_count, sample.create_rng("ela_conv")
    pair_count, threshold = sample.controls["ela_conv.nsample"], sample.controls["ela_conv.threshold"]
    deviations: FloatArray = np.empty(0)
    if n > 1:
        i, t = rng.integers(n, size=(pair_count,)), rng.random((pair_count,))
        j = (i + rng.integers(1, n, size=pair_count)) % n
        deviations = sample.evaluate(X[j] + t[:, None] * (X[i] - X[j])) - (y[j] + t * (y[i] - y[j]))
        deviations = deviations[np.isfinite(deviations)]
    return {
        "conv_prob": compute_mean(1.0 * (deviations < -threshold)),
        "lin_prob": compute_mean(1.0 * (np.abs(deviations) <= threshold)),
        "lin_dev.orig": compute_mean(deviations),
        "lin_dev.abs": compute_mean(np.abs(deviations)),
    }
