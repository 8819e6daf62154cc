"""The optimality test ends a run cheaply at a regular minimum, and never at another point."""

import numpy as np
import pytest
from scipy.optimize import rosen

import hybridopt
from hybridopt.scipy import minimize

LOCAL = {"local": True}


def evaluate_ellipsoid(x):
    return (x[0] - 1) ** 2 + (x[0] + 2 * x[1] - 3) ** 2


def test_smooth_minimum_needs_one_model_and_no_further_derivatives():
    result = minimize(rosen, [-1.2, 1.0], options=LOCAL)
    assert result.x == pytest.approx([1, 1], abs=1e-6)
    assert result.history.phase.count("verify") <= 20 and "polish" not in result.history.phase
    assert result.hess_inv == pytest.approx(np.linalg.inv([[802, -400], [-400, 200]]), rel=0.01)


def test_minimum_on_curved_constraint_has_exact_multiplier():
    disc = {"type": "ineq", "fun": lambda x: 2 - x @ x}
    result = minimize(lambda x: x[0] + x[1], [0.3, 0.2], constraints=disc, options=LOCAL)
    assert result.x == pytest.approx([-1, -1], abs=1e-7) and result.nfev < 60
    assert result.fun == pytest.approx(-2, abs=1e-8)
    assert result.multipliers == pytest.approx([0.5], rel=1e-3)


def test_vertex_of_linear_program_needs_one_jacobian():
    rows = {"type": "ineq", "fun": lambda x: [x[0] + 2 * x[1] - 3, 2 * x[0] + x[1] - 3]}
    result = minimize(lambda x: x[0] + x[1], [1.5, 1.25], constraints=rows, options=LOCAL)
    assert result.x == pytest.approx([1, 1], abs=1e-9)
    assert result.nfev <= 7


@pytest.mark.parametrize(
    ("function", "constraints", "expected"),
    [
        (lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2, (), 0.0),
        (lambda x: x[0] ** 2 + x[1] ** 2 * (0.5 * x[1] ** 2 + x[1]), (), -27 / 32),
        (lambda x: x[0], {"type": "eq", "fun": lambda x: x @ x - 1}, -1.0),
    ],
    ids=["saddle", "inflection", "constrained maximum"],
)
def test_stationary_point_that_is_no_minimum_fails(function, constraints, expected):
    result = minimize(function, [1.0, 0.0], constraints=constraints, options=LOCAL)
    assert result.fun == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1e-16, 1e-30])
@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.parametrize(
    ("function", "x0", "constraint", "expected"),
    [
        (evaluate_ellipsoid, [1, 2], None, 0.0),
        (lambda z: z[0] ** 2 + 10 * np.exp(-(z[0] ** 2)), [1], None, 1 + np.log(10)),
        (lambda z: z @ z, [1, 2], ("eq", lambda z: z.sum() - 2), 2.0),
        (lambda z: z @ z, [1, 2], ("ineq", lambda z: z.sum() - 2), 2.0),
        (lambda z: z.sum(), [1, 2], ("ineq", lambda z: [z[0] - 1, 2 * z[1] - z[0] - 1]), 2.0),
    ],
    ids=["ellipsoid", "maximum at the origin", "plane", "half-plane", "vertex"],
)
def test_minimum_far_below_the_scale_of_x0_is_resolved(function, x0, constraint, expected, is_local, unit):
    constraints = {"type": constraint[0], "fun": lambda x: constraint[1](x / unit)} if constraint else ()
    result = minimize(lambda x: function(x / unit), x0, constraints=constraints, options={"local": is_local})
    assert result.fun == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("kind", "unit"), [("eq", 1e-30), ("ineq", 1e-15)])
def test_constant_term_below_the_resolution_of_the_region_is_met(kind, unit):
    constraint = {"type": kind, "fun": lambda x: x.sum() - 2 * unit}
    result = minimize(lambda x: x @ x / unit**2, [1, 2], constraints=constraint)
    assert result.x / unit == pytest.approx([1, 1], abs=1e-3)
    result = hybridopt.minimize(
        lambda x: x @ x / unit**2, None, 2000, x0=[1, 2], constraints=constraint, rng=0
    )
    assert result.x / unit == pytest.approx([1, 1], abs=1e-3)


@pytest.mark.parametrize("unit", [1e-12, 1e-30])
@pytest.mark.parametrize(
    ("function", "kind", "constraint"),
    [
        (lambda z: z @ z, "eq", lambda z: z.sum() - 2),
        (np.sum, "ineq", lambda z: [z[0] - 1, 2 * z[1] - z[0] - 1]),
    ],
    ids=["plane", "vertex"],
)
def test_one_constrained_variable_far_below_the_scale_of_x0_is_resolved(function, kind, constraint, unit):
    units = np.array([1, unit])
    constraints = {"type": kind, "fun": lambda x: constraint(x / units)}
    result = minimize(lambda x: function(x / units), [1, 2], constraints=constraints)
    assert result.fun == pytest.approx(2, abs=1e-6)


def test_valley_that_is_too_narrow_at_the_scale_of_x0_is_left():
    result = minimize(lambda x: rosen(x / 1e-21), [-1.2, 1.0])
    assert result.x / 1e-21 == pytest.approx([1, 1], abs=1e-4)


def test_minimum_at_the_origin_is_exact():
    result = minimize(lambda x: evaluate_ellipsoid(x + 1), [1.0, 2.0], options=LOCAL)
    assert result.fun == 0 and result.nfev < 50


def test_convex_quadratic_needs_no_restart():
    result = minimize(evaluate_ellipsoid, [4.0, -2.0])
    assert result.x == pytest.approx([1, 1]) and "restart" not in result.history.phase


def test_ripples_on_a_quadratic_are_not_taken_for_one_basin():
    result = minimize(lambda x: x @ x - 3 * np.cos(3 * x).sum(), [4.0, 4.0])
    assert result.fun == pytest.approx(-6)


def test_constrained_minimum_at_the_origin_is_verified():
    def evaluate_gaps(x):
        ring = x[0] ** 2 + (x[1] - 1) ** 2 - 1
        return [x[2] - x[1] - ring, x[2] - x[1] + ring]

    constraints = {"type": "ineq", "fun": evaluate_gaps}
    result = minimize(lambda x: x[2], [-1.5, 2.0, 0.0], constraints=constraints, options=LOCAL)
    assert result.success and result.fun == pytest.approx(0, abs=1e-10) and result.nfev < 100
