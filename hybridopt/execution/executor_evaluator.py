"""Evaluation on the user's executor or map function, which the run does not shut down."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import partial

from hybridopt.core.evaluation import Evaluation
from hybridopt.core.objective import Objective
from hybridopt.engine.trial_queue import Trial
from hybridopt.execution.evaluator import Evaluator, PutResult
from hybridopt.execution.process_evaluator import ProcessEvaluator, count_cores
from hybridopt.execution.remote_objective import RemoteObjective, Reply, decode_reply, encode_input

#: Called as `map(function, points)`.
type MapFunction = Callable[..., Iterable[Reply]]


class MapEvaluator(Evaluator):
    """Evaluates one batch at a time, of one point per worker."""

    def __init__(self, objective: Objective, map_function: MapFunction, timeout: float | None) -> None:
        self._remote_objective, self._map_function = RemoteObjective(objective, timeout), map_function
        self.worker_count = _get_pool_size(getattr(map_function, "__self__", None))

    def submit(self, trials: list[Trial], put_result: PutResult) -> None:
        replies = self._map_function(
            self._remote_objective, [encode_input(trial.x, trial.pruning_rule) for trial in trials]
        )
        for trial, reply in zip(trials, replies, strict=True):
            put_result(trial, decode_reply(reply))


class ExecutorEvaluator(Evaluator):
    """Submits a new trial as each one completes."""

    def __init__(self, objective: Objective, executor: Executor, timeout: float | None) -> None:
        self._objective, self._executor, self._timeout = objective, executor, timeout
        self._remote_objective = RemoteObjective(objective, timeout)
        self.worker_count = _get_pool_size(executor)
        self._futures: set[Future[Reply]] = set()
        self._fallback: ProcessEvaluator | None = None
        self._lock, self._is_closed = threading.Lock(), False

    def get_capacity(self, running_count: int) -> int:
        return max(self.worker_count - running_count, 0)

    def submit(self, trials: list[Trial], put_result: PutResult) -> None:
        for trial in trials:
            try:
                future = self._submit_trial(trial)
            except BrokenExecutor:
                self._submit_to_fallback(trial, put_result)
            else:
                self._futures.add(future)
                future.add_done_callback(partial(self._complete_trial, trial, put_result))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for future in list(self._futures):
            future.cancel()
        if self._fallback:
            self._fallback.close()

    def _submit_trial(self, trial: Trial) -> Future[Reply]:
        return self._executor.submit(self._remote_objective, encode_input(trial.x, trial.pruning_rule))

    def _read_result(self, future: Future[Reply]) -> Evaluation | BaseException:
        return decode_reply(future.result())

    def _complete_trial(self, trial: Trial, put_result: PutResult, future: Future[Reply]) -> None:
        self._futures.discard(future)
        try:
            result = self._read_result(future)
        except BrokenExecutor:
            return self._submit_to_fallback(trial, put_result)
        except BaseException as error:
            result = error
        return put_result(trial, result)

    def _submit_to_fallback(self, trial: Trial, put_result: PutResult) -> None:
        """A ProcessPoolExecutor breaks when any worker dies. With new processes, only that point fails."""
        with self._lock:
            if self._is_closed:
                return
            try:
                if not self._fallback:
                    self._fallback = ProcessEvaluator(self._objective, self.worker_count, self._timeout)
                    self._fallback.open()
                self._fallback.submit([trial], put_result)
            except Exception as error:
                put_result(trial, error)


def _get_pool_size(pool: object) -> int:
    """Return the worker count of an executor or a pool, for which there is no standard attribute."""
    for name in ("_max_workers", "_processes", "num_workers"):
        if isinstance(size := getattr(pool, name, None), int):
            return size
    return count_cores()
