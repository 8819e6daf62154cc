"""Background jobs of a session. A result is available only for the settings that produced it."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from shiny import reactive, req
from shiny.session import require_active_session

from hybridopt.gui.deadline import Deadline

logger = logging.getLogger(__name__)


class JobState(Enum):
    IDLE = auto()  # not submitted with these settings
    RUNNING = auto()
    FAILED = auto()
    SUCCEEDED = auto()


@dataclass(eq=False)
class Submission[Settings, Result]:
    settings: Settings
    deadline: Deadline = field(default_factory=Deadline)
    result: Result | None = None
    error_message: str = ""


class Job[Settings, Result]:
    """Runs `function(settings, deadline)` in a thread, one submission at a time.

    Every getter compares the submission's settings with `get_settings()`, the fields now on the page. So no
    output or download can show the result of other settings. It returns None while the fields are incomplete.
    """

    def __init__(
        self, function: Callable[[Settings, Deadline], Result], get_settings: Callable[[], Settings | None]
    ) -> None:
        self._function, self._get_settings = function, get_settings
        self._submission = reactive.value[Submission[Settings, Result] | None](None)

        @reactive.extended_task
        async def run_in_thread(submission: Submission[Settings, Result]) -> Submission[Settings, Result]:
            await asyncio.to_thread(self._run_submission, submission)
            return submission

        self._task = run_in_thread
        require_active_session(None).on_ended(self.cancel)

    def submit(self) -> None:
        """Run with the current settings, and cancel the previous submission."""
        if (settings := self._get_settings()) is None:
            return
        submission = Submission[Settings, Result](settings)
        self.cancel()
        self._submission.set(submission)
        self._task.invoke(submission)

    def submit_on_change(self, is_enabled: Callable[[], bool]) -> None:
        """Submit whenever the settings differ from those of the last submission and `is_enabled()`."""

        @reactive.effect(priority=1)  # before the outputs, which would show the idle state
        def submit_if_idle() -> None:
            if is_enabled() and self.get_state() is JobState.IDLE:
                self.submit()

    def cancel(self) -> None:
        with reactive.isolate():
            if submission := self._submission():
                submission.deadline.is_cancelled = True

    def get_state(self) -> JobState:
        settings, submission = self._get_settings(), self._submission()
        if submission is None or submission.settings != settings:
            return JobState.IDLE
        if self._task.status() != "success" or self._task.value() is not submission:
            return JobState.RUNNING
        return JobState.FAILED if submission.result is None else JobState.SUCCEEDED

    def get_result(self) -> Result:
        """Return the result for the current settings. Without one, the calling output is cleared."""
        req(self.get_state() is JobState.SUCCEEDED)
        submission = self._submission()
        assert submission is not None and submission.result is not None
        return submission.result

    def get_error_message(self) -> str:
        submission = self._submission()
        return submission.error_message if submission and self.get_state() is JobState.FAILED else ""

    def _run_submission(self, submission: Submission[Settings, Result]) -> None:
        try:
            submission.deadline.raise_if_expired()
            submission.result = self._function(submission.settings, submission.deadline)
        except (ValueError, TimeoutError) as error:
            submission.error_message = str(error)
        except Exception as error:
            logger.exception("A job failed with the settings %r", submission.settings)
            submission.error_message = f"the computation failed with {type(error).__name__}: {error}"
