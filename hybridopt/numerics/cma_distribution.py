"""The search distribution of active CMA-ES. Symbols and equation numbers follow Hansen's tutorial (2016).

Deviations from the tutorial, all as in pycma: c_sigma has + 3 in its denominator where (55) has + 5, c_mu has
an additional 0.25, and sigma grows by at most a factor of e per generation.

Extensions: the samples are mirrored pairs along orthogonal directions (Wang, Emmerich and Bäck 2019), and the
scales of the axes adapt faster than the correlations (after Akimoto and Hansen 2020).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hybridopt._utils.jit import compute_exp, compute_log, count_true, defer_compilation, sliced_range
from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.linear_algebra import (
    compute_gram_matrix,
    compute_squared_norms,
    decompose_symmetric,
    dot,
    factorize_in_place,
    matmul,
    matmul_transposed,
    matvec,
    scale_rows,
    vecmat,
    whiten_columns,
)
from hybridopt.numerics.reductions import compute_sum, select_smallest


@dataclass(frozen=True)
class CmaConstants:
    """Fitted on generated problems. The tutorial's values are in parentheses."""

    rank_one_factor: float = 1.5  # on c_1 (1)
    rank_mu_factor: float = 1.2  # on c_mu (1)
    damping_factor: float = 1.3  # on d_sigma (1)
    diagonal_factor: float = 1.0  # on the learning rate of the axes' scales (0)


CONSTANTS = CmaConstants()
MIN_RELATIVE_VARIANCE = 1e-16
MAX_LOG_SCALE_STEP = 0.5


def compute_default_population_size(d: int) -> int:
    return 4 + int(3 * math.log(d))  # (48)


