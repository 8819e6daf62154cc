"""The solver `gp`, and the allocation of a small budget."""

from collections import Counter

import numpy as np
import pytest
from helpers import BOUNDS, evaluate_quadratic

from hybridopt import Choice, Integer, Optimizer, Real, minimize

SPACE = {"rate": Real(1e-5, 1, log=True), "depth": Integer(1, 12), "kind": Choice(["a", "b", "c"])}


def evaluate_piecewise_constant(parameters):
    """Piecewise constant, like an error rate. About one random point in 700 reaches 0.01."""
    smooth = (
        (np.log10(parameters["rate"]) + 1.2) ** 2
        + 0.1 * (parameters["depth"] - 9) ** 2
        + 0.5 * (parameters["kind"] != "c")
    )
    return np.floor(200 * min(smooth, 6.0)) / 200


def test_gp_search_returns_on_stagnation():
    result = minimize(
        lambda x: round(evaluate_quadratic(x), 2),
        BOUNDS,
        300,
        solver="gp",
        rng=0,
        callback=lambda best: best.search_count == 2,
    )
    assert result.nfev < 300 and result.fun == 0


def test_quadratic_is_solved_in_twenty_evaluations_per_variable():
    assert np.median([minimize(evaluate_quadratic, BOUNDS, 60, rng=seed).fun for seed in range(3)]) < 1e-4


def test_piecewise_constant_function_of_mixed_variables_is_solved():
    assert (
        np.median([minimize(evaluate_piecewise_constant, SPACE, 60, rng=seed).fun for seed in range(5)])
        <= 0.01
    )


def test_gp_avoids_region_of_failed_points():
    result = minimize(
        lambda x: evaluate_quadratic(x) if x[0] < 1.5 else np.nan, BOUNDS, 90, solver="gp", rng=0
    )

    assert result.fun < 0.1
    assert np.isnan(result.history.fun).mean() < 0.3


def test_gp_batches_are_distinct_and_converge():
    optimizer = Optimizer(BOUNDS, 96, solver="gp", rng=0)
    while not optimizer.done:
        points = optimizer.ask(8)
        optimizer.tell(points, [evaluate_quadratic(x) for x in points])

    assert len(np.unique(optimizer.result().history.x, axis=0)) == 96
    assert optimizer.result().fun < 1e-2


def test_gp_improves_in_subspace_of_many_variables():
    result = minimize(lambda x: x @ x, [(-1, 3)] * 60, 120, solver="gp", rng=0)
    initial_values = result.history.fun[np.array(result.history.phase) != "gp"]

    assert result.fun < 0.9 * initial_values.min()


@pytest.mark.parametrize(
    ("fun", "space", "budget"), [(evaluate_quadratic, BOUNDS, 60), (evaluate_piecewise_constant, SPACE, 120)]
)
def test_small_budget_is_allocated_to_solvers(fun, space, budget):
    phases = Counter(minimize(fun, space, budget, rng=0).history.phase)

    assert phases["probe"] + phases["design"] <= budget / 5


def test_small_budget_uses_exact_gradient():
    result = minimize(lambda x: x @ x, BOUNDS, 20, jac=lambda x: 2 * x, target=1e-12, rng=0)

    assert result.success
    assert set(result.history.phase) == {"probe"}
