"""A singular or flat minimum is accepted at a cost near that of a regular one, and no other point is."""

import numpy as np
import pytest
from scipy.optimize import rosen

from hybridopt.scipy import minimize

LOCAL = {"local": True}
DISC = {"type": "ineq", "fun": lambda x: 2 - x[0] ** 2 - x[1] ** 2}


def evaluate_quartic(x):
    return (x[0] - 2) ** 4 + (x[0] - 2 * x[1]) ** 2


@pytest.mark.parametrize("constraints", [(), {"type": "ineq", "fun": lambda x: 9 - x[0] - x[1]}])
def test_singular_zero_ends_the_descent(constraints):
    result = minimize(evaluate_quartic, [0.0, 3.0], constraints=constraints, options=LOCAL)
    assert result.success and result.fun < 1e-12 and result.nfev < 300
    assert result.jac == pytest.approx([0, 0], abs=1e-5)


def test_tolerance_follows_a_singular_zero_further():
    result = minimize(evaluate_quartic, [0.0, 3.0], tol=1e-12, options=LOCAL)
    assert result.x == pytest.approx([2, 1], abs=1e-5)


def test_singular_saddle_with_value_zero_is_left():
    def evaluate_saddle(x):
        return np.sum((x - 1) ** 4) - 3 * np.prod((x - 1) ** 2) + np.sum((x - 1) ** 6)

    result = minimize(evaluate_saddle, [1.7, 1.0], options=LOCAL)
    assert result.fun == pytest.approx(-1 / 27, abs=1e-8)


@pytest.mark.parametrize("constraints", [(), {"type": "ineq", "fun": lambda x: 9 - x[1]}])
def test_fit_to_tiny_data_is_not_taken_for_a_zero(constraints):
    times = np.linspace(0, 2, 9)

    def compute_cost(x):
        return np.sum((x[0] * np.exp(-x[1] * times) - 1e-9 * np.exp(-3 * times)) ** 2)

    result = minimize(compute_cost, [1.0, 1.0], constraints=constraints, options=LOCAL)
    assert result.x == pytest.approx([1e-9, 3], rel=1e-3)


@pytest.mark.parametrize(
    "term", [lambda z: 0.0, lambda z: (z - 1) ** 4], ids=["unused variable", "singular direction"]
)
def test_degenerate_minimum_on_a_constraint_needs_no_restarts(term):
    result = minimize(lambda x: x[0] + x[1] + term(x[2]), [0.3, 0.2, 2.0], constraints=DISC, options=LOCAL)
    assert result.success and result.fun == pytest.approx(-2, abs=1e-8)
    assert result.history.phase.count("verify") < 70 and "polish" not in result.history.phase
    assert result.multipliers == pytest.approx([0.5], rel=1e-3)


def test_flat_saddle_on_a_constraint_is_left():
    bounds = [(-9, 9), (-9, 9), (-1, 1), (-1, 1)]
    result = minimize(
        lambda x: x[0] + x[1] + x[2] * x[3], [0.3, 0.2, 0, 0], bounds=bounds, constraints=DISC, options=LOCAL
    )
    assert result.fun == pytest.approx(-3, abs=1e-7)


def test_local_run_keeps_its_model_if_f_is_not_convex_across_a_bound():
    def evaluate_saddle(x):
        return (x[0] - 1) ** 2 + x[1] * (1 + 3 * x[0]) + x[1] ** 2

    result = minimize(evaluate_saddle, [3.0, 0.5], bounds=[(0, 9), (0, 9)], options=LOCAL)
    variances = result.hess_inv.todense().diagonal()
    assert variances[0] == pytest.approx(0.5, rel=1e-3) and variances[1] > 1e10 and result.nfev < 60


def test_equality_with_a_zero_multiplier_needs_no_second_jacobian():
    def evaluate_distance(x):
        return (x[0] + x[1]) ** 2 + (x[1] + x[2]) ** 2

    plane = {"type": "eq", "fun": lambda x: x @ [1, 2, 3] - 1}
    result = minimize(evaluate_distance, [-4.0, 1.0, 1.0], constraints=plane, options=LOCAL)
    assert result.x == pytest.approx([0.5, -0.5, 0.5], abs=1e-7) and result.nfev < 25


@pytest.mark.parametrize("options", [LOCAL, {}])
def test_feasible_set_far_beyond_a_small_entry_of_x0_is_found(options):
    spheres = {"type": "eq", "fun": lambda x: [x @ x - 9, x @ x - 2 * x[0] - 8]}
    result = minimize(lambda x: -x.sum(), [5.0, 1e-4, -1e-4], constraints=spheres, options=options)
    assert result.success and result.fun == pytest.approx(-0.5 - np.sqrt(17.5))


def test_hess_inv_is_huge_along_a_linear_variable_on_its_bound():
    result = minimize(lambda x: (x[0] - 1) ** 2 + x[1], [3.0, 0.5], bounds=[(-9, 9), (0, 9)], options=LOCAL)
    variances = result.hess_inv.todense().diagonal()
    assert variances[0] == pytest.approx(0.5, rel=1e-3) and variances[1] > 1e10 and result.nfev < 35


@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_further_basins_need_a_design_at_any_offset(offset):
    def evaluate_himmelblau(x):
        return offset + (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2

    result = minimize(evaluate_himmelblau, [1.0, 1.0])
    assert result.x == pytest.approx([3, 2], abs=1e-6) and result.history.phase.count("design") > 12


@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_equal_minima_need_no_design_at_any_offset(offset):
    result = minimize(lambda x: offset + np.sum((x**2 - [1, 2, 3]) ** 2), np.full(3, 1.2))
    assert result.x == pytest.approx(np.sqrt([1, 2, 3]), abs=1e-6) and result.nfev < 300


def test_minimum_with_value_zero_is_left_for_negative_values():
    result = minimize(lambda x: (x[0] - 1) ** 2 * (x[0] - 3) * (x[0] - 4), [0.9])
    assert result.fun < -1.6


@pytest.mark.parametrize("shifts", [(1e7, 0), (1e7, -1e7)])
def test_small_units_of_f_and_an_offset_of_x_are_not_taken_for_a_zero(shifts):
    result = minimize(lambda x: 1e-15 * rosen(x - shifts), np.add([-1.2, 1.0], shifts), options=LOCAL)
    assert result.x - shifts == pytest.approx([1, 1], abs=1e-3)
