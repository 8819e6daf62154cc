"""A response surface (Box and Wilson 1951): a quadratic fit that averages out oscillations and noise."""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.cma_distribution import CmaDistribution, compute_hessian_map
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.quadratic_model import (
    build_design_matrix,
    build_hessian,
    count_terms,
    fit_coefficients,
)
from hybridopt.portfolio.context import Search


@dataclass(frozen=True)
class ResponseSurfaceConstants:
    """Empirical values."""

    max_matrix_size: int = 5_000_000  # entries of the design matrix
    points_per_term: float = 1.3  # in a batch
    batch_fraction: float = 0.25  # of the fitted points
    inclusion_threshold: float = 1.5  # standard deviations of a sample's squared whitened norm
    failure_step_size_factor: float = 0.5
    min_relative_curvature: float = 0.05
    max_axis_ratio: float = 1e5
    hessian_adaptation_rate: float = 0.6
    # The target signal-to-noise ratio decays by this power of the fitted points over the reference count.
    signal_decay_exponent: float = 0.4
    reference_count_per_dimension: int = 50
    step_size_exponent: float = 0.15
    min_step_size_factor: float = 0.4
    max_step_size_factor: float = 1.2
    max_standard_deviation: float = 0.3


CONSTANTS = ResponseSurfaceConstants()


class ResponseSurface:
    """Moves a distribution to the minimum of the fit, and adapts its step size to the residual variance.

    `target_signal_to_noise` is the target for the variance that the curvature explains over the residual
    variance. A lower target gives a more local model, which is less biased but needs more points.
    """

    def __init__(self, distribution: CmaDistribution, target_signal_to_noise: float) -> None:
        self.distribution, self._target_signal_to_noise = distribution, target_signal_to_noise
        self.term_count = count_terms(distribution.d)
        self.capacity = max(CONSTANTS.max_matrix_size // self.term_count, 3 * self.term_count)
        self.points, self.values = np.empty((0, distribution.d)), np.empty(0)
        self.fitted_count = 0  # points in the latest fit
        self.standard_error = 1.0  # of the mean, in whitened coordinates

    @property
    def batch_size(self) -> int:
        """The number of points for the next iteration."""
        min_size = CONSTANTS.points_per_term * self.term_count + 6
        return int(max(min_size, CONSTANTS.batch_fraction * self.fitted_count))

    def sample_points(self, rng: np.random.Generator, count: int, scale: float = 1.0) -> FloatArray:
        distribution = self.distribution
        steps = rng.standard_normal((count, distribution.d)) @ distribution.root
        return (distribution.mean + steps * (scale * distribution.sigma)).clip(0.0, 1.0)

    def run_iteration(self, rng: np.random.Generator, point_count: int) -> Search[None]:
        """Evaluate more points, and fit to them and to the earlier points within the distribution."""
        distribution, d = self.distribution, self.distribution.d
        points = self.sample_points(rng, point_count)
        values = yield points
        is_finite = values < np.inf
        self.points = np.concatenate([self.points, points[is_finite]])[-self.capacity :]
        self.values = np.append(self.values, values[is_finite])[-self.capacity :]
        z = distribution.whiten_points(self.points)
        is_included = np.einsum("ij,ij->i", z, z) < d + CONSTANTS.inclusion_threshold * math.sqrt(2 * d)
        is_included[is_included.size - is_finite.sum() :] = True
        y = self.values[is_included]
        self.fitted_count = y.size
        if y.size > self.term_count + 2 and y.max() > y.min():
            A = build_design_matrix(z[is_included], self.term_count)
            self._update_distribution(A, (y - y.min()) / np.ptp(y))
        else:  # mostly failed points, or a plateau
            distribution.mean = self.points[self.values.argmin()] if self.values.size else distribution.mean
            distribution.sigma *= CONSTANTS.failure_step_size_factor

    def _update_distribution(self, A: FloatArray, y: FloatArray) -> None:
        distribution, d, n = self.distribution, self.distribution.d, y.size
        if (solution := fit_coefficients(np.vstack([A, y]), self.term_count)) is None:
            distribution.sigma *= CONSTANTS.failure_step_size_factor
            return
        coefficients = solution[:, 0]
        residual_variance = np.sum((coefficients @ A - y) ** 2) / (n - self.term_count) + 1e-30
        curvatures, eigenvectors = np.linalg.eigh(build_hessian(coefficients, d))
        # Noise disperses the eigenvalues by about `error`. Shrink them to their mean, and keep them above it.
        error = math.sqrt(residual_variance * (d + 1) / n)
        mean_curvature = max(curvatures.mean(), error / math.sqrt(d))
        shrinkage_factor = max(0.0, 1 - error**2 / (curvatures.var() + TINY))
        curvatures = mean_curvature + shrinkage_factor * (curvatures - curvatures.mean())
        curvatures = np.maximum(curvatures, max(CONSTANTS.min_relative_curvature * mean_curvature, error))
        step = eigenvectors @ (-(coefficients[1 : d + 1] @ eigenvectors) / curvatures)
        step_length = math.sqrt(step @ step / d)
        step = step / max(step_length, 1.0) @ distribution.root * distribution.sigma
        distribution.mean = (distribution.mean + step).clip(0.0, 1.0)
        self.standard_error = math.sqrt(residual_variance / n) / mean_curvature
        if distribution.D[-1] < CONSTANTS.max_axis_ratio * distribution.D[0]:
            rate = CONSTANTS.hessian_adaptation_rate
            distribution.transform_covariance(
                compute_hessian_map(
                    distribution.root, distribution.inverse_root, curvatures, eigenvectors, rate
                )
            )
        if step_length < 1:
            relative_count = n / (CONSTANTS.reference_count_per_dimension * d)
            target = self._target_signal_to_noise * relative_count**-CONSTANTS.signal_decay_exponent
            factor = (
                target * residual_variance / (mean_curvature**2 * d / 2)
            ) ** CONSTANTS.step_size_exponent
            distribution.sigma *= min(
                max(factor, CONSTANTS.min_step_size_factor), CONSTANTS.max_step_size_factor
            )
        distribution.sigma *= min(1.0, CONSTANTS.max_standard_deviation / distribution.max_standard_deviation)
