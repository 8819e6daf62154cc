"""Objectives with intermediate values, through each interface."""

import io
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import PRUNING_SPACE, STEP_COUNT, compute_final_loss, train_model

from hybridopt import Integer, Optimizer, Status, minimize, minimize_multiobjective, minimize_residuals
from hybridopt.core.evaluation import Failure
from hybridopt.portfolio import MEMBERS

BOUNDS = [(-2, 2)] * 2


def yield_sphere(x):
    for step in range(1, STEP_COUNT + 1):
        yield float((x - 1) @ (x - 1)) + 1 / step - 1 / STEP_COUNT


def assert_solution_is_complete(result):
    history = result.history
    assert history.pruned.sum() > 1  # one is the test for noise
    assert np.isnan(history.fun[history.pruned]).all()
    assert (history.step_counts[~history.pruned] == STEP_COUNT).all()
    assert result.fun in history.fun[~history.pruned]
    assert result.nfail == 0


@pytest.mark.parametrize("maximize", [False, True])
def test_pruning_saves_steps_and_finds_the_minimum(maximize):
    sign, steps, closed_points = -1 if maximize else 1, [], []

    def fun(point):
        try:
            for value in train_model(point):
                steps.append(value)
                yield sign * value
        finally:
            closed_points.append(point)

    result = minimize(fun, PRUNING_SPACE, 60, maximize=maximize, rng=0)

    assert_solution_is_complete(result)
    assert sign * result.fun == compute_final_loss(result.x) < 0.01
    assert closed_points == result.history.x
    assert len(steps) == result.history.step_counts.sum() < 0.7 * 60 * STEP_COUNT
    assert f"{result.history.pruned.sum()} pruned" in repr(result)


def test_pruned_trial_with_lowest_value_is_not_the_solution():
    def fun(x):  # the values rise, so every pruned trial ends below every final value
        return (float(x @ x) + 100 * step for step in range(STEP_COUNT))

    result = minimize(fun, BOUNDS, 40, target=1000, rng=0)

    assert_solution_is_complete(result)
    assert result.nfev == 40
    assert result.fun == result.x @ result.x + 100 * (STEP_COUNT - 1)


@pytest.mark.parametrize("solver", ["auto", *MEMBERS])
def test_each_solver_accepts_a_generator(solver):
    result = minimize(yield_sphere, BOUNDS, 80, solver=solver, rng=0)
    assert_solution_is_complete(result)
    assert result.fun == pytest.approx((result.x - 1) @ (result.x - 1), abs=1e-12)


def test_run_without_budget_converges():
    result = minimize(yield_sphere, BOUNDS, rng=0)
    assert result.success
    assert result.fun < 1e-10


def test_min_steps_delays_or_disables_pruning():
    history = minimize(yield_sphere, BOUNDS, 30, min_steps=5, rng=0).history
    assert set(history.step_counts) == {8, STEP_COUNT}
    assert not minimize(yield_sphere, BOUNDS, 30, min_steps=math.inf, rng=0).history.pruned.any()
    with pytest.raises(ValueError, match="min_steps"):
        minimize(yield_sphere, BOUNDS, 30, min_steps=-1)


@pytest.mark.parametrize("form", ["function", "each step", "returned"])
def test_constrained_minimum_is_not_pruned_by_infeasible_trials(form):
    def fun(x):
        for value in yield_sphere(x):
            yield (value, [x[0]]) if form == "each step" else value
        return (value, [x[0]]) if form == "returned" else None

    constraints = {"type": "ineq", "fun": lambda x: -x[0]} if form == "function" else True
    result = minimize(fun, BOUNDS, 80, constraints=constraints, rng=0)

    assert_solution_is_complete(result)
    assert result.x[0] <= 1e-6
    assert result.fun == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("failure", [math.nan, Failure({"exit": 1}), ArithmeticError()])
