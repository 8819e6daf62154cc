"""The reported gradient, inverse Hessian and multipliers."""

import math

import numpy as np
import pytest
from scipy import optimize
from scipy.integrate import solve_ivp
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, rosen, rosen_der, rosen_hess
from scipy.special import gammaln, polygamma
from scipy_problems import (
    ANNULUS,
    START,
)

import hybridopt.scipy as adapters


@pytest.mark.parametrize("jac", [None, rosen_der])
@pytest.mark.parametrize("offset", [0.0, 1e4])
def test_hess_inv_matches_exact_inverse(jac, offset):
    exact = np.linalg.inv(rosen_hess(np.ones(3)))
    unbounded = adapters.minimize(lambda x: rosen(x) + offset, np.zeros(3), jac=jac)
    bounded = adapters.minimize(lambda x: rosen(x) + offset, np.zeros(3), jac=jac, bounds=Bounds(-2, 2))
    assert unbounded.hess_inv == pytest.approx(exact, rel=0.05)
    assert bounded.hess_inv.todense() == pytest.approx(exact, rel=0.05)
    rebuilt = optimize.LbfgsInvHessProduct(bounded.hess_inv.sk, bounded.hess_inv.yk)
    assert rebuilt.todense() == pytest.approx(bounded.hess_inv.todense())


def test_unmeasured_derivatives_are_nan():
    result = adapters.minimize(rosen, START, options={"maxfev": 1})
    assert np.isnan(result.jac).all() and np.isnan(result.hess_inv).all()
    result = adapters.minimize(rosen, START, constraints=ANNULUS, options={"maxfev": 1})
    assert np.isnan(result.multipliers).all()


@pytest.mark.filterwarnings("ignore:delta_grad", "ignore:Equality and inequality")
@pytest.mark.parametrize(
    ("method", "fields"),
    [("SLSQP", ["multipliers", "jac"]), ("trust-constr", ["v", "constr", "jac", "grad"])],
)
def test_multipliers_match_scipy_order_and_signs(method, fields):
    constraints = [
        LinearConstraint([[1, 0, 0, 0], [0, 1, 0, 0]], [-9, 2], [-1, 9]),
        NonlinearConstraint(lambda x: x[2] ** 3, 8, 8),
    ]
    options = {"method": method, "constraints": constraints, "bounds": [(-5, 5)] * 3 + [(1, 5)], "tol": 1e-10}
    expected, result = (m.minimize(lambda x: x @ x, [-2, 3, 3, 2], **options) for m in (optimize, adapters))
    for field in fields:
        for actual_item, expected_item in zip(result[field], expected[field], strict=True):
            assert actual_item == pytest.approx(expected_item, abs=1e-3), field


HESSIAN = np.array([[2.0, 1.0, 0.0], [1.0, 3.0, -1.0], [0.0, -1.0, 1.0]])


def evaluate_convex(x):
    """Not quadratic. The minimum is 0, at x = 1, where the Hessian is HESSIAN."""
    quadratic = (x - 1) @ HESSIAN @ (x - 1) / 2
    return quadratic + quadratic**2 / 10


def compute_jitter(x):
    return np.sin(1e9 * x).sum()


@pytest.mark.parametrize("units", [(1, 1, 1), (1e-9, 1, 1e9)])
@pytest.mark.parametrize(("offset", "amplitude"), [(0, 0), (1e9, 0), (16, 1e-12), (16, 1e-8), (0, 1e-5)])
@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B"])
def test_hess_inv_is_invariant_to_jitter_offset_and_units(method, offset, amplitude, units):
    def evaluate(x):
        return offset + evaluate_convex(x / units) + amplitude * compute_jitter(x / units)

    result = adapters.minimize(evaluate, 3.1 * np.array(units), method=method)
    assert result.hess_inv @ np.eye(3) / np.outer(units, units) == pytest.approx(
        np.linalg.inv(HESSIAN), rel=0.05
    )
    assert result.jac * units == pytest.approx(HESSIAN @ (result.x / units - 1), abs=1e-5 + 300 * amplitude)


@pytest.mark.parametrize("start", [3.0, 4.0, 2.9])
def test_strong_jitter_does_not_prolong_run_or_prevent_hess_inv(start):
    result = adapters.minimize(lambda x: evaluate_convex(x) + 1e-5 * compute_jitter(x), [start] * 3)
    assert result.nfev < 10_000 and result.hess_inv == pytest.approx(np.linalg.inv(HESSIAN), rel=0.2)


