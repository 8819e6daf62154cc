"""High-level properties of a landscape, predicted by boosted trees trained on generated problems.

The funnel detector follows Kerschke, Preuss, Wessing and Trautmann (2015, 2016), and the other properties
Mersmann et al. (2011). `hybridopt.selectors.property_training` trains the models.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._models.tree_ensemble import Forest
from hybridopt._utils.typing import FloatArray
from hybridopt.features.computation import SOLVER_SETS, compute
from hybridopt.features.sample import check_objective, scale_to_unit_range
from hybridopt.features.shape import compute_shape_features
from hybridopt.features.statistics import Features

PROPERTIES = ("funnel", "multimodal", "structured", "separable")
MODEL_PATH = Path(__file__).with_name("properties.npz")

# The sample sizes on which the models were trained.
MAX_VARIABLES = 40
MIN_POINTS, MIN_POINTS_PER_VARIABLE = 20, 10
MAX_POINTS = 2000


def properties(X: ArrayLike, y: ArrayLike, features: Mapping[str, float] | None = None) -> Features:
    """Predict the probabilities of four high-level properties, for minimizing y.

    Parameters
    ----------
    X : (n, d) array_like
        Points that fill a box evenly, about 50 per variable.
    y : (n,) array_like
        Their finite values.
    features : mapping of str to float, optional
        The features of `SOLVER_SETS`, if already computed with X in the unit cube and y scaled to [0, 1].

    Returns
    -------
    dict of str to float
        `landscape.funnel`, `.multimodal`, `.structured` and `.separable`. They are NaN for constant y, for
        more than 40 variables, and for fewer than 20 points or 10 points per variable.
    """
    points, values = check_objective(X, y)
    reusable_features = features if len(points) <= MAX_POINTS else None
    compute_inputs = partial(compute_model_inputs, features=reusable_features)
    return predict_probabilities(MODEL_PATH, PROPERTIES, compute_inputs, points, values)


@np.errstate(all="ignore")
def predict_probabilities(
    model_path: Path,
    names: Sequence[str],
    compute_inputs: Callable[[FloatArray, FloatArray], Features],
    X: FloatArray,
    y: FloatArray,
    max_variables: int = MAX_VARIABLES,
) -> Features:
    """Apply a model of the properties `names`, or return NaN for a sample unlike its training samples."""
    X = X[:, np.ptp(X, axis=0) > 0]
    if len(X) > MAX_POINTS:
        indices = np.random.default_rng(0).choice(len(X), MAX_POINTS, replace=False)
        X, y = X[indices], y[indices]
    n, d = X.shape
    probabilities = np.full(len(names), math.nan)
    if 0 < d <= max_variables and n >= max(MIN_POINTS, MIN_POINTS_PER_VARIABLE * d) and np.ptp(y) > 0:
        model = _load_model(model_path)
        log_odds = model.predict(encode_missing_values(model.build_row(compute_inputs(X, y))))
        probabilities = 1 / (1 + np.exp(-log_odds))
    return {f"landscape.{name}": float(p) for name, p in zip(names, probabilities, strict=True)}


def funnel_probability(X: ArrayLike, y: ArrayLike) -> float:
    """Predict the probability that the local minima surround the best one and worsen with distance from it.

    Parameters
    ----------
    X, y : array_like
        As in `properties`.

    Returns
    -------
    float
        `landscape.funnel` of `properties`. A unimodal function counts as a funnel.
    """
    return properties(X, y)["landscape.funnel"]


def describe(X: ArrayLike, y: ArrayLike) -> str:
    """Describe the high-level properties of a landscape in one line of text.

    Parameters
    ----------
    X, y : array_like
        As in `properties`.

    Returns
    -------
    str

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-5, 5, (150, 3))
    >>> describe(X, (X**2).sum(axis=1))
    'one basin as far as the sample shows, separable variables'
    """
    if description := format_properties(properties(X, y)):
        return description
    if np.ptp(np.asarray(y)) == 0:
        return "flat: every value is the same"
    return (
        f"unknown: judging it takes at least {MIN_POINTS} points and {MIN_POINTS_PER_VARIABLE} per variable, "
        f"in at most {MAX_VARIABLES} variables"
    )


def format_properties(features: Mapping[str, float]) -> str:
    """Format the result of `properties` as text, omitting probabilities between 0.3 and 0.7.

    Parameters
    ----------
    features : mapping of str to float
        Contains the `landscape.*` probabilities.

    Returns
    -------
    str
        Empty if the probabilities are absent or NaN.
    """
    funnel, multimodal, structured, separable = (features.get(f"landscape.{p}", math.nan) for p in PROPERTIES)
    if math.isnan(funnel):
        return ""

    def choose_phrase(p: float, positive: str, negative: str) -> str:
        confidence = abs(p - 0.5)
        if confidence < 0.2:
            return ""
        return "probably " * (confidence < 0.4) + (positive if p > 0.5 else negative)

    if multimodal < 0.3 and funnel > 0.5:
        parts = [choose_phrase(multimodal, "", "one basin as far as the sample shows")]
    else:
        parts = [
            choose_phrase(multimodal, "several local minima", ""),
            choose_phrase(funnel, "one funnel", "no single funnel"),
            choose_phrase(structured, "a clear overall trend", "little overall trend"),
        ]
    parts.append(choose_phrase(separable, "separable variables", "interacting variables"))
    return ", ".join(part for part in parts if part.removeprefix("probably ")) or "no clear shape"


def compute_model_inputs(
    X: FloatArray, y: FloatArray, features: Mapping[str, float] | None = None
) -> Features:
    """Compute the inputs of the models, which are invariant to the offset and scale of y and of X."""
    X, y = scale_to_unit_range(X, X), scale_to_unit_range(y, y)
    if features is None:
        features = compute(X, y, sets=SOLVER_SETS, rng=0)
    return {
        "variables": X.shape[1],
        "points_per_variable": len(X) / X.shape[1],
        **features,
        **compute_shape_features(X, y),
    }


def encode_missing_values(inputs: FloatArray) -> FloatArray:
    """Replace NaN by a value below all others, because scikit-learn's gradient boosting rejects NaN."""
    return np.nan_to_num(np.clip(inputs, -1e30, 1e30), nan=-2e30)


@cache
def _load_model(path: Path) -> Forest:
    return Forest.load(path)
