"""A new run for each point or batch, with all earlier evaluations supplied, makes progress."""

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint

from hybridopt import Choice, Integer, Optimizer, minimize

BOUNDS = [(-2, 2)] * 2


def compute_loss(x):
    return float(np.log(np.cosh(x - 0.7)).sum())


def compute_mixed_loss(point):
    return (point["a"] - 0.3) ** 2 + abs(point["n"] - 4) + (point["c"] != "v")


def run_stateless(fun, bounds, budget, batch_size, **options):
    points, values = [], []
    while len(points) < 28:
        batch = Optimizer(bounds, budget, evaluated=(points, values), rng=0, **options).ask(batch_size)
        points += list(batch)
        values += [fun(point) for point in batch]
    return Optimizer(bounds, budget, evaluated=(points, values), **options).result()


@pytest.mark.parametrize(("budget", "batch_size"), [(30, 1), (500, 1), (500, 4)])
def test_new_optimizer_per_batch_converges(budget, batch_size):
    assert run_stateless(compute_loss, BOUNDS, budget, batch_size).fun < 1e-4


def test_new_optimizer_per_point_solves_mixed_problem():
    space = {"a": (-2, 2), "n": Integer(0, 9), "c": Choice(["u", "v", "w"])}
    assert run_stateless(compute_mixed_loss, space, 100, 1).fun < 1e-2


def test_new_optimizer_per_point_reaches_active_constraint():
    result = run_stateless(np.sum, BOUNDS, 100, 1, constraints=NonlinearConstraint(lambda x: x @ x, 0, 2))
    assert result.x == pytest.approx([-1, -1], abs=1e-3)
    assert result.maxcv < 1e-7


def test_repeated_minimize_with_budget_of_one_converges():
    result = None
    for _ in range(25):
        result = minimize(compute_loss, BOUNDS, 1, evaluated=result, rng=0)
    assert result.fun < 1e-4
    assert result.solver == "gp"


@pytest.mark.parametrize("as_table", [False, True])
def test_continued_noisy_run_keeps_its_estimate(as_table):
    rng = np.random.default_rng(0)

    def compute_noisy_loss(x):
        return compute_loss(x) + 0.1 * rng.normal()

    first = minimize(compute_noisy_loss, BOUNDS, 40, rng=0)
    evaluated = first.history.to_dataframe() if as_table else first
    result = Optimizer(BOUNDS, 10, evaluated=evaluated).result()
    assert result.noisy
    assert (result.fun, result.fun_error) == (first.fun, first.fun_error)


def test_supplied_outlier_is_not_reported_for_noisy_function():
    rng = np.random.default_rng(0)
    points = rng.uniform(-2, 2, (10, 2))
    values = np.append(-1.0, rng.normal(0, 0.1, 9))
    result = minimize(lambda x: rng.normal(0, 0.1), BOUNDS, 10, evaluated=(points, values), rng=0)
    assert result.noisy
    assert abs(result.fun) < 0.3
