"""The five high-level properties of Mersmann et al. (2011) that the solver selector does not read.

They have their own model file, so that retraining them leaves the selector's inputs unchanged.
"""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from hybridopt._utils.typing import FloatArray
from hybridopt.features.high_level import compute_model_inputs, predict_probabilities, properties
from hybridopt.features.sample import check_objective, scale_to_unit_range
from hybridopt.features.statistics import Features, compute_correlation

ADDITIONAL_PROPERTIES = ("ill_scaled", "homogeneous", "even_basins", "high_contrast", "plateaus")
ADDITIONAL_MODEL_PATH = Path(__file__).with_name("additional_properties.npz")
MAX_VARIABLES = 20  # the largest training problems
MAX_LOCAL_MODELS = 100


def predict_all_properties(X: ArrayLike, y: ArrayLike) -> Features:
    """Predict the probabilities of all nine high-level properties, for minimizing y.

    Parameters
    ----------
    X : (n, d) array_like
        Points that fill a box evenly, about 50 per variable.
    y : (n,) array_like
        Their finite values.

    Returns
    -------
    dict of str to float
        The result of `properties`, and `landscape.ill_scaled`, `.homogeneous`, `.even_basins`,
        `.high_contrast` and `.plateaus`. These five are also NaN for more than 20 variables.
        `even_basins` and `high_contrast` assume several local minima and no plateaus, and are unreliable:
        the manual gives each property's accuracy.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-5, 5, (150, 3))
    >>> predict_all_properties(X, X**2 @ [1, 1e2, 1e4])["landscape.ill_scaled"] > 0.5
    True
    """
    points, values = check_objective(X, y)
    return properties(points, values) | predict_probabilities(
        ADDITIONAL_MODEL_PATH, ADDITIONAL_PROPERTIES, compute_additional_inputs, points, values, MAX_VARIABLES
    )


def compute_additional_inputs(X: FloatArray, y: FloatArray) -> Features:
    """Compute the inputs of the additional models: those of `properties`, ties and local linear models."""
    inputs = compute_model_inputs(X, y)
    X, y = scale_to_unit_range(X, X), scale_to_unit_range(y, y)
    return inputs | _compute_tie_features(y) | _compute_local_model_features(X, y)


def _compute_tie_features(y: FloatArray) -> Features:
    distinct_values, counts = np.unique(y, return_counts=True)
    gaps = np.diff(distinct_values)
    return {
        "ties.fraction": counts[counts > 1].sum() / y.size,
        "ties.largest_fraction": (counts.max() - 1) / y.size,
        "ties.gap_ratio": gaps.min() / np.median(gaps) * gaps.size,
    }


def _compute_local_model_features(X: FloatArray, y: FloatArray) -> Features:
    """Fit a plane to the neighborhood of some points, and summarize how gradients and residuals vary."""
    n, d = X.shape
    center_indices = np.linspace(0, n - 1, min(n, MAX_LOCAL_MODELS)).astype(int)
    neighbors = cdist(X[center_indices], X).argsort(axis=1)[:, : 2 * d + 5]
    offsets, differences = (a - a.mean(axis=1, keepdims=True) for a in (X[neighbors], y[neighbors]))
    gradients = np.matvec(np.linalg.pinv(offsets), differences)
    norms = np.linalg.norm(gradients, axis=1)
    residuals = np.linalg.norm(differences - np.matvec(offsets, gradients), axis=1)
    curvatures = residuals / (offsets**2).sum(axis=(1, 2))
    features = {"local.residual_value_cor": compute_correlation(curvatures, y[center_indices])}
    for name, values in (("gradient", norms), ("curvature", curvatures)):
        low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
        features |= {f"local.{name}.low": low / median, f"local.{name}.high": high / median}
        features[f"local.{name}.range"] = high / low
    # A quadratic's centered gradients have the spectrum of its Hessian. Uncentered gradients also reveal
    # directions without effect.
    clipped = gradients / np.maximum(norms, max(np.quantile(norms, 0.75), 1e-300))[:, None]
    for name, matrix in (("centered", clipped - clipped.mean(axis=0)), ("uncentered", clipped)):
        singular_values = np.linalg.svd(matrix, compute_uv=False)
        features[f"local.{name}.condition"] = singular_values[0] / singular_values[-1]
        features[f"local.{name}.dominance"] = singular_values[0] / singular_values.sum()
    return features
