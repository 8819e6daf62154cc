"""Named parameters, `maximize` and `evaluated`."""

import math

import numpy as np
import pytest
from helpers import BOUNDS, SOLVERS, RecordingObjective, evaluate_multimodal, evaluate_quadratic

from hybridopt import Choice, Integer, Real, Status, minimize

SPACE = {
    "C": Real(1e-3, 1e3, log=True),
    "depth": Integer(1, 12),
    "kernel": Choice(["rbf", "poly", None]),
    "mix": (0, 1),
}


def evaluate_score(p):
    return (
        -((math.log10(p["C"]) + 2) ** 2)
        - 0.1 * (p["depth"] - 9) ** 2
        - (p["kernel"] != "poly")
        - p["mix"] ** 2
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_fun_receives_dict_of_builtin_types(solver):
    fun = RecordingObjective(evaluate_score)
    result = minimize(fun, SPACE, 50, maximize=True, solver=solver, rng=0)
    for p in fun.points:
        assert list(p) == list(SPACE) and p["kernel"] in ("rbf", "poly", None)
        assert (type(p["C"]), type(p["depth"]), type(p["mix"])) == (float, int, float)
        assert 1e-3 <= p["C"] <= 1e3 and 1 <= p["depth"] <= 12
    assert result.history.x == fun.points
    assert result.fun == evaluate_score(result.x) == max(fun.values)


def test_mixed_optimum_is_found():
    result = minimize(evaluate_score, SPACE, 1500, maximize=True, target=-1e-4, rng=0)
    assert result.status is Status.TARGET
    assert result.x == {
        "C": pytest.approx(0.01, rel=0.1),
        "depth": 9,
        "kernel": "poly",
        "mix": pytest.approx(0, abs=0.02),
    }


def test_small_grid_is_enumerated_once():
    fun = RecordingObjective(lambda p: p["n"] * len(p["layers"]))
    result = minimize(fun, {"n": Integer(1, 4), "layers": Choice([[8], [8, 8], [4, 4, 4]])}, 100, rng=0)
    assert len({repr(p) for p in fun.points}) == result.nfev == 12
    assert (result.status, result.x) == (Status.CONVERGED, {"n": 1, "layers": [8]})


def test_maximize_mirrors_minimize():
    minimized, maximized = (
        minimize(evaluate_multimodal, BOUNDS, 100, rng=0),
        minimize(lambda x: -evaluate_multimodal(x), BOUNDS, 100, maximize=True, rng=0),
    )
    assert np.array_equal(minimized.history.x, maximized.history.x) and maximized.fun == -minimized.fun


def test_prior_evaluations_replace_design_at_no_cost():
    points = np.random.default_rng(0).uniform(-5, 5, (200, 3))
    fun = RecordingObjective()
    result = minimize(
        fun, BOUNDS, 300, evaluated=(points, [evaluate_multimodal(x) for x in points]), solver="de", rng=0
    )
    assert result.nfev == len(fun.points) == 300
    assert result.history.phase.count("given") == 200 and "design" not in result.history.phase


def test_prior_evaluation_can_be_returned():
    result = minimize(evaluate_quadratic, BOUNDS, 5, evaluated=([[1, 1, 1], [0, 0, 0]], [0.0, np.nan]), rng=0)
    assert result.x.tolist() == [1, 1, 1] and result.fun == 0


def test_prior_evaluations_accept_dicts_and_dataframe():
    space = SPACE | {"kernel": Choice(["rbf", "poly"])}
    history = minimize(evaluate_score, space, 20, maximize=True, rng=0).history
    for points in (history.x, history.to_dataframe()[list(space)]):
        fun = RecordingObjective(evaluate_score)
        result = minimize(fun, space, 20, maximize=True, evaluated=(points, history.fun), rng=0)
        assert result.history.x[:20] == history.x
        assert sum(point in history.x for point in fun.points) <= 2  # the probe's tests for noise
