"""OpenML's evaluation measures, as scikit-learn scorers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from hybridopt._utils.typing import FloatArray


def predict_confidences(estimator: BaseEstimator, X: pd.DataFrame, labels: Sequence[str]) -> FloatArray:
    """Return class probabilities (n, labels), or indicators of the prediction if `estimator` has none."""
    if not hasattr(estimator, "predict_proba"):
        return (estimator.predict(X)[:, None] == np.array(labels)).astype(float)
    probabilities = pd.DataFrame(estimator.predict_proba(X), columns=estimator.classes_)
    return probabilities.reindex(columns=labels, fill_value=0.0).to_numpy(float)


def score_weighted_auc(estimator: BaseEstimator, X: pd.DataFrame, y: ArrayLike) -> float:
    """Return the one-against-rest AUC, weighted by the frequency of each class that occurs in `y`."""
    labels = np.unique(y)
    indicators = np.asarray(y)[:, None] == labels
    return roc_auc_score(indicators, predict_confidences(estimator, X, labels.tolist()), average="weighted")


def score_kappa(estimator: BaseEstimator, X: pd.DataFrame, y: ArrayLike) -> float:
    """Return Cohen's kappa."""
    return cohen_kappa_score(y, estimator.predict(X))


class Measure(NamedTuple):
    """A scorer is a name or a module-level function, because a flow cannot store other objects."""

    scoring: str | Callable[[BaseEstimator, pd.DataFrame, ArrayLike], float]
    maximize: bool = True  # if False, the scorer returns the negated measure
    is_regression: bool = False


MEASURES = {
    "predictive_accuracy": Measure("accuracy"),
    "area_under_roc_curve": Measure(score_weighted_auc),
    "f_measure": Measure("f1_weighted"),
    "precision": Measure("precision_weighted"),
    "recall": Measure("recall_weighted"),
    "kappa": Measure(score_kappa),
    "root_mean_squared_error": Measure("neg_root_mean_squared_error", maximize=False, is_regression=True),
    "mean_absolute_error": Measure("neg_mean_absolute_error", maximize=False, is_regression=True),
}
