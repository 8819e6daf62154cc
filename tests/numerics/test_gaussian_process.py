"""The Gaussian process, against the textbook formulas on scikit-learn's kernel."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal, norm
from sklearn.gaussian_process.kernels import Matern

from hybridopt.numerics.gaussian_process import (
    CONSTANT_KERNEL_VARIANCE,
    GaussianProcess,
    compute_log_ei,
    maximize_acquisition,
)

POINTS = np.random.default_rng(0).uniform(-0.5, 0.5, (15, 3))


@pytest.fixture
def model():
    model = GaussianProcess(np.zeros(3, dtype=bool), is_noisy=True)
    model.fit(POINTS, np.sin(9 * POINTS).sum(axis=1))
    return model


def compute_covariance(theta, A, B):
    squares = np.outer((A**2).sum(axis=1), (B**2).sum(axis=1))
    trend = np.tensordot(np.exp(theta[3:6]), [A @ B.T + squares, A**2 @ B.T**2, (A @ B.T) ** 2], axes=1)
    return CONSTANT_KERNEL_VARIANCE + Matern(np.exp(theta[:3]), nu=2.5)(A, B) + trend


def compute_data_covariance(theta):
    return compute_covariance(theta, POINTS, POINTS) + np.exp(theta[-1]) * np.eye(len(POINTS))


def test_expected_improvement_matches_textbook_formula(model):
    points = np.random.default_rng(1).uniform(-0.5, 0.5, (20, 3))
    K, k = compute_data_covariance(model.theta), compute_covariance(model.theta, POINTS, points)
    improvement = model.y.min() - k.T @ np.linalg.solve(K, model.y)
    sigma = np.sqrt(np.diag(compute_covariance(model.theta, points, points) - k.T @ np.linalg.solve(K, k)))
    expected = improvement * norm.cdf(improvement / sigma) + sigma * norm.pdf(improvement / sigma)
    assert compute_log_ei(points, model.posterior, model.y.min()) == pytest.approx(np.log(expected), rel=1e-3)


def test_denoised_values_are_posterior_means(model):
    weights = np.linalg.solve(compute_data_covariance(model.theta), model.y)
    expected = compute_covariance(model.theta, POINTS, POINTS) @ weights
    assert model.compute_denoised_values() == pytest.approx(expected, abs=1e-6)


def test_likelihood_gradient_matches_finite_differences(model):
    def compute_log_likelihood(theta):
        return multivariate_normal(cov=compute_data_covariance(theta)).logpdf(model.y)

    alpha = model.posterior.alpha
    parts = model._factorize_covariance(POINTS)
    model.posterior.alpha[:] = alpha
    expected = approx_fprime(model.theta, compute_log_likelihood, 1e-6)
    assert model._compute_likelihood_gradient(parts) == pytest.approx(expected, abs=1e-4)


def test_acquisition_maximizer_is_stationary(model):
    def compute_score(z):
        return compute_log_ei(z[None], model.posterior, model.y.min())[0]

    start, limits = np.full(3, 0.1), np.full(3, 2.0)
    maximizer = maximize_acquisition(start, -limits, limits, model.posterior, model.y.min())
    initial_slope = np.abs(approx_fprime(start, compute_score)).max()
    assert compute_score(maximizer) > compute_score(start)
    assert np.abs(approx_fprime(maximizer, compute_score)).max() < 0.05 * initial_slope


def test_fit_returns_if_factorization_keeps_failing(model, monkeypatch):
    attempts = []

    def fail_to_factorize(matrix):
        attempts.append(matrix)
        assert len(attempts) < 1000

    monkeypatch.setattr("hybridopt.numerics.gaussian_process.invert_cholesky_factor", fail_to_factorize)
    model.fit(POINTS, POINTS.sum(axis=1))
    assert attempts and np.array_equal(model.posterior.inverse_factor, np.eye(len(POINTS)))


def test_likelihood_gradient_covers_categorical_axes():
    points = np.column_stack([POINTS[:, :2], np.arange(len(POINTS)) % 3])
    model = GaussianProcess(np.array([False, False, True]), is_noisy=True)
    model.fit(points, np.sin(9 * points).sum(axis=1))
    theta, alpha = model.theta, model.posterior.alpha

    def compute_log_likelihood(theta):
        model.theta = theta
        K = model._factorize_covariance(points).total + np.exp(theta[-1]) * np.eye(len(points))
        return multivariate_normal(cov=K).logpdf(model.y)

    expected = approx_fprime(theta, compute_log_likelihood, 1e-6)
    model.theta = theta
    parts = model._factorize_covariance(points)
    model.posterior.alpha[:] = alpha
    assert model._compute_likelihood_gradient(parts) == pytest.approx(expected, abs=1e-4)
