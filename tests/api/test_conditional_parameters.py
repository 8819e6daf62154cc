"""Runs on spaces with `active_if`, through each interface."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint

from hybridopt import Choice, Integer, Optimizer, Real, Status, minimize, minimize_residuals
from hybridopt.portfolio import MEMBERS

SPACE = {
    "coef0": Real(-1, 1, active_if={"degree": [3, 4]}),
    "C": Real(1e-3, 1e3, log=True),
    "kernel": Choice(["linear", "rbf", "poly"]),
    "gamma": Real(1e-4, 1, log=True, active_if={"kernel": ["rbf", "poly"]}),
    "degree": Integer(2, 4, active_if={"kernel": ["poly"]}),
}


def evaluate_kernel(point):
    """The minimum is 0, with every parameter active."""
    assert ("gamma" in point) == (point["kernel"] != "linear")
    assert ("degree" in point) == (point["kernel"] == "poly")
    assert ("coef0" in point) == (point.get("degree", 0) > 2)
    return (
        math.log10(point["C"] / 10) ** 2
        + math.log10(point.get("gamma", 1e-3) / 0.03) ** 2
        + abs(point.get("degree", 2) - 3) / 2
        + (point.get("coef0", 0) - 0.4) ** 2
    )


def count_distinct(points):
    return len({frozenset(point.items()) for point in points})


@pytest.mark.parametrize(("budget", "tolerance"), [(80, 1e-2), (1000, 1e-10), (None, 1e-10)])
def test_nested_minimum_is_found_without_repeats(budget, tolerance):
    result = minimize(evaluate_kernel, SPACE, budget, rng=0)

    assert result.fun == evaluate_kernel(result.x) < tolerance
    assert count_distinct(result.history.x) == result.nfev


@pytest.mark.parametrize("solver", MEMBERS)
def test_no_solver_repeats_a_configuration(solver):
    assert count_distinct(minimize(evaluate_kernel, SPACE, 60, solver=solver, rng=0).history.x) == 60


def test_minimum_in_a_branch_without_children_is_verified():
    result = minimize(lambda p: math.log(p["C"]) ** 2 + len(p), SPACE, rng=0)

    assert result.status is Status.CONVERGED
    assert result.x == {"C": pytest.approx(1, rel=1e-5), "kernel": "linear"}


def test_deep_chain_is_exhausted():
    bounds = {f"p{i}": Choice([0, 1], active_if={f"p{i - 1}": [1]} if i else None) for i in range(30)}
    result = minimize(lambda point: -sum(point.values()), bounds, 100, rng=0)

    assert (result.nfev, count_distinct(result.history.x), result.fun) == (31, 31, -30)


def test_x0_has_the_active_parameters():
    x0 = {"C": 1.0, "kernel": "rbf", "gamma": 0.1}

    assert minimize(evaluate_kernel, SPACE, 1, x0=x0).x == x0
    assert minimize(evaluate_kernel, SPACE, 1, x0=x0 | {"degree": 3, "coef0": None}).x == x0
    with pytest.raises(ValueError, match="x0 lacks 'degree', which is active"):
        minimize(evaluate_kernel, SPACE, 1, x0=x0 | {"kernel": "poly"})
    with pytest.raises(ValueError, match="x0 must be a dict with the keys"):
        minimize(evaluate_kernel, SPACE, 1, x0=x0 | {"degre": 3})


def test_history_returns_through_a_csv_file():
    history = minimize(evaluate_kernel, SPACE, 30, rng=0).history
    table = pd.read_csv(io.StringIO(history.to_dataframe().to_csv()))

    assert list(table["degree"].isna()) == [point["kernel"] != "poly" for point in history.x]
    assert minimize(evaluate_kernel, SPACE, 1, evaluated=table).history.x[:30] == history.x


def test_parameter_that_was_never_active_has_a_column():
    result = minimize(evaluate_kernel, SPACE, 1, x0={"C": 1, "kernel": "linear"})

    assert list(result.history.to_dataframe())[:5] == list(SPACE)


def test_ask_and_tell_equal_minimize():
    optimizer = Optimizer(SPACE, 25, rng=0)
    while points := optimizer.ask():
        optimizer.tell(pd.DataFrame(points), [evaluate_kernel(points[0])])

    assert optimizer.result().history.x == minimize(evaluate_kernel, SPACE, 25, rng=0).history.x


def test_checkpoint_resumes_and_refuses_other_conditions(tmp_path):
    path = tmp_path / "run.jsonl"
    minimize(evaluate_kernel, SPACE, 25, rng=0, checkpoint=path, callback=lambda result: result.nfev == 12)
    resumed = minimize(evaluate_kernel, SPACE, 25, rng=0, checkpoint=path)

    assert resumed.history.x == minimize(evaluate_kernel, SPACE, 25, rng=0).history.x
    with pytest.raises(ValueError, match=r"another problem.*active_if"):
        minimize(evaluate_kernel, SPACE | {"coef0": Real(-1, 1, active_if={"degree": [4]})}, checkpoint=path)


def test_vectorized_columns_have_nan_where_inactive():
    def evaluate_columns(columns):
        assert list(np.isnan(columns["gamma"])) == list(columns["kernel"] == "linear")
        return columns["C"]

    assert minimize(evaluate_columns, SPACE, 30, vectorized=5, rng=0).nfev == 30


def test_constraint_function_gets_the_active_parameters():
    constraint = {"type": "ineq", "fun": lambda point: 0.1 - point.get("coef0", 0)}

    assert minimize(evaluate_kernel, SPACE, 600, constraints=constraint, rng=0).fun == pytest.approx(
        0.09, 1e-4
    )
    with pytest.raises(ValueError, match="linear in 'coef0'"):
        minimize(evaluate_kernel, SPACE, constraints=LinearConstraint([1, 1, 0, 0, 0], 0, 1))


LINE_SPACE = {"model": Choice(["flat", "line"]), "a": (-5, 5), "b": Real(-5, 5, active_if={"model": "line"})}


def test_gradient_omits_inactive_parameters():
    def evaluate_with_gradient(point):
        gradient = {name: 2 * (point[name] - 1) for name in point.keys() - {"model"}}
        return (point["a"] - 1) ** 2 + (point.get("b", 0) - 1) ** 2, gradient | {"model": 0}

    assert minimize(evaluate_with_gradient, LINE_SPACE, 200, jac=True, rng=0).fun < 1e-12


def test_fit_has_no_standard_error_for_an_inactive_parameter():
    t, y = np.arange(4.0), np.array([1.0, 1.2, 1.2, 1.0])
    result = minimize_residuals(
        lambda p: np.append(p["a"] + p.get("b", 0) * t - y, "b" in p), LINE_SPACE, rng=0
    )

    assert result.x == {"model": "flat", "a": pytest.approx(1.1)}
    assert result.standard_errors["a"] == pytest.approx(0.05) and math.isnan(result.standard_errors["b"])
    assert "a" in repr(result)


@pytest.mark.parametrize("active_if", [None, {"size": [1000]}])
def test_option_that_is_listed_twice_counts_once(active_if):
    sizes = [int(size) for size in (1e3, 2e3, 1e3, 1e3, 2e3)]
    optimizer = Optimizer({"size": Choice(sizes), "n": Integer(1, 3, active_if=active_if)}, 20, rng=0)
    while points := optimizer.ask():
        optimizer.tell(points, [point["size"] + point.get("n", 0) for point in points])
    result = optimizer.result()
    expected = [1001, 1002, 1003, *([2000] if active_if else [2001, 2002, 2003])]
    assert optimizer.done and sorted(result.history.fun) == expected and result.verdict.is_global
