"""Constraint tolerances follow the units of each constraint."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen

from hybridopt import Status, minimize


def test_unsatisfiable_constraint_on_tiny_variable_is_infeasible():
    result = minimize(lambda x: x[0], [(0, 1e-9)], 50, constraints=LinearConstraint([[1]], 5e-9), rng=0)
    assert (result.status, result.maxcv) == (Status.INFEASIBLE, pytest.approx(4e-9))


@pytest.mark.parametrize("half_width", [5, 1e6])
@pytest.mark.parametrize("scale", [1e-13, 1e13])
def test_contradictory_constraints_are_infeasible_in_any_units(half_width, scale):
    constraints = [
        NonlinearConstraint(lambda x: scale * (x @ x - 1), -np.inf, 0),
        LinearConstraint([1, 0], lb=2),
    ]
    result = minimize(lambda x: x[0], [(-half_width, half_width)] * 2, 600, constraints=constraints, rng=0)
    assert result.status is Status.INFEASIBLE


@pytest.mark.parametrize("scale", [1e-12, 1, 1e10])
def test_scaled_equality_has_same_minimum(scale):
    constraint = {"type": "eq", "fun": lambda x: scale * (x @ x - 0.7)}
    result = minimize(rosen, None, 400, x0=[0.3, 0.2], constraints=constraint, rng=0)
    assert result.success and result.fun == pytest.approx(0.09662, abs=1e-5)
    assert result.x @ result.x == pytest.approx(0.7, abs=1e-8)
