"""The status codes and result fields of each named method, compared with SciPy's."""

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import LinearConstraint, rosen, rosen_der, rosen_hess
from scipy.optimize._minimize import MINIMIZE_METHODS
from scipy_problems import (
    BOX,
    START,
)

import hybridopt.scipy as adapters

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")  # from SciPy


def run_method(module, method, **arguments):
    if method in ("newton-cg", "dogleg", "trust-ncg", "trust-exact", "trust-krylov"):
        arguments |= {"jac": rosen_der, "hess": rosen_hess}
    return module.minimize(rosen, [2.0, 2.0], method=method, **arguments)


def raise_stop_iteration(intermediate_result):
    raise StopIteration


@pytest.mark.parametrize("method", MINIMIZE_METHODS)
def test_fields_match_scipy(method):
    expected, actual = (run_method(module, method, bounds=BOX, tol=1e-3) for module in (optimize, adapters))
    assert (
        actual.success and actual.keys() >= expected.keys() and ("maxcv" in actual) == ("maxcv" in expected)
    )
    if expected.success and method not in ("tnc", "trust-constr"):  # these have several codes for convergence
        assert actual.status == expected.status
    for field in expected.keys() & {"hess", "direc", "hess_inv", "constr_nfev"}:
        assert np.shape(actual[field]) == np.shape(expected[field])
    if method == "nelder-mead":
        vertices, values = actual.final_simplex
        assert (vertices[0] == actual.x).all() and values.tolist() == sorted(map(rosen, vertices))
        assert vertices.shape == (3, 2)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        *[(method, {"options": {"maxiter": 4}}) for method in MINIMIZE_METHODS if method != "tnc"],
        *[(method, {"options": {"maxfev": 6}}) for method in ("nelder-mead", "powell", "cobyqa")],
        *[(method, {"options": {"maxfun": 6}}) for method in ("tnc", "l-bfgs-b")],
        *[(method, {"options": {"f_target": 50.0}}) for method in ("cobyla", "cobyqa")],
        *[(method, {"callback": raise_stop_iteration}) for method in MINIMIZE_METHODS if method != "tnc"],
    ],
)
def test_status_matches_scipy(method, arguments):
    expected, actual = (run_method(module, method, **arguments) for module in (optimize, adapters))
    assert actual.status == expected.status
    assert actual.success == ("f_target" in arguments.get("options", ()))


@pytest.mark.parametrize(
    ("method", "expected"), [("cobyla", 0), ("cobyqa", 0), ("slsqp", 4), ("trust-constr", 4)]
)
def test_infeasible_status(method, expected):
    result = run_method(
        adapters, method, bounds=BOX, constraints=LinearConstraint([1, 0], 9), options={"maxfev": 50}
    )
    assert (result.success, result.status, result.maxcv) == (False, expected, 5)


def test_unknown_method_is_refused():
    with pytest.raises(ValueError, match="Unknown solver 'BGFS'"):
        adapters.minimize(rosen, START, method="BGFS")


@pytest.mark.parametrize("start", [[0.0, 0.0], [2.0, 3.0], [5.0, 1.0]])
def test_trust_constr_meets_its_default_gtol_on_an_active_constraint(start):
    hyperbola = optimize.NonlinearConstraint(lambda x: 1 / (x[0] + 1) - x[1], 0.25, np.inf)
    result = adapters.minimize(
        lambda x: ((x[0] - 2) ** 2 + (x[1] - 0.5) ** 2) / 2,
        start,
        method="trust-constr",
        bounds=[(0, None)] * 2,
        constraints=hyperbola,
    )
    assert result.status == 1 and result.optimality < 1e-8
