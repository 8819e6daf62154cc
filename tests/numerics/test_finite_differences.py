"""Finite-difference Jacobians, against an analytic one."""

import numpy as np
import pytest

from hybridopt.numerics.finite_differences import estimate_jacobian

POINT = np.array([0.3, 0.6])
JACOBIAN = np.array([[2 * np.exp(0.6), 3 * np.cos(1.8)], [0.6**3, 3 * 0.3 * 0.6**2]])


pytestmark = pytest.mark.filterwarnings("ignore:invalid value")  # the engine disables these warnings


def evaluate_vector(x):
    return np.array([np.exp(2 * x[0]) + np.sin(3 * x[1]), x[0] * x[1] ** 3])


def compute_jacobian(step, use_central_differences, fun=evaluate_vector, lower=0.0):
    """Return the estimate and the number of evaluations."""

    def evaluate_points(points):
        points = points.clip(lower, 1.0)
        yield len(points)
        return points, np.array([fun(x) for x in points])

    evaluation_count = 0
    search = estimate_jacobian(
        evaluate_points,
        POINT,
        evaluate_vector(POINT),
        np.arange(2),
        np.full(2, step),
        use_central_differences,
    )
    try:
        while True:
            evaluation_count += next(search)
    except StopIteration as stop:
        return stop.value.J, evaluation_count


@pytest.mark.parametrize(("use_central_differences", "order"), [(False, 1), (True, 2)])
def test_error_has_expected_order(use_central_differences, order):
    (coarse, evaluation_count), (fine, _) = (
        compute_jacobian(h, use_central_differences) for h in (1e-3, 1e-4)
    )
    assert np.abs(coarse - JACOBIAN).max() / np.abs(fine - JACOBIAN).max() == pytest.approx(
        10**order, rel=0.01
    )
    assert evaluation_count == 2 * order


def test_central_difference_keeps_second_order_at_bound():
    np.testing.assert_allclose(compute_jacobian(1e-4, True, lower=POINT - 3e-5)[0], JACOBIAN, atol=1e-7)


def test_failed_side_is_replaced_by_opposite_side():
    J, evaluation_count = compute_jacobian(
        1e-7, False, lambda x: evaluate_vector(x) + (np.inf if x[0] > 0.3 else 0)
    )
    np.testing.assert_allclose(J, JACOBIAN, atol=1e-5)
    assert evaluation_count == 3
