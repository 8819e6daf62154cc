"""The ask/tell state machine: it turns the scheduler's requests into trials, and ends the run."""

import contextvars
import math
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from hybridopt._utils.blas_threads import call_single_threaded, is_blas_multithreaded
from hybridopt._utils.typing import FloatArray
from hybridopt.core.async_request import AsyncRequest
from hybridopt.core.evaluation import FAILED_EVALUATION, Derivatives, Evaluation
from hybridopt.core.objective_set import find_objective_count_error
from hybridopt.core.replicates import CONFIRM_PHASE, GIVEN_PHASE
from hybridopt.core.requests import (
    DerivativeRequest,
    EngineRequest,
    EvaluationRequest,
    SearchBoundary,
    TaskRequests,
)
from hybridopt.core.residual_cache import find_count_error
from hybridopt.core.result import Status
from hybridopt.engine.successive_halving import SuccessiveHalving
from hybridopt.engine.trial_queue import DerivativeTrial, SearchTask, Trial, TrialQueue
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.scheduler import Scheduler

MAX_REDUNDANT_REQUEST_COUNT = 20  # after so many requests for known points only, unseen points are added

#: Called with the index of each new evaluation.
type Listener = Callable[[int], None]


class TaskSource(Protocol):
    """What the engine needs of a scheduler."""

    state: SearchState

    def create_task(self) -> TaskRequests[None]: ...

    def add_supplied_evaluation(self, index: int, phase: str) -> None: ...

    def update_search_region(self) -> bool: ...


class BoundaryState(NamedTuple):
    """The state of a run whose only task is between two searches, and that has no pending trial."""

    scheduler: Scheduler
    halving: SuccessiveHalving
    redundant_request_count: int


