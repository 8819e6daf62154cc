"""The callable that runs on the workers of the user's executor or map function."""

import contextvars
import math
import pickle
import threading
import time
from collections.abc import Callable

import cloudpickle

from hybridopt._utils.typing import FloatArray
from hybridopt.core.evaluation import Evaluation
from hybridopt.core.learning_curve import NO_PRUNING, PruningRule
from hybridopt.core.objective import Objective
from hybridopt.execution.subprocess_pool import serialize_task
from hybridopt.execution.worker import make_exception_picklable

#: An exception from another process is pickled, since a pool breaks on one that it cannot pickle itself.
type Reply = Evaluation | BaseException | bytes
#: A point, in a tuple with its pruning rule if it has one.
type RemoteInput = FloatArray | tuple[FloatArray, PruningRule]
#: Starts a function on another thread, and does not wait for it.
type StartThread = Callable[[Callable[[], None]], object]


def _start_daemon_thread(function: Callable[[], None]) -> None:
    threading.Thread(target=function, daemon=True).start()


class RemoteObjective:
    """Returns the objective's exceptions, to distinguish them from those that the executor raises.

    It pickles by value, so lambdas and closures work with any process pool.
    """

    def __init__(self, objective: Objective, timeout: float | None, is_unpickled: bool = False) -> None:
        self._objective, self._timeout, self._is_unpickled = objective, timeout, is_unpickled
        self._payload = b""

    def __call__(self, x: RemoteInput, start_thread: StartThread = _start_daemon_thread) -> Reply:
        if self._timeout is None:
            return self._evaluate_point(x)
        # The user's worker cannot be killed. After the timeout, the call is abandoned on its own thread,
        # where a generator is closed at its next step.
        replies: list[Reply] = []
        is_done, context = threading.Event(), contextvars.copy_context()

        def store_reply() -> None:
            replies.append(context.run(self._evaluate_point, x))
            is_done.set()

        start_thread(store_reply)
        if is_done.wait(min(self._timeout, threading.TIMEOUT_MAX)):
            return replies[0]
        return Evaluation(math.nan, failure={"timeout": self._timeout})

    def __reduce__(self) -> tuple[Callable[[bytes, float | None], RemoteObjective], tuple[object, ...]]:
        self._payload = self._payload or serialize_task(self._objective)
        return _load_remote_objective, (self._payload, self._timeout)

    def _evaluate_point(self, x: RemoteInput) -> Reply:
        point, rule = x if isinstance(x, tuple) else (x, NO_PRUNING)
        try:
            return self._objective.evaluate(point, rule, time.monotonic() + (self._timeout or math.inf))
        except BaseException as error:
            return cloudpickle.dumps(make_exception_picklable(error)) if self._is_unpickled else error


def encode_input(x: FloatArray, rule: PruningRule) -> RemoteInput:
    return (x, rule) if rule.thresholds else x


def decode_reply(reply: Reply) -> Evaluation | BaseException:
    return pickle.loads(reply) if isinstance(reply, bytes) else reply


def _load_remote_objective(payload: bytes, timeout: float | None) -> RemoteObjective:
    return RemoteObjective(pickle.loads(payload), timeout, is_unpickled=True)
