"""A local Gaussian process of several outputs, whose covariance is a weighted sum of fixed components.

The components are the linear, isotropic, diagonal and cross terms of a quadratic, two radial functions,
noise, and noise that grows with the distance from the center like a Taylor remainder. Each fit moves their
weights towards the maximum of the marginal likelihood by one fixed-point step (MacKay 1992). An exact
quadratic is thus interpolated from few points, and a rugged function is smoothed to its trend.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.objective_set import MAX_OBJECTIVE_COUNT
from hybridopt.multiobjective import surrogate_kernels as kernels
from hybridopt.numerics.constants import TINY

INITIAL_WEIGHTS = np.array([1.0, 0.3, 0.1, 0.03, 0.03, 0.003, 1e-4, 1e-4])
QUADRATIC_WEIGHTS = np.array([1.0, 0.3, 0.3, 0.1, 1e-4, 1e-5, 1e-7, 1e-6])
MIN_WEIGHTS = np.array([1e-3, 1e-5, 1e-6, 1e-8, 1e-8, 1e-9, 1e-11, 1e-11])
MAX_WEIGHT_FACTOR = 30.0  # per step
INITIAL_STEP_COUNT = 3
MAX_CROSS_TERM_DIMENSION = 32
#: An output y, in units of its median magnitude, is modelled as offset * log(1 + |y| / offset) with its sign.
#: The likelihood chooses the offset. The first leaves y unchanged.
LOG_OFFSETS = np.array([1e30, 3.0, 0.7, 0.15])


class ComponentWeights:
    """What a series of fits carries over: a row of weights per objective, and one for all constraints."""

    def __init__(self) -> None:
        self.rows = np.tile(INITIAL_WEIGHTS, (MAX_OBJECTIVE_COUNT + 1, 1))
        self.is_fitted = False


class Fit(NamedTuple):
    """The Cholesky factor of a covariance, and an entry for each output that shares it."""

    factor: FloatArray
    alphas: FloatArray  # the dual coefficients
    choices: IntArray  # the likeliest transforms
    variances: FloatArray  # of the signal
    scores: FloatArray  # -2 log(likelihood) / n, up to a constant


class Surrogate:
    """Fitted to `points`, of which the first is the origin, and whose typical norm is 1.

    The outputs are the transformed objectives, followed by the transformed constraints. The fit updates
    `weights`. The Hessian of an output's quadratic part is its `diagonals` plus its `cross_terms`.
    """

    def __init__(
        self, points: FloatArray, objectives: FloatArray, constraints: FloatArray, weights: ComponentWeights
    ) -> None:
        n, m = objectives.shape
        self.objective_count, self._points, self._points_t = m, points, points.T.copy()
        self._has_cross_terms = points.shape[1] <= MAX_CROSS_TERM_DIMENSION
        squares = points * points
        self._components = kernels.pack_components(points @ self._points_t, squares @ squares.T.copy())
        self._lowest = objectives.min(axis=0)
        outputs = np.concatenate([objectives - self._lowest, constraints], axis=1).T.copy()
        magnitudes = np.sort(np.abs(outputs), axis=1)
        self._units = np.where(magnitudes[:, n // 2] > 0, magnitudes[:, n // 2], magnitudes[:, -1])
        self._units[self._units == 0] = 1.0
        transformed = _transform_values((outputs / self._units[:, None])[:, None], LOG_OFFSETS[:, None])
        # The factor by which each transform's Jacobian scales the variance in the likelihood.
        distortions = np.exp(np.abs(transformed).sum(axis=2) * (2 / n / LOG_OFFSETS))
        centered = transformed - transformed[:, :, :1]

        alphas, choices = np.empty(outputs.shape), np.empty(len(outputs), dtype=np.int64)
        variances, used_weights = np.empty(len(outputs)), np.empty((len(outputs), INITIAL_WEIGHTS.size))
        # A transform and weights that suit each other can hide an exact quadratic from the fixed-point steps.
        quadratic_scores = self._solve_outputs(centered[:m], distortions[:m], QUADRATIC_WEIGHTS.copy()).scores
        groups = [slice(i, i + 1) for i in range(m)] + [slice(m, None)] * (len(outputs) > m)
        for i, (group, row) in enumerate(zip(groups, weights.rows, strict=False)):
            for _ in range(1 if weights.is_fitted else INITIAL_STEP_COUNT):
                fit = self._solve_outputs(centered[group], distortions[group], row)
                if i < m and quadratic_scores[i] < fit.scores[0]:
                    row[:] = QUADRATIC_WEIGHTS
                    fit = self._solve_outputs(centered[group], distortions[group], row)
                alphas[group], choices[group], variances[group] = fit.alphas, fit.choices, fit.variances
                used_weights[group] = row
                self._update_weights(fit, row)
        weights.is_fitted = True

        self._offsets = LOG_OFFSETS[choices]
        self._origin_values = transformed[np.arange(len(outputs)), choices, 0]
        self._constants = self._origin_values + alphas.sum(axis=1)
        self._set_coefficients(alphas, used_weights)
        #: The derivative of each objective by its transform, at the origin.
        self.slopes = (self._units * np.exp(self._origin_values / self._offsets))[:m]
        #: The prior standard deviation of what the quadratic leaves of each transformed objective.
        self.residual_deviations = np.sqrt(variances * used_weights[:, kernels.LONG_RANGE :].sum(axis=1))[:m]

    def anchor_at_origin(self, first_output: int) -> None:
        """Shift the outputs from `first_output` on, so that they reproduce the first point exactly."""
        if first_output < self._constants.size:
            errors = self._origin_values - self.predict_outputs(self._points[:1])[0][0]
            self._constants[first_output:] += errors[first_output:]

    def predict_outputs(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the transformed outputs, a row per point, and each point's distance from the data."""
        features, distances = np.empty((len(points), len(self._coefficients))), np.empty(len(points))
        kernels.build_radial_features(points, self._points_t, features, distances)
        values = features @ self._coefficients + self._constants
        kernels.add_quadratics(points, self._gradients, self.diagonals, self.cross_terms, values)
        return values, distances

    def compute_jacobians(self, points: FloatArray) -> FloatArray:
        return kernels.compute_jacobians(
            points, self._points, self._coefficients, self._gradients, self.diagonals, self.cross_terms
        )

    def to_objectives(self, values: FloatArray) -> FloatArray:
        """Invert the transforms of the objectives."""
        m = self.objective_count
        exponents = np.fmin(values[:, :m] / self._offsets[:m], 50.0)
        return self._lowest + np.expm1(exponents) * self._offsets[:m] * self._units[:m]

    def transform_constraints(self, constraints: FloatArray) -> FloatArray:
        m = self.objective_count
        return _transform_values(constraints / self._units[m:], self._offsets[m:])

    def _solve_outputs(self, centered: FloatArray, distortions: FloatArray, weights: FloatArray) -> Fit:
        """Fit outputs that share `weights`, given all their transforms. The weights may be corrected."""
        n = centered.shape[2]
        weights[kernels.CROSS] *= self._has_cross_terms
        while True:
            covariance = kernels.unpack_covariance(weights @ self._components, n)
            factor, info = lapack.dpotrf(covariance.T, clean=0, overwrite_a=1)
            if not info:
                break
            weights[kernels.NOISE] *= 100
        solutions = lapack.dpotrs(factor, centered.reshape(-1, n).T)[0].T.reshape(centered.shape)
        variances = np.abs((solutions * centered).sum(axis=2)) / n
        scores = np.log(variances * distortions + TINY) + 2 / n * np.log(factor.diagonal()).sum()
        rows = np.arange(len(centered)), scores.argmin(axis=1)
        return Fit(factor, solutions[rows], rows[1], variances[rows], scores[rows])

    def _update_weights(self, fit: Fit, weights: FloatArray) -> None:
        if (is_varying := fit.variances > 0).any():
            normalized = fit.alphas[is_varying] / np.sqrt(fit.variances[is_varying, None])
            inverse = lapack.dpotri(fit.factor, overwrite_c=1)[0].T
            traces, squares = kernels.pack_statistics(inverse, normalized) @ self._components.T
            ratios = squares / (len(normalized) * traces)
            weights *= np.fmin(np.fmax(ratios, 1 / MAX_WEIGHT_FACTOR), MAX_WEIGHT_FACTOR)
            np.maximum(weights / weights.max(), MIN_WEIGHTS, out=weights)

    def _set_coefficients(self, alphas: FloatArray, weights: FloatArray) -> None:
        """Convert the dual coefficients of the polynomial components into a gradient and a Hessian."""
        points, columns = self._points, weights.T[:, :, None]
        self._gradients = columns[kernels.LINEAR] * (alphas @ points)
        moments = 2 * alphas @ (points * points)
        self.diagonals = columns[kernels.DIAGONAL] * moments + columns[kernels.ISOTROPIC] * moments.sum(
            axis=1, keepdims=True
        )
        self.cross_terms = np.zeros((len(alphas), 0, 0))
        if self._has_cross_terms:
            self.cross_terms = ((2 * columns[kernels.CROSS] * alphas)[:, None] * self._points_t) @ points
            self.cross_terms.reshape(len(alphas), -1)[:, :: points.shape[1] + 1] = 0.0
        radial_parts = [alphas * columns[kernels.LONG_RANGE], alphas * columns[kernels.SHORT_RANGE]]
        self._coefficients = np.concatenate(radial_parts, axis=1).T.copy()


def _transform_values(values: FloatArray, offsets: FloatArray) -> FloatArray:
    return np.copysign(np.log1p(np.minimum(np.abs(values), 1e20) / offsets) * offsets, values)
