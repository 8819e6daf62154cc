import numpy as np
import pytest

from hybridopt.numerics.trend_model import fit_trend_model

POINTS, MINIMIZER = np.random.default_rng(0).normal(size=(30, 3)), np.array([0.5, -1.0, 2.0])
FULL_HESSIAN = np.array([[2.0, 0.5, 0.0], [0.5, 1.0, -0.3], [0.0, -0.3, 1.5]])


@pytest.mark.parametrize(
    ("hessian", "point_count"), [(np.eye(3), 7), (np.diag([1.0, 4.0, 9.0]), 9), (FULL_HESSIAN, 12)]
)
def test_minimizer_is_found_from_two_spare_points(hessian, point_count):
    offsets = POINTS[:point_count] - MINIMIZER
    model = fit_trend_model(POINTS[:point_count], 7 + (offsets @ hessian * offsets).sum(axis=1))

    assert model.error < 1e-15
    assert model.compute_newton_step() == pytest.approx(MINIMIZER)


def test_random_values_have_error_of_their_variance():
    assert fit_trend_model(POINTS, np.random.default_rng(1).normal(size=30)).error > 0.8


@pytest.mark.parametrize(
    ("points", "values"),
    [(POINTS[:6], POINTS[:6, 0]), (POINTS, np.ones(30)), (POINTS * [1, 1, 0], POINTS[:, 0])],
    ids=["too-few", "constant", "coplanar"],
)
def test_undetermined_fit_gives_no_model(points, values):
    assert fit_trend_model(points, values) is None
