"""The record that the sampler stores in each trial, from which any process can replay the search.

Each record links to the latest earlier record that its writer could read. Optuna's storages have no atomic
update, so two workers may link to the same record. The chain of the later trial then applies to all workers.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import TypedDict

from optuna.study import Study
from optuna.trial import FrozenTrial

RECORD_KEY = "hybridopt:record:1"  # in `system_attrs`; the suffix is the format version


class SearchPlan(TypedDict):
    """The seed of the optimizer that samples the trial numbers in `range(start, stop)`."""

    start: int
    stop: int
    seed: int


class TrialRecord(TypedDict):
    id: str  # distinguishes studies that have the same name
    number: int  # distinguishes the record from a copy, which `add_trial` and retry callbacks make
    previous: int | None  # the number of the linked trial
    unfinished: list[int]  # the earlier trials that were unfinished when this one started
    plan: SearchPlan


def read_trials(study: Study) -> list[FrozenTrial]:
    """Return all trials, indexed by number. With `HyperbandPruner`, `get_trials` returns one bracket only."""
    return study._get_trials(deepcopy=False)


def get_record(trial: FrozenTrial) -> TrialRecord | None:
    record = trial.system_attrs.get(RECORD_KEY)
    return record if record and record["number"] == trial.number else None


def iterate_records(trials: Sequence[FrozenTrial], numbers: Iterable[int]) -> Iterator[TrialRecord]:
    """Yield the records of those trials in `numbers` that have one."""
    return filter(None, (get_record(trials[number]) for number in numbers))


def is_record_stored(record: TrialRecord, trials: Sequence[FrozenTrial]) -> bool:
    return record["number"] < len(trials) and get_record(trials[record["number"]]) == record


def create_record(trials: Sequence[FrozenTrial], number: int, budget: int, seed: int) -> TrialRecord:
    """Create the record of trial `number`, which continues the study's plan if that covers `budget`."""
    previous = next(iterate_records(trials, reversed(range(number))), None)
    if previous is None:
        plan = SearchPlan(start=number, stop=budget if number < budget else 2 * number, seed=seed)
    elif (plan := previous["plan"])["stop"] < budget:
        # Geometric growth limits the restarts of a study whose budget is raised in small increments.
        plan = SearchPlan(start=number, stop=max(budget, 3 * plan["stop"] // 2), seed=seed)
    while number >= plan["stop"]:
        plan = SearchPlan(start=plan["stop"], stop=2 * plan["stop"], seed=plan["seed"])
    candidates = [*previous["unfinished"], *range(previous["number"], number)] if previous else range(number)
    return TrialRecord(
        id=uuid.uuid4().hex,
        number=number,
        previous=previous["number"] if previous else None,
        unfinished=[candidate for candidate in candidates if not trials[candidate].state.is_finished()],
        plan=plan,
    )


def read_chain(trials: Sequence[FrozenTrial], last: TrialRecord, first_number: int) -> list[TrialRecord]:
    """Return the linked records from trial `first_number` up to `last`, in ascending order."""
    chain = []
    record: TrialRecord | None = last
    while record and record["number"] >= first_number:
        chain.append(record)
        record = None if record["previous"] is None else get_record(trials[record["previous"]])
    return chain[::-1]
