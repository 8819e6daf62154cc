"""`workers`, `vectorized` and `timeout`."""

import contextvars
import multiprocessing.pool
import os
import signal
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from helpers import (
    BOUNDS,
    SOLVERS,
    RecordingObjective,
    evaluate_multimodal,
    evaluate_quadratic,
    read_lines,
    start_script,
    wait_until,
)
from scipy.optimize import NonlinearConstraint

from hybridopt import Choice, Status, minimize

SPAWN_CONTEXT = multiprocessing.get_context("spawn")
FAULTY_POINT = [4.0, 4.0, 4.0]  # passed as x0: the only point at which a test's objective fails


@pytest.fixture
def check_no_leaks():
    def list_processes_and_threads():
        return {*psutil.Process().children(recursive=True), *threading.enumerate()}

    before = list_processes_and_threads()
    yield
    assert list_processes_and_threads() <= before  # an earlier test's idle pool may have exited


def test_process_pool_runs_closure_and_exits(tmp_path, check_no_leaks):
    def fun(x, shift):
        (tmp_path / str(os.getpid())).touch()
        return float((x - shift) @ (x - shift))

    result = minimize(fun, BOUNDS, 200, args=(2.0,), workers=3, rng=0)
    pids = {int(path.name) for path in tmp_path.iterdir()}
    assert 2 <= len(pids) <= 3 and os.getpid() not in pids
    assert result.nfev == 200 and result.fun < 1
    assert result.history.fun.tolist() == [fun(x, 2.0) for x in result.history.x]


def test_process_pool_needs_no_main_guard(tmp_path):
    source = """
        import hybridopt
        def evaluate_cost(p):
            print("output")
            return p["x"] ** 2 + len(p["kind"])
        space = {"x": (-1, 1), "kind": hybridopt.Choice(["a", "bb"])}
        print(hybridopt.minimize(evaluate_cost, space, 8, workers=-1, solver="de").nfev)
    """
    out, err = start_script(tmp_path, source).communicate(timeout=300)
    assert (out + err).count("output") == 8 and out.split()[-1] == "8"


def test_process_pool_evaluates_constraints():
    ball = NonlinearConstraint(lambda x: x @ x, 0, 1)
    result = minimize(lambda x: float(x.sum()), BOUNDS, 300, constraints=ball, workers=2, rng=0)
    assert result.x @ result.x <= 1 + 1e-6 and result.fun < -1


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_worker_is_idle(solver):
    """A call returns only once all four workers have started one, even with a sequential solver."""
    barrier, budget = threading.Barrier(4, timeout=120), 44 if solver == "gp" else 400

    def fun(x):
        barrier.wait()
        return evaluate_multimodal(x)

    with ThreadPoolExecutor(4) as threads:
        result = minimize(fun, BOUNDS, budget, workers=threads, solver=solver, rng=0)
    assert (result.nfev, result.nfail) == (budget, 0)


@pytest.mark.parametrize("use_map", [False, True])
def test_slow_evaluation_does_not_block_others(use_map):
    others_done = threading.Event()

    def fun(x):
        assert x.tolist() != FAULTY_POINT or others_done.wait(120)
        return evaluate_multimodal(x)

    def callback(best):
        if best.nfev == 99:
            others_done.set()

    with ThreadPoolExecutor(3) as threads:
        workers = threads.map if use_map else threads
        result = minimize(fun, BOUNDS, 100, x0=FAULTY_POINT, workers=workers, callback=callback, rng=0)
    assert result.history.x[-1].tolist() == FAULTY_POINT


def test_simultaneous_results_are_logged_and_replayed_as_group(tmp_path):
    class SynchronousExecutor(Executor):
        num_workers = 4

        def submit(self, function, *args):
            future = Future()
            future.set_result(function(*args))
            return future

    options = {"workers": SynchronousExecutor(), "checkpoint": tmp_path / "run.jsonl", "rng": 0}
    minimize(evaluate_multimodal, BOUNDS, 120, callback=lambda best: best.nfev == 60, **options)
    minimize(evaluate_multimodal, BOUNDS, 120, **options)
    is_grouped = ["together" in line for line in read_lines(tmp_path / "run.jsonl")[1:]]
    assert is_grouped == [False, True, True, True] * 30


