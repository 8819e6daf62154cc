"""Resuming a run from its checkpoint."""

import multiprocessing.pool
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import (
    BOUNDS,
    SOLVERS,
    RecordingObjective,
    evaluate_multimodal,
    evaluate_quadratic,
    read_lines,
    read_records,
    start_script,
    wait_until,
)
from scipy.optimize import NonlinearConstraint

from hybridopt import Optimizer, Status, minimize
from hybridopt.portfolio import MEMBERS


def run_until_interrupt(call_number, fun=evaluate_multimodal, bounds=BOUNDS, budget=300, **options):
    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(RecordingObjective(fun, call_number, KeyboardInterrupt()), bounds, budget, **options)
    return caught.value.hybridopt_result


@pytest.mark.parametrize("solver", SOLVERS)
def test_resumed_run_matches_uninterrupted_run(path, solver):
    budget = 45 if solver == "gp" else 300
    options = {"budget": budget, "solver": solver, "rng": 0}
    for call_number in (1, 8, budget // 2):
        run_until_interrupt(call_number, checkpoint=path, **options)
    fun = RecordingObjective()
    resumed, expected = (
        minimize(fun, BOUNDS, checkpoint=path, **options),
        minimize(evaluate_multimodal, BOUNDS, **options),
    )
    assert np.array_equal(resumed.history.x, expected.history.x)
    assert (resumed.nfev, resumed.history.phase, resumed.solver) == (
        budget,
        expected.history.phase,
        expected.solver,
    )
    assert len(fun.points) == budget - 7 - (budget // 2 - 1)


def test_unseeded_run_is_replayed(path):
    run_until_interrupt(100, checkpoint=path)
    assert minimize(RecordingObjective(), BOUNDS, 300, checkpoint=path).nfev == len(read_records(path)) == 300
    assert "restart" not in path.read_text()


def test_threaded_run_is_replayed_in_completion_order(path):
    with ThreadPoolExecutor(4) as threads:
        options = {"workers": threads, "checkpoint": path, "rng": 0}
        first = minimize(RecordingObjective(), BOUNDS, 300, callback=lambda best: best.nfev == 150, **options)
        before, fun = path.read_text(), RecordingObjective()
        result = minimize(fun, BOUNDS, 300, **options)
        replayed = minimize(
            RecordingObjective(failing_call=1, error=AssertionError()), BOUNDS, 300, **options
        )
    assert len(fun.points) == 300 - first.nfev and path.read_text().startswith(before)
    assert np.array_equal(result.history.x[: first.nfev], first.history.x)
    assert np.array_equal(replayed.history.x, result.history.x)


def test_map_run_resumes_exactly(path):
    with multiprocessing.pool.ThreadPool(4) as pool:
        options = {"workers": pool.map, "rng": 0}
        minimize(
            evaluate_multimodal,
            BOUNDS,
            300,
            callback=lambda best: best.nfev == 150,
            checkpoint=path,
            **options,
        )
        resumed, expected = (
            minimize(evaluate_multimodal, BOUNDS, 300, checkpoint=path, **options),
            minimize(evaluate_multimodal, BOUNDS, 300, **options),
        )
    assert np.array_equal(resumed.history.x, expected.history.x)


@pytest.mark.parametrize("workers", [1, 3])
def test_sigkill_loses_and_repeats_no_evaluation(tmp_path, path, workers):
    source = """
        import sys, time, hybridopt
        def fun(x):
            time.sleep(0.01)
            with open("calls", "a") as file:
                file.write(f"{x.tolist()}\\n")
            return float(x @ x + abs(x).prod())
        options = {"solver": "de", "workers": int(sys.argv[1]), "checkpoint": "run.jsonl"}
        result = hybridopt.minimize(fun, [(-5, 5)] * 3, 150, **options)
        print(result.nfev)
    """
    script = start_script(tmp_path, source, str(workers))
    wait_until(lambda: len(read_lines(path)) > 30)
    script.kill()
    script.communicate()
    saved, finished = read_records(path), read_lines(tmp_path / "calls")
    assert len(finished) - workers <= len(saved) < 150  # each worker can hold one unlogged result
    assert start_script(tmp_path, source, str(workers)).communicate(timeout=300) == ("150\n", "")
    resumed_calls = read_lines(tmp_path / "calls")[len(finished) :]
    assert read_records(path)[: len(saved)] == saved and len(resumed_calls) == 150 - len(saved)
    assert not {str(row["x"]) for row in saved} & set(resumed_calls)


def test_changed_budget_keeps_all_records(path):
    first = minimize(RecordingObjective(), BOUNDS, 40, checkpoint=path, rng=0)
    fun = RecordingObjective()
    second = minimize(fun, BOUNDS, 100, checkpoint=path, rng=0)
    assert (second.nfev, len(fun.points)) == (100, 60) and second.fun <= first.fun
    assert np.array_equal(second.history.x[:40], first.history.x)
    before = path.read_bytes()
    for budget in (100, 10):
        replayed = minimize(
            RecordingObjective(failing_call=1, error=AssertionError()), BOUNDS, budget, checkpoint=path, rng=0
        )
        assert (replayed.nfev, replayed.fun, replayed.status) == (100, second.fun, Status.BUDGET)
    assert path.read_bytes() == before


def test_smaller_budget_abandons_the_larger_design(path):
    def run(budget, callback=None):
        return minimize(
            lambda x: x @ x, [(-4, 5)] * 10, budget, solver="bfgs", callback=callback, checkpoint=path, rng=0
        )

    first = run(10_000, lambda result: result.nfev >= 60)
    assert first.nfev < 200 and first.history.phase[-1] == "design"
    resumed = run(400)
    assert np.array_equal(resumed.history.x[: first.nfev], first.history.x)
    assert len(np.unique(resumed.history.x, axis=0)) == resumed.nfev == 400
    assert "design" not in resumed.history.phase[first.nfev :] and resumed.fun < 1e-10
    assert np.array_equal(run(400).history.x, resumed.history.x)


def test_resume_is_exact_after_restart_record(path):
    minimize(RecordingObjective(), BOUNDS, 40, checkpoint=path, rng=0)
    copy = shutil.copy(path, path.with_suffix(".copy"))
    run_until_interrupt(100, checkpoint=path, rng=5)
    resumed, expected = (
        minimize(RecordingObjective(), BOUNDS, 300, checkpoint=file, rng=5) for file in (path, copy)
    )
    assert np.array_equal(resumed.history.x, expected.history.x)
    assert path.read_text().count("restart") == 1


def test_removed_solver_keeps_its_records(path, monkeypatch):
    def run_retired_solver(state):
        yield state.rng.random((10, state.d))

    with monkeypatch.context() as patch:
        patch.setitem(MEMBERS, "retired", run_retired_solver)
        old = run_until_interrupt(151, checkpoint=path, solver="retired", rng=0)
    fun = RecordingObjective()
    new = minimize(fun, BOUNDS, 300, checkpoint=path, rng=0)
    assert new.history.phase[:150] == old.history.phase[:150] and "retired" in new.history.phase
    assert len(fun.points) == 150 and "design" not in new.history.phase[150:]


def test_resume_keeps_constraints_gradients_and_prior_evaluations(path):
    def fun(x):
        return -evaluate_quadratic(x), -2 * (x - 1) - 0.6 * (x - 1).sum()

    options = {"jac": True, "maximize": True, "rng": 0, "evaluated": ([[2, 2, 2]], [-3.9])}
    options["constraints"] = NonlinearConstraint(lambda x: x @ x, 0, 1)
    run_until_interrupt(30, fun, budget=80, checkpoint=path, **options)
    resumed, expected = (
        minimize(RecordingObjective(fun), BOUNDS, 80, checkpoint=path, **options),
        minimize(fun, BOUNDS, 80, **options),
    )
    assert np.array_equal(resumed.history.x, expected.history.x)
    assert np.array_equal(resumed.history.maxcv, expected.history.maxcv)


def test_noisy_run_keeps_estimate_after_restart(path):
    noise = np.random.default_rng(0)
    fun = RecordingObjective(lambda x: evaluate_quadratic(x) + noise.normal())
    first = minimize(fun, BOUNDS, 600, checkpoint=path, rng=0)
    replayed = minimize(fun, BOUNDS, 600, checkpoint=path, rng=1)
    assert first.noisy and replayed.noisy and len(fun.points) == 601  # the generator has changed state
    assert replayed.fun == pytest.approx(first.fun, abs=0.7) and replayed.fun > replayed.history.fun.min()


def test_optimizer_resumes_from_checkpoint(path):
    with Optimizer(BOUNDS, 30, checkpoint=path, rng=0) as optimizer:
        optimizer.tell([1, 1, 1], 0.0)
        points = optimizer.ask(5)
        optimizer.tell(points[:3], [evaluate_quadratic(x) for x in points[:3]])
    with Optimizer(BOUNDS, 30, checkpoint=path, rng=0) as optimizer:
        assert (optimizer.result().nfev, optimizer.result().fun, optimizer.pending) == (4, 0.0, 0)
        assert len(optimizer.ask(100)) == 26
