"""The status of a run, whether it is a success, and the message that states both."""

import math
from typing import NamedTuple

import numpy as np

from hybridopt.core.learning_curve import NOISE_TEST_PHASE
from hybridopt.core.result import STATUS_MESSAGES, Status
from hybridopt.engine.engine import Engine
from hybridopt.engine.front_summary import is_reference_point_missed
from hybridopt.engine.solution_summary import (
    count_final_failures,
    find_diverging_variable,
    is_convergence_untested,
    is_space_exhausted,
)
from hybridopt.multiobjective.noise_detection import estimate_noise_deviations
from hybridopt.scheduling.region_policy import is_at_growth_limit

OVERFLOW_MAGNITUDE = 1e300
#: With these, a run is a success unless `_list_failure_reasons` has an entry.
COMPLETED_STATUSES = (Status.CONVERGED, Status.BUDGET, Status.TIME, Status.FLAT)


class RunOutcome(NamedTuple):
    success: bool
    status: Status
    message: str


def determine_outcome(engine: Engine) -> RunOutcome:
    status = _determine_status(engine)
    failure_reasons = _list_failure_reasons(engine, status) if status in COMPLETED_STATUSES else []
    is_success = status in (Status.TARGET, *COMPLETED_STATUSES) and not failure_reasons
    if status is Status.BUDGET and engine.options.is_budget_implicit:
        is_success = False
    sentences = [_describe_status(engine, status), *failure_reasons, _describe_noise(engine)]
    if status in COMPLETED_STATUSES and (failure_count := count_final_failures(engine.state)):
        sentences.insert(1, f"The last {failure_count:,} evaluations all failed.")
    return RunOutcome(is_success, status, " ".join(filter(None, sentences)))


def _determine_status(engine: Engine) -> Status:
    counters, status = engine.counters, engine.status
    if status is None and counters.evaluation_count >= counters.budget:
        status = Status.BUDGET
    if status is None or status is Status.UNFINISHED or counters.pending_count:
        return Status.UNFINISHED
    if engine.ranking.best_index is None:
        return Status.NO_FINITE_VALUE
    if not engine.ranking.has_feasible_point:
        return Status.INFEASIBLE
    if status is not Status.CALLBACK and _is_unbounded(engine, status):
        return Status.UNBOUNDED
    return Status.FLAT if status in (Status.BUDGET, Status.CONVERGED) and _is_flat(engine) else status


def _is_flat(engine: Engine) -> bool:
    """A trial that was pruned for its value differs from the others."""
    archive = engine.archive
    values = archive.objectives if engine.problem.objectives else archive.raw_values
    values = values[np.flatnonzero(archive.raw_values[: archive.count] < math.inf)]
    if engine.problem.has_constraints or len(values) < 2 or (values != values[0]).any():
        return False
    pruned_indices = np.flatnonzero(archive.is_pruned[: archive.count])
    return all(archive.phases[index] == NOISE_TEST_PHASE for index in pruned_indices)


def _is_unbounded(engine: Engine, status: Status) -> bool:
    """Return whether the search has left for an open side until x reached its limit, or f overflowed."""
    state, index = engine.state, engine.state.best_index
    if engine.problem.objectives or (status is Status.TARGET and engine.options.target is not None):
        return False
    has_overflowed = engine.archive.values[index] < -OVERFLOW_MAGNITUDE and index > 0
    return (state.region.is_open and has_overflowed) or is_at_growth_limit(
        state.region, engine.archive.x[index]
    )


def _describe_status(engine: Engine, status: Status) -> str:
    if status is Status.BUDGET and engine.options.is_budget_implicit:
        return f"The limit of {engine.counters.budget:,} evaluations was reached before convergence."
    if status is Status.TARGET and engine.archive.raw_values[engine.state.best_index] == -math.inf:
        return f"The function returned {-engine.problem.sign * math.inf}, which nothing can improve on."
    if status is Status.CONVERGED:
        if is_space_exhausted(engine.state):
            suffix = " or pruned" if engine.archive.is_pruned[: engine.archive.count].any() else ""
            return f"Converged: every point of the search space was evaluated{suffix}."
        if is_convergence_untested(engine.state):
            return "The search made no further progress."
        if engine.problem.objectives:
            return "Converged: further evaluations added little to the front."
        if engine.options.is_local:
            return "Converged: the local search found nothing better."
    return STATUS_MESSAGES[status]


def _list_failure_reasons(engine: Engine, status: Status) -> list[str]:
    """Return a sentence for each reason why a completed run is no success."""
    reasons, problem = [], engine.problem
    if engine.options.target is not None:
        reasons.append("The target was not reached.")
    if is_convergence_untested(engine.state):
        reasons.append("Convergence could not be tested.")
    if problem.objectives:
        if is_reference_point_missed(engine):
            reasons.append("No point is better than reference_point in every objective.")
    elif status in (Status.BUDGET, Status.TIME) and (i := find_diverging_variable(engine)) is not None:
        reasons.append(
            f"x[{problem.space.format_key(i)}] was still diverging towards an infinite bound, so the "
            f"function may have no {'maximum' if problem.maximize else 'minimum'}."
        )
    return reasons


def _describe_noise(engine: Engine) -> str:
    state = engine.state
    if engine.problem.objectives and estimate_noise_deviations(engine.archive).any():
        return (
            "The function is noisy: fun holds single evaluations, and the front selects the favorable ones, "
            "so expect worse values at x."
        )
    if not state.is_noisy:
        return ""
    is_mean = state.select_solution() == state.replicates.best_estimate
    basis = "the mean of repeated evaluations" if is_mean else "a single evaluation"
    return f"The function is noisy, so fun is an estimate: {basis} of x."
