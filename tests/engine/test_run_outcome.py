"""The status, the success and the message of a result."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

from hybridopt import Integer, Status, minimize, minimize_multiobjective


def evaluate_spheres(x):
    return x @ x, (x - 1) @ (x - 1)


@pytest.mark.parametrize(
    ("fun", "budget", "options"),
    [
        (np.sum, 10, {}),
        (lambda x: -x @ x, 100, {}),
        (lambda x: x[1] ** 2 - np.log1p(abs(x[0])), 100, {}),
        (np.sum, 30, {"local": True}),
        (np.sum, 30, {"maximize": True}),
        (np.sum, 50, {"integrality": True}),
        (np.sum, 60, {"constraints": LinearConstraint([[1, -1]], 0, 0)}),
        (np.sum, 30, {"bounds": [(None, 5), (0, 5)]}),
    ],
)
def test_budget_that_ends_during_a_divergence_is_no_success(fun, budget, options):
    result = minimize(fun, x0=[1.0, 1.0], budget=budget, rng=0, **options)
    assert (result.status, result.success) == (Status.BUDGET, False)
    assert "x[0] was still diverging" in result.message
    assert ("no maximum" if "maximize" in options else "no minimum") in result.message


@pytest.mark.parametrize(
    ("fun", "bounds", "budget"),
    [
        (lambda x: np.sum((x - 1e6) ** 2), None, 40),
        (lambda x: np.sum((x - 3) ** 4), None, 10),
        (np.sum, [(-1e6, None)] * 2, 15),
    ],
)
def test_distant_or_unfinished_minimum_is_a_success(fun, bounds, budget):
    result = minimize(fun, bounds, budget, x0=[1.0, 1.0], rng=0)
    assert (result.success, result.message) == (True, "The budget was spent.")


def test_message_names_the_reason_for_convergence():
    assert "every point" in minimize(lambda x: x[0], [Integer(0, 3)], 10).message
    assert "local search" in minimize(lambda x: x @ x, x0=[1.0], local=True).message
    assert "further searches" in minimize(lambda x: x @ x, [(-1, 2)], rng=0).message


@pytest.mark.parametrize(
    ("reference_point", "is_reached"), [([3, -3], True), ([3, 3], False), ([-1, -3], False)]
)
def test_front_beyond_the_reference_point_is_no_success(reference_point, is_reached):
    result = minimize_multiobjective(
        lambda x: np.multiply([1, -1], evaluate_spheres(x)),
        [(-4, 4)] * 2,
        20,
        maximize=[False, True],
        reference_point=reference_point,
        rng=0,
    )
    assert result.success == (result.hypervolume > 0) == is_reached
    assert ("No point is better than reference_point" in result.message) != is_reached
