"""The search space of a study, with the conditions of the parameters that only some trials suggest.

Optuna's spaces are defined by running the objective, so the conditions are inferred from the finished trials.
The result depends on the set of those trials alone, and not on the order in which they finished.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from hybridopt.core.parameters import Parameter
from hybridopt.optuna.distributions import (
    Distributions,
    create_parameter,
    encode_trial,
    is_representable,
    list_choice_indices,
)

MAX_INTEGER_PARENT_SIZE = 10  # the condition on a wider range would change with almost every trial

#: The coordinates that each parent must have, by name.
type Condition = dict[str, list[int]]


class InferredSpace(NamedTuple):
    distributions: Distributions
    conditions: dict[str, Condition]

    def restrict_parameters(self, distributions: Distributions) -> InferredSpace:
        """Return the space of `distributions`, which a sampler that wraps this one may have changed."""
        unchanged = {name for name, entry in distributions.items() if self.distributions.get(name) == entry}
        conditions = {
            name: condition for name, condition in self.conditions.items() if {name, *condition} <= unchanged
        }
        return InferredSpace(distributions, conditions)

    def create_bounds(self) -> dict[str, Parameter]:
        return {
            name: replace(create_parameter(distribution), active_if=self.conditions.get(name))
            for name, distribution in self.distributions.items()
        }


class TrialSignature(NamedTuple):
    """What a trial shows of the structure of the space."""

    names: tuple[str, ...]  # in the order of suggestion
    coordinates: tuple[tuple[str, int], ...]  # of the parameters that can be parents
    is_complete: bool


class SpaceInference:
    """Reads each completed trial, and each that was pruned after a report, once."""

    def __init__(self) -> None:
        self._unfinished_numbers: list[int] = []
        self._trial_count = 0
        self._distributions: dict[str, list[BaseDistribution]] = {}  # the distinct ones
        self._signatures: set[TrialSignature] = set()
        self._name_sets: set[frozenset[str]] = set()
        self._seen_coordinates: dict[str, set[int]] = {}
        self._space: InferredSpace | None = None

    def add_trials(self, trials: Sequence[FrozenTrial]) -> None:
        candidates = [*(trials[number] for number in self._unfinished_numbers), *trials[self._trial_count :]]
        for trial in candidates:
            is_complete = trial.state == TrialState.COMPLETE
            if is_complete or (trial.state == TrialState.PRUNED and trial.intermediate_values):
                self._add_trial(trial, is_complete)
        self._unfinished_numbers = [trial.number for trial in candidates if not trial.state.is_finished()]
        self._trial_count = len(trials)

    def infer_space(self) -> InferredSpace:
        """Omit a parameter whose distribution varies, or whose presence no other parameters explain."""
        self._space = self._space or self._compute_space()
        return self._space

    def has_unexplored_branch(self) -> bool:
        """Return whether the space is conditional, and a value that no trial has had may add parameters."""
        return len(self._name_sets) > 1 and any(
            self.find_unseen_coordinates(name, distribution)
            for name, (distribution, *others) in self._distributions.items()
            if not others
        )

    def find_unseen_coordinates(self, name: str, distribution: BaseDistribution) -> list[int]:
        seen_coordinates = self._seen_coordinates.get(name, set())
        return [value for value in _list_parent_coordinates(distribution) if value not in seen_coordinates]

    def _add_trial(self, trial: FrozenTrial, is_complete: bool) -> None:
        distributions = {
            name: entry
            for name, entry in trial.distributions.items()
            if not entry.single() and is_representable(entry)
        }
        for name, distribution in distributions.items():
            if distribution not in (known := self._distributions.setdefault(name, [])):
                known.append(distribution)
                self._space = None
        parents = {name: entry for name, entry in distributions.items() if _list_parent_coordinates(entry)}
        if (point := encode_trial(trial, parents)) is None:
            return
        coordinates = tuple((name, int(value)) for name, value in point.items())
        for name, value in coordinates:
            self._seen_coordinates.setdefault(name, set()).add(value)
        self._name_sets.add(frozenset(distributions))
        signature = TrialSignature(tuple(distributions), coordinates, is_complete)
        if signature not in self._signatures:
            self._signatures.add(signature)
            self._space = None

    def _compute_space(self) -> InferredSpace:
        space = InferredSpace({}, {})
        if not any(signature.is_complete for signature in self._signatures):
            return space
        # A parent precedes its child in every trial, so it has the lower first position.
        orders = {signature.names for signature in self._signatures}
        positions = {
            name: min(order.index(name) for order in orders if name in order)
            for name in frozenset[str]().union(*orders)
        }
        for name in sorted(positions, key=lambda name: (positions[name], name)):
            distribution, *others = self._distributions[name]
            if not others and (condition := self._infer_condition(name, space.distributions)) is not None:
                space.distributions[name] = distribution
                if condition:
                    space.conditions[name] = condition
        return InferredSpace(dict(sorted(space.distributions.items())), space.conditions)

    def _infer_condition(self, name: str, earlier: Distributions) -> Condition | None:
        """Return a condition that holds in exactly the trials with this parameter, or None."""
        if all(name in names for names in self._name_sets):
            return {}
        present = [signature for signature in self._signatures if name in signature.names]
        absent = [signature for signature in self._signatures if name not in signature.names]
        predecessors = set.intersection(*(set(s.names[: s.names.index(name)]) for s in present))
        points = [dict(signature.coordinates) for signature in present]
        # Of equally good parents, the first is chosen: a categorical one that is suggested shortly before.
        parents = sorted(
            (parent for parent in reversed(earlier) if parent in predecessors),
            key=lambda parent: not isinstance(earlier[parent], CategoricalDistribution),
        )
        candidates = {
            parent: sorted({point[parent] for point in points})
            for parent in parents
            if all(parent in point for point in points)
        }
        if (condition := _select_parents(candidates, absent)) is None:
            # A pruned trial may have ended before it suggested the parameter.
            completed = [signature for signature in absent if signature.is_complete]
            return _select_parents(candidates, completed)
        return condition


def _select_parents(candidates: Condition, absent: Iterable[TrialSignature]) -> Condition | None:
    """Add the candidate that excludes most of the `absent` trials, until all are excluded."""
    condition: Condition = {}
    points = [dict(signature.coordinates) for signature in absent]
    while points:
        remaining = {
            parent: [point for point in points if point.get(parent) in required]
            for parent, required in candidates.items()
        }
        parent = min(remaining, key=lambda parent: len(remaining[parent]), default=None)
        if parent is None or len(remaining[parent]) == len(points):
            return None
        condition[parent], points = candidates[parent], remaining[parent]
    return condition


def _list_parent_coordinates(distribution: BaseDistribution) -> Sequence[int]:
    """Return the coordinates of a parameter that can be a parent, and none for any other."""
    if isinstance(distribution, CategoricalDistribution):
        return list_choice_indices(distribution)
    if not isinstance(distribution, IntDistribution):
        return ()
    low, high = create_parameter(distribution).limits
    return range(int(low), int(high) + 1) if high - low < MAX_INTEGER_PARENT_SIZE else ()