def compute_interquartile_range(values: FloatArray) -> float:
    """Return a positive estimate from the order statistics of the finite values."""
    finite_count = 0
    for i in sliced_range(values.size):
        finite_count += count_true(values[i] < np.inf)
    if finite_count == 0:
        return TINY
    order = select_smallest(values, finite_count)
    return values[order[3 * finite_count // 4]] - values[order[finite_count // 4]] + TINY


def compute_scale_factors(curvatures: FloatArray, power: float) -> FloatArray:
    """Return the positive `curvatures` to this power, scaled to a product of 1."""
    d = curvatures.size
    factors = np.empty(d)
    for i in sliced_range(d):
        factors[i] = compute_log(curvatures[i])
    mean = compute_sum(factors) / d
    for i in sliced_range(d):
        factors[i] = compute_exp((factors[i] - mean) * power)
    return factors


def compute_hessian_map(
    root: FloatArray, whitening: FloatArray, curvatures: FloatArray, eigenvectors: FloatArray, rate: float
) -> FloatArray:
    """Return the M for which M C M^T is closer by the fraction `rate` to the inverse of a Hessian.

    The Hessian is given in the coordinates x @ whitening, and `root` is the inverse of `whitening`.
    """
    factors = compute_scale_factors(curvatures, -0.5 * rate)
    scaling = matmul_transposed(scale_rows(eigenvectors.T, factors), eigenvectors.T)
    return matmul_transposed(root, matmul(whitening, scaling).T)


class LearningRates(NamedTuple):
    mu: int
    mu_eff: float
    c_1: float
    c_mu: float
    c_c: float
    c_sigma: float
    d_sigma: float
    decay: float  # of C
    diagonal_ratio: float  # of the learning rate of the axes' scales to c_mu


class CmaDistribution:
    def __init__(
        self, mean: FloatArray, sigma: float, C: FloatArray, population_size: int | None = None
    ) -> None:
        self.mean, self.sigma, self.C = mean.copy(), float(sigma), C.copy()
        self.d = mean.size
        self.p_sigma, self.p_c = np.zeros(self.d), np.zeros(self.d)
        self.generation = 0
        self.set_population_size(population_size or compute_default_population_size(self.d))
        self._decompose_covariance()

    def set_population_size(self, size: int) -> None:
        """Also set the weights and learning rates that follow from it, (49) to (58)."""
        self.population_size, d = size, self.d
        w = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))
        positive, negative = w[w > 0], w[w < 0]
        mu_eff = float(positive.sum() ** 2 / (positive @ positive))
        c_1 = CONSTANTS.rank_one_factor * 2 / ((d + 1.3) ** 2 + mu_eff)
        effective_rank = 0.25 + mu_eff + 1 / mu_eff - 2
        c_mu = min(1 - c_1, CONSTANTS.rank_mu_factor * 2 * effective_rank / ((d + 2) ** 2 + mu_eff))
        c_diagonal = CONSTANTS.diagonal_factor * min(0.5, effective_rank / (2 * (d + 2) ** 0.75 + mu_eff))
        c_c = (4 + mu_eff / d) / (d + 4 + 2 * mu_eff / d)
        c_sigma = (mu_eff + 2) / (d + mu_eff + 3)
        d_sigma = CONSTANTS.damping_factor * (1 + 2 * max(0, math.sqrt((mu_eff - 1) / (d + 1)) - 1) + c_sigma)
        alpha = min(
            1 + c_1 / c_mu,
            1 + 2 * float(negative.sum() ** 2 / (negative @ negative)) / (mu_eff + 2),
            (1 - c_1 - c_mu) / (d * c_mu),
        )
        self.weights = np.where(w > 0, w / positive.sum(), w * alpha / -negative.sum())
        decay = 1 - c_1 - c_mu * float(self.weights.sum())
        self.rates = LearningRates(
            positive.size, mu_eff, c_1, c_mu, c_c, c_sigma, d_sigma, decay, c_diagonal / c_mu
        )
        self._decomposition_interval = 1 + int(0.3 / (d * (c_1 + c_mu)))  # generations

    @property
    def standard_deviations(self) -> FloatArray:
        """Along each axis."""
        return self.sigma * np.sqrt(self.C.diagonal())

    @property
    def max_standard_deviation(self) -> float:
        return float(self.sigma * np.sqrt(max(self.C.diagonal().tolist())))

    def sample_population(self, rng: np.random.Generator) -> FloatArray:
        z = rng.standard_normal(((self.population_size + 1) // 2, self.d))
        return _transform_samples(z, self.mean, self.sigma, self.root)[: self.population_size]

    def whiten_points(self, points: FloatArray) -> FloatArray:
        return (points - self.mean).dot(self.inverse_root) / self.sigma

    def clip_injected_point(self, point: FloatArray) -> FloatArray:
        """Limit a point's Mahalanobis distance to that of a typical sample (Hansen 2011)."""
        return _clip_distance(point, self.mean, self.sigma, self.inverse_root)

    def sort_samples(self, samples: FloatArray, scores: FloatArray) -> FloatArray:
        """Sort by the scores of the projections into the unit cube, plus a quadratic penalty outside it."""
        return _sort_samples(samples, scores, self.sigma, self.C)

    def update(self, sorted_samples: FloatArray, linear_map: FloatArray | None = None) -> None:
        """Adapt to the points of a generation, best first. Then transform C by any `linear_map`."""
        self.generation += 1
        path_length = math.sqrt(1 - (1 - self.rates.c_sigma) ** (2 * self.generation))
        self.mean, self.sigma = _update_parameters(
            sorted_samples,
            self.mean,
            self.sigma,
            self.p_sigma,
            self.p_c,
            self.C,
            self.B,
            self.inverse_root,
            self.weights,
            self.rates,
            path_length,
        )
        if linear_map is not None:
            self.transform_covariance(linear_map)
        elif self.generation % self._decomposition_interval == 0:
            self._decompose_covariance()

    def transform_covariance(self, linear_map: FloatArray) -> None:
        self.C = matmul(matmul(linear_map, self.C), linear_map.T)
        self._decompose_covariance()

    def enforce_min_deviations(self, min_deviations: FloatArray) -> None:
        deficits = (min_deviations / self.sigma) ** 2 - self.C.diagonal()
        if deficits.max() > 0:
            self.C[np.diag_indices(self.d)] += deficits.clip(min=0.0)
            self._decompose_covariance()

    def _decompose_covariance(self) -> None:
        if not (factors := _factorize_covariance(self.C)):  # C has overflowed or underflowed, so reset it
            self.C, self.p_c = np.eye(self.d), np.zeros(self.d)
            factors = np.eye(self.d), np.ones(self.d), np.eye(self.d), np.eye(self.d)
        self.B, self.D, self.root, self.inverse_root = factors


@defer_compilation()
def _sort_samples(samples: FloatArray, scores: FloatArray, sigma: float, C: FloatArray) -> FloatArray:
    (n, d), outside_count = samples.shape, 0
    excess, variances = np.empty((n, d)), C.ravel()[:: d + 1]
    for i in sliced_range(n):
        for j in sliced_range(d):
            excess[i, j] = samples[i, j] - np.minimum(np.maximum(samples[i, j], 0.0), 1.0)
            outside_count += count_true(excess[i, j] != 0)
    if outside_count:
        for i in sliced_range(n):
            for j in sliced_range(d):
                excess[i, j] /= sigma * np.sqrt(variances[j])
        weight = compute_interquartile_range(scores) * 0.5 / math.sqrt(d)
        scores = scores + weight * compute_squared_norms(excess)
    return samples[select_smallest(scores, n)]


@defer_compilation()
def _transform_samples(z: FloatArray, mean: FloatArray, sigma: float, root: FloatArray) -> FloatArray:
    """Return the points along the orthogonalized rows of z, and then their mirror images."""
    n, d = z.shape
    steps, samples = matmul(_orthogonalize_rows(z), root), np.empty((2 * n, d))
    forward_samples, backward_samples = samples[:n], samples[n:]
    for i in sliced_range(n):
        for j in sliced_range(d):
            forward_samples[i, j] = mean[j] + steps[i, j] * sigma
            backward_samples[i, j] = mean[j] - steps[i, j] * sigma
    return samples


def _orthogonalize_rows(z: FloatArray) -> FloatArray:
    """Apply Gram-Schmidt to each block of d rows, and keep their lengths. Gaussian rows stay Gaussian."""
    (n, d), rows = z.shape, z.copy()
    for start in range(0, n - 1, d):
        block = z[start : start + d]
        U = compute_gram_matrix(block)
        if factorize_in_place(U):
            lengths = np.sqrt(compute_squared_norms(block))
            rows[start : start + d] = scale_rows(whiten_columns(U, block), lengths)
    return rows


@defer_compilation()
def _clip_distance(point: FloatArray, mean: FloatArray, sigma: float, inverse_root: FloatArray) -> FloatArray:
    d, step = mean.size, point - mean
    z, limit = vecmat(step, inverse_root), math.sqrt(d) + 2 * d / (d + 2)
    factor = limit / max(limit, np.sqrt(dot(z, z)) / sigma)
    for i in sliced_range(d):
        step[i] = mean[i] + step[i] * factor
    return step


def compute_offsets(points: FloatArray, mean: FloatArray, sigma: float) -> FloatArray:
    """Return the rows' offsets from the mean, in units of sigma."""
    offsets = np.empty(points.shape)
    for i in sliced_range(len(points)):
        for j in sliced_range(mean.size):
            offsets[i, j] = (points[i, j] - mean[j]) / sigma
    return offsets


@defer_compilation()
def _update_parameters(
    sorted_samples: FloatArray,
    mean: FloatArray,
    sigma: float,
    p_sigma: FloatArray,
    p_c: FloatArray,
    C: FloatArray,
    B: FloatArray,
    inverse_root: FloatArray,
    weights: FloatArray,
    rates: LearningRates,
    path_length: float,
) -> tuple[FloatArray, float]:
    """Update the paths and C in place. Return the new mean and sigma.

    `path_length` is the expected length of p_sigma, relative to that after many generations.
    """
    d, (mu, mu_eff, c_1, c_mu, c_c, c_sigma, d_sigma, decay, diagonal_ratio) = mean.size, rates
    y = compute_offsets(sorted_samples, mean, sigma)
    y_w, new_mean = vecmat(weights[:mu], y[:mu]), np.empty(d)
    z_w = matvec(B, vecmat(y_w, inverse_root))
    for i in sliced_range(d):
        new_mean[i] = mean[i] + sigma * y_w[i]  # (42)
        p_sigma[i] = (1 - c_sigma) * p_sigma[i] + math.sqrt(c_sigma * (2 - c_sigma) * mu_eff) * z_w[i]  # (43)
    expected_norm = math.sqrt(d) * (1 - 1 / (4 * d) + 1 / (21 * d * d))
    norm_ratio = np.sqrt(dot(p_sigma, p_sigma)) / expected_norm
    h_sigma = 1.0 if norm_ratio / path_length < 1.4 + 2 / (d + 1) else 0.0
    for i in sliced_range(d):
        p_c[i] = (1 - c_c) * p_c[i] + h_sigma * math.sqrt(c_c * (2 - c_c) * mu_eff) * y_w[i]  # (45)
    w, z = c_mu * weights, matmul(y, inverse_root)
    squares, weight_sum = compute_squared_norms(z[mu:]), compute_sum(w)
    negative_weights = w[mu:]
    for i in sliced_range(squares.size):
        negative_weights[i] *= d / (squares[i] + 1e-9)  # (46)
    # The natural gradient by the logarithms of the scales, on the diagonal of their Fisher information.
    scales, precisions = vecmat(w, y * matmul(z, inverse_root.T)), compute_squared_norms(inverse_root)
    variances = C.ravel()[:: d + 1]
    for i in sliced_range(d):
        step = diagonal_ratio * (scales[i] - weight_sum) / (1 + variances[i] * precisions[i])
        scales[i] = compute_exp(np.minimum(np.maximum(step, -MAX_LOG_SCALE_STEP), MAX_LOG_SCALE_STEP))
    path, scaling = p_c.reshape((1, d)), matmul_transposed(scales.reshape((1, d)), scales.reshape((1, d)))
    rank_one, rank_mu = matmul_transposed(path, path), matmul_transposed(scale_rows(y, w), y)
    decay += (1 - h_sigma) * c_1 * c_c * (2 - c_c)
    for i in sliced_range(d):
        for j in sliced_range(d):
            C[i, j] = decay * C[i, j] + c_1 * rank_one[i, j] + rank_mu[i, j]  # (47)
            C[i, j] *= scaling[i, j]
    return new_mean, float(sigma * math.exp(min(1.0, c_sigma / d_sigma * (norm_ratio - 1))))  # (44)


@defer_compilation()
def _factorize_covariance(C: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray] | None:
    """Return B, D, the root of C and its inverse. Return None unless C is finite and not 0."""
    decomposition = decompose_symmetric(C)
    if decomposition is None:
        return None
    variances, eigenvectors = decomposition
    if variances[-1] <= 0:
        return None
    d, B = variances.size, eigenvectors.copy()
    D, inverse_root = np.empty(d), np.empty((d, d))
    for i in sliced_range(d):
        D[i] = np.sqrt(np.maximum(variances[i], MIN_RELATIVE_VARIANCE * variances[-1]))
    for i in sliced_range(d):
        for j in sliced_range(d):
            inverse_root[i, j] = B[i, j] / D[j]
    return B, D, scale_rows(eigenvectors.T, D), inverse_root
