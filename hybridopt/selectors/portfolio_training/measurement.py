"""Measurement of each arm's cost on a problem. All arms continue from copies of one probe and design."""

import math
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.portfolio import MEMBERS, Solver, SolverSpec
from hybridopt.scheduling.arms import get_default_weights
from hybridopt.selectors.portfolio_training.forkable_run import (
    ForkableRun,
    Seed,
    TrainingProblem,
    compute_log_cost,
)
from hybridopt.selectors.table import Table

MIN_PROBLEM_COUNT = 4
LATER_STATE_RANGE = (0.05, 0.6)  # the second state's position, as a fraction of the evaluations per arm


class StateMeasurement(TypedDict):
    features: dict[str, float]
    costs: dict[str, float]  # by arm: the result of `compute_log_cost`


class Measurement(TypedDict):
    """The JSON-serializable result of `measure_arms`. The keys are those of the cached files."""

    targets: list[float]  # empty if no value was finite
    states: list[StateMeasurement]


@np.errstate(all="ignore")
def measure_arms(
    problem: TrainingProblem,
    seed: Seed,
    solvers: Mapping[str, Solver],
    max_arm_evaluations: float = math.inf,
    start: FloatArray | None = None,
) -> Measurement:
    """Run each arm as the only one from up to two states of a run.

    The first state follows the design. The second follows some searches at the default weights, and is the
    training data for re-selection. A state is omitted if it meets all targets, or if it has noise and no
    `true_fun`.

    Parameters
    ----------
    problem : TrainingProblem
    seed : int or sequence of int
    solvers : mapping of str to Solver
        Added to `MEMBERS`, because a worker process has only the built-in solvers.
    max_arm_evaluations : float, optional
        The maximum number of evaluations of one arm from one state.
    start : array, optional
        The run's first point.
    """
    MEMBERS.update(solvers)
    rng = np.random.default_rng(seed)
    initial = ForkableRun(problem, rng.spawn(1)[0], start=start).run_initial_phases()
    state = initial.scheduler.state
    added_arms = (name for name, solver in solvers.items() if not isinstance(solver, SolverSpec))
    weights = get_default_weights(added_arms, state.problem.has_constraints)
    if initial.best_value == math.inf:
        return {"targets": [], "states": []}
    optimum = math.inf if problem.f_best is None else problem.f_best
    if optimum < math.inf:
        last_target = initial.compute_targets(optimum)[-1]
        # A value far below `f_best` shows that it is not the minimum, so it does not end the run.
        initial.target_range = (2 * optimum - last_target, last_target)

    def get_evaluation_limit(run: ForkableRun) -> int:
        return int(min(problem.budget, run.evaluation_count + max_arm_evaluations))

    def run_each_arm(run: ForkableRun) -> dict[str, FloatArray]:
        arms, limit = filter(run.scheduler.is_arm_applicable, weights), get_evaluation_limit(run)
        return {arm: run.fork({arm: 1.0}).run_searches(limit).best_values for arm in arms}

    results = []
    if not ((state.is_noisy and not problem.true_fun) or initial.is_finished):
        initial.scheduler.compute_features()  # caches the landscape features for all forks
        later, limit = initial.fork(weights), get_evaluation_limit(initial)
        later_count = initial.evaluation_count + rng.uniform(*LATER_STATE_RANGE) * (
            limit - initial.evaluation_count
        )
        while later.evaluation_count < later_count and not later.is_finished:
            later.run_search(later.scheduler.select_arm())
        optimum = min(optimum, later.fork(weights).run_searches(limit).best_value)
        for run in initial, later:
            if not run.is_finished and run.best_value > initial.compute_targets(optimum)[-1]:
                best_values_by_arm = run_each_arm(run)
                results.append((run, best_values_by_arm))
                optimum = min(optimum, *(values[-1] for values in best_values_by_arm.values()))
    targets = initial.compute_targets(min(optimum, initial.best_value))
    states: list[StateMeasurement] = []
    for run, best_values_by_arm in results:
        limit = get_evaluation_limit(run)
        costs = {arm: compute_log_cost(values, targets, limit) for arm, values in best_values_by_arm.items()}
        states.append({"features": run.scheduler.compute_features(), "costs": costs})
    return {"targets": targets.tolist(), "states": states}


def build_table(measurements: Sequence[Measurement], groups: Sequence[int]) -> Table:
    """Return a table with a row per measured state. `groups` has a problem index per measurement."""
    states = [state for measurement in measurements for state in measurement["states"]]
    row_groups = np.repeat(groups, [len(measurement["states"]) for measurement in measurements])
    if np.unique(row_groups).size < MIN_PROBLEM_COUNT:
        raise ValueError(
            f"the choice of solver mattered on fewer than {MIN_PROBLEM_COUNT} problems: nothing to learn. "
            "On the others, the probe found the best value, or fun is noisy, or no value was finite."
        )
    feature_names = sorted({name for state in states for name in state["features"]})
    arms = sorted({arm for state in states for arm in state["costs"]})
    return Table(
        [[state["features"].get(name, math.nan) for name in feature_names] for state in states],
        [[state["costs"].get(arm, math.nan) for arm in arms] for state in states],
        feature_names,
        arms,
        row_groups,
    )
