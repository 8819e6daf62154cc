"""Trials, and the tasks that wait for them."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from hybridopt._utils.typing import FloatArray
from hybridopt.core.archive import Archive
from hybridopt.core.async_request import AsyncRequest
from hybridopt.core.learning_curve import NO_PRUNING, PruningRule
from hybridopt.core.requests import TaskRequests


@dataclass(slots=True, eq=False)
class SearchTask:
    """One sequential line of the search. The engine runs as many as it takes to keep the workers busy."""

    requests: TaskRequests[object]
    reply: object = None  # to its latest request; for points, a list of indices that fills as they complete
    pending_count: int = 0
    async_request: AsyncRequest | None = None  # its latest request, if any result resumes it
    queue: deque[Trial | DerivativeTrial] = field(default_factory=deque)  # not yet dispatched

    @property
    def is_waiting(self) -> bool:
        return self.pending_count > 0 and not (self.async_request and self.async_request.finished_indices)


@dataclass(slots=True, eq=False)
class Trial:
    """A point to evaluate."""

    x: FloatArray
    phase: str
    key: bytes
    subscribers: list[tuple[SearchTask, int | None]]  # with the point's position in each task's request
    is_dispatched: bool = False
    pruning_rule: PruningRule = NO_PRUNING


class DerivativeTrial(NamedTuple):
    """An evaluated point at which the derivatives are needed."""

    task: SearchTask
    archive_index: int
    x: FloatArray
    gradient: FloatArray | None  # if it is already known
    constraint_entries: FloatArray
    lengths: FloatArray


class TrialQueue:
    """The points that tasks have requested and that are not in the archive yet, without duplicates."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._pending_trials: dict[bytes, Trial] = {}

    def __len__(self) -> int:
        return len(self._pending_trials)

    @property
    def has_undispatched_trial(self) -> bool:
        return any(not trial.is_dispatched for trial in self._pending_trials.values())

    def is_unseen(self, key: bytes) -> bool:
        return self._archive.find_index(key) is None and key not in self._pending_trials

    def enqueue_point(
        self, x: FloatArray, phase: str, task: SearchTask, position: int | None, is_repeat: bool = False
    ) -> int | None:
        """Return the point's index if the archive holds it. Otherwise subscribe the task to its trial."""
        key = x.tobytes()
        if not is_repeat and (index := self._archive.find_index(key)) is not None:
            return index
        trial = None if is_repeat else self._pending_trials.get(key)
        if trial is None:
            trial = self._pending_trials[key] = Trial(x, phase, key, [])
            task.queue.append(trial)
        trial.subscribers.append((task, position))
        task.pending_count += 1
        return None

    def unsubscribe_task(self, task: SearchTask) -> None:
        """The task's trials continue without it."""
        task.pending_count = 0
        for trial in self._pending_trials.values():
            trial.subscribers = [entry for entry in trial.subscribers if entry[0] is not task]

    def claim_point(self, x: FloatArray, phase: str) -> Trial:
        """Return a dispatched trial for a point that was evaluated unasked, which may answer a queued one."""
        trial = self._pending_trials.get(key := x.tobytes())
        if trial is None or trial.is_dispatched:
            trial = Trial(x, phase, key, [])
        trial.is_dispatched, trial.phase = True, phase
        return trial

    def complete_trial(self, trial: Trial, index: int) -> None:
        if self._pending_trials.get(trial.key) is trial:
            del self._pending_trials[trial.key]
        for task, position in trial.subscribers:
            task.pending_count -= 1
            if position is not None:
                task.reply[position] = index  # type: ignore[index]

    def drop_undispatched_trials(self) -> None:
        self._pending_trials = {
            key: trial for key, trial in self._pending_trials.items() if trial.is_dispatched
        }
