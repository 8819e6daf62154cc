"""The run behind every adapter: a search that stops on convergence, and then a postprocessing task."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
from scipy.optimize import OptimizeResult

from hybridopt.core.objective import Objective
from hybridopt.core.options import RandomSeed, compute_max_budget, parse_run_options
from hybridopt.core.requests import Requests
from hybridopt.core.result import STATUS_MESSAGES, Status
from hybridopt.engine.factory import create_engine
from hybridopt.engine.result_builder import build_intermediate_result, build_result
from hybridopt.execution.factory import WorkersLike, create_evaluator
from hybridopt.execution.loop import run_evaluations
from hybridopt.scheduling.scheduler import POPULATION_PHASE
from hybridopt.scipy.objective import TolerantObjective

MAX_STAGNATION_LIMIT_FACTOR = 10.0
MAX_RESERVED_FRACTION = 1 / 3  # of the evaluation limit, for the postprocessing
MAX_INITIAL_EXCEPTION_COUNT = 50  # evaluations that may all raise before the first exception propagates
SUCCESS_STATUSES = (Status.TARGET, Status.CONVERGED, Status.FLAT)
RESULT_FIELDS = ("x", "fun", "nfev", "njev", "nfail", "maxcv", "status", "message", "solver", "history")


class Postprocessor(Protocol):
    """A task that runs after the search."""

    reserved_count: int  # evaluations that the search must leave for it

    @property
    def has_converged(self) -> bool:
        """Whether the best point proved to be a local minimum."""

    def request_points(self, needs_verification: bool) -> Requests[None]:
        """`needs_verification` is True if the search has reached its limit at an unverified point."""


class AdapterRun:
    """An engine whose evaluations are counted in the iterations of one of SciPy's algorithms.

    Parameters
    ----------
    objective : TolerantObjective
    evaluation_limit : float
        Infinity stands for the default budget.
    rng : int or Generator
    limit_ratio : float
        The caller's limit divided by SciPy's default. Its square root multiplies the stagnation limit.
    target : float, optional
    requires_target : bool
        Whether a run with a target continues after convergence.
    max_time, initial_radius, is_local, stops_at_single_basin, needs_full_precision : optional
        As in `RunOptions`.
    """

    def __init__(
        self,
        objective: TolerantObjective,
        evaluation_limit: float,
        rng: RandomSeed,
        *,
        limit_ratio: float = 1.0,
        target: float | None = None,
        requires_target: bool = False,
        max_time: float | None = None,
        initial_radius: float = 0.0,
        is_local: bool = False,
        stops_at_single_basin: bool = False,
        needs_full_precision: bool = False,
    ) -> None:
        problem = objective.problem
        options = parse_run_options(problem, target=target, max_time=max_time, local=is_local)
        budget = options.budget if evaluation_limit == math.inf else evaluation_limit
        options = replace(
            options,
            budget=int(max(1, min(budget, compute_max_budget(problem)))),
            stop_on_convergence=target is None or not requires_target,
            stops_at_single_basin=stops_at_single_basin,
            needs_full_precision=needs_full_precision,
            stagnation_limit_factor=min(math.sqrt(max(limit_ratio, 1.0)), MAX_STAGNATION_LIMIT_FACTOR),
            initial_radius=initial_radius,
        )
        self.objective = objective
        self.engine = create_engine(problem, options, rng)
        self.state = self.engine.state
        self.iteration_count = 0
        self._on_iteration: Callable[[], bool] | None = None
        self._iteration_start = 0  # the evaluation count at the end of the last iteration
        self._is_searching = True
        self.engine.add_listener(self._check_initial_exceptions)

    def count_iterations(self, length: int, on_iteration: Callable[[], bool], offset: int = 0) -> None:
        """After `offset` evaluations, call `on_iteration` every `length` more. True from it stops the run."""
        self._on_iteration, self._iteration_start = on_iteration, offset

        def check_iteration_end(index: int) -> None:
            if index + 1 >= self._iteration_start + length:
                self._end_iteration()

        self.engine.add_listener(check_iteration_end)

    def stop(self) -> None:
        """End the run at a callback's request."""
        self.stop_search()
        self.engine.request_stop(Status.CALLBACK)

    def stop_search(self) -> None:
        """End the iterations, and the search as if at its limit. The postprocessing still runs."""
        self.engine.clear_listeners()
        self._on_iteration = None
        if self._is_searching:
            self.engine.request_stop(Status.BUDGET)

    def solve(
        self,
        postprocessor: Postprocessor | None = None,
        workers: WorkersLike | None = 1,
        vectorized: bool = False,
        extra_count: int = 0,
    ) -> OptimizeResult:
        """Run the search and the postprocessing. The result's `status` is a `Status`.

        The postprocessing may exceed the evaluation limit by `extra_count`. By default it stays within it.
        """
        engine, evaluator = self.engine, create_evaluator(self.objective, workers, vectorized, None)
        budget = engine.counters.budget
        if postprocessor and not extra_count:
            engine.set_budget(budget - min(int(MAX_RESERVED_FRACTION * budget), postprocessor.reserved_count))
        run_evaluations(engine, self.objective, evaluator)
        self._is_searching = False
        if engine.archive.count < MAX_INITIAL_EXCEPTION_COUNT:
            self._raise_if_always_failing()
        is_limit_reached = engine.status is Status.BUDGET
        if postprocessor and self._can_postprocess():
            self._postprocess(postprocessor, max(budget, engine.archive.count + extra_count))
        if self._on_iteration and engine.archive.count > self._iteration_start:
            self._end_iteration()
        return self._build_result(is_limit_reached)

    def get_intermediate_result(self) -> OptimizeResult:
        result = build_intermediate_result(self.engine)
        result.nit = self.iteration_count
        return result

    def describe_exceptions(self) -> str:
        """Return a sentence, with a leading space, on the exceptions that did not propagate; or ""."""
        archive = self.engine.archive
        failures = {
            archive.find_index(key) or 0: details
            for key, details in self.objective.derivative_failures.items()
        } | {index: details for index, details in archive.failure_details.items() if "source" in details}
        if not failures:
            return ""
        index, count = min(failures), len(failures)
        point = np.array2string(archive.x[index], threshold=10, max_line_width=10_000)
        return (
            f" {count} exploratory point{'s' * (count > 1)} failed with an exception. The first was "
            f"{failures[index]['exception']} in {failures[index]['source']} at x={point}."
        )

    def _can_postprocess(self) -> bool:
        engine, best_index = self.engine, self.engine.ranking.best_index
        return (
            engine.status in (Status.CONVERGED, Status.BUDGET, Status.TARGET)
            and best_index is not None
            and engine.archive.raw_values[best_index] > -math.inf
            and self.state.space.dimension > 0
        )

    def _postprocess(self, postprocessor: Postprocessor, budget: int) -> None:
        engine, search_status, region = self.engine, self.engine.status, None
        assert search_status is not None
        engine.set_budget(budget)
        needs_verification = search_status is Status.BUDGET and not engine.scheduler.is_best_verified
        # When the region grows, the engine replaces the task by a new search. The task then starts again.
        while region is not self.state.region and engine.counters.remaining_budget > 0:
            region = self.state.region
            engine.resume_with_task(postprocessor.request_points(needs_verification))
            run_evaluations(engine, self.objective)
            if engine.status not in (Status.CONVERGED, Status.BUDGET):
                return
        is_minimum = engine.scheduler.is_best_verified or (
            region is self.state.region and postprocessor.has_converged
        )
        engine.request_stop(
            Status.CONVERGED if search_status is Status.BUDGET and is_minimum else search_status
        )

    def _build_result(self, is_limit_reached: bool) -> OptimizeResult:
        full_result = build_result(self.engine)
        result = OptimizeResult({name: full_result[name] for name in RESULT_FIELDS if name in full_result})
        if result.fun == -math.inf and result.status is Status.TARGET:
            result.update(status=Status.UNBOUNDED, message=STATUS_MESSAGES[Status.UNBOUNDED])
        elif result.status is Status.CONVERGED and is_limit_reached:
            result.message = "The budget was spent, and x is a local minimum."
        result.update(nit=self.iteration_count, success=result.status in SUCCESS_STATUSES)
        return result

    def _end_iteration(self) -> None:
        self.iteration_count += 1
        self._iteration_start = self.engine.archive.count
        if self._on_iteration and self._on_iteration():
            self.stop()

    def _check_initial_exceptions(self, index: int) -> None:
        if index + 1 == MAX_INITIAL_EXCEPTION_COUNT == self.engine.archive.failure_count:
            self._raise_if_always_failing()
            if any("is_infeasible" in details for details in self.engine.archive.failure_details.values()):
                self._enqueue_feasible_point()

    def _raise_if_always_failing(self) -> None:
        """Without an x0, no single exception shows that `fun` has a bug, but one at every point does."""
        archive = self.engine.archive
        failures = {i: details for i, details in archive.failure_details.items() if "source" in details}
        feasible_indices = [index for index, details in failures.items() if "is_infeasible" not in details]
        if len(failures) == archive.count and feasible_indices:
            self.objective.evaluate_unguarded(archive.x[feasible_indices[0]])

    def _enqueue_feasible_point(self) -> None:
        """Failed points do not lead the search to the feasible set, so solve the constraints alone."""
        objective = Objective(
            lambda x: 0.0, self.state.space, catch=Exception, constraints=self.objective.constraint_list
        )
        engine = create_engine(
            objective.problem, parse_run_options(objective.problem, target=0.0), self.state.rng
        )
        run_evaluations(engine, objective)
        if engine.ranking.has_feasible_point:
            self.engine.enqueue_points([engine.archive.x[engine.state.best_index]], POPULATION_PHASE)
