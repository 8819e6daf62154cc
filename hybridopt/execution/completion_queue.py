"""The queue through which evaluators return their results to the loop."""

import queue
import threading
import time
from collections.abc import Callable

from hybridopt._utils.typing import FloatArray
from hybridopt.core.evaluation import FAILED_EVALUATION, Evaluation
from hybridopt.engine.trial_queue import Trial
from hybridopt.execution.signals import InterruptGuard

INTERRUPT_POLL_INTERVAL = 0.1  # seconds

#: Logs a finished evaluation before the engine is told: the point, its evaluation, its phase, and whether no
#: trial was dispatched since the previous call.
type LogEvaluation = Callable[[FloatArray, Evaluation, str, bool], None]

#: The evaluation is None if the trial was not started.
type Completion = tuple[Trial, Evaluation | None]


class CompletionQueue:
    """Takes evaluations from any thread, logs each at once, and returns them in the order of the log."""

    def __init__(self, log_evaluation: LogEvaluation | None) -> None:
        self.errors: list[BaseException] = []
        self._log_evaluation, self._is_open = log_evaluation, True
        self._completions: queue.SimpleQueue[Completion] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._is_in_group = False  # whether the next evaluation is told before a further dispatch

    def put_result(self, trial: Trial, result: Evaluation | BaseException | None) -> None:
        with self._lock:
            if not self._is_open:
                return
            if isinstance(result, BaseException):
                self.errors.append(result)
                result = FAILED_EVALUATION
            elif self._log_evaluation and result is not None:
                try:
                    self._log_evaluation(trial.x, result, trial.phase, self._is_in_group)
                except OSError as error:
                    self.errors.append(error)
            self._is_in_group = True
            self._completions.put((trial, result))

    def get_completion(self, deadline: float, guard: InterruptGuard) -> Completion | None:
        """Wait for the next completion until `deadline` or an interrupt. None ends a group."""
        while not guard.is_interrupted and (timeout := deadline - time.monotonic()) > 0:
            try:  # not contextlib.suppress: the guard would not defer an interrupt in its frames
                return self._completions.get(timeout=min(timeout, INTERRUPT_POLL_INTERVAL))
            except queue.Empty:
                continue
        with self._lock:
            self._is_in_group = not self._completions.empty()
            return self._completions.get() if self._is_in_group else None

    def close(self) -> None:
        with self._lock:
            self._is_open = False
