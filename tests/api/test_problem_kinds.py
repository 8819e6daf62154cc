"""Infinite bounds, integer variables, gradients, and runs without a budget."""

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint, rosen, rosen_der

from hybridopt import Status, minimize


def evaluate_rastrigin(x):
    return float(np.sum(x * x - 10 * np.cos(2 * np.pi * x) + 10))


@pytest.mark.parametrize("bounds", [None, [(0, None), (None, 5), (-np.inf, np.inf)]])
@pytest.mark.parametrize("loss", [np.square, np.abs, lambda z: np.log1p(z * z)])
def test_distant_optimum_is_found(bounds, loss):
    optimum = np.array([1e6, -1e6, 3.0])
    result = minimize(lambda x: loss(x - optimum).sum(), bounds, 3000, x0=[1, 1, 1], rng=0)
    assert result.x == pytest.approx(optimum, abs=1e-2)
    assert bounds is None or (result.history.x[:, 0].min() >= 0 and result.history.x[:, 1].max() <= 5)


@pytest.mark.parametrize("d", [2, 3])
def test_distant_rosenbrock_optimum_is_found(d):
    result = minimize(lambda x: rosen(x - 1e6), x0=np.zeros(d), rng=0)
    assert result.success and result.x == pytest.approx(1e6 + 1, abs=1e-2)


def test_distant_feasible_region_is_found():
    ball = NonlinearConstraint(lambda x: np.hypot(*(x - 1e6)), 0, 10)
    result = minimize(lambda x: x[0], None, 2000, x0=[0, 0], constraints=ball, rng=0)
    assert result.success and result.fun == pytest.approx(1e6 - 10, abs=1e-3)


def test_unbounded_objective_keeps_points_finite():
    result = minimize(sum, None, 2000, x0=[0.0, 0.0], rng=0)
    assert np.isfinite(result.history.x).all() and result.fun < -1e20


@pytest.mark.parametrize("bounds", [None, [(0, None)]])
def test_infinite_bounds_require_x0(bounds):
    with pytest.raises(ValueError, match="x0"):
        minimize(sum, bounds, 10)


def test_mixed_integer_optimum_is_found():
    result = minimize(
        lambda x: np.sum(np.cumsum(x - 3) ** 2), [(-9.5, 9.5)] * 4, 800, integrality=[1, 1, 1, 0], rng=0
    )
    x = result.history.x
    assert (x[:, :3] == np.rint(x[:, :3])).all() and np.abs(x[:, :3]).max() <= 9
    assert len(np.unique(x, axis=0)) >= result.nfev - 2  # noise detection repeats two points
    assert result.x == pytest.approx([3, 3, 3, 3], abs=1e-4)


def test_large_grid_points_are_not_reevaluated():
    result = minimize(lambda x: evaluate_rastrigin(x / 7), [(-30, 30)] * 3, 1500, integrality=True, rng=0)
    assert len(np.unique(result.history.x, axis=0)) + 1 == result.nfev == 1500  # noise detection repeats one


@pytest.mark.parametrize("constraints", [(), {"type": "ineq", "fun": sum}])
def test_small_grid_ends_run(constraints):
    result = minimize(
        evaluate_rastrigin, [(-2, 2)] * 2, 1000, integrality=True, constraints=constraints, rng=0
    )
    assert (result.nfev, result.status, result.fun) == (25, Status.CONVERGED, 0)


@pytest.mark.parametrize("constraints", [(), NonlinearConstraint(lambda x: x @ x, 0, 100)])
def test_gradient_saves_evaluations_and_is_counted(constraints):
    calls = []

    def jac(x):
        calls.append(x)
        return rosen_der(x)

    options = {"x0": np.zeros(10), "target": 1e-8, "constraints": constraints, "rng": 0}
    without = minimize(rosen, [(-3, 3)] * 10, 5000, **options)
    separate = minimize(rosen, [(-3, 3)] * 10, 5000, jac=jac, **options)
    combined = minimize(lambda x: (rosen(x), rosen_der(x)), [(-3, 3)] * 10, 5000, jac=True, **options)
    assert separate.success and separate.nfev == combined.nfev < without.nfev / 2
    assert (separate.njev, combined.njev) == (len(calls), combined.nfev) and "njev" not in without


def test_gradient_supports_names_args_and_maximize():
    result = minimize(
        lambda p, center: -((p["a"] - center) ** 2) - (p["a"] - p["b"]) ** 2,
        {"a": (-5, 5), "fixed": (1, 1), "b": (-5, 5)},
        40,
        args=(2,),
        jac=lambda p, center: {
            "b": 2 * (p["a"] - p["b"]),
            "a": 2 * (center + p["b"]) - 4 * p["a"],
            "fixed": 0,
        },
        maximize=True,
        rng=0,
    )
    assert result.njev and result.x == pytest.approx({"a": 2, "fixed": 1, "b": 2}, abs=1e-6)


def test_missing_gradient_falls_back_to_finite_differences():
    assert minimize(rosen, [(-3, 3)] * 2, 400, jac=lambda x: x * np.nan, rng=0).fun < 1e-6
    prior_evaluations = [[0.9, 0.8]], [rosen([0.9, 0.8])]
    both = minimize(
        lambda x: (rosen(x), rosen_der(x)), [(-3, 3)] * 2, 80, jac=True, evaluated=prior_evaluations, rng=0
    )
    assert both.fun < 1e-8


@pytest.mark.parametrize(
    ("jac", "message"),
    [("2-point", "callable"), (True, "value, gradient"), (lambda x: [1, 2, 3], "each of 2")],
)
def test_invalid_gradient_is_rejected(jac, message):
    with pytest.raises(TypeError, match=message):
        minimize(rosen, [(-3, 3)] * 2, 50, jac=jac, rng=0)


def test_run_without_budget_converges_on_rosenbrock():
    result = minimize(rosen, [(-3, 3)] * 3, rng=0)
    assert result.status is Status.CONVERGED and result.fun < 1e-10 and result.nfev < 3000


def test_plateau_is_not_reported_as_convergence():
    """The basin covers 1.6% of the box, and the objective is constant elsewhere."""
    result = minimize(lambda x: min(0.0, float((x - 3) @ (x - 3)) - 0.5), [(-5, 5)] * 2, rng=0)
    assert result.status is Status.CONVERGED and result.fun == pytest.approx(-0.5)

    constant = minimize(lambda x: 0.0, [(-5, 5)] * 2, rng=0)
    assert constant.status is Status.FLAT and constant.nfev > 1500
