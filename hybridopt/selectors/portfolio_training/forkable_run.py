"""An optimization run that can be copied between searches, and its cost in evaluations."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hybridopt._models.selector import Selector
from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.constraints import ConstraintsLike
from hybridopt.core.objective import Objective
from hybridopt.core.options import parse_run_options
from hybridopt.core.replicates import GIVEN_PHASE
from hybridopt.core.requests import TaskRequests
from hybridopt.core.search_space import SearchSpace
from hybridopt.engine.engine import Engine
from hybridopt.engine.factory import create_engine
from hybridopt.execution.loop import ask_trial
from hybridopt.scheduling.allocators import FixedWeightAllocator, SelectorAllocator

TARGET_FRACTIONS = 10.0 ** -np.linspace(0.25, 7, 28)  # of the gap between the design and the optimum
MISSED_TARGET_FACTOR = 10  # a missed target costs this multiple of the evaluation limit
MAX_RELATIVE_GAP = 100  # as a multiple of the optimum's magnitude

type Seed = int | Sequence[int] | np.random.Generator
type Allocation = Mapping[str, float] | Selector  # fixed weights by arm, or a selector


class TrainingProblem(NamedTuple):
    """The arguments of `minimize`, and `f_best`: the minimum, or any value that `fun` is known to attain."""

    fun: Callable[..., float]
    bounds: Any
    budget: int
    f_best: float | None = None
    constraints: ConstraintsLike = ()
    integrality: BoolArray | None = None
    true_fun: Callable[..., float] | None = None  # `fun` without its noise


class ForkableRun:
    """A run that can be paused between searches, copied, and continued with another allocation."""

    def __init__(
        self, problem: TrainingProblem, seed: Seed, target: float = -math.inf, start: FloatArray | None = None
    ) -> None:
        """With a `start`, the probe descends from there instead of making the smoothing search."""
        space = SearchSpace(problem.bounds, integrality=problem.integrality)
        self.objective = Objective(problem.fun, space, constraints=problem.constraints)
        self._true_fun = problem.true_fun
        self._best_values: list[float] = []
        options = parse_run_options(self.objective.problem, problem.budget)
        evaluations = [] if start is None else [(start, self.objective.evaluate(start), GIVEN_PHASE)]
        self.scheduler = create_engine(
            self.objective.problem, options, np.random.default_rng(seed), prior_evaluations=evaluations
        ).scheduler
        self.target_range = (-math.inf, target)  # a best value in this range ends the run
        self._record_best_values()

    @property
    def best_values(self) -> FloatArray:
        """The best feasible value after each evaluation, without noise."""
        return np.array(self._best_values)

    @property
    def best_value(self) -> float:
        return self._best_values[-1] if self._best_values else math.inf

    @property
    def evaluation_count(self) -> int:
        return self.scheduler.state.counters.dispatched_count

    @property
    def is_finished(self) -> bool:
        (low, high), state = self.target_range, self.scheduler.state
        is_exhausted = state.counters.remaining_budget <= 0 or state.archive.count >= state.space.point_count
        return is_exhausted or low <= self.best_value <= high

    def fork(self, allocation: Allocation) -> Self:
        """Return an independent copy that continues with `allocation`."""
        forked = copy.copy(self)
        forked._best_values = self._best_values.copy()
        if isinstance(allocation, Selector):
            forked.scheduler = self.scheduler.clone(SelectorAllocator(allocation))
        else:
            forked.scheduler = self.scheduler.clone(FixedWeightAllocator(allocation, "fixed weights"))
        return forked

    def run_initial_phases(self) -> Self:
        """Run the probe and the initial design."""
        return self._run_task(self.scheduler.request_initial_points())

    def run_search(self, arm: str) -> Self:
        """Run one search of `arm`."""
        return self._run_task(self.scheduler.run_search(arm))

    def run_searches(self, max_evaluation_count: float = math.inf) -> Self:
        """Run until the run is finished, or has made `max_evaluation_count` evaluations in total."""
        return self._run_task(self.scheduler.create_task(), max_evaluation_count)

    def compute_targets(self, optimum: float) -> FloatArray:
        """Return decreasing targets between the design's 2% quantile and `optimum`."""
        state = self.scheduler.state
        indices = np.array(state.sample_indices or range(state.archive.count))
        sample = np.sort(state.ranking.compute_merit(indices))
        sample = sample[(sample > optimum) & (sample < np.inf)]
        gap = sample[sample.size // 50] - optimum if sample.size else 0.0
        # In a model fit, the design's values can be so high that every local minimum would meet all targets.
        if abs(optimum) > 1e-12 * gap:
            gap = min(gap, MAX_RELATIVE_GAP * abs(optimum))
        return optimum + gap * TARGET_FRACTIONS

    def _run_task(self, task: TaskRequests[None], max_evaluation_count: float = math.inf) -> Self:
        engine = Engine(self.scheduler)
        engine.resume_with_task(task)
        while self.evaluation_count < max_evaluation_count and not self.is_finished:
            if not (trial := ask_trial(engine, self.objective)):
                break
            engine.tell(trial, self.objective.evaluate(trial.x))
            self._record_best_values()
        return self

    def _record_best_values(self) -> None:
        archive, ranking = self.scheduler.state.archive, self.scheduler.state.ranking
        for index in range(len(self._best_values), archive.count):
            value = self._true_fun(archive.x[index]) if self._true_fun else archive.values[index]
            is_better = value < self.best_value and ranking.is_feasible(index)
            self._best_values.append(float(value) if is_better else self.best_value)


def compute_log_cost(best_values: FloatArray, targets: FloatArray, evaluation_limit: int) -> float:
    """Return the mean logarithm of the number of evaluations until `best_values` reaches each target."""
    counts = np.searchsorted(-best_values, -targets) + 1
    counts = np.where(counts > best_values.size, MISSED_TARGET_FACTOR * evaluation_limit, counts)
    return float(np.log(counts).mean())
