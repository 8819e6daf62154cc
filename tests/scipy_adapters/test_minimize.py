"""The adapters for `scipy.optimize.minimize`."""

import math

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import LinearConstraint, rosen, rosen_der
from scipy_problems import (
    START,
    evaluate_himmelblau,
    evaluate_quadratic,
    evaluate_quadratic_gradient,
    parametrize_module,
)
from threadpoolctl import ThreadpoolController

import hybridopt
import hybridopt.scipy as adapters


def test_method_accepts_scipy_arguments():
    points, reported_values = [], []

    def evaluate_with_gradient(x, shift):
        points.append(x)
        return evaluate_quadratic(x, shift), evaluate_quadratic_gradient(x, shift)

    result = optimize.minimize(
        evaluate_with_gradient,
        START,
        args=(0.0,),
        method=hybridopt.method,
        jac=True,
        bounds=[(None, None), (-3, None)],
        constraints=LinearConstraint([1, 0], 1),
        tol=1e-10,
        callback=lambda intermediate_result: reported_values.append(intermediate_result.fun),
        options={"maxfev": 200, "rng": 3},
    )
    assert result.success and result.x == pytest.approx([1, 0], abs=1e-5)
    assert result.nfev == result.njev == len(points) <= 200 and len(reported_values) == result.nit
    assert result.jac == pytest.approx(evaluate_quadratic_gradient(result.x, 0.0), abs=1e-4)


@parametrize_module
@pytest.mark.parametrize(
    "root", [(3, 2), (-2.805118, 3.131312), (-3.779310, -3.283186), (3.584428, -1.848126)]
)
def test_equal_minimum_nearest_x0_is_returned(module, root):
    assert module.minimize(evaluate_himmelblau, np.add(root, 0.2)).x == pytest.approx(root, abs=1e-4)


@pytest.mark.parametrize("dimension", [4, 8])
def test_start_inside_stiff_penalty_does_not_make_worse_point_a_tie(dimension):
    def evaluate(x):
        return np.sum((x - 3) ** 2) + 1e12 * np.sum(np.maximum([x @ x - 9, 2 - x[0]], 0) ** 2)

    result = adapters.minimize(evaluate, np.full(dimension, -3.0))
    assert result.fun <= np.min(result.history.fun) + 1e-9


def test_single_finite_value_is_failure():
    result = adapters.minimize(lambda x: 0.0 if x[0] == 1 else math.nan, [1.0], options={"maxfev": 200})
    assert not result.success and result.x == 1 and np.isnan(result.jac).all()


@pytest.mark.parametrize("jac", [None, rosen_der])
def test_nit_equals_maxiter_at_limit(jac):
    result = adapters.minimize(rosen, np.zeros(10), jac=jac, options={"maxiter": 2})
    assert (result.nit, result.status) == (2, 1)


def test_search_escapes_local_minimum():
    def evaluate_multimodal(x):
        return x @ x / 10 - np.cos(3 * x).sum()

    assert optimize.minimize(evaluate_multimodal, [4.0, 4.0]).fun > 0
    assert optimize.minimize(evaluate_multimodal, [4.0, 4.0], method=hybridopt.method).fun == pytest.approx(
        -2
    )


def test_convergence_within_limit_is_success():
    result = adapters.minimize(evaluate_quadratic, START, options={"maxfev": 120})
    assert result.success and result.status == 0 and result.fun == pytest.approx(1)


@pytest.mark.parametrize("offset", [0.0, 1e6])
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
@pytest.mark.parametrize("jac", [None, rosen_der])
def test_tol_bounds_gradient_at_any_offset(jac, tol, offset):
    result = adapters.minimize(lambda x: rosen(x) + offset, [-1.2, 1], jac=jac, tol=tol)
    assert result.success and result.x == pytest.approx([1, 1], abs=1e-3)
    assert np.abs(rosen_der(result.x)).max() <= tol * (1 if jac else 10)


@pytest.mark.parametrize("method", ["Nelder-Mead", "Powell", "L-BFGS-B", "COBYLA", "SLSQP"])
def test_tol_bounds_error_of_x_at_large_offset(method):
    result = adapters.minimize(lambda x: rosen(x) + 1e8, [-1.2, 1], method=method, tol=1e-5)
    assert result.success and result.x == pytest.approx([1, 1], abs=2e-5)


@parametrize_module
def test_unattainable_gradient_tolerance_is_precision_loss(module):
    result = module.minimize(
        lambda x: abs(x[0] ** 2 - 2), [3.0], jac=lambda x: 2 * x * np.sign(x**2 - 2), tol=1e-6
    )
    assert (result.success, result.status) == (False, 2) and "precision loss" in result.message


def test_jac_runs_in_caller_error_state_and_thread_limit():
    states = set()

    def record_state(x):
        thread_counts = {library["num_threads"] for library in controller.info()}
        states.add((np.geterr()["over"], *thread_counts))
        return evaluate_quadratic_gradient(x)

    controller = ThreadpoolController().select(user_api="blas")
    with controller.limit(limits=2), np.errstate(over="raise"):
        adapters.minimize(evaluate_quadratic, START, jac=record_state)
    assert states == {("raise", 2)}


def test_stop_iteration_from_jac_propagates():
    with pytest.raises(StopIteration):
        adapters.minimize(rosen, START, jac=lambda x: next(iter(())))


@pytest.mark.parametrize("seed", [0, 1])
def test_huge_value_at_x0_does_not_equate_minima(seed):
    """CUTEst's STREG."""
    result = adapters.minimize(
        lambda x: optimize.rosen(x[:2]) + x[2:] @ x[2:] / 2, [-1.2, 1, 1e10, 1e10], options={"rng": seed}
    )
    assert result.success and result.fun < 1e-12 and result.nfev < 4000
