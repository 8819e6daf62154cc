"""Short evaluations, which worker processes receive in chunks."""

import os
import signal
import time
from collections import Counter

import numpy as np
import pytest
from helpers import BOUNDS, read_lines

from hybridopt import Status, minimize
from hybridopt.execution.process_evaluator import ProcessEvaluator
from hybridopt.execution.subprocess_pool import SubprocessPool

FAULTY_CALL = 150  # the number of a worker's call within the design, which is one large chunk


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, submit = [], ProcessEvaluator.submit

    def record_submit(self, trials, put_result):
        sizes.append(len(trials))
        submit(self, trials, put_result)

    monkeypatch.setattr(ProcessEvaluator, "submit", record_submit)
    return sizes


def create_objective(directory, fault=None):
    """Return a cheap function that logs its points, and calls `fault` once in all the workers."""
    log_path, flag_path, descriptors = str(directory / "calls"), str(directory / "fault"), []

    def evaluate_sphere(x):
        flags = os.O_CREAT | os.O_APPEND | os.O_WRONLY
        descriptors.append(descriptors[0] if descriptors else os.open(log_path, flags))
        os.write(descriptors[0], f"{x.tolist()}\n".encode())
        if fault and len(descriptors) == FAULTY_CALL and not os.path.exists(flag_path):
            os.mkdir(flag_path)
            fault()
        return float(x @ x)

    return evaluate_sphere


def assert_history_matches_calls(result, directory):
    history = result.history
    assert Counter(str(x.tolist()) for x in history.x) == Counter(read_lines(directory / "calls"))
    assert all(np.isnan(value) or value == x @ x for x, value in zip(history.x, history.fun, strict=True))


def run_minimize(fun, **options):
    return minimize(fun, [(-5, 5)] * 10, 2000, solver="de", rng=0, **options)


def test_short_evaluations_are_chunked_and_each_is_made_once(tmp_path, batch_sizes):
    result = run_minimize(create_objective(tmp_path), workers=2)
    assert result.nfev == 2000 and max(batch_sizes) > 20
    assert_history_matches_calls(result, tmp_path)


def test_checkpoint_disables_chunks(tmp_path, batch_sizes):
    minimize(np.sum, BOUNDS, 300, workers=2, solver="de", checkpoint=tmp_path / "run.jsonl", rng=0)
    assert max(batch_sizes) == 2


@pytest.mark.parametrize(
    ("fault", "key"), [(lambda: time.sleep(600), "timeout"), (lambda: os._exit(3), "exit_status")]
)
def test_fault_within_chunk_fails_one_point(tmp_path, fault, key):
    result = run_minimize(create_objective(tmp_path, fault), timeout=2)
    (details,) = result.history.failures.values()
    assert (result.nfev, result.nfail) == (2000, 1) and key in details
    assert_history_matches_calls(result, tmp_path)


def test_exception_within_chunk_keeps_earlier_results(tmp_path):
    with pytest.raises(ZeroDivisionError) as caught:
        run_minimize(create_objective(tmp_path, lambda: 1 / 0), timeout=60)
    result = caught.value.hybridopt_result
    assert (result.nfev, result.nfail) == (FAULTY_CALL, 1)
    assert_history_matches_calls(result, tmp_path)


def test_sigint_does_not_count_waiting_points(tmp_path, default_sigint_handler):
    def interrupt_parent():
        time.sleep(0.5)  # for the parent to read the earlier replies
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(600)

    with pytest.raises(KeyboardInterrupt) as caught:
        run_minimize(create_objective(tmp_path, interrupt_parent), timeout=60)
    result = caught.value.hybridopt_result
    assert (result.nfev, result.nfail) == (FAULTY_CALL, 1)


def test_slow_point_within_chunk_does_not_block_other_worker(tmp_path):
    flag_path = str(tmp_path / "release")

    def wait_for_release():
        while not os.path.exists(flag_path):
            time.sleep(0.01)

    def release_and_stop(best):
        if best.nfev == 1000:
            os.mkdir(flag_path)
            return True

    fun = create_objective(tmp_path, wait_for_release)
    result = run_minimize(fun, workers=2, timeout=120, callback=release_and_stop)
    assert (result.status, result.nfail) == (Status.CALLBACK, 0)
    assert_history_matches_calls(result, tmp_path)


def test_worker_abandons_chunk_after_slow_point():
    pool = SubprocessPool((time.sleep, (), ()), 1, None)
    try:
        assert [reply.is_last for reply in pool.evaluate_chunk([0.05, 0, 0])] == [True]
    finally:
        pool.close()
