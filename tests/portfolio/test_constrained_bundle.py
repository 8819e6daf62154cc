"""Constrained problems whose minimum lies on a kink of f or of a constraint."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, linprog

from hybridopt import Status, minimize
from hybridopt.portfolio.local.constrained_bundle import ConstrainedBundleSearch

DIMENSION = 6
BOUNDS = [(-5, 5)] * DIMENSION


def create_vertex_problem(seed):
    """A linear f, and one constraint that is the maximum of six planes. They meet at the minimum, 0."""
    rng = np.random.default_rng(seed)
    vertex, normals = rng.uniform(-2, 2, DIMENSION), rng.normal(size=(DIMENSION, DIMENSION))
    constraint = NonlinearConstraint(lambda x: (normals @ (x - vertex)).max(), -np.inf, 0)
    return lambda x: -normals.sum(axis=0) @ (x - vertex), constraint


@pytest.mark.parametrize("seed", range(3))
def test_vertex_of_maximum_constraint_is_reached_within_small_budget(seed):
    fun, constraint = create_vertex_problem(seed)
    result = minimize(fun, BOUNDS, 200 * DIMENSION, constraints=constraint, target=1e-6, rng=seed)
    assert result.status is Status.TARGET


@pytest.mark.parametrize("seed", range(3))
def test_local_run_ends_at_vertex_of_maximum_constraint(seed):
    fun, constraint = create_vertex_problem(seed)
    result = minimize(fun, BOUNDS, x0=np.zeros(DIMENSION), constraints=constraint, local=True, rng=seed)
    assert result.success and abs(result.fun) < 1e-7


@pytest.mark.parametrize("has_gradient", [False, True])
def test_absolute_errors_under_equality_match_linear_program(has_gradient):
    rng, row_count = np.random.default_rng(0), 18
    A, b, identity = rng.normal(size=(row_count, DIMENSION)), rng.normal(size=row_count), np.eye(row_count)
    costs = np.append(np.zeros(DIMENSION), np.ones(row_count))
    rows, bounds = np.block([[A, -identity], [-A, -identity]]), BOUNDS + [(0, None)] * row_count
    expected = linprog(costs, rows, np.append(b, -b), [1 - costs], [1], bounds).fun
    result = minimize(
        lambda x: np.abs(A @ x - b).sum(),
        BOUNDS,
        150 * DIMENSION,
        jac=(lambda x: np.sign(A @ x - b) @ A) if has_gradient else None,
        constraints=LinearConstraint(np.ones(DIMENSION), 1, 1),
        rng=0,
    )
    assert result.fun == pytest.approx(expected, abs=1e-7)


def test_smooth_valley_is_not_taken_for_kink(monkeypatch):
    monkeypatch.setattr(ConstrainedBundleSearch, "run", lambda search: pytest.fail("a kink was detected"))

    def evaluate_valley(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    constraint = NonlinearConstraint(lambda x: x @ x, -np.inf, 3)
    result = minimize(evaluate_valley, BOUNDS, 100 * DIMENSION, constraints=constraint, rng=0)
    assert result.x @ result.x == pytest.approx(3)
