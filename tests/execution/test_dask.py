"""Real Dask clusters on the loopback interface."""

import contextlib
import os
import signal
import threading
import time
from functools import partial
from types import SimpleNamespace

import dask.array
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker, rejoin, secede, worker_client
from distributed.utils import get_mp_context
from helpers import BOUNDS, PRUNING_SPACE, compute_final_loss, train_model, wait_until

from hybridopt import minimize, minimize_multiobjective, minimize_residuals


@pytest.fixture(scope="module", autouse=True)
def preload_worker_modules():
    """The fork server (see tests/conftest.py) imports once what each worker needs to load this module."""
    modules = ["distributed", "dask.array", "pandas", "pytest", "hybridopt.engine.factory"]
    get_mp_context().set_forkserver_preload(modules)


@contextlib.contextmanager
def start_client(directory, worker_count, processes=False, **client_options):
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options |= {"local_directory": str(directory), "processes": processes, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=worker_count, **options) as cluster,
        Client(cluster, **client_options) as client,
    ):
        yield client


@pytest.fixture
def client(tmp_path):
    """One worker with one thread, so that a task that blocks its subtasks deadlocks."""
    with start_client(tmp_path, 1) as client:
        yield client


@pytest.fixture
def process_client(tmp_path):
    config = {"distributed.scheduler.allowed-failures": 1}
    with dask.config.set(config), start_client(tmp_path, 2, processes=True) as client:
        yield client


def compute_residuals(x):
    return np.append(x - 1, np.sin(3 * x))


def compute_cost(x):
    return float(compute_residuals(x) @ compute_residuals(x))


def iterate_learning_curve(x):
    return (compute_cost(x) + 1 / step for step in range(1, 9))


def test_point_that_kills_workers_fails_with_details(process_client):
    def fun(x):
        return os._exit(1) if x[0] == 4 else float(x @ x)

    result = minimize(fun, BOUNDS, 6, x0=[4, 4, 4], workers=process_client, rng=0)
    assert (result.nfev, result.nfail) == (6, 1)
    assert list(result.history.failures.values()) == [{"cause": "killed 2 Dask workers"}]


def test_exception_propagates(client):
    with pytest.raises(ZeroDivisionError):
        minimize(lambda x: 1 / 0, BOUNDS, 10, workers=client)


def test_repeated_point_is_not_answered_from_cache(client):
    result = minimize(lambda x: np.random.default_rng().random(), [(0, 1)], 40, workers=client.get_executor())
    assert len(set(result.history.fun)) == 40 > len(np.unique(result.history.x))


@pytest.mark.parametrize("min_worker_count", [0, 1])
def test_adaptive_cluster_scales_to_maximum(tmp_path, min_worker_count):
    def fun(x):
        time.sleep(0.05)
        return float(x @ x)

    def has_max_size(_):
        return len(client.nthreads()) == 3

    with start_client(tmp_path, min_worker_count) as client:
        options = {"interval": "50ms", "target_duration": "10ms", "wait_count": 1000}
        client.cluster.adapt(minimum=min_worker_count, maximum=3, **options)
        result = minimize(fun, BOUNDS, 600, workers=client, callback=has_max_size, rng=0)
    assert result.nfev < 600 and result.nfail == 0


@pytest.mark.parametrize("timeout", [None, 60])
def test_fun_can_use_worker_context(client, timeout):
    def fun(x):
        with worker_client() as inner_client:
            total = inner_client.submit(sum, x.tolist(), pure=False).result()
        return total + float(dask.array.ones(3).sum().compute()) * get_worker().state.nthreads

    result = minimize(fun, BOUNDS, 3, workers=client, timeout=timeout, rng=0)
    assert result.history.fun == pytest.approx(result.history.x.sum(axis=1) + 3)


def test_timeout_fails_one_point_and_worker_survives_late_secede(client, tmp_path):
    def fun(x):
        if x[0] == 4:
            while not (tmp_path / "release").exists():
                time.sleep(0.01)
            secede()
            rejoin()
            (tmp_path / "done").touch()
        return float(x @ x)

    def release_call(_):
        (tmp_path / "release").touch()
        wait_until((tmp_path / "done").exists)

    result = minimize(fun, BOUNDS, 4, x0=[4, 4, 4], workers=client, timeout=1, callback=release_call, rng=0)
    assert result.history.failures == {0: {"timeout": 1}} and (result.nfev, result.nfail) == (4, 1)


