import numpy as np
import pytest

from hybridopt import minimize, minimize_residuals

SOLUTION = np.array([1.3, -0.7, 2.1])
MIXING = np.array([[1.0, 0.4, 0.0], [0.2, 1.0, -0.5], [0.3, 0.0, 1.0]])


def compute_distance(x):
    return float(np.sum((MIXING @ (x - SOLUTION)) ** 2))


SATURATING_FUNCTIONS = {
    "gaussian": lambda x: 1 - np.exp(-compute_distance(x) / 4),
    "overflow": lambda x: np.expm1(min(compute_distance(x), 700.0)),
    "failure": lambda x: compute_distance(x) if np.abs(x).max() < 8 else np.nan,
}


@pytest.mark.parametrize("budget", [None, 1500])
@pytest.mark.parametrize("bounds", [(-1e3, 1e3), (-1e6, 3e6)])
@pytest.mark.parametrize("name", SATURATING_FUNCTIONS)
def test_solution_near_one_is_found_within_generous_bounds(name, bounds, budget):
    result = minimize(SATURATING_FUNCTIONS[name], [bounds] * 3, budget, target=1e-8, rng=0)
    np.testing.assert_allclose(result.x, SOLUTION, atol=1e-3)


@pytest.mark.filterwarnings("ignore:overflow")
def test_logistic_curve_is_fitted_within_generous_bounds():
    t = np.linspace(-3, 3, 30)

    def predict_fraction(p):
        return 1 / (1 + np.exp(p[0] + p[1] * t + p[2] * t * t))

    result = minimize_residuals(
        lambda p: predict_fraction(p) - predict_fraction(SOLUTION / 3), [(-1e6, 1e6)] * 3, rng=0
    )
    np.testing.assert_allclose(result.x, SOLUTION / 3, rtol=1e-6)


def test_better_minimum_far_from_zero_is_still_found():
    def evaluate_two_wells(x):
        return -np.exp(-compute_distance(x)) - 2 * max(1 - np.sum((x - 600) ** 2) / 400**2, 0)

    assert minimize(evaluate_two_wells, [(-1e3, 1e3)] * 3, 3000, target=-1.999, rng=0).success
