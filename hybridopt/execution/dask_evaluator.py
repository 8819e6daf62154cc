"""Evaluation on a Dask cluster. This module is imported only when `workers` is a Dask client."""

import contextlib
import io
import math
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property

import cloudpickle
import distributed
from distributed import threadpoolexecutor
from distributed.cfexecutor import ClientExecutor
from distributed.utils import thread_state

from hybridopt.core.evaluation import Evaluation
from hybridopt.core.objective import Objective
from hybridopt.engine.trial_queue import Trial
from hybridopt.execution.executor_evaluator import ExecutorEvaluator
from hybridopt.execution.remote_objective import RemoteInput, RemoteObjective, Reply, encode_input
from hybridopt.execution.subprocess_pool import serialize_task

POLL_INTERVAL = 1.0  # seconds between queries of the cluster's size
ADAPTIVE_GROWTH_FACTOR = 2  # pending trials per thread of an adaptive cluster that can still grow


class DaskEvaluator(ExecutorEvaluator):
    """Follows the size of the cluster, and resolves the Dask futures that the objective holds."""

    poll_interval = POLL_INTERVAL

    def __init__(self, objective: Objective, executor: ClientExecutor, timeout: float | None) -> None:
        super().__init__(objective, executor, timeout)
        self._client: distributed.Client = executor._client
        self._dependencies: list[distributed.Future] = []
        self._payload = serialize_task(objective, self._dump_objective)
        self._update_worker_count()

    def get_capacity(self, running_count: int) -> int:
        if time.monotonic() > self._poll_time + POLL_INTERVAL:
            self._update_worker_count()
        return super().get_capacity(running_count)

    def get_local_objective(self, objective: Objective) -> Objective:
        needs_data = self._dependencies and objective.problem.gradient_source
        return self._gathered_objective if needs_data else objective

    @cached_property
    def _gathered_objective(self) -> Objective:
        return _ObjectiveUnpickler(self._payload, self._client.gather(self._dependencies)).load()

    def _dump_objective(self, objective: object) -> bytes:
        buffer = io.BytesIO()
        _ObjectivePickler(buffer, self._dependencies).dump(objective)
        return buffer.getvalue()

    def _submit_trial(self, trial: Trial) -> Future[Reply]:
        arguments = (
            self._payload,
            self._dependencies,
            self._timeout,
            encode_input(trial.x, trial.pruning_rule),
        )
        # Dask would answer a pure task for a repeated point from its cache.
        return self._executor.submit(evaluate_objective, *arguments, pure=False)  # type: ignore[call-arg]

    def _read_result(self, future: Future[Reply]) -> Evaluation | BaseException:
        try:
            return super()._read_result(future)
        except distributed.KilledWorker as error:
            cause = f"killed {error.allowed_failures + 1} Dask workers"
            return Evaluation(math.nan, failure={"cause": cause})

    def _update_worker_count(self) -> None:
        """An adaptive cluster grows only while it has more pending tasks than threads."""
        thread_counts = list(self._client.nthreads().values())
        total_count, cluster = sum(thread_counts), self._client.cluster
        if not isinstance(cluster, distributed.SpecCluster):
            self.worker_count = total_count + 1  # the client cannot tell whether the cluster is adaptive
        elif (adaptive := getattr(cluster, "_adaptive", None)) and adaptive.periodic_callback:
            max_count = adaptive.maximum * max(thread_counts, default=1)
            self.worker_count = int(max(1, total_count, min(ADAPTIVE_GROWTH_FACTOR * total_count, max_count)))
        else:
            self.worker_count = max(1, total_count)
        self._poll_time = time.monotonic()


class _ObjectivePickler(cloudpickle.Pickler):
    """Replaces each Dask future, at any depth, by its index in `dependencies`."""

    def __init__(self, buffer: io.BytesIO, dependencies: list[distributed.Future]) -> None:
        super().__init__(buffer)
        self._dependencies = dependencies

    def persistent_id(self, value: object) -> int | bytes | None:
        if isinstance(value, distributed.Future):
            self._dependencies.append(value)
            return len(self._dependencies) - 1
        # A persisted collection keeps its futures, so that its partitions stay distributed.
        return cloudpickle.dumps(value) if hasattr(type(value), "__dask_graph__") else None


class _ObjectiveUnpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, dependency_values: Sequence[object]) -> None:
        super().__init__(io.BytesIO(payload))
        self._dependency_values = dependency_values

    def persistent_load(self, key: int | bytes) -> object:
        return pickle.loads(key) if isinstance(key, bytes) else self._dependency_values[key]


def evaluate_objective(
    payload: bytes, dependency_values: Sequence[object], timeout: float | None, x: RemoteInput
) -> Reply:
    """Run one evaluation as a Dask task. The dashboard shows this function's name."""
    objective = _ObjectiveUnpickler(payload, dependency_values).load()
    evaluate = RemoteObjective(objective, timeout, is_unpickled=True)
    if timeout is None:
        return evaluate(x)

    # With a timeout, `fun` runs on a second thread. `secede`, `worker_client` and `compute` need that thread
    # to belong to a Dask thread pool and to have the task's thread-local state.
    pool = threadpoolexecutor.ThreadPoolExecutor(1)
    call_state = pool.submit(vars, thread_state).result()
    call_state.update(vars(thread_state))
    # This thread only waits. It leaves the worker's pool, so that the subtasks of `fun` can run.
    with contextlib.suppress(AttributeError):  # the worker has a custom executor
        threadpoolexecutor.secede()

    def start_thread(function: Callable[[], None]) -> None:
        pool.submit(function).add_done_callback(lambda _: pool.shutdown(wait=False))

    try:
        return evaluate(x, start_thread)
    finally:
        call_state["key"] = "abandoned"  # a worker crashes if a finished task secedes
