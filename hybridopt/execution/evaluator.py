"""The interface between the loop and whatever evaluates several points at once."""

import math
from collections.abc import Callable
from typing import Protocol

from hybridopt.core.evaluation import Evaluation
from hybridopt.core.objective import Objective
from hybridopt.engine.trial_queue import Trial

#: Takes a trial's evaluation, the exception that it raised, or None if it was not started.
#: It may be called from any thread.
type PutResult = Callable[[Trial, Evaluation | BaseException | None], None]


class Evaluator(Protocol):
    """An evaluator never sees the engine. By default it completes a whole batch before it takes the next."""

    worker_count: int
    poll_interval: float = math.inf  # seconds without a result after which the capacity may have changed

    def get_capacity(self, running_count: int) -> int | None:
        """Return how many trials to submit now; None for all that the running tasks can request."""
        return 0 if running_count else self.worker_count

    def get_local_objective(self, objective: Objective) -> Objective:
        """Return the objective with which this process evaluates derivatives."""
        return objective

    def open(self, is_logged: bool = False) -> None:
        """Acquire resources, or raise before any evaluation is spent.

        The replay of a logged run requires that the capacity does not depend on the evaluations' durations.
        """
        return None

    def submit(self, trials: list[Trial], put_result: PutResult) -> None: ...

    def get_waiting_trials(self) -> list[Trial]:
        """Return the submitted trials that are known not to have started."""
        return []

    def close(self) -> None:
        """End or abandon the running evaluations."""
        return None
