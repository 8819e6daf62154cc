import numpy as np
import pytest

from hybridopt.numerics.smoothing_model import BLOCK_SIZE, _compute_inverse_trace, fit_smoothing_model

GRADIENT, HESSIAN = (
    np.array([0.3, -0.2, 0.1]),
    np.array([[2.0, 0.5, 0.0], [0.5, 1.0, -0.3], [0.0, -0.3, 1.5]]),
)
POINTS = np.random.default_rng(0).normal(size=(40, 3)) / 2
HEIGHTS = POINTS @ GRADIENT + ((POINTS @ HESSIAN) * POINTS).sum(axis=1) / 2
RIPPLES = 0.1 * np.random.default_rng(1).normal(size=40)


def test_quadratic_is_recovered():
    model, step = fit_smoothing_model(POINTS, HEIGHTS, 1e-8), np.array([0.2, 0.4, -0.1])

    np.testing.assert_allclose(model.g, GRADIENT, atol=0.01)
    np.testing.assert_allclose(model.H, HESSIAN, atol=0.03)
    assert model.predict_height(step) == pytest.approx(step @ GRADIENT + step @ HESSIAN @ step / 2, abs=0.005)


def test_nugget_removes_most_of_ripples():
    model = fit_smoothing_model(POINTS, HEIGHTS + RIPPLES, 0.05)
    assert np.std(model.fitted_heights - HEIGHTS) < 0.6 * RIPPLES.std()


def test_nugget_grows_only_with_ripples():
    assert fit_smoothing_model(POINTS, HEIGHTS, 0.001).nugget_factor < 1
    assert fit_smoothing_model(POINTS, HEIGHTS + RIPPLES, 0.001).nugget_factor > 1


def test_unsampled_axis_is_uncertain_direction():
    points = POINTS * [1.0, 1e-4, 1.0]
    model = fit_smoothing_model(points, np.square(points).sum(axis=1), 1e-4)

    assert abs(model.uncertain_direction[1]) == pytest.approx(1.0, abs=1e-3)
    assert model.gradient_deviation > 100 * fit_smoothing_model(POINTS, HEIGHTS, 1e-4).gradient_deviation


def test_likelihood_prefers_coordinates_in_which_heights_are_quadratic():
    warped_model = fit_smoothing_model(np.sinh(2 * POINTS) / 2, HEIGHTS, 1e-5)
    model = fit_smoothing_model(POINTS, HEIGHTS, 1e-5)
    assert model.compute_log_likelihood() > warped_model.compute_log_likelihood() + 10


def test_inverse_trace_over_several_blocks_matches_dense_inverse():
    rng, n = np.random.default_rng(0), 2 * BLOCK_SIZE + 5
    K, weights = np.cov(rng.normal(size=(n, 2 * n))), rng.random(n)
    trace = _compute_inverse_trace(np.linalg.cholesky(K).T.copy(), weights)
    assert trace == pytest.approx(weights @ np.linalg.inv(K).diagonal())


def test_constant_heights_give_no_model():
    assert fit_smoothing_model(POINTS, np.zeros(40), 1e-3) is None
