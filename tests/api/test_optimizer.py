"""The ask/tell interface, `Optimizer`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import BOUNDS, SOLVERS, evaluate_multimodal, evaluate_quadratic

from hybridopt import Choice, Integer, Optimizer, Status, minimize


@pytest.mark.parametrize("solver", SOLVERS)
def test_serial_ask_tell_matches_minimize(solver):
    budget = 45 if solver == "gp" else 400
    optimizer = Optimizer(BOUNDS, budget, solver=solver, rng=3)
    while not optimizer.done:
        (x,) = optimizer.ask()
        optimizer.tell(x, evaluate_multimodal(x))
    actual, expected = optimizer.result(), minimize(evaluate_multimodal, BOUNDS, budget, solver=solver, rng=3)
    assert np.array_equal(actual.history.x, expected.history.x)
    assert (actual.history.phase, actual.status) == (expected.history.phase, expected.status)


@pytest.mark.parametrize("solver", SOLVERS)
def test_tell_accepts_any_order(solver):
    budget = 45 if solver == "gp" else 400
    optimizer, rng, pending = Optimizer(BOUNDS, budget, solver=solver, rng=0), np.random.default_rng(0), []
    while not optimizer.done:
        pending += list(optimizer.ask(9 - len(pending)))
        assert optimizer.pending == len(pending) == min(9, budget - optimizer.result().nfev)
        for _ in range(rng.integers(1, len(pending) + 1)):
            x = pending.pop(rng.integers(len(pending)))
            optimizer.tell([x], [evaluate_quadratic(x)])
    result = optimizer.result()
    assert result.nfev == len(np.unique(result.history.x, axis=0)) == budget
    assert result.fun < (0.05 if solver in ("de", "pycma") else 1e-3)  # random search reaches about 0.7


def test_ask_can_return_entire_budget():
    optimizer = Optimizer(BOUNDS, 200, rng=0)
    points = optimizer.ask(1000)
    assert len(np.unique(points, axis=0)) == 200 and optimizer.ask(1).shape == (0, 3)
    assert not optimizer.done and optimizer.result().status is Status.UNFINISHED
    optimizer.tell(points, [evaluate_quadratic(x) for x in points])
    assert optimizer.done and optimizer.result().status is Status.BUDGET


def test_optimizer_is_thread_safe():
    optimizer = Optimizer(BOUNDS, 300, rng=0)

    def run_worker(_):
        count = 0
        while len(points := optimizer.ask(2)):
            optimizer.tell(points, [evaluate_multimodal(x) for x in points])
            count += len(points)
        return count

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(run_worker, range(6))) == 300
    history = optimizer.result().history
    assert optimizer.done and history.fun.tolist() == [evaluate_multimodal(x) for x in history.x]


def test_tell_counts_unrequested_point():
    optimizer = Optimizer(BOUNDS, 10, rng=0)
    optimizer.tell([1, 1, 1], 0.0)
    points = optimizer.ask(100)
    optimizer.tell(points, [evaluate_quadratic(x) for x in points])
    assert len(points) == 9 and optimizer.done
    assert optimizer.result().x.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "round_trip",
    [np.float32, lambda x: x.tolist(), lambda x: [float(f"{v:.5f}") for v in x]],
    ids=["float32", "list", "text"],
)
def test_tell_matches_rounded_point(round_trip):
    optimizer = Optimizer(BOUNDS, 60, rng=0)
    while len(points := optimizer.ask(4)):
        optimizer.tell([round_trip(x) for x in points], [evaluate_quadratic(x) for x in points])
        assert optimizer.pending == 0
    assert optimizer.done and optimizer.result().nfev == 60


def test_tell_matches_point_rounded_outside_bounds():
    optimizer = Optimizer([(0.1, 0.3)], 1, x0=[0.3])
    optimizer.tell(np.float32(optimizer.ask()), [1.0])  # 0.30000001
    assert optimizer.done and optimizer.result().x[0] <= 0.3


def test_ask_returns_dicts_for_named_parameters():
    optimizer = Optimizer({"n": Integer(1, 5), "kind": Choice(["a", "b"])}, 50, maximize=True, rng=0)
    while not optimizer.done:
        for point in reversed(optimizer.ask(4)):
            optimizer.tell(dict(reversed(point.items())), point["n"] + (point["kind"] == "b"))
    assert (optimizer.result().x, optimizer.result().nfev) == ({"n": 5, "kind": "b"}, 10)


@pytest.mark.parametrize("bounds", [BOUNDS, dict.fromkeys("abc", (-5, 5))])
def test_tell_accepts_dataframe_and_iterator(bounds):
    optimizer = Optimizer(bounds, 4, rng=0)
    table = pd.DataFrame(optimizer.ask(4))
    optimizer.tell(table, map(evaluate_quadratic, table.to_numpy()))
    assert optimizer.done and optimizer.result().history.fun.tolist() == [
        evaluate_quadratic(x) for x in table.to_numpy()
    ]


def test_rejected_tell_leaves_state_unchanged():
    optimizer = Optimizer(BOUNDS, 10, rng=0)
    points = optimizer.ask(2)
    with pytest.raises(TypeError, match="'text'"):
        optimizer.tell(points, [1.0, "text"])
    with pytest.raises(ValueError, match="2 points but 1 values"):
        optimizer.tell(points, [1.0])
    with pytest.raises(ValueError, match="outside"):
        optimizer.tell([points[0], [9, 9, 9]], [1.0, 2.0])
    assert (optimizer.pending, optimizer.result().nfev) == (2, 0)
    optimizer.tell(points, [np.nan, 2.0])
    assert (optimizer.result().fun, optimizer.result().nfail) == (2.0, 1)


def test_tell_accepts_one_constrained_point_of_one_variable():
    optimizer = Optimizer([(0, 1)], 10, constraints=True, rng=0)
    (x,) = optimizer.ask()
    optimizer.tell(x, (1.0, [0.2]))
    assert (optimizer.pending, optimizer.result().fun, optimizer.result().maxcv) == (0, 1.0, 0.2)


def test_rejected_tell_does_not_fix_constraint_count():
    optimizer = Optimizer(BOUNDS, 10, constraints=True, rng=0)
    points = optimizer.ask(2)
    with pytest.raises(ValueError, match="at an earlier point"):
        optimizer.tell(points, [(1.0, [-1.0]), (2.0, [-1.0, -1.0])])
    optimizer.tell(points, [(1.0, [-1.0, -1.0]), (2.0, [-1.0, -1.0])])
    assert (optimizer.pending, optimizer.result().fun, optimizer.result().nfail) == (0, 1.0, 0)


def test_results_do_not_share_named_points():
    optimizer, expected_points = Optimizer({"a": (0, 1)}, 5, rng=0), []
    for _ in range(5):
        expected_points += optimizer.ask()
        optimizer.tell(expected_points[-1], expected_points[-1]["a"])
        history = optimizer.result().history
        assert history.x == expected_points
        history.x[0]["a"] = -1
