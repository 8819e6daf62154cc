"""Count the evaluations that a solver needs to reach each target value."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from hybridopt._utils.typing import FloatArray

type Objective = Callable[[FloatArray], float]
type Solver = Callable[[CountingObjective, FloatArray, int, np.random.Generator], object]
"""Called as `solver(objective, bounds, budget, rng)`."""


class RunFinished(BaseException):
    """Ends a run from inside the objective. A solver's `except Exception` does not catch it."""


class CountingObjective:
    """Evaluates `fun` at the nearest point within `bounds`, until the budget or the last target is reached.

    `hits[i]` is the evaluation count at which `targets[i]` was reached. `on_restart`, if set, is for the
    solver to call when it restarts internally. Without targets, `fun` may return a vector.
    """

    def __init__(
        self,
        fun: Callable[[FloatArray], Any],
        bounds: FloatArray,
        budget: int,
        targets: Sequence[float],
        on_restart: Callable[[], object] | None = None,
    ) -> None:
        self._fun, self._budget, self._targets = fun, budget, targets
        self._lower, self._upper = bounds.T.copy()
        self.on_restart = on_restart
        self.evaluation_count = 0
        self.hits: list[int] = []

    @property
    def is_finished(self) -> bool:
        return self.evaluation_count == self._budget or 0 < len(self.hits) == len(self._targets)

    def __call__(self, x: FloatArray) -> Any:
        if self.is_finished:
            raise RunFinished
        self.evaluation_count += 1
        value = self._fun(np.minimum(np.maximum(x, self._lower), self._upper))
        value = float(value) if len(self._targets) else value
        while len(self.hits) < len(self._targets) and value <= self._targets[len(self.hits)]:
            self.hits.append(self.evaluation_count)
        return value


def measure_solver(
    solver: Solver,
    fun: Callable[[FloatArray], Any],
    bounds: FloatArray,
    budget: int,
    targets: Sequence[float],
    rng: np.random.Generator,
    on_restart: Callable[[], object] | None = None,
) -> tuple[int, list[int]]:
    """Run `solver`, and restart it whenever it returns before the budget or the last target is reached.

    `targets` are descending values of `fun`. Return the evaluation count, and the count at which each of
    the reached targets was first reached.
    """
    objective = CountingObjective(fun, bounds, budget, targets, on_restart)
    with suppress(RunFinished), warnings.catch_warnings(action="ignore"):
        while not objective.is_finished:
            initial_count = objective.evaluation_count
            if initial_count and on_restart:
                on_restart()
            solver(objective, bounds, budget - initial_count, rng)
            if objective.evaluation_count == initial_count:
                raise RuntimeError("the solver returned without evaluating the objective")
    return objective.evaluation_count, objective.hits
