"""The loops that evaluate an engine's trials, and lose no evaluation when they are interrupted."""

import contextlib
import time

from hybridopt.core.evaluation import FAILED_EVALUATION, Evaluation
from hybridopt.core.objective import Objective
from hybridopt.core.result import Result, Status
from hybridopt.engine.engine import Engine
from hybridopt.engine.result_builder import build_result
from hybridopt.engine.trial_queue import DerivativeTrial, Trial
from hybridopt.execution.completion_queue import CompletionQueue, LogEvaluation
from hybridopt.execution.evaluator import Evaluator
from hybridopt.execution.signals import InterruptGuard

EXCEPTION_NOTE = "hybridopt: the result so far is on this exception, as .hybridopt_result"

# An idle worker waits this fraction of its last evaluation's time for the others. Otherwise those that finish
# first start further tasks, and the first task finds too few workers for its next batch.
BATCH_WAIT_FRACTION = 0.05


def run_evaluations(
    engine: Engine,
    objective: Objective,
    evaluator: Evaluator | None = None,
    log_evaluation: LogEvaluation | None = None,
) -> None:
    """Evaluate until the run is over. An exception carries the result so far."""
    try:
        if evaluator:
            _evaluate_concurrently(engine, objective, evaluator, log_evaluation)
        else:
            _evaluate_serially(engine, objective, log_evaluation)
    except BaseException as error:
        engine.request_stop(Status.UNFINISHED)
        _attach_result(error, build_result(engine))
        raise


def ask_trial(engine: Engine, objective: Objective | None, allow_new_tasks: bool = True) -> Trial | None:
    """Return the next point to evaluate. Derivatives that the searches need first are evaluated here."""
    while isinstance(trial := engine.ask(allow_new_tasks), DerivativeTrial):
        assert objective
        derivatives = objective.evaluate_derivatives(
            trial.x,
            trial.gradient,
            trial.constraint_entries,
            trial.lengths,
            engine.archive.residuals.row_count,
        )
        engine.tell_derivatives(trial, derivatives)
    return trial


def ask_trials(engine: Engine, objective: Objective | None, trial_count: int | None) -> list[Trial]:
    """Return up to `trial_count` trials; with None, all that the running tasks can request."""
    trials: list[Trial] = []
    while len(trials) != trial_count and (trial := ask_trial(engine, objective, trial_count is not None)):
        trials.append(trial)
    return trials


def ask_next_batch(
    engine: Engine, objective: Objective | None, evaluator: Evaluator | None, trial_count: int | None = None
) -> list[Trial]:
    """Return `trial_count` trials, or by default those that the loop starts next."""
    if trial_count is None:
        trial_count = evaluator.get_capacity(engine.counters.pending_count) if evaluator else 1
        engine.set_worker_count(evaluator.worker_count if evaluator else 1)
    if evaluator and objective:
        objective = evaluator.get_local_objective(objective)
    return ask_trials(engine, objective, trial_count)


def _evaluate_serially(engine: Engine, objective: Objective, log_evaluation: LogEvaluation | None) -> None:
    with InterruptGuard(engine):
        while trial := ask_trial(engine, objective):
            evaluation = FAILED_EVALUATION  # a call that raises still counts
            try:
                evaluation = objective.evaluate(trial.x, trial.pruning_rule)
                if log_evaluation:
                    log_evaluation(trial.x, evaluation, trial.phase, False)
            except BaseException:
                engine.clear_listeners()
                raise
            finally:
                engine.tell(trial, evaluation)


def _evaluate_concurrently(
    engine: Engine, objective: Objective, evaluator: Evaluator, log_evaluation: LogEvaluation | None
) -> None:
    """After an exception, running evaluations are awaited. After an interrupt they count as failed."""
    completions = CompletionQueue(log_evaluation)
    start_times: dict[Trial, float] = {}

    def tell_evaluation(trial: Trial, evaluation: Evaluation | None) -> None:
        del start_times[trial]
        try:
            if evaluation is None:
                engine.requeue_trials([trial])
            else:
                engine.tell(trial, evaluation)
        except Exception as error:  # from the callback
            engine.clear_listeners()
            completions.errors.append(error)

    def submit_trials() -> None:
        try:
            trials = ask_next_batch(engine, objective, evaluator)
        except Exception as error:  # from `jac`
            return completions.errors.append(error)
        if trials:
            start_times.update(dict.fromkeys(trials, time.monotonic()))
            evaluator.submit(trials, completions.put_result)
        return None

    with InterruptGuard(engine) as guard:
        try:
            evaluator.open(is_logged=log_evaluation is not None)
            while not guard.is_interrupted:
                if not completions.errors:
                    submit_trials()
                if not start_times:
                    break
                deadline = time.monotonic() + evaluator.poll_interval
                while completion := completions.get_completion(deadline if start_times else 0.0, guard):
                    now = time.monotonic()
                    deadline = min(deadline, now + BATCH_WAIT_FRACTION * (now - start_times[completion[0]]))
                    tell_evaluation(*completion)
        finally:
            waiting_trials = set(evaluator.get_waiting_trials())
            completions.close()
            if start_times:
                engine.clear_listeners()
            while completion := completions.get_completion(0.0, guard):
                tell_evaluation(*completion)
            for trial in list(start_times):
                tell_evaluation(trial, None if trial in waiting_trials else FAILED_EVALUATION)
            with contextlib.suppress(KeyboardInterrupt) if guard.is_interrupted else contextlib.nullcontext():
                evaluator.close()
        if completions.errors:
            raise completions.errors[0]


def _attach_result(error: BaseException, result: Result) -> None:
    """Set the attributes through `__dict__`, since an exception can be a frozen dataclass."""
    attributes = vars(error)
    attributes["hybridopt_result"] = result  # that of an outer run replaces that of a run inside its `fun`
    if EXCEPTION_NOTE not in attributes.setdefault("__notes__", []):
        attributes["__notes__"].append(EXCEPTION_NOTE)
