"""Evaluation in worker processes that the run starts and ends."""

import math
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from numbers import Number
from typing import Any

import numpy as np

from hybridopt.core.evaluation import Evaluation
from hybridopt.core.objective import Objective
from hybridopt.core.parameters import Choice
from hybridopt.core.search_space import SearchSpace
from hybridopt.engine.trial_queue import Trial
from hybridopt.execution.evaluator import Evaluator, PutResult
from hybridopt.execution.subprocess_pool import SubprocessPool, WorkerReply

ROUND_TRIP_DURATION = 3e-4  # seconds that sending one point adds; shorter evaluations are sent in chunks
DURATION_SMOOTHING = 0.05  # the weight of the latest evaluation in the mean duration
CHUNK_POLL_INTERVAL = 0.1  # seconds after which an unfinished batch no longer blocks the idle workers


class ProcessEvaluator(Evaluator):
    """One thread waits for each process, so that a new trial starts as each one completes.

    While evaluations are short, it instead splits all that the running tasks can request into chunks.
    """

    def __init__(self, objective: Objective, worker_count: int, timeout: float | None) -> None:
        self._objective, self.worker_count, self._timeout = objective, worker_count, timeout
        # A worker that receives only `fun` need not import SciPy and numba.
        self._sends_fun_only = not (
            any(part.fun for part in objective.constraints.parts) or _has_object_options(objective.space)
        )
        self._threads = ThreadPoolExecutor(worker_count, "hybridopt")
        self._pool: SubprocessPool | None = None
        self._mean_duration = 2 * ROUND_TRIP_DURATION  # so the first trials are sent one at a time
        self._allows_chunks = self._is_chunking = False
        self._submit_time = 0.0
        self._chunks: list[deque[Trial]] = []  # the trials of each that have no result yet

    def get_capacity(self, running_count: int) -> int | None:
        if self._is_chunking and running_count and time.monotonic() > self._submit_time + CHUNK_POLL_INTERVAL:
            self._mean_duration = CHUNK_POLL_INTERVAL
        self._is_chunking = self._allows_chunks and self._mean_duration < ROUND_TRIP_DURATION
        self.poll_interval = CHUNK_POLL_INTERVAL if self._is_chunking else math.inf
        if self._is_chunking:
            return 0 if running_count else None
        return max(self.worker_count - running_count + len(self.get_waiting_trials()), 0)

    def get_waiting_trials(self) -> list[Trial]:
        return [trial for chunk in self._chunks for trial in list(chunk)[1:]]

    def open(self, is_logged: bool = False) -> None:
        objective, self._allows_chunks = self._objective, not is_logged
        task = objective.fun, objective.args, objective.catch, False
        thread_count = max(1, count_cores() // self.worker_count)
        self._pool = SubprocessPool(
            task if self._sends_fun_only else (objective.evaluate, (), (), True), thread_count, self._timeout
        )
        self._pool.open(self.worker_count)

    def submit(self, trials: list[Trial], put_result: PutResult) -> None:
        chunk_count = len(trials)
        if self._is_chunking:  # a further chunk must save more time than its round trip takes
            useful_count = 1 + int(len(trials) * self._mean_duration / ROUND_TRIP_DURATION)
            chunk_count = min(chunk_count, self.worker_count, useful_count)
        chunks = [deque(trials[index::chunk_count]) for index in range(chunk_count)]
        self._chunks, self._submit_time = [*filter(None, self._chunks), *chunks], time.monotonic()
        for chunk in chunks:
            self._threads.submit(self._evaluate_chunk, chunk, put_result)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._threads.shutdown()

    def _evaluate_chunk(self, chunk: deque[Trial], put_result: PutResult) -> None:
        assert self._pool
        space = self._objective.space
        try:
            points: Any = np.array([trial.x for trial in chunk])  # this is pickled as fast as one of its rows
            if self._sends_fun_only:
                points = space.to_user_points(points)
            if any(trial.pruning_rule.thresholds for trial in chunk):
                # A worker that receives only `fun` has not imported the rule's class.
                rules = [tuple(t.pruning_rule) if self._sends_fun_only else t.pruning_rule for t in chunk]
                points = list(zip(points, rules, strict=True))
            for reply in self._pool.evaluate_chunk(points):
                self._mean_duration += DURATION_SMOOTHING * (reply.duration - self._mean_duration)
                trial = chunk.popleft()
                put_result(trial, self._parse_reply(trial, reply))
        except BaseException as error:
            put_result(chunk.popleft(), error)
        while chunk:
            put_result(chunk.pop(), None)

    def _parse_reply(self, trial: Trial, reply: WorkerReply) -> Evaluation | BaseException:
        if reply.kind == "failed":
            return Evaluation(math.nan, failure=reply.content)
        if reply.kind == "raised" or not self._sends_fun_only:
            return reply.content
        try:
            return self._objective.parser.parse_output(trial.x, reply.content, self._objective.catch)
        except BaseException as error:
            return error


def _has_object_options(space: SearchSpace) -> bool:
    """Such an option is pickled together with `fun`, which may compare it by identity."""
    options = (option for p in space.parameters if isinstance(p, Choice) for option in p.options)
    return not all(isinstance(option, str | Number | None) for option in options)


def count_cores() -> int:
    from joblib import cpu_count  # it respects the limits of containers and batch jobs

    return cpu_count()
