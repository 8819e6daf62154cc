"""The program of a worker process. It is run by path, so that it starts without importing the package.

Its argument is the PID of the parent process. It reads pickles from standard input: `sys.path`, the task,
and then chunks of points. It replies to the task, and to each point as soon as it is evaluated, with a
pickled pair (kind, content), the seconds taken, and whether the reply is the last for its chunk.
A point is in a tuple with its pruning rule if it has one. The first generator that `fun` returns causes an
import, between the replies "loading" and "ready".
"""

import contextlib
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, BinaryIO

import cloudpickle

MAX_CHUNK_DURATION = 0.02  # seconds after which the rest of a chunk is not evaluated


def handle_requests(requests: BinaryIO, replies: BinaryIO) -> None:
    def send_reply(outcome: bytes, duration: float = 0.0, is_last: bool = True) -> None:
        sys.stdout.flush()
        replies.write(pickle.dumps((outcome, duration, is_last)))
        replies.flush()

    @cache
    def load_step_consumer() -> Callable[..., object]:
        send_reply(pickle.dumps(("loading", None)))
        try:
            from hybridopt.core.generator_output import consume_steps
            from hybridopt.core.learning_curve import PruningRule
        finally:
            send_reply(pickle.dumps(("ready", None)))
        return lambda steps, rule, catch: consume_steps(steps, PruningRule(*rule), catch)

    messages = _read_messages(requests)
    sys.path[:] = next(messages, sys.path)
    task = None
    for message in messages:
        try:
            content = pickle.loads(message)
        except BaseException as error:
            send_reply(_dump_exception(error))
            continue
        if task is None:
            task = content
            send_reply(pickle.dumps(("ready", None)))
            continue
        deadline = time.perf_counter() + MAX_CHUNK_DURATION
        for count, point in enumerate(content, 1):
            start_time = time.perf_counter()
            outcome, has_raised = _call_task(point, load_step_consumer, *task)
            end_time = time.perf_counter()
            is_last = has_raised or count == len(content) or end_time > deadline
            send_reply(outcome, end_time - start_time, is_last)
            if is_last:
                break


def _call_task(
    point: object,
    load_step_consumer: Callable[[], Callable[..., object]],
    fun: Callable[..., object],
    args: tuple[object, ...],
    catch: tuple[type[BaseException], ...],
    takes_rule: bool,
) -> tuple[bytes, bool]:
    """Return the pickled outcome, and whether it is an exception."""
    point, rule = point if type(point) is tuple else (point, ())
    try:
        output = fun(point, rule) if takes_rule and rule else fun(point, *args)
        if isinstance(output, float):  # also NumPy's, which would take ten times as long to pickle
            return pickle.dumps(("returned", float(output))), False
        if isinstance(output, Iterator):
            handled_types, catch = catch, ()  # the remaining errors, such as a value's type, are not caught
            output = load_step_consumer()(output, rule, handled_types)
        return cloudpickle.dumps(("returned", output)), False
    except catch:
        return pickle.dumps(("failed", None)), False
    except BaseException as error:
        return _dump_exception(error), True


def _dump_exception(error: BaseException) -> bytes:
    return cloudpickle.dumps(("raised", make_exception_picklable(error)))


def _read_messages(pipe: BinaryIO) -> Iterator[Any]:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _exit_with_parent(parent_pid: int) -> None:
    """Kill this worker's process group once the parent process has ended."""
    while os.getppid() == parent_pid:
        time.sleep(0.1)
    os.killpg(0, signal.SIGKILL)


def make_exception_picklable(error: BaseException) -> object:
    """Add the traceback as a note, and return an object that unpickles as the exception."""
    error.add_note("In the worker process:\n" + "".join(traceback.format_exception(error)).rstrip())
    # Default unpickling fails if the parameters of __init__ differ from the args attribute.
    for candidate in (error, _ExceptionState(error, vars(error))):
        try:
            if str(pickle.loads(cloudpickle.dumps(candidate))) == str(error):
                return candidate
        except Exception:
            continue
    return RuntimeError(error.__notes__[-1])


class _ExceptionState:
    """Unpickles as the exception, without a call of its __init__."""

    def __init__(self, error: BaseException, state: dict[str, Any]) -> None:
        self.error, self.state = error, state

    def __reduce__(self) -> Any:
        error_type, args = type(self.error), self.error.args
        return lambda: error_type.__new__(error_type, *args), (), self.state


if __name__ == "__main__":
    # Move the pipes to new descriptors: fun reads from the null device and prints to standard error.
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if os.name == "posix":
        threading.Thread(target=_exit_with_parent, args=[int(sys.argv[1])], daemon=True).start()
    with contextlib.suppress(BrokenPipeError), pipes[0], pipes[1]:
        handle_requests(*pipes)
