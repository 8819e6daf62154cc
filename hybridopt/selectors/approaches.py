"""Selection by classification, regression or pairwise regression (Kerschke and Trautmann 2019).

Each approach yields a list of submodels whose linear readouts sum to the algorithms' scores, so that one
implementation predicts, explains and stores all of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.selectors.learner import Learner

# The size of a leaf in a compressed model file, as measured.
BYTES_PER_LEAF = 10
BYTES_PER_LEAF_OUTPUT = 2


class Submodel(NamedTuple):
    """A fitted estimator, and the linear map from its outputs to the algorithms' scores."""

    estimator: BaseEstimator
    readout: FloatArray  # (outputs, algorithms)


def fit_submodels(x: FloatArray, costs: FloatArray, learner: Learner) -> list[Submodel]:
    """Fit `learner.approach` to the feature quantiles `x` (n, p) and the row-centred `costs` (n, k)."""
    if learner.approach == "combined":
        return list(_fit_combination(x, costs, learner))
    if learner.approach == "classification":
        return [_fit_classifier(x, costs, learner)]
    return list(_fit_regressors(x, costs, learner))


def sum_submodel_scores(submodels: Sequence[Submodel], x: FloatArray) -> FloatArray:
    """Return the scores (n, k) for the feature quantiles `x` (n, p)."""
    return reduce(np.add, (_predict_outputs(estimator, x) @ readout for estimator, readout in submodels))


def _fit_combination(x: FloatArray, costs: FloatArray, learner: Learner) -> Iterator[Submodel]:
    """Average regression, which avoids high costs, and classification, which identifies the best algorithm.

    The scores of each are scaled to the standard deviation of `costs`, so that they have equal weight.
    """
    for approach in "regression", "classification":
        submodels = fit_submodels(
            x, costs, replace(learner, approach=approach, max_bytes=learner.max_bytes // 2 + 1)
        )
        score_std = sum_submodel_scores(submodels, x).std()
        for estimator, readout in submodels:
            yield Submodel(estimator, readout * (costs.std() / score_std / 2 if score_std else 0.0))


def _fit_classifier(x: FloatArray, costs: FloatArray, learner: Learner) -> Submodel:
    """Predict the best algorithm. A row's weight is the regret of a uniformly random choice on it."""
    n, k = costs.shape
    order = np.argsort(costs.mean(axis=0))  # breaks ties by mean cost
    labels = order[np.argmin(costs[:, order], axis=1)]
    regret = np.mean(costs - costs.min(axis=1, keepdims=True), axis=1)
    weights = regret / regret.mean() if regret.any() else np.ones(n)
    max_leaf_count = _compute_max_leaf_count(learner, n, learner.trees, k)
    estimator = learner.create_estimator(learner.seed, learner.trees, max_leaf_count)
    rows: IntArray = np.flatnonzero(weights)
    fit_params = {"sample_weight": weights[rows]}
    if not has_fit_parameter(estimator, "sample_weight"):
        rows, fit_params = np.random.default_rng(learner.seed).choice(n, size=(n,), p=weights / n), {}
    if np.ptp(labels[rows]) == 0:  # most classifiers reject a single class
        estimator = RandomForestClassifier(1, bootstrap=False)
    estimator.fit(_impute_features(estimator, x[rows]), labels[rows], **fit_params)
    return Submodel(estimator, -np.eye(k)[estimator.classes_])


def _fit_regressors(x: FloatArray, costs: FloatArray, learner: Learner) -> Iterator[Submodel]:
    """Predict each algorithm's relative cost, or the cost difference of each pair."""
    n, k = costs.shape
    identity = np.eye(k)
    tree_count, weight = learner.trees, 1.0
    if learner.approach == "pairwise" and k > 1:
        contrasts = [identity[[i]] - identity[[j]] for i, j in combinations(range(k), 2)]
        tree_count, weight = -(-tree_count // (k - 1)), 1 / k  # c_i - mean(c) = sum over j of (c_i - c_j) / k
    elif get_tags(learner.create_estimator(0, 1, 2)).target_tags.multi_output:
        contrasts = [identity]
    else:
        contrasts = list(identity[:, None])
    output_count = k if len(contrasts) == 1 else 2 + k / 8  # the zeros of a sparse readout compress well
    max_leaf_count = _compute_max_leaf_count(learner, n, tree_count * len(contrasts), output_count)
    seeds = np.random.default_rng(learner.seed).integers(2**31, size=len(contrasts))
    for contrast, seed in zip(contrasts, seeds, strict=True):
        targets = costs @ contrast.T
        scale = targets.std() or 1.0  # default hyperparameters assume targets of order 1
        estimator = learner.create_estimator(int(seed), tree_count, max_leaf_count)
        estimator.fit(
            _impute_features(estimator, x), (targets if len(contrast) > 1 else targets[:, 0]) / scale
        )
        yield Submodel(estimator, contrast * scale * weight)


def _compute_max_leaf_count(learner: Learner, row_count: int, tree_count: int, output_count: float) -> int:
    """Return the number of leaves per tree that keeps the model file within `learner.max_bytes`.

    It is at most `row_count`, because scikit-learn allocates the nodes of all permitted leaves in advance.
    """
    leaf_bytes = BYTES_PER_LEAF + BYTES_PER_LEAF_OUTPUT * output_count
    return max(2, min(row_count, int(learner.max_bytes / (tree_count * leaf_bytes))))


def _impute_features(estimator: BaseEstimator, x: FloatArray) -> FloatArray:
    """Replace NaN by the median quantile if `estimator` does not accept it."""
    return x if get_tags(estimator).input_tags.allow_nan else np.nan_to_num(x, nan=0.5)


def _predict_outputs(estimator: BaseEstimator, x: FloatArray) -> FloatArray:
    x = _impute_features(estimator, x)
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(x)
    if hasattr(estimator, "classes_"):
        return (estimator.predict(x)[:, None] == estimator.classes_).astype(float)
    return estimator.predict(x).reshape(len(x), -1)