def test_map_is_deterministic():
    with multiprocessing.pool.ThreadPool(3) as pool:
        first, second = (
            minimize(evaluate_multimodal, BOUNDS, 200, workers=pool.map, rng=0) for _ in range(2)
        )
    assert np.array_equal(first.history.x, second.history.x) and first.nfev == 200


@pytest.mark.parametrize("vectorized", [True, 1, 16])
def test_vectorized_fun_receives_batches(vectorized):
    fun = RecordingObjective(lambda X: [evaluate_multimodal(x) for x in X])
    result = minimize(fun, BOUNDS, 400, vectorized=vectorized, rng=0)
    assert np.array_equal(np.concatenate(fun.points), result.history.x) and result.nfev == 400
    if vectorized is True:
        assert len(fun.points) < 300
        assert np.array_equal(result.history.x, minimize(evaluate_multimodal, BOUNDS, 400, rng=0).history.x)
    else:
        assert {len(batch) for batch in fun.points} == {vectorized}


def test_vectorized_fun_receives_named_columns():
    space = {"x": (-1, 1), "kind": Choice(["a", "b"])}
    result = minimize(lambda p: p["x"] ** 2 + (p["kind"] == "a"), space, 80, vectorized=True, rng=0)
    assert result.x["kind"] == "b" and result.fun < 0.01


def test_vectorized_columns_keep_option_types():
    options, fun = ["sqrt", 0.5, 3], RecordingObjective(lambda columns: np.zeros(3))
    minimize(fun, {"max_features": Choice(options)}, 3, vectorized=3, rng=0)
    assert sorted(map(repr, fun.points[0]["max_features"])) == sorted(map(repr, options))


@pytest.mark.parametrize(
    ("fun", "solver", "batch_size", "budget"),
    [(lambda X: np.sum(X**2, axis=1), "rsm", 32, 1000), (lambda X: np.zeros(len(X)), "auto", 256, 12_000)],
    ids=["quadratic", "constant"],
)
def test_searches_of_one_solver_run_concurrently(fun, solver, batch_size, budget):
    result = minimize(fun, [(0, 1)] * 2, budget, solver=solver, vectorized=batch_size, rng=0)
    assert result.nfev == budget and result.fun < 1e-12


def test_vectorized_fun_must_return_one_value_per_row():
    with pytest.raises(TypeError, match="a value for each"):
        minimize(lambda X: X.sum(axis=0), BOUNDS, 50, vectorized=5, rng=0)


@pytest.mark.parametrize("workers", [None, 2])
def test_process_timeout_fails_one_point(workers, check_no_leaks):
    fun = lambda x: time.sleep(600) if x.tolist() == [4.0] * 3 else float(x @ x)  # noqa: E731
    result = minimize(fun, BOUNDS, 12, x0=FAULTY_POINT, timeout=1.5, workers=workers, rng=0)
    assert (result.nfev, result.nfail, result.success) == (12, 1, True)
    assert list(result.history.failures.values()) == [{"timeout": 1.5}]


def test_thread_timeout_fails_one_point():
    release = threading.Event()
    with ThreadPoolExecutor(2) as threads:
        fun = lambda x: release.wait() if x.tolist() == FAULTY_POINT else evaluate_quadratic(x)  # noqa: E731
        result = minimize(fun, BOUNDS, 12, x0=FAULTY_POINT, timeout=1, workers=threads, rng=0)
    release.set()
    assert (result.nfev, result.nfail) == (12, 1)


