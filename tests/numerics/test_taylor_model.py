import numpy as np
import pytest

from hybridopt.numerics.model_subproblem import minimize_model
from hybridopt.numerics.taylor_model import TaylorModel, fit_taylor_model

GRADIENT, HESSIAN = np.array([1.0, -2.0]), np.array([[4.0, 1.0], [1.0, 2.0]])


def fit_quadratic(starts, ends, axis_scales=(1.0, 1.0)):
    def evaluate_points(points):
        return points @ GRADIENT + np.sum(points @ HESSIAN * points, axis=1) / 2

    changes = (evaluate_points(ends) - evaluate_points(starts))[:, None]
    return fit_taylor_model(starts, ends, changes, 1e-15, np.ones(1), np.array(axis_scales))


@pytest.mark.parametrize("axis_scales", [(1.0, 1.0), (0.2, 5.0)])
def test_quadratic_is_recovered_from_long_and_short_secants(axis_scales):
    starts = np.random.default_rng(0).uniform(-0.1, 0.1, (9, 2))
    ends = np.vstack([np.zeros((6, 2)), starts[6:] + 1e-7 * np.array([[1, 0], [0, 1], [1, 1]])])
    model = fit_quadratic(starts, ends, axis_scales)
    assert model.J[0] == pytest.approx(GRADIENT, abs=1e-5)
    assert model.H[0] == pytest.approx(HESSIAN, abs=1e-3)


def test_gradient_is_uncertain_only_where_no_difference_is_at_the_center():
    starts = np.array([[0.0, 0.0], [0.1, 0.1]])
    deviations = np.sqrt(fit_quadratic(starts, starts + 1e-7 * np.eye(2)).covariance.diagonal())
    assert deviations[0] < 1e-6 and deviations[1] > 0.05


def test_too_few_secants_give_no_model():
    assert fit_quadratic(np.zeros((1, 2)), np.ones((1, 2))) is None


@pytest.mark.parametrize(("radius", "expected"), [(1.0, [-0.1, -0.1]), (0.01, [-0.01, -0.01])])
def test_step_ends_on_the_curved_constraint_or_approaches_it(radius, expected):
    """Maximize x + y in the disc of radius √2 around (-1.1, -1.1)."""
    J, H = np.array([[-1.0, -1.0], [2.2, 2.2]]), np.array([np.zeros((2, 2)), 2 * np.eye(2)])
    model, box = TaylorModel(J, H, np.zeros((2, 2)), np.zeros((2, 2))), np.full(2, radius)
    step = minimize_model(model, np.array([0.42]), -box, box, np.zeros(1))
    assert step.p == pytest.approx(expected, abs=1e-6) and step.is_restoring == (radius < 0.1)
