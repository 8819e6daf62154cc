"""Fitting one selector with fixed features, algorithms and hyperparameters, and exporting it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import BaseDecisionTree

from hybridopt._models.selector import Selector
from hybridopt._models.tree_ensemble import Float32Array, Forest
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.selectors.approaches import Submodel, fit_submodels, sum_submodel_scores
from hybridopt.selectors.learner import Learner
from hybridopt.selectors.quantile_transform import QuantileTransform
from hybridopt.selectors.table import Table, compute_mean_scores, compute_relative_costs

TREE_ESTIMATORS = (
    BaseDecisionTree,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
PERMUTATION_SAMPLE_SIZE = 100


@dataclass(frozen=True, eq=False)
class FittedSelector:
    """The result of `learn`: fitted scikit-learn estimators of any type, with their training data."""

    table: Table
    learner: Learner  # with the tuned hyperparameters
    feature_indices: IntArray  # the selected columns of `table.features`
    algorithm_indices: IntArray  # the selected columns of `table.costs`
    quantile_transform: QuantileTransform
    submodels: list[Submodel]

    @property
    def is_tree_based(self) -> bool:
        """Whether all estimators are forests or trees, which can be exported."""
        return all(isinstance(estimator, TREE_ESTIMATORS) for estimator, _ in self.submodels)

    def predict_scores(self, features: ArrayLike) -> FloatArray:
        """Map `features` (n, p) to scores (n, k). An algorithm outside the portfolio has the score inf."""
        x = self._transform_features(features)
        scores = np.full((len(x), len(self.table.algorithms)), np.inf)
        scores[:, self.algorithm_indices] = sum_submodel_scores(self.submodels, x)
        return scores

    def compute_proximities(self, features: FloatArray) -> FloatArray | None:
        """Return the weight (m, n) of each training row in the leaves that `features` (m, p) reach.

        Each row sums to 1. The result is None unless the selector is tree-based.
        """
        return (self._encode_leaves(features) @ self._leaf_weights).toarray() if self.is_tree_based else None

    def compute_importance(self) -> FloatArray:
        """Return feature importances (p,) that sum to 1: by impurity for trees, else by permutation."""
        importance = np.zeros(len(self.table.feature_names))
        if self.is_tree_based:
            importance[self.feature_indices] = sum(model.feature_importances_ for model, _ in self.submodels)
        else:
            rng = np.random.default_rng(self.learner.seed)
            sample = rng.permutation(self.table.features)[:PERMUTATION_SAMPLE_SIZE]
            baseline = self.predict_scores(sample)[:, self.algorithm_indices]
            for i in self.feature_indices:
                permuted = sample.copy()
                rng.shuffle(permuted[:, i])
                scores = self.predict_scores(permuted)[:, self.algorithm_indices]
                importance[i] = np.mean((scores - baseline) ** 2)
        return importance / (importance.sum() or 1.0)

    def selector(self) -> Selector:
        """Export the selector to the form that is saved, and applied without scikit-learn.

        Raises
        ------
        ValueError
            If the estimator is not a random forest, an extra-trees ensemble or a single tree.
        """
        if not self.is_tree_based:
            raise ValueError(
                "only random forests, extra trees and single trees can be stored, "
                f"not {self.submodels[0].estimator!r}"
            )
        feature_names = [self.table.feature_names[i] for i in self.feature_indices]
        algorithms = tuple(self.table.algorithms[i] for i in self.algorithm_indices)
        forests = []
        for estimator, readout in self.submodels:
            forest = Forest.from_sklearn(estimator, feature_names)
            values = forest.values @ readout.astype(np.float32)
            forests.append(replace(forest, outputs=algorithms, values=values))
        forest = self.quantile_transform.invert_thresholds(Forest.from_sum(forests))
        # The sampling error of a leaf exceeds the rounding error, and the zero bytes compress well.
        values, weights = _round_to_bfloat16(forest.values), _round_to_bfloat16(forest.weights)
        training_features = self.table.features[:, self.feature_indices]
        return Selector(
            replace(forest, values=values, weights=weights),
            low=np.fmin.reduce(training_features, initial=np.inf),
            high=np.fmax.reduce(training_features, initial=-np.inf),
            may_be_missing=np.isnan(training_features).sum(axis=0) > 0,
        )

    def _transform_features(self, features: ArrayLike) -> FloatArray:
        return self.quantile_transform.transform(np.asarray(features, dtype=float)[:, self.feature_indices])

    def _encode_leaves(self, features: FloatArray) -> csr_array:
        """Return the indicator matrix (m, nodes) of the leaf that each row reaches in each tree."""
        x = self._transform_features(features).astype(np.float32)
        trees = [tree.tree_ for model, _ in self.submodels for tree in getattr(model, "estimators_", [model])]
        offsets = np.cumsum([0, *(tree.node_count for tree in trees)])
        nodes = (np.column_stack([tree.apply(x) for tree in trees]) + offsets[:-1]).ravel()
        row_offsets = np.arange(0, nodes.size + 1, len(trees))
        return csr_array((np.ones(nodes.size), nodes, row_offsets), shape=(len(x), offsets[-1]))

    @cached_property
    def _leaf_weights(self) -> csr_array:
        """(nodes, n) the weight of each training row in each leaf, divided by the number of trees."""
        leaves = self._encode_leaves(self.table.features)
        return csr_array((leaves / (np.maximum(leaves.sum(axis=0), 1) * leaves.nnz / len(self.table))).T)


def fit_selector(
    table: Table, learner: Learner, feature_indices: IntArray, algorithm_indices: IntArray
) -> FittedSelector:
    """Fit on the given columns of `table`, without feature selection or tuning."""
    has_runs = np.isfinite(compute_mean_scores(table.costs))
    algorithm_indices = algorithm_indices[has_runs[algorithm_indices]]
    quantile_transform = QuantileTransform(table.features[:, feature_indices])
    x = quantile_transform.transform(table.features[:, feature_indices])
    costs = _impute_relative_costs(x, _transform_costs(table.costs, learner), learner.seed)[
        :, algorithm_indices
    ]
    costs -= costs.mean(axis=1, keepdims=True)
    submodels = fit_submodels(x, costs, learner)
    return FittedSelector(table, learner, feature_indices, algorithm_indices, quantile_transform, submodels)


def _transform_costs(costs: FloatArray, learner: Learner) -> FloatArray:
    if learner.transform is None:
        return costs
    with np.errstate(all="ignore"):
        transformed = learner.transform(costs)
    if (is_invalid := np.isfinite(costs) & ~np.isfinite(transformed)).any():
        raise ValueError(f"transform has no finite value at the cost {costs[is_invalid][0]}")
    return transformed


def _impute_relative_costs(x: FloatArray, costs: FloatArray, seed: int) -> FloatArray:
    """Return relative costs, with each missing run predicted from the same algorithm's other runs."""
    relative_costs = compute_relative_costs(costs)
    for column in relative_costs.T:
        is_missing = np.isnan(column)
        if is_missing.any() and not is_missing.all():
            model = ExtraTreesRegressor(10, min_samples_leaf=5, max_features=1 / 3, random_state=seed)
            column[is_missing] = model.fit(x[~is_missing], column[~is_missing]).predict(x[is_missing])
    return relative_costs


def _round_to_bfloat16(values: Float32Array) -> Float32Array:
    """Round to 8 significant bits, which zeroes the two low bytes of each float32."""
    return ((values.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
