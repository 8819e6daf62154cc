import numpy as np
import pytest
from scipy import optimize

from hybridopt.scipy import minimize

LOCAL = {"local": True}


def test_quadratic_constraints_need_fewer_calls_than_slsqp():
    """Problem 43 of Hock and Schittkowski (1981)."""
    weights = np.array([[1, 1, 1, 1], [1, 2, 1, 2], [2, 1, 1, 0]])
    slopes = np.array([[1, -1, 1, -1], [-1, 0, 0, -1], [2, -1, 0, -1]])
    constraints = {"type": "ineq", "fun": lambda x: [8, 10, 5] - weights @ x**2 - slopes @ x}

    def evaluate_cost(x):
        return x**2 @ [1, 1, 2, 1] + x @ [-5, -5, -21, 7]

    result = minimize(evaluate_cost, np.zeros(4), constraints=constraints, options=LOCAL)
    assert result.x == pytest.approx([0, 1, 2, -1], abs=1e-6)
    assert result.nfev < 0.8 * optimize.minimize(evaluate_cost, np.zeros(4), constraints=constraints).nfev


def test_curved_valley_needs_fewer_calls_than_bfgs():
    result = minimize(optimize.rosen, [-1.2, 1.0], options=LOCAL)
    assert result.fun < 1e-12 and result.nfev < optimize.minimize(optimize.rosen, [-1.2, 1.0]).nfev


@pytest.mark.parametrize("outside_value", [np.nan, 1e30])
def test_step_into_a_failed_region_is_shortened(outside_value):
    def evaluate_cost(x):
        return outside_value if x.min() <= 0.01 else np.sum(x + 0.01 / x)

    constraints = {"type": "ineq", "fun": lambda x: x[0] - 2 * x[1]}
    result = minimize(evaluate_cost, [3.0, 1.0], constraints=constraints, options=LOCAL)
    assert result.success and result.x == pytest.approx(0.1 * np.sqrt(0.5) * np.array([2, 1]), rel=1e-5)
