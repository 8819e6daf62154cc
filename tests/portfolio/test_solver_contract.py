"""The contract that every solver fulfils, for any objective function."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from helpers import BOUNDS, SOLVERS, RecordingObjective, evaluate_multimodal, evaluate_quadratic
from threadpoolctl import threadpool_info, threadpool_limits

from hybridopt import Optimizer, Status, minimize

BUDGET = 120
# With this budget, uniform random search reaches this value of the 3-D quadratic in under 1% of runs.
ACCURACY_BUDGET, ACCURACY = 400, 0.02

pytestmark = [pytest.mark.parametrize("solver", SOLVERS), pytest.mark.filterwarnings("error")]


def run_and_check(fun, bounds=BOUNDS, budget=BUDGET, **options):
    """Run `minimize`, and check the result against the recorded calls."""
    if options["solver"] == "gp":  # slow per evaluation, and intended for small budgets
        budget = min(budget, 45)
    objective = RecordingObjective(fun)
    result = minimize(objective, bounds, budget, **{"rng": 0} | options)
    points, values = (
        np.array(objective.points),
        np.array([np.asarray(v, float).item() for v in objective.values]),
    )
    low, high = np.array(bounds, dtype=float).T
    assert result.nfev == len(points) <= budget
    assert ((low <= points) & (points <= high)).all()
    assert np.array_equal(result.history.x, points)
    assert np.array_equal(result.history.fun, values, equal_nan=True)
    assert result.nfail == np.sum(~(values < np.inf))
    if (values < np.inf).any():
        assert result.fun == np.nanmin(values)
        assert result.fun in values[(points == result.x).all(axis=1)]
    return result


@cache
def compute_reference_points(solver):
    return run_and_check(evaluate_multimodal, solver=solver).history.x


@pytest.mark.parametrize("budget", [1, 2, 7, 40])
def test_budget_is_used_and_never_exceeded(solver, budget):
    result = run_and_check(evaluate_multimodal, budget=budget, solver=solver)
    assert (result.nfev, result.status, result.success) == (budget, Status.BUDGET, True)


def test_no_point_is_evaluated_twice(solver):
    result = run_and_check(evaluate_multimodal, budget=600, solver=solver)
    assert len(np.unique(result.history.x, axis=0)) >= result.nfev - 2  # the probe's tests for noise


def test_minimum_at_vertex_causes_no_call_outside_bounds(solver):
    bounds = [(0.1, 0.3), (-0.7, 0.1 + 0.2), (1 / 3, 2 / 3)]
    result = run_and_check(lambda x: float(x[0] - x[1] - x[2] + 0.1 * x[0] * x[1]), bounds, solver=solver)
    assert result.x == pytest.approx([0.1, 0.3, 2 / 3], abs=0.1)


def test_x0_is_evaluated_first(solver):
    x0 = [0.1, -5.0, 1 / 3]
    result = run_and_check(evaluate_multimodal, budget=20, x0=x0, solver=solver)
    assert result.history.x[0].tolist() == x0
    assert result.history.phase[0] == "x0"


@pytest.mark.parametrize(
    ("failure", "failure_boundary"), [(np.inf, 0.0), (np.nan, 4.0)], ids=["half", "nine-tenths"]
)
def test_failed_points_rank_last(solver, failure, failure_boundary):
    result = run_and_check(
        lambda x: failure if x[0] < failure_boundary else evaluate_quadratic(x - 3.5),
        budget=ACCURACY_BUDGET,
        x0=[-1, 0, 0],
        solver=solver,
    )
    assert result.success and result.nfail >= 1
    assert result.x[0] >= failure_boundary
    assert result.fun < (0.5 if solver == "gp" else ACCURACY)  # gp has 45 evaluations


@pytest.mark.parametrize("failure", [np.nan, np.inf])
def test_no_finite_value_is_no_success(solver, failure):
    result = run_and_check(lambda x: failure, budget=45, solver=solver)
    assert (result.success, result.status, result.nfail) == (False, Status.NO_FINITE_VALUE, 45)
    assert "No finite value" in result.message


def test_only_finite_value_is_returned(solver):
    result = run_and_check(
        lambda x: 2.0 if x[0] == 0.25 and x[1] == 0.5 else np.nan, x0=[0.25, 0.5, 0], solver=solver
    )
    assert result.fun == 2.0


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt(), StopIteration()], ids=repr)
@pytest.mark.parametrize("failing_call", [1, 40])
def test_exception_propagates_with_partial_result(solver, error, failing_call):
    fun = RecordingObjective(failing_call=failing_call, error=error)
    with pytest.raises(type(error)) as caught:
        minimize(fun, BOUNDS, 60, solver=solver, rng=0)
    result = caught.value.hybridopt_result
    assert caught.value is error
    assert sum("hybridopt_result" in note for note in error.__notes__) == 1
    assert (result.nfev, result.status, result.success) == (failing_call, Status.UNFINISHED, False)
    assert failing_call == 1 or result.fun == min(fun.values)
    assert "not finished" in str(result)


def test_listed_exceptions_are_failed_points(solver):
    def fun(x):
        return evaluate_quadratic(x) if x[0] > 0 else 1 / 0

    result = minimize(fun, BOUNDS, 45, solver=solver, rng=0, catch=ArithmeticError)
    assert result.nfail == np.sum(result.history.x[:, 0] <= 0) > 0
    assert result.success and result.nfev == 45


def test_fun_may_mutate_or_store_its_argument(solver):
    arguments = []

    def fun(x):
        value = evaluate_multimodal(x)
        arguments.append(x)
        for earlier in arguments[-3:]:
            earlier[:] = np.nan
        return value

    assert np.array_equal(run_and_check(fun, solver=solver).history.x, compute_reference_points(solver))


@pytest.mark.parametrize(
    "convert_value",
    [lambda v: np.array([v]), lambda v: round(100 * v), np.float32],
    ids=["array", "int", "float32"],
)
def test_any_scalar_type_is_accepted(solver, convert_value):
    result = run_and_check(
        lambda x: convert_value(evaluate_quadratic(x)), budget=ACCURACY_BUDGET, solver=solver
    )
    assert type(result.fun) is float
    assert evaluate_quadratic(result.x) < ACCURACY


@pytest.mark.parametrize("constant", [0.0, -3.5])
def test_constant_function_has_status_flat(solver, constant):
    assert run_and_check(lambda x: constant, solver=solver).status is Status.FLAT


def test_variable_with_equal_bounds_is_fixed(solver):
    result = run_and_check(evaluate_quadratic, [(-5, 5), (1, 1), (-5, 5)], ACCURACY_BUDGET, solver=solver)
    assert result.x[1] == 1 and result.fun < 1e-4


def test_single_point_space_takes_one_evaluation(solver):
    result = run_and_check(evaluate_quadratic, [(2, 2), (1, 1)], solver=solver)
    assert (result.nfev, result.success) == (1, True)


def test_one_variable_is_minimized(solver):
    assert run_and_check(evaluate_multimodal, [(-5, 5)], solver=solver).fun < 1e-6


def test_widths_may_differ_by_24_decades(solver):
    result = run_and_check(
        lambda x: evaluate_quadratic([3e12 * x[0], 3e-12 * x[1]]),
        [(0, 1e-12), (0, 1e12)],
        ACCURACY_BUDGET,
        solver=solver,
    )
    assert result.fun < 1e-5


def test_bounds_may_be_a_few_ulps_apart(solver):
    result = run_and_check(
        lambda x: float(x.sum()), [(1.0, 1.0 + 5e-16), (0.0, 1e-323)], budget=30, solver=solver
    )
    assert result.fun == 1.0


@pytest.mark.parametrize("factor", [2.0**-100, 2.0**900], ids=["2**-100", "2**900"])
def test_scale_of_f_does_not_change_history(solver, factor):
    scaled = run_and_check(lambda x: factor * evaluate_multimodal(x), solver=solver)
    assert np.array_equal(scaled.history.x, compute_reference_points(solver))


@pytest.mark.parametrize(
    ("fun", "batch_size"),
    [(evaluate_quadratic, 1), (evaluate_quadratic, 8), (evaluate_quadratic, 64), (lambda x: 1.0, 64)],
    ids=["1", "8", "64", "constant-64"],
)
def test_batches_continue_past_convergence(solver, fun, batch_size):
    budget = 128 if solver == "gp" else 1024
    optimizer = Optimizer(BOUNDS[:2], budget, solver=solver, rng=0)
    while not optimizer.done:
        points = optimizer.ask(batch_size)
        assert 0 < len(points) <= batch_size and (np.abs(points) <= 5).all()
        optimizer.tell(points, [fun(x) for x in points])
    result = optimizer.result()
    assert result.nfev == budget and len(np.unique(result.history.x, axis=0)) >= budget - 2
    # In 16 batches of 64, a population-based solver has too few generations to converge.
    assert result.fun <= fun(np.ones(2)) + (1e-3 if solver == "gp" or batch_size == 64 else 1e-6)


def test_values_may_span_float_range(solver):
    result = run_and_check(lambda x: 1.7e308 * float(np.sin(x[0] + x[1] * x[2])), solver=solver)
    assert result.fun < -1e308


def test_minimize_inside_fun(solver):
    def solve_inner_problem(x):
        return minimize(
            lambda y: float((y[0] - x[0]) ** 2), [(-5, 5)], 6, solver=solver, rng=1
        ).fun + evaluate_quadratic(x)

    result = run_and_check(solve_inner_problem, budget=15, solver=solver)
    assert result.fun == solve_inner_problem(result.x)


def test_seed_determines_history_also_in_threads(solver):
    def run_with_seed(seed):
        return run_and_check(evaluate_multimodal, solver=solver, rng=seed).history.x

    serial = compute_reference_points(solver), run_with_seed(2)
    with ThreadPoolExecutor(2) as threads:
        concurrent = list(threads.map(run_with_seed, [0, np.random.default_rng(2)]))
    assert all(map(np.array_equal, serial, concurrent, strict=True))
    assert not np.array_equal(*serial)


@pytest.mark.parametrize("factor", [1e-300, 1.0, 1e300])
def test_numpy_may_be_set_to_raise(solver, factor):
    def fun(x):
        assert set(np.geterr().values()) == {"raise"}
        with np.errstate(all="ignore"):
            return factor * evaluate_multimodal(x) if x[0] > -2 else np.inf

    with np.errstate(all="raise"):
        result = minimize(fun, BOUNDS, 45 if solver == "gp" else 300, solver=solver, rng=0)
        assert "budget" in str(result)


def test_run_has_no_side_effects(solver, tmp_path, monkeypatch, capfd):
    def get_blas_thread_counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    def get_global_state():
        generator = np.random.get_state()
        return generator[1].tolist(), generator[2], np.geterr(), threading.enumerate(), list(warnings.filters)

    def fun(x):
        if not counts_inside_fun:
            counts_inside_fun.extend(get_blas_thread_counts())
        return evaluate_multimodal(x)

    monkeypatch.chdir(tmp_path)
    run_and_check(evaluate_multimodal, solver=solver)  # imports may add warning filters
    counts_inside_fun, before = [], get_global_state()
    with threadpool_limits(2, "blas"):
        threads = get_blas_thread_counts()
        run_and_check(fun, solver=solver, rng=None)
        assert counts_inside_fun == threads == get_blas_thread_counts()
    assert get_global_state() == before
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