def test_failure_in_a_later_step_fails_the_trial(failure):
    def fun(x):
        yield from yield_sphere(x)
        if x[0] > 0.5:
            if isinstance(failure, Exception):
                raise failure
            yield failure

    result = minimize(fun, BOUNDS, 40, catch=ArithmeticError, rng=0)

    is_failed = np.isnan(result.history.fun) & ~result.history.pruned
    assert result.nfail == is_failed.sum() > 0
    assert result.x[0] <= 0.5


def test_diverged_trials_are_pruned():
    def fun(x):
        return (math.nan if x[0] < -0.5 else value for value in yield_sphere(x))

    history = minimize(fun, BOUNDS, 60, rng=0).history
    is_diverged = history.x[:, 0] < -0.5
    assert is_diverged.any()
    assert history.pruned[is_diverged].all()


def test_noisy_solution_is_estimated_from_complete_trials():
    rng = np.random.default_rng(0)
    result = minimize(lambda x: (v + rng.normal(0, 0.01) for v in yield_sphere(x)), BOUNDS, 100, rng=0)
    assert result.noisy
    assert result.history.pruned.sum() > 1
    assert result.fun == pytest.approx((result.x - 1) @ (result.x - 1), abs=0.03)
    assert result.fun < 0.05


def test_noise_test_takes_only_the_first_steps():
    result = minimize(yield_sphere, BOUNDS, 20, rng=0)
    assert not result.noisy
    assert result.history.step_counts[result.history.phase.index("noise")] == 2


def test_noise_is_detected_after_a_constant_warm_up():
    rng = np.random.default_rng(0)
    assert minimize(lambda x: iter([9.0] * 15 + [x @ x + rng.normal(0, 0.01)]), BOUNDS, 30, rng=0).noisy


def test_identical_curves_have_the_status_flat():
    assert minimize(lambda x: yield_sphere(0 * x), BOUNDS, 20, rng=0).status is Status.FLAT


def test_grid_is_searched_without_repeats():
    result = minimize(lambda p: yield_sphere(np.array([p["n"]])), {"n": Integer(-5, 5)}, 40, rng=0)
    assert_solution_is_complete(result)
    assert (result.x, result.nfev) == ({"n": 1}, 11)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: minimize(lambda x: iter(()), BOUNDS, 5), "yielded no value"),
        (lambda: minimize(lambda x: iter(["text"]), BOUNDS, 5), "per step"),
        (lambda: minimize(lambda x: iter([x[0]]), BOUNDS, 5, vectorized=True), "vectorized"),
        (lambda: minimize_multiobjective(yield_sphere, BOUNDS, 5), "single objective"),
        (lambda: minimize_residuals(yield_sphere, bounds=BOUNDS, budget=5), "single objective"),
    ],
)
def test_unsupported_generator_is_refused(run, message):
    with pytest.raises(TypeError, match=message):
        run()


@pytest.mark.parametrize("workers", ["processes", "constrained processes", "executor", "map"])
def test_workers_prune(workers):
    def fun(x):
        for step in range(1, 17):
            yield -float((x - 1) @ (x - 1)) - 1 / step + 1 / 16

    with ThreadPoolExecutor(3) as executor:
        options = {"workers": {"executor": executor, "map": executor.map}.get(workers, 2)}
        if workers == "constrained processes":
            options["constraints"] = {"type": "ineq", "fun": lambda x: x[0] + 1}
        result = minimize(fun, BOUNDS, 60, maximize=True, rng=0, **options)

    assert_solution_is_complete(result)
    assert result.fun > -0.1


@pytest.mark.parametrize("uses_executor", [False, True])
def test_timeout_covers_all_steps_of_a_trial(uses_executor):
    def fun(x):
        for _ in range(16):
            time.sleep(0.3 * (x[0] == -2))
            yield float(x @ x)

    with ThreadPoolExecutor(1) as executor:
        workers = executor if uses_executor else 1
        result = minimize(fun, BOUNDS, 12, x0=[-2, 0], timeout=1, workers=workers, rng=0)

    assert result.history.failures == {0: {"timeout": 1}}
    assert result.history.pruned.sum() > 1


