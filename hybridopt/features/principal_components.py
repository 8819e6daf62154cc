"""pca: the variance explained by the principal components of X, and of X together with y."""

import math

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import Features, center_and_scale


def compute_pca(sample: Sample) -> Features:
    """Compute the `pca` features."""
    Z, scales = center_and_scale(np.column_stack([sample.X, sample.y]))
    correlation_weights = 1 / np.sqrt(np.einsum("ij,ij->j", Z, Z))
    component_fractions, first_component_fractions = {}, {}
    for data, column_count in (("x", sample.dimension), ("init", sample.dimension + 1)):
        covariance_weights = scales[:column_count] / scales[:column_count].max()
        for kind, weights in (("cov", covariance_weights), ("cor", correlation_weights[:column_count])):
            name = f"{kind}_{data}"
            component_fractions[f"expl_var.{name}"], first_component_fractions[f"expl_var_PC1.{name}"] = (
                _compute_explained_variance(Z[:, :column_count] * weights, sample.controls[f"pca.{name}"])
            )
    return component_fractions | first_component_fractions


def _compute_explained_variance(Z: FloatArray, variance_fraction: float) -> tuple[float, float]:
    """Return the fraction of components needed for `variance_fraction`, and the first one's share."""
    n, column_count = Z.shape
    gram = Z.T @ Z if column_count <= n else Z @ Z.T  # Both products have the same nonzero eigenvalues.
    if not math.isfinite(gram.trace()):
        return math.nan, math.nan
    cumulative = np.linalg.eigvalsh(gram)[::-1].cumsum()
    cumulative /= cumulative[-1]
    return (np.argmax(cumulative >= variance_fraction - 1e-14) + 1) / column_count, cumulative[0]