class Engine[SchedulerType: TaskSource = Scheduler]:
    """Dispatches trials with `ask`, and takes their evaluations, in any order, with `tell`.

    It is the only writer of the status, the counters, the archive and the ranking. It is not thread-safe.
    """

    def __init__(self, scheduler: SchedulerType) -> None:
        self.scheduler, self.state = scheduler, scheduler.state
        self.problem, self.options, self.counters = (
            self.state.problem,
            self.state.options,
            self.state.counters,
        )
        self.archive, self.ranking = self.state.archive, self.state.ranking
        self.halving = SuccessiveHalving(
            self.archive, self.ranking, self.problem.sign, self.options.min_step_count
        )
        self._status: Status | None = None
        self._target = -math.inf if self.options.target is None else self.options.target
        self._listeners: list[Listener] = []
        self._boundary_listener: Callable[[BoundaryState], None] | None = None
        self._queue = TrialQueue(self.archive)
        self._tasks = [SearchTask(scheduler.create_task())]
        self._blocked_task_count = 0  # so many of the first tasks are known to have no trial to dispatch
        self._redundant_request_count = 0
        self.requeued_trials: list[Trial] = []  # of the latest call of `requeue_trials`
        self.named_points: list[dict[str, Any]] = []  # the archive's first rows, cached by the result builder
        self._must_limit_blas = is_blas_multithreaded()
        # The searches ignore floating-point errors. Entering this is ten times as fast as `np.errstate`.
        self._search_context = contextvars.copy_context()
        self._search_context.run(np.seterr, all="ignore")
        self.start_time = time.monotonic()
        self._deadline = self.start_time + self.options.max_time

    @staticmethod
    def restore_state(state: BoundaryState) -> Engine:
        """Return an engine that continues as the one that passed `state` to its boundary listener did."""
        engine = Engine(state.scheduler)
        engine.halving, engine._redundant_request_count = state.halving, state.redundant_request_count
        engine._replace_tasks(state.scheduler.run_searches())
        # `ask` would first update the search region, which the original engine did not do at this point.
        engine._search_context.run(call_single_threaded, engine._advance_task, engine._tasks[0])
        return engine

    @property
    def status(self) -> Status | None:
        """The reason why no further trial is dispatched."""
        return self._status

    def ask(self, allow_new_tasks: bool = True) -> Trial | DerivativeTrial | None:
        """Return the next trial, or None if the run is over or must wait for pending trials.

        With `allow_new_tasks=False`, only the running tasks provide trials.
        """
        counters = self.counters
        while self._status is None:
            if counters.dispatched_count >= counters.budget:
                self._status = Status.BUDGET
            elif counters.dispatched_count and time.monotonic() > self._deadline:
                self._status = Status.TIME
            elif trial := self._find_next_trial():
                if type(trial) is Trial:
                    self.dispatch_trial(trial)
                return trial
            elif self._status is None:
                if not allow_new_tasks or self.options.is_local:
                    break
                self._tasks.append(SearchTask(self.scheduler.create_task()))
        return None

    def dispatch_trial(self, trial: Trial) -> None:
        """Count a queued trial as running. `ask` then skips it."""
        trial.is_dispatched, trial.pruning_rule = True, self.halving.get_rule(trial.phase)
        self.counters.dispatched_count += 1

    def tell(self, trial: Trial, evaluation: Evaluation) -> None:
        self.counters.evaluation_count += 1
        self._record_evaluation(trial, evaluation)

    def tell_derivatives(self, trial: DerivativeTrial, derivatives: Derivatives) -> None:
        if (J := derivatives.residual_jacobian) is not None and self.problem.loss:
            self.archive.residual_jacobians.add(trial.archive_index, J, self.ranking.best_index)
            if (residuals := self.archive.residuals.get(trial.archive_index)) is not None:
                derivatives = derivatives._replace(gradient=self.problem.loss.compute_gradient(residuals, J))
        if trial.gradient is None:
            self.archive.gradients[trial.archive_index] = derivatives.gradient
            self.counters.gradient_count += self.problem.gradient_source == "jac"
        trial.task.reply = derivatives
        trial.task.pending_count -= 1
        self._blocked_task_count = 0

    def supply_evaluation(
        self, x: FloatArray, evaluation: Evaluation, phase: str = GIVEN_PHASE, is_charged: bool = True
    ) -> None:
        """Take an evaluation that was not dispatched."""
        self.counters.dispatched_count += is_charged
        self.counters.evaluation_count += is_charged
        self.scheduler.add_supplied_evaluation(self.archive.count, phase)
        self._record_evaluation(self._queue.claim_point(x, phase), evaluation)

    def enqueue_points(self, points: Iterable[FloatArray], phase: str) -> None:
        """Have these points evaluated before the search starts."""
        for x in points:
            self._queue.enqueue_point(x, phase, self._tasks[0], None)

    def requeue_trials(self, trials: list[Trial]) -> None:
        """Undo the dispatch of trials that were not started. They come next, in the same order."""
        is_budget_spent = self.counters.remaining_budget <= 0  # else the status BUDGET was requested
        for trial in reversed(trials):
            trial.is_dispatched = False
            self.counters.dispatched_count -= 1
            self._tasks[0].queue.appendleft(trial)
        self.requeued_trials, self._blocked_task_count = trials, 0
        if trials and is_budget_spent and self._status is Status.BUDGET:
            self._status = None

    def request_stop(self, status: Status) -> None:
        """Dispatch no further trial. Only UNFINISHED replaces the status TARGET."""
        if self._status is not Status.TARGET or status is Status.UNFINISHED:
            self._status = status

    def resume_with_task(self, requests: TaskRequests[object]) -> None:
        """Reopen a run for these requests alone, without its target. Pending trials can still be told."""
        self._status, self._target = None, -math.inf
        self._replace_tasks(requests)

    def set_budget(self, budget: int) -> None:
        self.counters.budget = budget
        if self._status is Status.BUDGET:
            self._status = None

    def set_worker_count(self, worker_count: int) -> None:
        self.counters.worker_count = max(1, worker_count)

    def set_time_limit(self, seconds: float) -> None:
        """Dispatch no trial later than so many seconds from now."""
        self._deadline = time.monotonic() + seconds

    def add_listener(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def set_boundary_listener(self, listener: Callable[[BoundaryState], None]) -> None:
        self._boundary_listener = listener

    def clear_listeners(self) -> None:
        self._listeners.clear()

    def _record_evaluation(self, trial: Trial, evaluation: Evaluation) -> None:
        archive, ranking = self.archive, self.ranking
        error = None
        if evaluation.residuals is not None:
            error = find_count_error(evaluation.residuals, archive.residuals.row_count)
        elif evaluation.objectives is not None:
            error = find_objective_count_error(evaluation, archive.objective_count)
        if error:
            self._record_evaluation(trial, FAILED_EVALUATION)
            raise error
        index = archive.append(trial.x, evaluation, trial.phase)
        ranking.add_evaluation(index)
        if evaluation.curve is not None:
            self.halving.add_evaluation(index)
        if evaluation.residuals is not None:
            archive.residuals.add(index, evaluation.residuals, ranking.best_index)
            if evaluation.residual_jacobian is not None:
                archive.residual_jacobians.add(index, evaluation.residual_jacobian, ranking.best_index)
        self._queue.complete_trial(trial, index)
        self._blocked_task_count = 0
        if evaluation.constraints is not None and evaluation.constraints.size != archive.constraint_count:
            raise ValueError(
                f"got {evaluation.constraints.size} constraint values, but {archive.constraint_count} before"
            )
        if trial.phase == CONFIRM_PHASE and archive.values[index] < math.inf and ranking.is_feasible(index):
            self.state.replicates.add_confirmation(index)
        if (evaluation.value <= self._target or self.state.is_noisy) and self._is_target_reached(index):
            self._status = Status.TARGET
        for listener in self._listeners:
            listener(index)

    def _is_target_reached(self, index: int) -> bool:
        if self.state.is_noisy:  # a single low draw does not count
            estimate = self.state.replicates.best_estimate
            return estimate is not None and estimate.value <= self._target
        is_best = index == self.ranking.best_index and self.ranking.has_feasible_point
        return is_best and self.archive.raw_values[index] <= self._target

    def _replace_tasks(self, requests: TaskRequests[object]) -> None:
        self._queue.drop_undispatched_trials()
        self._tasks, self._blocked_task_count = [SearchTask(requests)], 0

    def _find_next_trial(self) -> Trial | DerivativeTrial | None:
        """Return the next trial of the earliest task that has one."""
        while self._blocked_task_count < len(self._tasks):
            task = self._tasks[self._blocked_task_count]
            if task.queue:
                trial = task.queue.popleft()
                if not (type(trial) is Trial and trial.is_dispatched):
                    return trial
            elif (task.pending_count and task.is_waiting) or self._status is not None:
                self._blocked_task_count += 1
            elif self.scheduler.update_search_region():
                self._replace_tasks(self.scheduler.create_task())
            elif self._must_limit_blas:
                self._search_context.run(call_single_threaded, self._advance_task, task)
            else:
                self._search_context.run(self._advance_task, task)
        return None

    def _advance_task(self, task: SearchTask) -> None:
        """Reply to the task's request, and take its next one."""
        if not self.problem.space.dimension:
            return self._enqueue_unseen_point(task)
        if task.async_request:
            self._queue.unsubscribe_task(task)
            task.reply, task.async_request = task.async_request.finished_indices, None
        try:
            request = task.requests.send(np.array(task.reply) if type(task.reply) is list else task.reply)
            while isinstance(request, SearchBoundary):
                self._notify_boundary_listener()
                request = next(task.requests)
        except StopIteration:
            self._status = Status.CONVERGED
            return None
        task.reply = None
        if isinstance(request, EvaluationRequest):
            return self._enqueue_request(task, request)
        if isinstance(request, DerivativeRequest):
            return self._enqueue_derivatives(task, request)
        if isinstance(request, EngineRequest):
            task.reply = Engine(request.scheduler)
            return None
        if request.preferred_index is not None and self.archive.is_pruned[request.preferred_index]:
            request = request._replace(preferred_index=None)
        return self.ranking.apply_request(request)

    def _notify_boundary_listener(self) -> None:
        is_idle = len(self._tasks) == 1 and not (self._queue or self.counters.pending_count)
        if self._boundary_listener and is_idle and isinstance(self.scheduler, Scheduler):
            self._boundary_listener(
                BoundaryState(self.scheduler, self.halving, self._redundant_request_count)
            )

    def _enqueue_request(self, task: SearchTask, request: EvaluationRequest) -> None:
        self.counters.request_count += 1
        points, phase, is_repeat = request
        if type(request) is AsyncRequest:
            points, task.async_request = np.concatenate([request.pending_points, points]), request
        points = self.problem.space.canonicalize_points(points)
        enqueue_point = self._queue.enqueue_point
        task.reply = indices = [
            enqueue_point(points[i], phase, task, i, is_repeat) for i in range(len(points))
        ]
        if task.async_request:
            task.async_request.indices = indices
        self._redundant_request_count = 0 if task.queue else self._redundant_request_count + 1
        if self._redundant_request_count > MAX_REDUNDANT_REQUEST_COUNT or (
            self._redundant_request_count and self.archive.count >= self.problem.space.point_count
        ):
            self._enqueue_unseen_point(task)

    def _enqueue_derivatives(self, task: SearchTask, request: DerivativeRequest) -> None:
        archive, index = self.archive, request.archive_index
        gradient, entries = archive.gradients.get(index), archive.constraints[index]
        task.queue.append(DerivativeTrial(task, index, archive.x[index], gradient, entries, request.lengths))
        task.pending_count += 1

    def _enqueue_unseen_point(self, task: SearchTask) -> None:
        """Enqueue a random unseen point, or end the run if there is none."""
        for x in self.state.region.iterate_candidates(self.state.rng, self.archive.count + len(self._queue)):
            if self._queue.is_unseen(x.tobytes()):
                self._queue.enqueue_point(x, "fill", task, None)
                return
        if not self._queue.has_undispatched_trial:
            self._status = Status.CONVERGED
