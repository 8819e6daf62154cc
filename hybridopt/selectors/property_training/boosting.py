"""Gradient-boosted classifiers, exported as one `Forest` of log odds."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier

from hybridopt._models.tree_ensemble import Forest
from hybridopt.selectors.property_training.dataset import Dataset


def train_forest(dataset: Dataset, property_names: Sequence[str], tree_count: int) -> Forest:
    """Fit one classifier per column of `dataset.labels`, on the samples where that label is defined."""
    input_names = dataset.get_input_names()
    inputs, forests = dataset.build_matrix(input_names), []
    for index, labels in enumerate(dataset.labels.T):
        is_defined = ~np.isnan(labels)
        classifier = GradientBoostingClassifier(
            n_estimators=tree_count,
            learning_rate=0.07,
            max_depth=5,
            min_samples_leaf=15,
            max_features=0.1,
            subsample=0.6,
            init="zero",
            random_state=0,
        ).fit(inputs[is_defined], labels[is_defined])
        trees = SimpleNamespace(estimators_=classifier.estimators_[:, 0], n_features_in_=len(input_names))
        # A Forest averages its trees, whereas boosting sums them with the learning rate.
        forest = Forest.from_sklearn(trees, input_names, [property_names[index]])
        output_mask = np.eye(len(property_names), dtype=np.float32)[index]
        values = forest.values * classifier.learning_rate * tree_count * output_mask
        forests.append(replace(forest, outputs=tuple(property_names), values=values))
        assert np.allclose(
            forests[-1].predict(inputs)[:, index], classifier.decision_function(inputs), atol=1e-3
        )
    return Forest.from_sum(forests)
