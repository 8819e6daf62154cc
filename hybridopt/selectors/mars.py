"""Multivariate adaptive regression splines (Friedman 1991), as scikit-learn estimators.

The knots of each feature are restricted to a grid of its quantiles. This replaces Friedman's minimum span
and end span, and lets one matrix product score all candidates of a forward step.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from hybridopt._utils.typing import FloatArray

#: A product of hinges max(0, sign * (x[feature] - knot)), as (feature, knot, sign). The intercept is ().
type Term = tuple[tuple[int, float, int], ...]

KNOT_QUANTILES = np.arange(1, 10) / 10
MIN_R_SQUARED_GAIN = 1e-3  # ends the forward pass
COLLINEARITY_TOLERANCE = 1e-8  # the relative squared norm below which a column is in the span of the basis


class _Mars(BaseEstimator):
    """Least-squares fit of several outputs on one adaptive basis."""

    def __init__(self, max_degree: int = 1, max_terms: int = 21, penalty: float = 2.0) -> None:
        self.max_degree = max_degree
        self.max_terms = max_terms
        self.penalty = penalty

    def _fit_targets(self, X: FloatArray, targets: FloatArray, sample_weight: ArrayLike | None) -> None:
        if self.max_degree < 1 or self.max_terms < 1 or self.penalty < 0:
            raise ValueError(f"max_degree and max_terms must be >= 1 and penalty >= 0, but got {self!r}")
        weights = np.ones(len(X)) if sample_weight is None else check_array(sample_weight, ensure_2d=False)
        if weights.shape != (len(X),) or (weights < 0).any() or not weights.any():
            raise ValueError(f"sample_weight must be {len(X)} non-negative numbers that are not all zero")
        X, targets, row_scales = X[weights > 0], targets[weights > 0], np.sqrt(weights[weights > 0, None])
        targets = targets * row_scales
        terms = _run_forward_pass(X, targets, row_scales, self.max_degree, self.max_terms)
        basis = _evaluate_terms(terms, X) * row_scales
        norms = np.linalg.norm(basis, axis=0)
        basis /= norms
        indices = _run_backward_pass(basis, targets, self.penalty)
        self.terms_ = [terms[i] for i in indices]
        self.coef_ = np.linalg.lstsq(basis[:, indices], targets)[0] / norms[indices, None]

    def _predict_targets(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        return _evaluate_terms(self.terms_, validate_data(self, X, dtype=float, reset=False)) @ self.coef_


class MarsRegressor(MultiOutputMixin, RegressorMixin, _Mars):
    """MARS regression. Several outputs share one basis.

    Parameters
    ----------
    max_degree : int, default 1
        The maximum number of hinges in a term. 1 gives an additive model.
    max_terms : int, default 21
        The maximum number of terms before pruning, including the intercept.
    penalty : float, default 2.0
        The cost of a knot in the generalized cross-validation criterion. Friedman uses 3 with interactions.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `X` (n, p) and `y` (n,) or (n, outputs)."""
        features, targets = validate_data(self, X, y, dtype=float, multi_output=True, y_numeric=True)
        self._output_shape = targets.shape[1:]
        self._fit_targets(features, targets.reshape(len(targets), -1), sample_weight)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        """Return predictions with the dimensions of the training targets."""
        return self._predict_targets(X).reshape(-1, *self._output_shape)


class MarsClassifier(ClassifierMixin, _Mars):
    """Classification by regression on the class indicators, with the parameters of `MarsRegressor`."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `X` (n, p) and the labels `y` (n,)."""
        features, labels = validate_data(self, X, y, dtype=float)
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        self._fit_targets(features, np.eye(self.classes_.size)[class_indices], sample_weight)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class with the largest predicted indicator."""
        class_indices = self._predict_targets(X).argmax(axis=1)
        return self.classes_[class_indices]


def _evaluate_terms(terms: list[Term], X: FloatArray) -> FloatArray:
    basis = np.ones((len(X), len(terms)))
    for i, term in enumerate(terms):
        for feature, knot, sign in term:
            basis[:, i] *= np.maximum(0, sign * (X[:, feature] - knot))
    return basis


def _run_forward_pass(
    X: FloatArray, targets: FloatArray, row_scales: FloatArray, max_degree: int, max_terms: int
) -> list[Term]:
    """Greedily add the pair of mirrored hinges, times an existing term, that reduces the residual most."""
    knots = np.quantile(X, KNOT_QUANTILES, axis=0).T  # (p, knots)
    offsets = (X[:, :, None] - knots).reshape(len(X), -1)
    hinges = np.maximum(0, np.stack([offsets, -offsets]))  # (2, n, candidates)
    squared_hinges = hinges**2
    terms: list[Term] = [()]
    Q = row_scales / np.linalg.norm(row_scales)  # an orthonormal basis of the terms
    residuals = targets - Q @ (Q.T @ targets)
    min_gain = max(MIN_R_SQUARED_GAIN * np.sum(residuals**2), np.finfo(float).eps * np.sum(targets**2))
    while len(terms) + 2 <= max_terms:
        parents = [term for term in terms if len(term) < max_degree]
        gains = np.empty((len(parents), *knots.shape))
        for i, column in enumerate((_evaluate_terms(parents, X) * row_scales).T):
            gains[i].flat = _compute_pair_gains(column, hinges, squared_hinges, Q, residuals)
            gains[i, [feature for feature, _, _ in parents[i]]] = 0  # a feature occurs once per term
        if gains.max() <= min_gain:
            break
        parent, feature, knot_index = map(int, np.unravel_index(gains.argmax(), gains.shape))
        term_count = len(terms)
        for sign in 1, -1:
            term = (*parents[parent], (feature, float(knots[feature, knot_index]), sign))
            column = _evaluate_terms([term], X) * row_scales
            q = column - Q @ (Q.T @ column)
            q -= Q @ (Q.T @ q)  # a second Gram-Schmidt pass removes the rounding error of the first
            if np.sum(q**2) > COLLINEARITY_TOLERANCE * np.sum(column**2):
                q /= np.linalg.norm(q)
                terms.append(term)
                Q, residuals = np.hstack([Q, q]), residuals - q @ (q.T @ residuals)
        if len(terms) == term_count:
            break
    return terms


def _compute_pair_gains(
    parent: FloatArray, hinges: FloatArray, squared_hinges: FloatArray, Q: FloatArray, residuals: FloatArray
) -> FloatArray:
    """Return the reduction of the residual sum of squares by each candidate pair u, v = parent * hinges."""
    squared_norms = parent**2 @ squared_hinges  # (2, candidates)
    projections = (Q.T * parent) @ hinges  # (2, terms, candidates)
    u_residual, v_residual = (residuals.T * parent) @ hinges  # each (outputs, candidates)
    # The Gram matrix of u and v after removing the span of Q. Before, their supports are disjoint.
    uu, vv = squared_norms - np.sum(projections**2, axis=1)
    uv = -np.sum(projections[0] * projections[1], axis=0)
    uu = np.where(uu > COLLINEARITY_TOLERANCE * squared_norms[0], uu, np.inf)
    vv, v_residual = vv - uv**2 / uu, v_residual - uv / uu * u_residual
    vv = np.where(vv > COLLINEARITY_TOLERANCE * squared_norms[1], vv, np.inf)
    return np.sum(u_residual**2 / uu + v_residual**2 / vv, axis=0)


def _run_backward_pass(basis: FloatArray, targets: FloatArray, penalty: float) -> list[int]:
    """Remove one term at a time, and return the subset with the lowest generalized cross-validation error."""
    n = len(basis)
    gram, moments = basis.T @ basis, basis.T @ targets
    indices = list(range(basis.shape[1]))
    best_indices, best_gcv = [0], np.inf
    while True:
        inverse = np.linalg.inv(gram[np.ix_(indices, indices)])
        coefficients = inverse @ moments[indices]
        parameter_count = len(indices) + penalty * (len(indices) - 1) / 2
        if parameter_count < n:
            gcv = np.sum((targets - basis[:, indices] @ coefficients) ** 2) / (n - parameter_count) ** 2
            if gcv <= best_gcv:
                best_indices, best_gcv = indices.copy(), gcv
        if len(indices) == 1:
            return best_indices
        increases = np.sum(coefficients**2, axis=1) / np.diag(inverse)
        del indices[1 + int(increases[1:].argmin())]  # the intercept stays