@pytest.mark.parametrize("maximize", [False, True])
def test_resumed_run_equals_uninterrupted_run(tmp_path, maximize):
    calls, sign = [], -1 if maximize else 1

    def fun(point):
        calls.append(point)
        return (sign * value for value in train_model(point))

    options = {"maximize": maximize, "rng": 0}
    expected = minimize(fun, PRUNING_SPACE, 40, **options).history
    calls.clear()
    path = tmp_path / "run.jsonl"
    minimize(fun, PRUNING_SPACE, 40, checkpoint=path, callback=lambda best: best.nfev == 25, **options)
    history = minimize(fun, PRUNING_SPACE, 40, checkpoint=path, **options).history

    assert calls[:25] + calls[-15:] == history.x == expected.x
    assert len(calls) <= 41  # the best point is checked again, since `calls` has changed
    assert history.curves == expected.curves
    records = [json.loads(line) for line in path.read_text().splitlines()]
    assert [r.get("pruned", False) for r in records if "fun" in r] == history.pruned.tolist()


@pytest.mark.parametrize("form", ["result", "csv"])
def test_earlier_pruned_trials_stay_pruned(form):
    first = minimize(train_model, PRUNING_SPACE, 25, rng=0)
    table = pd.read_csv(io.StringIO(first.history.to_dataframe().to_csv()))

    result = minimize(train_model, PRUNING_SPACE, 10, evaluated=first if form == "result" else table, rng=1)

    assert_solution_is_complete(result)
    assert result.history.intermediate_values[:25] == first.history.intermediate_values
    assert result.history.pruned[:25].tolist() == first.history.pruned.tolist()


def run_trial(optimizer, point, tells_pruned=False):
    for value in train_model(point):
        if is_pruned := optimizer.report(point, value):
            break
    if tells_pruned or not is_pruned:
        optimizer.tell(point, value)


@pytest.mark.parametrize("tells_pruned", [False, True])
def test_report_matches_a_generator(tells_pruned):
    optimizer = Optimizer(PRUNING_SPACE, 40, rng=0)
    while not optimizer.done:
        run_trial(optimizer, *optimizer.ask(), tells_pruned)

    history, expected = optimizer.result().history, minimize(train_model, PRUNING_SPACE, 40, rng=0).history
    assert history.x == expected.x
    assert history.curves == expected.curves


def test_reports_of_a_batch_are_checkpointed(tmp_path):
    with Optimizer(PRUNING_SPACE, 40, rng=0, checkpoint=tmp_path / "run.jsonl") as optimizer:
        for _ in range(8):
            for point in reversed(optimizer.ask(4)):
                run_trial(optimizer, point)
        expected = optimizer.result().history
    with Optimizer(PRUNING_SPACE, 40, rng=0, checkpoint=tmp_path / "run.jsonl") as optimizer:
        assert optimizer.result().history.curves == expected.curves
    assert expected.pruned.any()


@pytest.mark.parametrize("fields", [{"steps": -1}, {"rung_values": [1.0]}, {"pruned": True}])
def test_inconsistent_curve_in_a_checkpoint_is_refused(tmp_path, fields):
    path = tmp_path / "run.jsonl"
    minimize(yield_sphere, BOUNDS, 5, checkpoint=path, rng=0)
    lines = path.read_text().splitlines()
    lines[1] = json.dumps(json.loads(lines[1]) | fields)
    path.write_text("\n".join(lines) + "\n")
    with pytest.raises(ValueError, match="line 2"):
        minimize(yield_sphere, BOUNDS, 5, checkpoint=path, rng=0)


def test_report_refuses_a_point_that_is_not_pending():
    with pytest.raises(ValueError, match="asked for"):
        Optimizer(BOUNDS, 10).report([0.0, 0.0], 1.0)
