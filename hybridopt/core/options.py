"""The validated limits and tolerances of a run."""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.validation import validate_number
from hybridopt.core.problem import Problem

DEFAULT_BUDGET_PER_DIMENSION = 10_000
MAX_HISTORY_SIZE = 10**9  # coordinates

type RandomSeed = (
    int | np.integer | np.random.Generator | np.random.SeedSequence | list[int] | np.ndarray | None
)


@dataclass(frozen=True)
class RunOptions:
    budget: int
    target: float | None = None  # on the scale that is minimized
    max_time: float = math.inf
    tolerance: float = 0.0  # a relative change of f that the user does not care about
    stop_on_convergence: bool = False
    stops_at_single_basin: bool = False  # whether the probe's evidence for one basin can end the run
    is_local: bool = False  # whether the run is only the local search from x0
    needs_full_precision: bool = False  # whether any minimum is followed to the rounding of f
    is_budget_implicit: bool = False  # whether the budget is only the default cap
    stagnation_limit_factor: float = 1.0  # multiplies the evaluations without progress that end a run
    initial_radius: float = 0.0  # the least distance from x0 that the first region covers along an open side
    min_step_count: float = 1  # before which no trial is pruned

    @property
    def may_end_after_descent(self) -> bool:
        """Whether the first descent can be the whole search, so that it must be verified and fast."""
        return self.is_local or self.stops_at_single_basin


def parse_run_options(
    problem: Problem,
    budget: float | None = None,
    *,
    target: float | None = None,
    max_time: float | None = None,
    tol: float | None = None,
    local: bool = False,
    min_steps: float = 1,
) -> RunOptions:
    """Validate the arguments of `minimize` that limit a run."""
    if local and problem.space.x0 is None:
        raise ValueError("local=True needs an x0 to start from")
    variable_count, max_budget = problem.space.variable_count, compute_max_budget(problem)
    if budget is None:
        evaluation_limit = min(DEFAULT_BUDGET_PER_DIMENSION * max(problem.space.dimension, 1), max_budget)
    else:
        evaluation_limit = int(validate_number(budget, "budget", 1, 1e18))
    if evaluation_limit > max_budget and target is None and max_time is None:
        raise ValueError(
            f"budget is {evaluation_limit:,}, but the history holds at most {max_budget:,} points "
            f"of {variable_count} variables. Lower it, or end the run with target or max_time."
        )
    return RunOptions(
        budget=evaluation_limit,
        target=None if target is None else problem.sign * validate_number(target, "target"),
        max_time=math.inf if max_time is None else validate_number(max_time, "max_time", 0),
        tolerance=0.0 if tol is None else validate_number(tol, "tol", 0, 1e300),
        is_budget_implicit=budget is None,
        stop_on_convergence=budget is None or tol is not None or bool(local),
        stops_at_single_basin=budget is None,
        is_local=bool(local),
        min_step_count=validate_number(min_steps, "min_steps", 0),
    )


def compute_max_budget(problem: Problem) -> int:
    """Return the number of points that the history can hold."""
    return MAX_HISTORY_SIZE // problem.space.variable_count


def create_generator(rng: RandomSeed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except TypeError, ValueError:
        raise ValueError(f"rng must be a non-negative integer or a Generator, got {rng!r}") from None