def test_timeout_leaks_no_threads(client):
    minimize(np.sum, BOUNDS, 2, workers=client, timeout=60)
    thread_count = threading.active_count()
    minimize(np.sum, BOUNDS, 20, workers=client, timeout=60)
    wait_until(lambda: threading.active_count() <= thread_count + 2, timeout=30)


def test_futures_are_resolved_at_any_depth(client):
    def fun(x, direct, nested, record, keyword):
        return x[0] + direct[0] + nested["data"][0][0] + record.data + keyword

    direct, nested, attribute, keyword = client.scatter([np.ones(2), np.full(2, 10.0), 100.0, 1000.0])
    args = direct, {"data": [nested]}, SimpleNamespace(data=attribute)
    result = minimize(partial(fun, keyword=keyword), BOUNDS, 3, args=args, workers=client, rng=0)
    assert result.history.fun == pytest.approx(result.history.x[:, 0] + 1111)


def test_futures_are_resolved_for_jac_and_constraints(client):
    center, limit = client.scatter(np.full(3, 2.0)), client.submit(float, 1)
    result = minimize(
        lambda x, center: (x - center) @ (x - center),
        BOUNDS,
        25,
        args=(center,),
        jac=lambda x, center: 2 * (x - center),
        constraints={"type": "ineq", "fun": lambda x, limit: limit - x[0], "args": (limit,)},
        workers=client,
        rng=0,
    )
    assert result.njev and result.x == pytest.approx([1, 2, 2], abs=1e-4)


def test_persisted_collection_stays_lazy(client):
    data = dask.array.ones(4, chunks=2).persist()
    result = minimize(lambda x, data: x[0] + data.sum().compute(), BOUNDS, 2, args=(data,), workers=client)
    assert result.history.fun == pytest.approx(result.history.x[:, 0] + 4)


def test_generator_is_pruned_on_the_worker(client):
    result = minimize(train_model, PRUNING_SPACE, 25, workers=client, rng=0)
    assert result.history.pruned.sum() > 1
    assert result.fun == compute_final_loss(result.x)


@pytest.fixture(scope="module")
def shared_process_client(tmp_path_factory):
    """Has a spare worker for each test, since Dask does not always replace a killed one.

    Its tests are the last of the module, because idle workers take CPU time.
    """
    with start_client(tmp_path_factory.mktemp("dask"), 5, processes=True, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize(
    ("run", "compute_output", "compute_expected"),
    [
        (minimize, compute_cost, compute_cost),
        (minimize_residuals, compute_residuals, compute_cost),
        (minimize_multiobjective, lambda x: (compute_cost(x), x[0]), lambda x: (compute_cost(x), x[0])),
        (minimize, iterate_learning_curve, lambda x: compute_cost(x) + 1 / 8),
    ],
    ids=["scalar", "residuals", "objectives", "pruning"],
)
def test_killed_worker_loses_no_evaluation(
    shared_process_client, tmp_path, run, compute_output, compute_expected
):
    """A worker is killed in the middle of an evaluation, which Dask repeats on another."""
    client, log, marker = shared_process_client, tmp_path / "calls", tmp_path / "killed"

    def fun(x):
        with log.open("a") as file:
            print(os.getpid(), x.tobytes().hex(), file=file)
        if len(log.read_text().splitlines()) > 20:
            with contextlib.suppress(FileExistsError), marker.open("x") as file:
                print(x.tobytes().hex(), end="", file=file, flush=True)
                os.kill(os.getpid(), signal.SIGKILL)
        return compute_output(x)

    client.wait_for_workers(2, timeout=60)
    result = run(fun, BOUNDS, 50, workers=client, checkpoint=tmp_path / "run.jsonl", rng=0)

    history, (pids, calls) = result.history, zip(*map(str.split, log.read_text().splitlines()), strict=True)
    assert (result.nfev, result.nfail) == (50, 0) and len(set(pids)) >= 2
    assert {x.tobytes().hex() for x in history.x} == set(calls) and calls.count(marker.read_text()) >= 2
    assert len((tmp_path / "run.jsonl").read_text().splitlines()) == 1 + 50
    is_complete = ~history.pruned if compute_output is iterate_learning_curve else np.ones(50, dtype=bool)
    assert is_complete.all() != (compute_output is iterate_learning_curve)
    np.testing.assert_allclose(
        history.fun[is_complete], [compute_expected(x) for x in history.x[is_complete]]
    )
