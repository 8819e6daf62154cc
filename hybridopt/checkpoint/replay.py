"""The reconstruction of a run from the records of a checkpoint.

The records are replayed through the search under the budgets with which they were made, so that every search
resumes with its state. Another seed, worker count, BLAS or release changes the requested points. No record is
dropped for that: the search is given those that it does not request.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from hybridopt.checkpoint.file import CheckpointFile
from hybridopt.checkpoint.records import AskRecord, LogRecord
from hybridopt.core.options import RandomSeed
from hybridopt.core.replicates import GIVEN_PHASE
from hybridopt.engine.engine import BoundaryState, Engine
from hybridopt.engine.trial_queue import Trial
from hybridopt.scheduling.budget_policy import compute_design_size
from hybridopt.scheduling.initial_design import DESIGN_PHASE

RETRY_PHASE = "retry"

#: Creates an engine from a seed and a budget.
type EngineFactory = Callable[[RandomSeed, int], Engine]


class AskNextBatch(Protocol):
    """Returns `trial_count` trials, or by default those that the run's loop would start next."""

    def __call__(self, engine: Engine, *, trial_count: int | None = None) -> list[Trial]: ...


class ReplayCounts(NamedTuple):
    record_count: int
    unrequested_count: int  # records that no search has requested, apart from those that the user supplied
    trailing_count: int  # those of them after the last requested record


def replay_checkpoint(
    checkpoint: CheckpointFile,
    create_engine: EngineFactory,
    rng: RandomSeed,
    budget: int,
    ask_next_batch: AskNextBatch,
    timeout: float,
) -> Engine:
    """Return an engine that holds the records. Evaluations that were running at the end are dispatched next.

    So are those that timed out after less than `timeout` seconds.
    """
    records, start = checkpoint.records, checkpoint.replay_start
    retried, retry_points = _find_retries(records, timeout)

    def start_engine(start: int) -> Engine:
        seed = [checkpoint.seed, start] if start or rng is None else rng
        engine = create_engine(seed, (records[start].budget if start < len(records) else None) or budget)
        engine.set_time_limit(math.inf)
        for position, record in enumerate(records[:start]):
            if position not in retried:
                engine.supply_evaluation(record.x, checkpoint.load_evaluation(record), record.phase)
        return engine

    engine = start_engine(start)
    replayed = (
        record._replace(evaluation=checkpoint.load_evaluation(record))
        for position, record in enumerate(records)
        if position >= start and position not in retried
    )
    counts = _replay_records(engine, replayed, checkpoint.final_asks, ask_next_batch, budget)
    if _has_diverged(engine, counts) or _is_design_oversized(engine, budget):
        checkpoint.mark_restart()
        engine = start_engine(len(records))
    engine.set_budget(budget)
    engine.set_time_limit(engine.options.max_time)
    engine.enqueue_points([records[position].x for position in retry_points], RETRY_PHASE)
    return engine


def replay_tail(
    checkpoint: CheckpointFile,
    state: BoundaryState,
    budget: int,
    ask_next_batch: AskNextBatch,
    timeout: float,
) -> Engine | None:
    """Continue a snapshot's state with the records after it. Return None if a full replay could differ."""
    records = checkpoint.records
    next_budget = records[0].budget if records else budget
    if next_budget != state.scheduler.state.counters.budget or _find_retries(records, timeout)[0]:
        return None
    engine = Engine.restore_state(state)
    engine.set_time_limit(math.inf)
    replayed = (record._replace(evaluation=checkpoint.load_evaluation(record)) for record in records)
    counts = _replay_records(engine, replayed, checkpoint.final_asks, ask_next_batch, budget)
    if counts.unrequested_count or _is_design_oversized(engine, budget):
        return None
    engine.set_time_limit(engine.options.max_time)
    return engine


def _has_diverged(engine: Engine, counts: ReplayCounts) -> bool:
    """Return whether the searches have requested so few of the records that a restart from all is better."""
    record_count, _, trailing_count = counts
    is_best_unrequested = (engine.ranking.best_index or 0) >= engine.archive.count - trailing_count - 1
    return trailing_count > 0 and 2 * trailing_count >= record_count and is_best_unrequested


def _is_design_oversized(engine: Engine, budget: int) -> bool:
    """Set the budget. Return whether the replay has ended in a design that was sized for a larger one."""
    state, planned_size = engine.state, compute_design_size(engine.state)
    engine.set_budget(budget)
    return (
        engine.counters.remaining_budget > 0
        and max(len(state.sample_indices), compute_design_size(state)) < planned_size
        and DESIGN_PHASE in engine.archive.phases
    )


def _find_retries(records: list[LogRecord], timeout: float) -> tuple[set[int], list[int]]:
    """Return the positions of all timeouts that are replaced, and of those still to be evaluated."""
    timeouts: dict[bytes, int] = {}
    replaced = set()
    for position, record in enumerate(records):
        if timeouts and (key := record.x.tobytes()) in timeouts:
            replaced.add(timeouts.pop(key))
        if record.timeout is not None:
            timeouts[record.x.tobytes()] = position
    pending = [position for position in timeouts.values() if (records[position].timeout or 0.0) < timeout]
    return replaced.union(pending), pending


def _replay_records(
    engine: Engine,
    records: Iterable[LogRecord],
    final_asks: tuple[AskRecord, ...],
    ask_next_batch: AskNextBatch,
    budget: int,
) -> ReplayCounts:
    """Run the loop with the stored evaluations."""
    running_trials: dict[bytes, list[Trial]] = {}
    record_count = unrequested_count = trailing_count = 0

    def add_trials(trials: list[Trial]) -> None:
        for trial in trials:
            running_trials.setdefault(trial.key, []).append(trial)

    for record in records:
        record_count += 1
        x, evaluation, phase = record.x, record.evaluation, record.phase
        if engine.counters.budget != (record.budget or budget):
            engine.set_budget(record.budget or budget)
        key = (x if record.asked_x is None else record.asked_x).tobytes()
        if record.asks:
            add_trials(_replay_asks(engine, record.asks, ask_next_batch))
        # A record that is not requested leaves a trial running, which must not make the engine start more.
        elif phase != GIVEN_PHASE and not record.is_grouped and not (trailing_count and running_trials):
            add_trials(ask_next_batch(engine))
        if phase != GIVEN_PHASE and (trials := running_trials.get(key)):
            trial, trailing_count = trials.pop(0), 0
            trial.x, trial.phase = x, phase
            engine.tell(trial, evaluation)
            if not trials:
                del running_trials[key]
        else:
            engine.supply_evaluation(x, evaluation, phase)
            trailing_count += phase != GIVEN_PHASE
            unrequested_count += phase != GIVEN_PHASE
    if final_asks:
        engine.set_budget(budget)
        add_trials(_replay_asks(engine, final_asks, ask_next_batch))
    engine.requeue_trials([trial for trials in running_trials.values() for trial in trials])
    return ReplayCounts(record_count, unrequested_count, trailing_count)


def _replay_asks(engine: Engine, asks: Iterable[AskRecord], ask_next_batch: AskNextBatch) -> list[Trial]:
    """A point that was pending when a process ended is still running here, and is not asked for again."""
    trials, counters = [], engine.counters
    for pending_count, is_prepared in asks:
        if is_prepared and not counters.pending_count:
            engine.requeue_trials(ask_next_batch(engine, trial_count=1))
        engine.set_worker_count(min(pending_count, counters.budget))
        trials += ask_next_batch(engine, trial_count=max(pending_count - counters.pending_count, 0))
    return trials