@pytest.mark.parametrize("kind", ["process", "executor", "map"])
def test_checkpoint_retries_timeout_under_larger_timeout(kind, tmp_path):
    def fun(x, release_path):
        while x[0] == 4 and not os.path.exists(release_path + ".flag"):
            time.sleep(0.01)
        return float(x @ x)

    with ThreadPoolExecutor(1) as threads:
        workers = {"process": None, "executor": threads, "map": map}[kind]
        options = {"x0": FAULTY_POINT, "args": str(tmp_path / "release"), "workers": workers, "rng": 0}
        options["checkpoint"] = tmp_path / "run.jsonl"
        first = minimize(fun, BOUNDS, 4, timeout=0.5, **options)
        (tmp_path / "release.flag").touch()
        unchanged = minimize(fun, BOUNDS, 4, timeout=0.5, **options)
        retried = minimize(fun, BOUNDS, 4, timeout=60, **options)
    assert first.history.failures == unchanged.history.failures == {0: {"timeout": 0.5}}
    assert (retried.nfev, retried.nfail) == (4, 0) and 48 in retried.history.fun


def test_timeout_preserves_context_variables():
    variable = contextvars.ContextVar("variable")
    with ThreadPoolExecutor(1, initializer=variable.set, initargs=[7.0]) as threads:
        assert minimize(lambda x: variable.get(), BOUNDS, 2, workers=threads, timeout=60).fun == 7


@pytest.mark.parametrize("executor", [False, True])
def test_dead_worker_fails_one_point(executor):
    def fun(x):
        if x.tolist() == [4.0] * 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return float(x @ x)

    with ProcessPoolExecutor(2, SPAWN_CONTEXT) as processes:
        result = minimize(fun, BOUNDS, 40, x0=FAULTY_POINT, workers=processes if executor else 2, rng=0)
    assert (result.nfev, result.nfail) == (40, 1)
    assert result.history.x[np.isnan(result.history.fun)].tolist() == [FAULTY_POINT]
    details = {"cause": "the worker process died", "exit_status": -signal.SIGKILL}
    assert list(result.history.failures.values()) == [details]


@pytest.mark.parametrize("executor", [False, True])
def test_worker_exception_propagates_or_is_caught(executor):
    class DivergenceError(Exception):
        def __init__(self, step, reason):  # default unpickling cannot call this signature
            super().__init__(f"step {step}: {reason}")

    def fun(x):
        if x.tolist() == [4.0] * 3:
            raise DivergenceError(3, "overflow")
        return float(x @ x)

    with ProcessPoolExecutor(1, SPAWN_CONTEXT) as processes:
        options = {"x0": FAULTY_POINT, "workers": processes if executor else 2, "rng": 0}
        with pytest.raises(DivergenceError, match="step 3: overflow") as caught:
            minimize(fun, BOUNDS, 1e5, **options)
        assert minimize(fun, BOUNDS, 10, catch=DivergenceError, **options).nfail == 1
    assert caught.value.hybridopt_result.nfail == 1
    assert any("in fun" in note for note in caught.value.__notes__)


def test_unpicklable_fun_is_rejected(check_no_leaks):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="ThreadPoolExecutor") as caught:
        minimize(lambda x: float(lock.locked()), BOUNDS, 10, workers=2)
    assert caught.value.hybridopt_result.nfev == 0


def test_target_stops_dispatch_and_keeps_running_evaluations():
    fun = RecordingObjective(evaluate_quadratic)
    with ThreadPoolExecutor(4) as threads:
        result = minimize(fun, BOUNDS, 5000, target=1e-3, workers=threads, rng=0)
    assert result.status is Status.TARGET and result.nfev == len(fun.points)
    assert np.argmax(result.history.fun <= 1e-3) >= result.nfev - 4


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_workers_exit_after_signal(tmp_path, signal_number):
    source = """
        import os, signal, time, hybridopt
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        def fun(x):
            with open("pids", "a") as file:
                print(os.getpid(), file=file)
            time.sleep(600)
        try:
            hybridopt.minimize(fun, [(0, 1)], 10, workers=2, solver="de")
        except KeyboardInterrupt as interrupt:
            print(interrupt.hybridopt_result.nfev)
    """
    script = start_script(tmp_path, source)
    wait_until(lambda: len(read_lines(tmp_path / "pids")) == 2)
    script.send_signal(signal_number)
    out, _ = script.communicate(timeout=120)  # the workers share its standard error, so this waits for them
    assert out == ("2\n" if signal_number == signal.SIGINT else "")
