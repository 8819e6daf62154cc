"""Adapters that turn another library's optimizer into a solver of the portfolio."""

import queue
import threading
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray
from hybridopt.portfolio.base import Solver
from hybridopt.portfolio.context import Search, SolverContext


class AskTellOptimizer(Protocol):
    def ask(self) -> Any:
        """Return a batch of points of the unit cube, shape (n, d)."""

    def tell(self, points: Any, values: list[float], /) -> object: ...

    def stop(self) -> object:
        """Return a true value once the search has ended."""


def adapt_ask_tell(create_optimizer: Callable[[SolverContext], AskTellOptimizer]) -> Solver:
    """Return a solver that runs an optimizer with `ask`, `tell` and `stop` in the unit cube.

    Parameters
    ----------
    create_optimizer : callable
        Called with the `SolverContext` at the start of each search. `tell` gets what `ask` returned, and
        a list of values with inf for a failed point.

    Returns
    -------
    callable
        A solver for `MEMBERS`.
    """

    def run_search(context: SolverContext) -> Search[None]:
        optimizer = create_optimizer(context)
        while not optimizer.stop():
            points = optimizer.ask()
            values = yield np.array(points, dtype=float).reshape(-1, context.d)
            optimizer.tell(points, values.tolist())

    return run_search


def adapt_callback(run_optimizer: Callable[[Callable[[ArrayLike], float], SolverContext], object]) -> Solver:
    """Return a solver that runs an optimizer which calls its objective itself, such as those of SciPy.

    The optimizer runs on a thread of its own, but never at the same time as the rest of the run.

    Parameters
    ----------
    run_optimizer : callable
        Called as `run_optimizer(fun, context)` for each search. `fun` takes one point of the unit cube and
        returns its value, inf for a failed point. When the run ends, `fun` raises a `BaseException`.

    Returns
    -------
    callable
        A solver for `MEMBERS`.
    """

    def run_search(context: SolverContext) -> Search[None]:
        channel = _CallbackChannel(lambda fun: run_optimizer(fun, context))
        try:
            while (point := channel.receive_point()) is not None:
                channel.send_value(float((yield point.reshape(1, context.d))[0]))
        finally:
            channel.close()

    return run_search


class _SearchClosed(BaseException):
    """Unwinds an optimizer whose search is not resumed."""


class _CallbackChannel:
    """Runs an optimizer on a thread, and exchanges its points for values."""

    def __init__(self, run_optimizer: Callable[[Callable[[ArrayLike], float]], object]) -> None:
        self._points: queue.SimpleQueue[FloatArray | BaseException | None] = queue.SimpleQueue()
        self._values: queue.SimpleQueue[float | None] = queue.SimpleQueue()
        threading.Thread(target=self._run_thread, args=(run_optimizer,), daemon=True).start()

    def receive_point(self) -> FloatArray | None:
        """Return None once the optimizer has returned, and raise what it raises."""
        if isinstance(message := self._points.get(), BaseException):
            raise message
        return message

    def send_value(self, value: float) -> None:
        self._values.put(value)

    def close(self) -> None:
        self._values.put(None)

    def _evaluate_point(self, point: ArrayLike) -> float:
        self._points.put(np.array(point, dtype=float))
        if (value := self._values.get()) is None:
            self.close()  # for an optimizer that catches the exception and calls again
            raise _SearchClosed
        return value

    def _run_thread(self, run_optimizer: Callable[[Callable[[ArrayLike], float]], object]) -> None:
        try:
            run_optimizer(self._evaluate_point)
        except BaseException as error:
            self._points.put(error)
        else:
            self._points.put(None)
