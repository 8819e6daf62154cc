"""A Gaussian process that is cheap enough to refit for every evaluation, and its expected improvement.

The covariance is a Matérn 5/2 with a length scale per axis (Rasmussen and Williams 2006), plus a quadratic
trend in three parts: linear and isotropic terms, a curvature per axis, and cross terms. The likelihood
determines each part's weight, so a quadratic is fitted exactly, at little cost on a rugged function.

The module uses no compiled kernel, because a run with a small budget ends sooner than numba is loaded.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.linear_algebra import invert_cholesky_factor


@dataclass(frozen=True)
class GaussianProcessConstants:
    """Empirical values. The priors are normal, on the logarithms of the hyperparameters."""

    prior_length_scale: float = 0.18  # times the square root of d
    prior_log_noise: float = -3.0
    prior_log_noise_if_deterministic: float = -14.0
    length_deviation: float = 1.0  # of each length scale from their mean
    mean_length_deviation: float = 0.6
    variance_deviation: float = 2.5
    log_length_range: tuple[float, float] = (-4.0, 4.0)
    log_trend_weight_range: tuple[float, float] = (-8.0, 20.0)
    log_noise_range: tuple[float, float] = (-20.0, 3.0)
    categorical_length_factor: float = 2.5  # increases the correlation between categories
    relative_jitter: float = 1e-12  # to the largest variance
    jitter_growth: float = 100.0
    max_jitter_attempts: int = 12
    # Rprop. Riedmiller and Braun (1993) have factors of 1.2 and 0.5, and steps from 1e-6 to 50, starting at
    # 0.1. The narrow range here tracks an optimum that moves with each new point.
    step_growth: float = 1.3
    step_decay: float = 0.5
    initial_step: float = 0.3
    min_step: float = 0.05
    max_step: float = 0.8
    first_fit_step_count: int = 10


CONSTANTS = GaussianProcessConstants()
PRIOR_LOG_TREND_WEIGHT = -1.0
CONSTANT_KERNEL_VARIANCE = 4.0  # relative to the Matérn part


class Covariances(NamedTuple):
    """Arrays whose last axis runs over the model's points."""

    total: FloatArray
    slopes: FloatArray  # of the Matérn part by -r²/2
    dot_products: FloatArray  # of the continuous coordinates


