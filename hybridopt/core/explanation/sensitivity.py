"""The importance of each parameter: total-effect Sobol indices of a model of the evaluations.

Most evaluations of a run cluster at its minima, so the model is fitted to a subset that fills the box.
The indices are taken over uniform points of the box.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.explanation.regression import select_regression
from hybridopt.core.explanation.sample import EvaluatedSample

BASE_POINT_COUNT, POINT_COUNT_PER_DIMENSION, MAX_POINT_COUNT = 500, 10, 2000  # of the model
MAX_CANDIDATE_ENTRY_COUNT = 400_000  # points times variables, among which those are selected
MIN_POINT_DISTANCE = 5e-3  # in the unit cube
MIN_POINT_COUNT = 4
MAX_QUADRATURE_SIZE, MIN_QUADRATURE_SIZE = 2048, 64
MAX_QUADRATURE_ENTRY_COUNT = 2**25  # over all variables' predictions
MIN_EXPLAINED_SHARE = 0.5
MIN_COVERAGE = 0.5  # of a variable's range


class SensitivityAnalysis:
    """A model of a run's function, and its importances.

    Attributes
    ----------
    names : list of str
        Of all variables.
    importances : dict
        By name, largest first.
    explained_share : float
        The model's cross-validated R², with each point weighted by the part of the box that is nearest to it.
    """

    def __init__(self, sample: EvaluatedSample) -> None:
        self.sample, self.region, self.space = sample, sample.region, sample.region.space
        self.names = self.space.list_variable_names()
        indices = self._select_indices()
        features, values = self._encode_features(sample.x[indices]), sample.values[indices]
        self._features, self._is_valid = features, np.isfinite(values)
        if (count := self._is_valid.sum()) < min(MIN_POINT_COUNT, self.space.point_count) or not count:
            raise ValueError(
                f"a model of fun needs {MIN_POINT_COUNT} evaluations with finite values at distinct points, "
                f"but the run has {count}"
            )
        self._x = sample.x[indices]
        values = values[self._is_valid]
        # Halves, so that the difference of two huge values stays finite.
        self._origin, self._half_range = values[0], float(np.abs(values / 2 - values[0] / 2).max())
        self.explained_share, effects = 1.0, np.zeros(self.space.variable_count)
        self._predictor = lambda rows: np.zeros(len(rows))
        if self._half_range:
            first, second = self._sample_quadrature()
            nearest = self._find_nearest(self.region.decode(first))
            weights = np.bincount(nearest, minlength=len(indices))[self._is_valid].astype(float) + 1
            sign = -1.0 if sample.maximize else 1.0
            targets = sign * (values / 2 - self._origin / 2) / self._half_range
            self._predictor, self.explained_share = select_regression(
                features[self._is_valid], targets, weights
            )
            if count >= self.space.point_count:
                self._use_exact_values(targets)
            effects[self.space.free_indices] = self._compute_total_effects(first, second)
        shares = effects / (effects.sum() or 1.0)
        self.importances = {self.names[i]: float(shares[i]) for i in np.argsort(-shares, kind="stable")}

    def predict_values(self, x: FloatArray) -> FloatArray:
        """Return the model's values at rows of points; NaN where the nearest evaluation has failed."""
        sign = -1.0 if self.sample.maximize else 1.0
        return self._origin + 2 * sign * self._predict_scaled(x) * self._half_range

    def describe_unreliability(self) -> str | None:
        """Return the reason why the model is unreliable, if it is."""
        points = self.region.encode(self._x)
        is_inactive = ~self.space.find_active(self._x)[:, self.space.free_indices]
        spans = np.ma.masked_array(points, is_inactive).ptp(axis=0).filled(0.0)
        spans += self.space.is_discrete / self.region.width
        if (spans < MIN_COVERAGE).any():
            name = self.names[self.space.free_indices[spans.argmin()]]
            cause = f"the evaluations cover only {spans.min():.0%} of the range of {name}"
        elif self.explained_share < MIN_EXPLAINED_SHARE:
            cause = (
                f"the model predicts only {self.explained_share:.0%} of the variance of held-out evaluations"
            )
        else:
            return None
        return f"The importances and slices are unreliable: {cause}."

    def _select_indices(self) -> IntArray:
        """Start at the best point, and repeatedly add the evaluation farthest from all selected ones."""
        sample, d = self.sample, self.space.dimension
        if not len(sample.x):
            return np.zeros(0, dtype=np.int64)
        max_count = min(max(BASE_POINT_COUNT, POINT_COUNT_PER_DIMENSION * d), MAX_POINT_COUNT)
        points = self.region.encode(sample.x)
        # One point per cell of a grid removes most of a cluster, in one pass.
        is_inside = (np.abs(points - 0.5) <= 0.5 + MIN_POINT_DISTANCE).all(axis=1)
        cells = np.floor(points[is_inside] / MIN_POINT_DISTANCE) @ np.random.default_rng(0).random(d)
        indices = np.flatnonzero(is_inside)[np.sort(np.unique(cells, return_index=True)[1])]
        stride = 1 + len(indices) // max(MAX_CANDIDATE_ENTRY_COUNT // max(d, 1), 2 * max_count)
        indices = np.append(sample.best_index, indices[::stride])
        features = self._encode_features(sample.x[indices])
        norms, distances = np.sum(features**2, axis=1), np.full(len(indices), np.inf)
        positions: list[int] = []
        while len(positions) < max_count and distances.max() > MIN_POINT_DISTANCE**2:
            positions.append(position := int(distances.argmax()))
            distances = np.minimum(distances, norms + norms[position] - 2 * (features @ features[position]))
        return indices[positions]

    def _encode_features(self, x: FloatArray) -> FloatArray:
        """Return the unit-cube coordinates, with an indicator per option in place of a choice."""
        space, x = self.space, self.space.canonicalize_points(x)
        columns = [self.region.encode(x)[:, ~space.is_categorical]]
        for i in space.free_indices[space.is_categorical]:
            columns.append((x[:, [i]] == np.arange(space.high[i] + 1)) & space.find_active(x)[:, [i]])
        return np.hstack(columns)

    def _sample_quadrature(self) -> tuple[FloatArray, FloatArray]:
        d = self.space.dimension
        size = np.clip(MAX_QUADRATURE_ENTRY_COUNT / d**2, MIN_QUADRATURE_SIZE, MAX_QUADRATURE_SIZE)
        points = qmc.Sobol(2 * d, rng=0).random_base2(int(np.log2(size)))
        return points[:, :d], points[:, d:]

    def _find_nearest(self, x: FloatArray) -> IntArray:
        return cdist(self._encode_features(x), self._features, "sqeuclidean").argmin(axis=1)

    def _use_exact_values(self, targets: FloatArray) -> None:
        """Every point of a finite space is known."""
        self._predictor = lambda rows: targets[cdist(rows, self._features).argmin(axis=1)]
        self.explained_share = 1.0

    def _predict_scaled(self, x: FloatArray) -> FloatArray:
        is_valid = self._is_valid.all() or self._is_valid[self._find_nearest(x)]
        return np.where(is_valid, self._predictor(self._encode_features(x)), np.nan)

    def _compute_total_effects(self, first: FloatArray, second: FloatArray) -> FloatArray:
        """Return the mean squared change when one variable is drawn anew (Jansen 1999), where f is finite."""
        values, effects = self._predict_scaled(self.region.decode(first)), np.zeros(first.shape[1])
        for axis in range(first.shape[1]):
            points = first.copy()
            points[:, axis] = second[:, axis]
            changes = self._predict_scaled(self.region.decode(points)) - values
            effects[axis] = np.nansum(changes**2) / max(np.isfinite(changes).sum(), 1)
        return effects
