"""An `Optimizer` whose sequence of `ask` and `tell` calls is a function of a study's trials."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from hybridopt.api.optimizer import Optimizer
from hybridopt.core.learning_curve import SteppedOutput, create_curve
from hybridopt.core.search_space import SearchSpace
from hybridopt.optuna.distributions import Point, encode_trial
from hybridopt.optuna.inferred_space import InferredSpace
from hybridopt.optuna.trial_records import TrialRecord, read_chain

# A failed trial is ignored, so its point is proposed again. After this many failures the point itself is
# taken to be the cause. The higher limit applies once a retry has shown that failures can be transient.
MAX_FAILURES = 2
MAX_TRANSIENT_FAILURES = 5

type Value = float | list[float]  # a list with several objectives
#: With the constraint values if the study has constraints, and with any intermediate values.
type Outcome = Value | tuple[Value, list[float]] | SteppedOutput


@dataclass
class Proposal:
    """A point that the optimizer has returned from `ask` and has no value for."""

    point: Point
    failure_count: int = 0


class SearchReplay:
    """Replays the plan of `last_record`, and is then updated incrementally.

    For each trial in order, it tells the results that the trial's record lists as available, and assigns one
    proposal to the trial. A trial may evaluate another point: it was sampled before the search space was
    known, by another sampler, or with other floating-point rounding. Its result is then told as an
    additional point, and the proposal is assigned to a later trial.
    """

    def __init__(
        self,
        trials: Sequence[FrozenTrial],
        last_record: TrialRecord,
        space: InferredSpace,
        directions: Sequence[StudyDirection],
    ) -> None:
        self.space, bounds = space, space.create_bounds()
        self._search_space = SearchSpace(bounds)
        self._plan = plan = last_record["plan"]
        self._signs = [-1.0 if direction == StudyDirection.MAXIMIZE else 1.0 for direction in directions]
        self._constraint_names = sorted({name for trial in trials for name in trial.constraints})
        self._assigned: dict[int, Proposal] = {}  # by trial number
        self._unassigned: deque[Proposal] = deque()
        self._failure_limit = MAX_FAILURES

        chain = read_chain(trials, last_record, plan["start"])
        self._last_record = last_record
        self._next_number = plan["start"]
        self._untold = {number for number in chain[0]["unfinished"] if number < plan["start"]}
        points, outcomes = [], []
        for trial in (trials[n] for n in range(plan["start"]) if n not in self._untold):
            if point := self._read_full_point(trial):
                points.append(point)
                outcomes.append(self._compute_outcome(trial))
        self._optimizer = Optimizer(
            bounds,
            plan["stop"] - plan["start"],
            constraints=bool(self._constraint_names),
            multiobjective=len(directions) > 1,
            evaluated=(points, outcomes),
            rng=np.random.default_rng([plan["seed"], plan["start"]]),
        )
        if plan["start"] and chain[0]["previous"] is None:
            # The first proposal is a small perturbation of the best point. In a study that is rebuilt without
            # its records before every trial, all trials would be such points, so TPE samples this one.
            self._untold.add(plan["start"])
            self._next_number += 1
            chain = chain[1:]
        self._apply_records(trials, chain)

    def try_update(self, trials: Sequence[FrozenTrial], last_record: TrialRecord) -> bool:
        """Apply the records up to `last_record`. Return False if they require a new replay."""
        chain = read_chain(trials, last_record, self._last_record["number"])
        if last_record["plan"] != self._plan or chain[:1] != [self._last_record]:
            return False
        numbers = [*self._untold, *range(self._next_number, last_record["number"])]
        if any(name not in self._constraint_names for n in numbers for name in trials[n].constraints):
            return False
        self._apply_records(trials, chain[1:])
        return True

    def get_point(self, number: int) -> Point:
        """Return the point for trial `number`: empty if it has fixed parameters or no point remains."""
        return self._assigned[number].point if number in self._assigned else {}

    def _apply_records(self, trials: Sequence[FrozenTrial], records: list[TrialRecord]) -> None:
        for record in records:
            self._tell_finished_trials(trials, record)
            # These trials have no record in the chain. Concurrent workers may be sampling them from the same
            # results, so they receive the first proposals.
            for number in range(self._next_number, record["number"]):
                self._assign_proposal(trials[number])
            self._tell_finished_trials(trials, record)
            self._assign_proposal(trials[record["number"]])
            self._last_record = record

    def _tell_finished_trials(self, trials: Sequence[FrozenTrial], record: TrialRecord) -> None:
        for trial in [trials[n] for n in sorted(self._untold.difference(record["unfinished"]))]:
            if trial.state.is_finished():  # `copy_study` may have copied it before it finished
                self._tell_trial(trial)

    def _assign_proposal(self, trial: FrozenTrial) -> None:
        self._untold.add(trial.number)
        self._next_number = trial.number + 1
        if self.space.distributions.keys() & trial.system_attrs.get("fixed_params", {}).keys():
            return
        if not self._unassigned:
            self._unassigned.extend(map(Proposal, self._optimizer.ask()))
        if self._unassigned:
            self._assigned[trial.number] = self._unassigned.popleft()

    def _tell_trial(self, trial: FrozenTrial) -> None:
        self._untold.remove(trial.number)
        point = encode_trial(trial, self.space.distributions) or {}
        proposal = self._assigned.pop(trial.number, None)
        # A pruned or failed trial may have ended before it suggested every parameter.
        if proposal and point and point.items() <= proposal.point.items():
            self._tell_proposal(trial, proposal)
            return
        if point := self._read_full_point(trial):
            is_known_proposal = self._discard_proposal(point)
            pending_count = self._optimizer.pending
            self._optimizer.tell([point], [self._compute_outcome(trial)])
            if self._optimizer.pending < pending_count and not is_known_proposal:
                return  # `tell` has matched the point to the proposal, from which it differs by rounding
        if proposal:
            self._unassigned.append(proposal)

    def _read_full_point(self, trial: FrozenTrial) -> Point:
        """Return the active parameters of a trial; none if it has failed or lacks one."""
        point = encode_trial(trial, self.space.distributions)
        if trial.state == TrialState.FAIL or not point:
            return {}
        try:
            x = self._search_space.parse_user_point(point, "trial.params")
        except ValueError:
            return {}
        return cast(Point, self._search_space.to_user_point(x))

    def _tell_proposal(self, trial: FrozenTrial, proposal: Proposal) -> None:
        if trial.state == TrialState.FAIL:
            proposal.failure_count += 1
            if proposal.failure_count < self._failure_limit:
                self._unassigned.append(proposal)
                return
        elif proposal.failure_count:
            self._failure_limit = MAX_TRANSIENT_FAILURES
        self._optimizer.tell([proposal.point], [self._compute_outcome(trial)])

    def _discard_proposal(self, point: Point) -> bool:
        """Remove a proposal of `point`, which another trial has evaluated. Return whether there was one."""
        for proposal in self._unassigned:
            if proposal.point == point:
                self._unassigned.remove(proposal)
                return True
        for number, proposal in self._assigned.items():
            if proposal.point == point:
                del self._assigned[number]
                return True
        return False

    def _compute_outcome(self, trial: FrozenTrial) -> Outcome:
        """The optimizer estimates a pruned trial's value from the intermediate values of all trials."""
        is_complete, is_pruned = trial.state == TrialState.COMPLETE, trial.state == TrialState.PRUNED
        values = np.multiply(self._signs, trial.values if is_complete else math.nan).tolist()
        value = values if len(values) > 1 else values[0]
        outcome: Outcome = value
        if self._constraint_names:
            constraints, default = trial.constraints, 0.0 if is_complete else math.nan
            outcome = value, [constraints.get(name, default) for name in self._constraint_names]
        if not trial.intermediate_values or trial.state == TrialState.FAIL or len(values) > 1:
            return outcome
        steps = [self._signs[0] * value for _, value in sorted(trial.intermediate_values.items())]
        return SteppedOutput(outcome, create_curve(steps, is_pruned))