class CovarianceFunction:
    """The covariances with n fixed points, which are functions of one matrix product.

    Along a categorical axis two points are only equal or different, and there is no trend.
    """

    def __init__(
        self, points: FloatArray, precisions: FloatArray, is_categorical: BoolArray, weights: FloatArray
    ) -> None:
        """`precisions` are 1 / length scale², and `weights` those of the three parts of the trend."""
        self.points, self.precisions, self.is_categorical = points, precisions, is_categorical
        self.weights: list[float] = weights.tolist()
        (n, d), is_continuous = points.shape, ~is_categorical[:, None]
        Z, scales = points.T * is_continuous, 5 * precisions[:, None] * is_continuous
        squares = Z * Z
        # [z², z, 1] times this matrix gives 5 r², the dot products, and the trend without its cross terms.
        matrix = np.zeros((2 * d + 1, 3, n))
        matrix[:d, 0], matrix[d:-1, 0], matrix[-1, 0] = scales, -2 * scales * Z, scales[:, 0] @ squares
        matrix[d:-1, 1] = Z
        matrix[:d, 2] = weights[0] * squares.sum(axis=0) * is_continuous + weights[1] * squares
        matrix[d:-1, 2], matrix[-1, 2] = weights[0] * Z, CONSTANT_KERNEL_VARIANCE
        self._matrix = matrix.reshape(2 * d + 1, 3 * n)

    def compute_mismatches(self, z: FloatArray) -> BoolArray:
        """Compare the categories of a point, or of rows of points, with those of the n points."""
        return z[..., None, self.is_categorical] != self.points[:, self.is_categorical]

    def split_point(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return z with zeros along the categorical axes, and the part of 5 r² that those contribute."""
        offsets = self.compute_mismatches(z) @ (5 * self.precisions[self.is_categorical])
        return z * ~self.is_categorical, offsets

    def evaluate(self, z: FloatArray, offsets: FloatArray) -> Covariances:
        """Take the results of `split_point`."""
        n = len(self.points)
        products = np.concatenate([z * z, z], axis=-1) @ self._matrix[:-1] + self._matrix[-1]
        squares, dot_products = np.abs(products[..., :n] + offsets), products[..., n : 2 * n]
        r = np.sqrt(squares)
        decay = np.exp(-r)
        first_order = decay + r * decay
        trend = products[..., 2 * n :] + self.weights[2] * dot_products * dot_products
        return Covariances(first_order + squares * decay / 3 + trend, 5 / 3 * first_order, dot_products)

    def compute_variances(self, z: FloatArray) -> FloatArray:
        """Return the prior variance at a point, or at rows of points, from `split_point`."""
        squares, (isotropic, axial, cross) = z * z, self.weights
        squared_norm = np.vecdot(z, z)
        trend = (isotropic + (isotropic + cross) * squared_norm) * squared_norm
        return CONSTANT_KERNEL_VARIANCE + 1 + trend + axial * np.vecdot(squares, squares)

    def compute_gradient(
        self, z: FloatArray, covariances: Covariances, factors: FloatArray, variance_factor: float
    ) -> FloatArray:
        """Return the gradient by z of factors · covariances + variance_factor · prior variance."""
        d, (isotropic, axial, cross) = len(z), self.weights
        slopes, cross_slopes = -0.1 * covariances.slopes, 2 * cross * covariances.dot_products
        terms = self._matrix @ np.concatenate([factors * slopes, factors * cross_slopes, factors])
        variance_slope = variance_factor * (isotropic + 2 * (isotropic + cross) * z.dot(z))
        return (terms[:d] + variance_slope + 2 * variance_factor * axial * z * z) * (z + z) + terms[d:-1]


class Posterior(NamedTuple):
    """All that a prediction needs."""

    covariance: CovarianceFunction
    inverse_factor: FloatArray  # (n, n): the inverse of the covariance's Cholesky factor
    alpha: FloatArray  # (n,): the inverse covariance times the values


class GaussianProcess:
    """Takes points relative to the center of the search, divided by their range.

    Each fit moves the hyperparameters by a few Rprop steps up the posterior density, from the last fit's.
    """

    posterior: Posterior
    y: FloatArray  # the modelled values: warped, at most 0, and in standard deviations of the Matérn part

    def __init__(
        self,
        is_categorical: BoolArray,
        is_noisy: bool = False,
        log_trend_weight: float = PRIOR_LOG_TREND_WEIGHT,
    ) -> None:
        self._is_categorical, d = is_categorical, len(is_categorical)
        log_length = math.log(CONSTANTS.prior_length_scale * math.sqrt(d))
        log_noise = CONSTANTS.prior_log_noise if is_noisy else CONSTANTS.prior_log_noise_if_deterministic
        group_sizes = [d, 3, 1]
        self._prior = np.repeat([log_length, log_trend_weight, log_noise], group_sizes)
        ranges = [CONSTANTS.log_length_range, CONSTANTS.log_trend_weight_range, CONSTANTS.log_noise_range]
        self._lower, self._upper = np.repeat(np.transpose(ranges), group_sizes, axis=1)
        self.theta = self._prior.copy()  # logarithms of the d length scales, 3 weights and the noise variance
        self._steps, self._signs = np.full(d + 4, CONSTANTS.initial_step), np.zeros(d + 4)
        self.fit_count = 0

    @property
    def length_scales(self) -> FloatArray:
        return np.exp(self.theta[:-4])

    def fit(self, points: FloatArray, values: FloatArray) -> None:
        """The values must be finite, and not all equal."""
        warped, log_jacobians = _warp_values(values)
        # Far from its points the model predicts the worst value, which keeps the search near good points.
        warped -= warped.max(axis=1, keepdims=True)
        step_count = min(max(60 // len(values), 1), 3) if self.fit_count else CONSTANTS.first_fit_step_count
        for step in range(step_count):
            if step or self.fit_count:
                theta = self.theta + self._signs * self._steps
                self.theta = np.minimum(np.maximum(theta, self._lower), self._upper)
            parts = self._factorize_covariance(points)
            inverse_factor = self.posterior.inverse_factor
            whitened = warped @ inverse_factor.T
            variances = (whitened * whitened).mean(axis=1)
            best_warp = np.argmax(log_jacobians - 0.5 * len(values) * np.log(variances))
            self.y = warped[best_warp] / math.sqrt(variances[best_warp])
            self.posterior.alpha[:] = whitened[best_warp] @ inverse_factor / math.sqrt(variances[best_warp])
            signs = np.sign(self._compute_likelihood_gradient(parts) + self._compute_prior_gradient())
            factors = np.where(signs * self._signs > 0, CONSTANTS.step_growth, CONSTANTS.step_decay)
            self._steps = np.minimum(
                np.maximum(self._steps * factors, CONSTANTS.min_step), CONSTANTS.max_step
            )
            self._signs = signs
        self.fit_count += 1

    def compute_denoised_values(self) -> FloatArray:
        """Return the posterior mean at the fitted points."""
        return self.y - math.exp(self.theta[-1]) * self.posterior.alpha

    def add_pending_points(self, points: FloatArray, min_value: float) -> None:
        """Condition on points at their predicted values, raised to `min_value` (the kriging believer)."""
        covariance = self.posterior.covariance
        means = covariance.evaluate(*covariance.split_point(points)).total @ self.posterior.alpha
        y = np.concatenate([self.y, np.maximum(means, min_value)])
        self._factorize_covariance(np.concatenate([covariance.points, points]))
        self.posterior.alpha[:] = self.posterior.inverse_factor @ y @ self.posterior.inverse_factor

    def _factorize_covariance(self, points: FloatArray) -> Covariances:
        """Set `posterior` except for its `alpha`. Return the covariances among the points."""
        n, scales = len(points), np.exp(self.theta)
        precisions = (
            scales[:-4] * np.where(self._is_categorical, CONSTANTS.categorical_length_factor, 1.0)
        ) ** -2
        covariance = CovarianceFunction(points, precisions, self._is_categorical, scales[-4:-1])
        parts = covariance.evaluate(*covariance.split_point(points))
        K = parts.total
        noise = scales[-1] + CONSTANTS.relative_jitter * K.diagonal().max()
        for _ in range(CONSTANTS.max_jitter_attempts):
            if (root := invert_cholesky_factor((K + noise * np.eye(n)).T)) is not None:
                break
            noise *= CONSTANTS.jitter_growth
        else:  # the covariance is not finite, so the points are treated as independent
            root = np.eye(n)
        self.posterior = Posterior(covariance, root.T, np.empty(n))
        return parts

    def _compute_likelihood_gradient(self, parts: Covariances) -> FloatArray:
        """Differentiate the log marginal likelihood by theta (Rasmussen and Williams, equation 5.9)."""
        covariance, inverse_factor, alpha = self.posterior
        W = 0.5 * (alpha[:, None] * alpha - inverse_factor.T @ inverse_factor)
        weighted_slopes, Z = W * parts.slopes, covariance.points * ~self._is_categorical
        squares = Z * Z
        squared_gaps = 2 * (weighted_slopes.sum(axis=0) @ squares - ((weighted_slopes @ Z) * Z).sum(axis=0))
        if self._is_categorical.any():
            mismatches = covariance.compute_mismatches(covariance.points)
            squared_gaps[self._is_categorical] = np.tensordot(weighted_slopes, mismatches)
        squared_norms, weighted_products = squares.sum(axis=1), W * parts.dot_products
        variance_terms = [
            weighted_products.sum() + squared_norms @ W @ squared_norms,
            np.vdot(W @ squares, squares),
            np.vdot(weighted_products, parts.dot_products),
            W.trace(),
        ]
        return np.concatenate(
            [covariance.precisions * squared_gaps, np.exp(self.theta[-4:]) * variance_terms]
        )

    def _compute_prior_gradient(self) -> FloatArray:
        theta, gradient = self.theta, np.empty(len(self.theta))
        mean = theta[:-4].mean()
        gradient[:-4] = (mean - theta[:-4]) / CONSTANTS.length_deviation**2
        gradient[:-4] -= (mean - self._prior[0]) / CONSTANTS.mean_length_deviation**2 / (len(theta) - 4)
        gradient[-4:] = (self._prior[-4:] - theta[-4:]) / CONSTANTS.variance_deviation**2
        return gradient


def _warp_values(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return rows log(1 + gap / c), from nearly linear to logarithmic, and the log Jacobian of each."""
    gaps = values - values.min()
    gaps = gaps / gaps.max()
    positive_gaps = np.sort(gaps[gaps > 0])
    median, decile = positive_gaps[len(positive_gaps) // 2], positive_gaps[len(positive_gaps) // 10]
    c = np.maximum([1e6, 0.3, median, decile], TINY)[:, None]
    return np.log1p(gaps / c), -np.log(gaps + c).sum(axis=1)


def _compute_log_ei(
    improvement: float, prior_variance: float, explained: float
) -> tuple[float, float, float]:
    """Return the log expected improvement (Ament et al. 2023), and its derivatives by mean and variance."""
    variance = max(prior_variance - explained, 1e-14 * prior_variance)
    sigma = math.sqrt(variance)
    t = improvement / sigma
    if t > -8:
        cdf = 0.5 * math.erfc(-t / math.sqrt(2))
        h = t * cdf + math.exp(-t * t / 2) / math.sqrt(2 * math.pi)
        log_h, log_h_slope = math.log(h), cdf / h
    else:  # the asymptote, where h would cancel and then underflow
        log_h = -t * t / 2 - math.log(math.sqrt(2 * math.pi) * (t * t + 3))
        log_h_slope = -t - 2 * t / (t * t + 3)
    return math.log(sigma) + log_h, -log_h_slope / sigma, (1 - t * log_h_slope) / (2 * variance)


def compute_log_ei(points: FloatArray, posterior: Posterior, incumbent: float) -> FloatArray:
    """Return the logarithm of each point's expected improvement on `incumbent`."""
    covariance, inverse_factor, alpha = posterior
    z, offsets = covariance.split_point(points)
    k = covariance.evaluate(z, offsets).total
    whitened = k @ inverse_factor.T
    columns = incumbent - k @ alpha, covariance.compute_variances(z), np.vecdot(whitened, whitened)
    return np.array([_compute_log_ei(*row)[0] for row in np.transpose(columns).tolist()])


def maximize_acquisition(
    start: FloatArray, lower: FloatArray, upper: FloatArray, posterior: Posterior, incumbent: float
) -> FloatArray:
    """Maximize the expected improvement within a box by projected BFGS. The categories are fixed."""
    covariance, inverse_factor, alpha = posterior
    z, offsets = covariance.split_point(start)
    lower, upper = lower * ~covariance.is_categorical, upper * ~covariance.is_categorical

    def evaluate_point(z: FloatArray, min_score: float) -> tuple[float, FloatArray | None]:
        """Return the score, and the gradient if the score exceeds `min_score`."""
        covariances = covariance.evaluate(z, offsets)
        whitened = inverse_factor.dot(covariances.total)
        score, mean_slope, variance_slope = _compute_log_ei(
            float(incumbent - alpha.dot(covariances.total)),
            float(covariance.compute_variances(z)),
            float(whitened.dot(whitened)),
        )
        if not score > min_score:
            return score, None
        factors = mean_slope * alpha - 2 * variance_slope * whitened.dot(inverse_factor)
        return score, covariance.compute_gradient(z, covariances, factors, variance_slope)

    score, g = evaluate_point(z, -math.inf)
    if g is None:
        return start
    widths, length = upper - lower, 1.0
    H = np.diag(0.1 * widths**2 / math.sqrt(((g * widths) ** 2).sum() + TINY))
    direction = None
    for _ in range(25 + len(z)):
        if direction is None:
            is_free = (z != np.where(g < 0, lower, upper)) & (g != 0)
            direction = H.dot(g * is_free) * is_free
        trial = np.minimum(np.maximum(z + length * direction, lower), upper)
        new_score, new_g = evaluate_point(trial, score)
        if new_g is None:
            length /= 4
            if length < 1e-4:
                break
            continue
        s, z, direction = trial - z, trial, None
        if new_score - score < 1e-4:
            break
        y, g, score, length = (g - new_g) * (s != 0), new_g, new_score, 2 * length
        if (curvature := s.dot(y)) > 0:
            Hy, length = H.dot(y), 1.0
            update = (s / curvature)[:, None] * (0.5 * (1 + y.dot(Hy) / curvature) * s - Hy)
            H += update + update.T
    return np.where(covariance.is_categorical, start, z)
