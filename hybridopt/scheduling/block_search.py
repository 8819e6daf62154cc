"""The search of a function that is a sum over groups of variables: a nested run per group.

A run in all variables must reach the right basin of every group at once. Nested runs keep each success.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from hybridopt.core.evaluation import Evaluation
from hybridopt.core.options import RunOptions
from hybridopt.core.problem import Problem
from hybridopt.core.requests import EngineRequest, EvaluationRequest, Requests
from hybridopt.core.search_space import SearchSpace
from hybridopt.portfolio.context import SolverContext, run_solver
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.budget_policy import is_budget_ending, is_plain_serial_run
from hybridopt.scheduling.separability import Group, InteractionTest

BLOCK_PHASE = "blocks"
BLOCK_CHOICE = BLOCK_PHASE, "the probe found f to be a sum over groups of variables, each searched separately"
SIZE_EXPONENT = 1.1  # a group's share of the evaluations grows with this power of its size
MIN_STAGE_PER_DIMENSION, STAGE_FRACTION = 8, 0.5  # evaluations, and the fraction of those so far
MIN_STAGNATION_PER_DIMENSION = 60  # evaluations without progress, before any other solver runs
#: Of the later evaluations. f may be a sum only around the base point, so the other solvers get the rest.
BUDGET_SHARE = 0.7
MAX_OFFSET_RATIO = 1e4  # of a nested run's values to f, above which they have lost too many digits

type SchedulerFactory = Callable[[Problem, RunOptions], object]


@dataclass(eq=False)
class NestedRun:
    """Its values are those of f without the gains that other groups have made since its start."""

    engine: Any  # of a higher layer
    variables: list[int]
    weight: float
    base_value: float  # at the base point
    weighted_count: float  # evaluations over `weight`, from that of the other runs at its start


class BlockSearch:
    """The base point joins the best coordinates of all groups. Each request changes one group of it."""

    def __init__(self, state: SearchState, groups: list[Group], has_start: bool) -> None:
        """With `has_start`, the nested runs start at the best point instead of their centers."""
        self._state, self.groups, self._has_start = state, groups, has_start
        self._base_index = self._progress_index = state.best_index
        self._runs: dict[Group, NestedRun] = {}
        self._evaluation_count = 0

    @property
    def is_finished(self) -> bool:
        """Whether the groups have merged into one, or all nested runs have ended."""
        return len(self.groups) == 1 or bool(self._runs and not self._list_active_runs())

    @property
    def is_stagnant(self) -> bool:
        """Whether the latest half of the run, and at least a minimum, has brought no significant gain."""
        state, index = self._state, self._progress_index
        return state.archive.count - index > max(index, MIN_STAGNATION_PER_DIMENSION * state.space.dimension)

    @property
    def is_due(self) -> bool:
        state = self._state
        if self.is_finished or is_budget_ending(state) or not is_plain_serial_run(state):
            return False
        return self._evaluation_count < BUDGET_SHARE * state.archive.count or not self.is_stagnant

    def run_stage(self, create_scheduler: SchedulerFactory) -> Requests[None]:
        """Advance the nested runs, then test at the base point whether the groups are still independent."""
        state, start_count = self._state, self._state.archive.count
        if state.is_significant_improvement(state.best_index, self._base_index):
            self._base_index, self._runs, self._has_start = state.best_index, {}, True
        yield from self._update_runs(create_scheduler)
        length = max(MIN_STAGE_PER_DIMENSION * state.space.dimension, STAGE_FRACTION * start_count)
        while state.archive.count < start_count + length and not is_budget_ending(state):
            if not (runs := self._list_active_runs()):
                break
            yield from self._advance_run(min(runs, key=lambda run: run.weighted_count))
        context = SolverContext(state, BLOCK_PHASE)
        search = InteractionTest(context, [self._base_index]).merge_groups(self.groups)
        self.groups, self._has_start = (yield from run_solver(context, search)) or self.groups, True
        self._evaluation_count += state.archive.count - start_count

    def _list_active_runs(self) -> list[NestedRun]:
        return [run for run in self._runs.values() if run.engine.status is None]

    def _update_runs(self, create_scheduler: SchedulerFactory) -> Requests[None]:
        """Start a run for each new group, and replace those whose values have too large an offset."""
        state, space = self._state, self._state.space
        x, value = state.archive.x[self._base_index], float(state.archive.values[self._base_index])
        weighted_count = min((run.weighted_count for run in self._runs.values()), default=0.0)
        self._runs = {
            group: run
            for group, run in self._runs.items()
            if group in self.groups and abs(run.base_value) <= MAX_OFFSET_RATIO * abs(value)
        }
        weights = {group: len(group) ** SIZE_EXPONENT for group in self.groups}
        for group in sorted(weights.keys() - self._runs.keys()):
            variables = space.free_indices[list(group)].tolist()
            problem = Problem(SearchSpace([space.parameters[i] for i in variables]))
            budget = math.ceil(state.counters.remaining_budget * weights[group] / sum(weights.values()))
            options = replace(state.options, budget=budget, target=None, max_time=math.inf)
            engine = yield EngineRequest(create_scheduler(problem, options))
            if self._has_start:
                engine.supply_evaluation(x[variables], Evaluation(value), BLOCK_PHASE, is_charged=False)
            self._runs[group] = NestedRun(engine, variables, weights[group], value, weighted_count)

    def _advance_run(self, run: NestedRun) -> Requests[None]:
        """Evaluate one batch. A repeated point gets its earlier value, so that rounding is not noise."""
        state, archive, engine, trials = self._state, self._state.archive, run.engine, []
        while trial := engine.ask(allow_new_tasks=False):
            if (index := engine.archive.find_index(trial.x.tobytes())) is None:
                trials.append(trial)
            else:
                engine.tell(trial, Evaluation(engine.archive.raw_values[index]))
        if not trials:
            return
        points = archive.x[[self._base_index] * len(trials)]
        points[:, run.variables] = [trial.x for trial in trials]
        indices = yield EvaluationRequest(points, BLOCK_PHASE)
        changes = archive.values[indices] - archive.values[self._base_index]
        for trial, change in zip(trials, changes.tolist(), strict=True):
            engine.tell(trial, Evaluation(run.base_value + change))
        run.weighted_count += len(trials) / run.weight
        if changes[position := changes.argmin()] < 0:
            self._base_index = int(indices[position])
            run.base_value += float(changes[position])
            if state.is_significant_improvement(self._base_index, self._progress_index):
                self._progress_index = self._base_index
