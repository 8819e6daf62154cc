"""Exceptions at exploratory points."""

import math

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen
from scipy_problems import (
    ANNULUS,
    BOUNDED_OPTIMIZERS,
    BOX,
    OPTIMIZERS,
    START,
    evaluate_quadratic,
    evaluate_quadratic_gradient,
    run_optimizer,
)

import hybridopt
import hybridopt.scipy as adapters
from hybridopt.core.evaluation import Failure


def evaluate_with_limited_domain(x):
    """Takes a point, or a point per column. The minimum is 1, at (0.5, 0.5)."""
    if np.any(x[0] < -1):
        raise ValueError("x[0] is below -1")
    if np.any(x[1] > 2):
        raise OverflowError("x[1] is above 2")
    return evaluate_quadratic(x)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[(name, {}) for name in OPTIMIZERS],
        ("minimize", {"options": {"workers": 2}}),
        ("differential_evolution", {"workers": map}),
        ("differential_evolution", {"vectorized": True}),
    ],
)
def test_domain_error_is_counted_as_failed_point(name, options):
    result = run_optimizer(adapters, name, evaluate_with_limited_domain, **options)
    points, failures = result.history.x, result.history.failures
    failed_indices = np.flatnonzero((points[:, 0] < -1) | (points[:, 1] > 2)).tolist()
    assert result.success and result.x == pytest.approx([0.5, 0.5], abs=1e-5)
    assert list(failures) == failed_indices and result.nfail == len(failed_indices) > 1
    message = "".join(result.message)
    assert (
        f"{result.nfail} exploratory points" in message
        and failures[failed_indices[0]]["exception"] in message
    )


@pytest.mark.parametrize("workers", [1, map])
def test_domain_error_in_constraint_is_failed_point(workers):
    constraint = {"type": "ineq", "fun": lambda x: math.log(x[0])}
    options = {"constraints": constraint, "options": {"workers": workers}}
    result = optimize.minimize(evaluate_quadratic, START, method=hybridopt.method, **options)
    assert (
        result.success and result.x == pytest.approx([1, 0], abs=1e-5) and "in constraints" in result.message
    )


def test_domain_error_in_jac_is_replaced_by_differences():
    def evaluate_gradient(x):
        return evaluate_quadratic_gradient(x) + 0 * math.sqrt(x[0] - 1)

    result = adapters.minimize(evaluate_quadratic, START, jac=evaluate_gradient)
    assert result.success and result.x == pytest.approx([0.5, 0.5], abs=1e-5) and "in jac" in result.message


@pytest.mark.parametrize("argument", ["fun", "jac", "constraints"])
def test_domain_error_at_x0_propagates(argument):
    def divide_by_zero(x):
        return 1 / 0

    faulty = {"type": "eq", "fun": divide_by_zero} if argument == "constraints" else divide_by_zero
    with pytest.raises(ZeroDivisionError) as raised:
        adapters.minimize(**{"fun": rosen, "x0": START, argument: faulty})
    assert raised.value.hybridopt_result.nfev <= 3


@pytest.mark.parametrize("name", BOUNDED_OPTIMIZERS)
def test_domain_error_at_every_point_propagates(name):
    with pytest.raises(ValueError, match="broadcast") as raised:
        run_optimizer(adapters, name, lambda x: x + np.ones(3))
    assert raised.value.hybridopt_result.nfev == 50


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_other_exception_type_propagates(name):
    with pytest.raises(KeyError):
        run_optimizer(adapters, name, lambda x: {}["key"] if x[0] < -1 else evaluate_quadratic(x))


def test_returned_failure_is_stored_in_history():
    result = adapters.minimize(lambda x: Failure({"code": 7}) if x[0] < -1 else evaluate_quadratic(x), START)
    assert result.success and list(result.history.failures.values()) == [{"code": 7}] * result.nfail != []


@pytest.mark.parametrize("options", [{}, {"workers": map}, {"vectorized": True}])
def test_any_exception_at_infeasible_point_is_failed_point(options):
    def sum_square_roots(x):
        assert (x > 0).all()
        return np.sqrt(x).sum(axis=0)

    constraint = LinearConstraint(np.eye(2), 0.5)
    result = adapters.differential_evolution(sum_square_roots, BOX, constraints=constraint, rng=0, **options)
    assert result.success and result.x == pytest.approx([0.5, 0.5], abs=1e-5)
    with pytest.raises(AssertionError):
        adapters.differential_evolution(sum_square_roots, BOX, constraints=ANNULUS, rng=0, **options)


def test_small_feasible_set_is_found_although_fun_raises_outside():
    ball = NonlinearConstraint(lambda x: (x - 30) @ (x - 30), -np.inf, 1)
    result = adapters.differential_evolution(
        lambda x: -math.sqrt(1.5 - ball.fun(x)), [(-100, 100)] * 4, constraints=ball, rng=0
    )
    assert result.success and result.x == pytest.approx([30] * 4, abs=1e-4)
