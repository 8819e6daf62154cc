"""A pool of worker processes that can be killed individually, unlike those of a standard process pool."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import cloudpickle

from hybridopt.core.evaluation import FailureDetails
from hybridopt.execution.supervisor import Process, ProcessSupervisor

THREAD_LIMIT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
SHUTDOWN_TIMEOUT = 2.0  # seconds that an idle worker has to exit before it is killed


class WorkerReply(NamedTuple):
    """`content` is the output, the exception, or a failure's details (None for a caught exception)."""

    kind: Literal["loading", "ready", "returned", "raised", "failed"]
    content: Any
    duration: float  # seconds
    is_last: bool  # for its chunk


class SubprocessPool:
    """Call `fun(point, *args)` in fresh interpreters, one for each calling thread.

    Workers are not forked: a forked process deadlocks in OpenMP code if its parent has already run some.

    Parameters
    ----------
    task : tuple
        `fun`, `args`, the exception types that count as a failed evaluation, and whether `fun` takes a
        pruning rule as its second argument.
    thread_count : int
        The thread limit of each worker's numerical libraries, unless the environment sets one.
    timeout : float or None
        Seconds after which a call fails and its worker is killed.
    """

    def __init__(self, task: tuple[Any, Any, Any, bool], thread_count: int, timeout: float | None) -> None:
        self._task = serialize_task(task)
        self._timeout, self._supervisor = timeout, ProcessSupervisor()
        self._environment = dict.fromkeys(THREAD_LIMIT_VARIABLES, str(thread_count)) | dict(os.environ)
        self._workers: list[Process] = []
        self._idle_workers: list[Process] = []
        self._lock = threading.Lock()

    def open(self, worker_count: int) -> None:
        """Start the workers and wait until all have loaded the task. Raise any exception from loading."""
        self._idle_workers += self._load_task([self._start_worker() for _ in range(worker_count)])

    def evaluate_chunk(self, points: Collection[object]) -> Iterator[WorkerReply]:
        """Yield a reply for each point that one worker starts, which the first always is.

        The worker starts no further point after an exception, a timeout or `worker.MAX_CHUNK_DURATION`.
        """
        worker = self._acquire_worker()
        _send_messages(worker, cloudpickle.dumps(points))
        while True:
            start_time = time.monotonic()
            if self._timeout is None:
                reply, timed_out = self._receive_reply(worker), None
            else:
                with self._supervisor.enforce_timeout(worker, self._timeout) as timed_out:
                    reply = self._receive_reply(worker)
            if reply and reply.kind == "loading":  # an import does not count towards the timeout
                self._receive_reply(worker)
                continue
            if reply is None:
                if self._supervisor.is_closed:
                    raise InterruptedError("the run has ended, so the evaluation was cancelled")
                details: FailureDetails = (
                    {"timeout": self._timeout}
                    if timed_out and timed_out.is_set()
                    else {"cause": "the worker process died", "exit_status": worker.returncode}
                )
                reply = WorkerReply("failed", details, time.monotonic() - start_time, is_last=True)
            if reply.is_last:
                break
            yield reply
        self._idle_workers.append(worker)
        yield reply

    def close(self) -> None:
        """Let idle workers exit normally, so that they flush their files, and kill the busy ones."""
        idle_workers = list(self._idle_workers)
        try:
            for worker in idle_workers:
                _close_pipe(worker.stdin)
            for worker in idle_workers:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.wait(SHUTDOWN_TIMEOUT)
        finally:
            self._supervisor.close()
            for worker in list(self._workers):
                self._discard_worker(worker)

    def _start_worker(self) -> Process:
        command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), str(os.getpid())]
        worker = self._supervisor.start_process(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, environment=self._environment
        )
        self._workers.append(worker)
        return worker

    def _acquire_worker(self) -> Process:
        """Return an idle worker that has loaded the task, starting one if necessary."""
        with self._lock:
            while self._idle_workers:
                if (worker := self._idle_workers.pop()).poll() is None:
                    return worker
                self._discard_worker(worker)
        return self._load_task([self._start_worker()])[0]

    def _load_task(self, workers: list[Process]) -> list[Process]:
        for worker in workers:
            _send_messages(worker, sys.path, self._task)
        for worker in workers:
            reply = self._receive_reply(worker)
            if reply is None:
                raise RuntimeError(f"a worker process exited with status {worker.returncode} during startup")
            if reply.kind == "raised":
                raise reply.content
        return workers

    def _receive_reply(self, worker: Process) -> WorkerReply | None:
        """Return the worker's reply, or None if the worker has exited."""
        assert worker.stdout
        try:
            outcome, duration, is_last = pickle.load(worker.stdout)
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            self._supervisor.kill_process(worker)
            return None
        kind, content = pickle.loads(outcome)
        return WorkerReply(kind, content, duration, is_last)

    def _discard_worker(self, worker: Process) -> None:
        self._supervisor.kill_process(worker)
        _close_pipe(worker.stdin)
        _close_pipe(worker.stdout)
        with contextlib.suppress(ValueError):
            self._workers.remove(worker)


def serialize_task(task: object, dump: Callable[[object], bytes] = cloudpickle.dumps) -> bytes:
    """Pickle by value, so that lambdas, closures and a notebook's functions can be sent."""
    try:
        return dump(task)
    except Exception as error:
        raise TypeError(
            f"fun and its args cannot be sent to a worker process: {error}. Create such objects inside "
            "fun, or use threads: workers=concurrent.futures.ThreadPoolExecutor(n)"
        ) from error


def _send_messages(worker: Process, *messages: object) -> None:
    assert worker.stdin
    with contextlib.suppress(OSError, ValueError):  # a worker's exit is detected when its reply is read
        for message in messages:
            pickle.dump(message, worker.stdin)
        worker.stdin.flush()


def _close_pipe(pipe: IO[bytes] | None) -> None:
    assert pipe
    with contextlib.suppress(OSError):  # the worker has already exited
        pipe.close()