def test_hess_inv_is_measured_under_random_noise():
    rng = np.random.default_rng(0)
    result = adapters.minimize(lambda x: evaluate_convex(x) + 1e-6 * rng.normal(), [3.0] * 3)
    assert result.hess_inv == pytest.approx(np.linalg.inv(HESSIAN), rel=0.1)


@pytest.mark.parametrize("rtol", [1e-3, 1e-8])
def test_hess_inv_of_ode_fit_matches_closed_form(rtol):
    times = np.linspace(0, 4, 9)

    def compute_logistic(parameters):
        return parameters[1] / (1 + (parameters[1] - 1) * np.exp(-parameters[0] * times))

    def compute_cost(parameters):
        rate, capacity = parameters
        solution = solve_ivp(
            lambda t, y: rate * y * (1 - y / capacity), (0, 4), [1.0], t_eval=times, rtol=rtol, atol=rtol
        )
        return np.sum((solution.y[0] - compute_logistic([1.5, 10.0])) ** 2) / 2

    result = adapters.minimize(compute_cost, [1.0, 7.0], bounds=[(0.5, 3), (5, 20)], options={"maxfev": 600})
    jacobian = optimize.approx_fprime([1.5, 10.0], compute_logistic)
    assert result.hess_inv.todense() == pytest.approx(np.linalg.inv(jacobian.T @ jacobian), rel=0.05)


@pytest.mark.parametrize("is_bound", [True, False])
def test_derivatives_are_one_sided_at_boundary(is_bound):
    def evaluate(x):
        return evaluate_convex(x) if x[0] >= 1 else math.nan

    result = adapters.minimize(evaluate, [3.0] * 3, bounds=Bounds([1 if is_bound else -9, -9, -9], 9))
    assert result.hess_inv.todense() == pytest.approx(np.linalg.inv(HESSIAN), rel=0.05)
    assert result.jac == pytest.approx(HESSIAN @ (result.x - 1), abs=1e-5)


def test_hess_inv_is_huge_for_unused_variable_and_zero_for_fixed_one():
    result = adapters.minimize(lambda x: 1 + (x[0] - 1) ** 2, [3.0] * 3, bounds=[(-9, 9), (-9, 9), (3, 3)])
    variances = result.hess_inv.todense().diagonal()
    assert variances[0] == pytest.approx(0.5, rel=1e-3) and variances[1] > 1e10 and variances[2] == 0


def test_hess_inv_is_nan_at_nonsmooth_minimum():
    assert np.isnan(adapters.minimize(lambda x: 1 + np.abs(x - 1).sum(), START).hess_inv).all()


@pytest.mark.parametrize("units", [(1, 1), (1e-8, 1e8)])
@pytest.mark.parametrize(("offset", "amplitude"), [(1e7, 0), (0, 1e-8)])
def test_multipliers_are_invariant_to_jitter_offset_and_units(offset, amplitude, units):
    constraints = [
        {"type": "ineq", "fun": lambda x: 2 - np.sum((x / units) ** 2)},
        {"type": "ineq", "fun": lambda x: (x / units)[0] + 1.5},
    ]
    result = adapters.minimize(
        lambda x: offset + np.sum(x / units) + amplitude * compute_jitter(x / units),
        0.5 * np.array(units),
        constraints=constraints,
    )
    assert result.multipliers == pytest.approx([0.5, 0], rel=1e-2) and result.jac * units == pytest.approx(
        1, rel=1e-3
    )


def test_hess_inv_of_correlated_variables_far_below_x0():
    sample = np.random.default_rng(1).gamma(400, 2e-9, 200)

    def compute_negative_log_likelihood(p):
        shape, scale = p
        return -np.sum((shape - 1) * np.log(sample) - sample / scale - shape * np.log(scale) - gammaln(shape))

    result = adapters.minimize(
        compute_negative_log_likelihood, [1, 1], bounds=[(1e-12, None)] * 2, options={"local": True}
    )

    shape, scale = result.x
    information = sample.size * np.array([[polygamma(1, shape), 1], [1, shape]])  # by shape and log(scale)
    covariance = result.hess_inv.todense() / np.outer([1, scale], [1, scale])
    assert covariance == pytest.approx(np.linalg.inv(information), rel=0.02)
