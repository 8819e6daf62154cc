"""The results that a user sees of an engine's state."""

import math
import time
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from hybridopt.core.explanation.sample import EvaluatedSample
from hybridopt.core.fit_result import FitResult
from hybridopt.core.front_result import FrontResult
from hybridopt.core.history import History
from hybridopt.core.result import Result
from hybridopt.engine.engine import Engine
from hybridopt.engine.fit_summary import summarize_fit
from hybridopt.engine.front_summary import find_reference_point, get_objective_values, summarize_front
from hybridopt.engine.run_outcome import determine_outcome
from hybridopt.engine.solution_summary import summarize_solution
from hybridopt.multiobjective.noise_detection import estimate_noise_deviations


def build_intermediate_result(engine: Engine) -> OptimizeResult:
    """Return the solution so far, without the costly parts of a full result."""
    archive, counters = engine.archive, engine.counters
    result = OptimizeResult(x=None, fun=math.nan, nfev=counters.evaluation_count, nit=counters.request_count)
    if engine.problem.objectives:
        result.update(summarize_front(engine))
    elif archive.count:
        index, value, _ = engine.state.select_solution()
        result.update(x=engine.problem.space.to_user_point(archive.x[index]), fun=engine.problem.sign * value)
        if archive.constraint_count:
            result.maxcv = float(archive.compute_violations(index).max())
    return result


@np.errstate(all="ignore")
def build_result(engine: Engine) -> Any:
    """Return a `Result`, or a `FrontResult` for several objectives."""
    if engine.problem.objectives:
        return _build_front_result(engine)
    state, counters, outcome = engine.state, engine.counters, determine_outcome(engine)
    result = Result(build_intermediate_result(engine))
    verdict, local_minima = summarize_solution(engine, outcome.status)
    solver, reason = engine.scheduler.choice
    if source := engine.problem.gradient_source:
        result.njev = counters.dispatched_count if source == "fun" else counters.gradient_count
    result.update(
        **outcome._asdict(),
        verdict=verdict,
        local_minima=local_minima,
        nfail=engine.archive.failure_count,
        noisy=state.is_noisy,
        fun_error=_estimate_error(engine),
        seconds=time.monotonic() - engine.start_time,
        solver=solver,
        reason=reason,
        landscape=engine.scheduler.describe_landscape(),
        features=engine.scheduler.features,
        history=_build_history(engine),
    )
    if engine.problem.loss:
        fields, notes = summarize_fit(state)
        result = FitResult(result, **fields, message=result.message + notes)
    return result.attach_sample(_build_sample(engine, result.history, result.fun))


def _build_sample(engine: Engine, history: History, best_value: float) -> EvaluatedSample:
    archive, count = engine.archive, engine.archive.count
    values = np.where(archive.is_pruned[:count], engine.problem.sign * archive.values[:count], history.fun)
    return EvaluatedSample(
        engine.state.region,
        history.x if isinstance(history.x, np.ndarray) else archive.x[:count].copy(),
        np.where(archive.values[:count] < math.inf, values, np.nan),
        archive.is_pruned[:count].copy(),
        history.feasible,
        engine.state.select_solution().archive_index if count else 0,
        best_value,
        engine.problem.maximize,
    )


def _build_front_result(engine: Engine) -> FrontResult:
    reference_point, deviations = find_reference_point(engine), estimate_noise_deviations(engine.archive)
    result = FrontResult(
        build_intermediate_result(engine),
        **determine_outcome(engine)._asdict(),
        nfail=engine.archive.failure_count,
        noisy=bool(deviations.any()),
        fun_error=deviations,
        seconds=time.monotonic() - engine.start_time,
        history=_build_history(engine),
        reference_point=reference_point,
    )
    result.hypervolume = 0.0 if reference_point is None else result.compute_hypervolume(reference_point)
    return result


def _estimate_error(engine: Engine) -> float:
    state = engine.state
    if not state.is_noisy:
        return 0.0
    return state.select_solution().standard_error if state.replicates.best_estimate else state.noise_level


def _copy_user_points(engine: Engine) -> Any:
    """Copying a dict takes a small fraction of the time to build it, and a result may follow every tell."""
    archive, space, named_points = engine.archive, engine.problem.space, engine.named_points
    if space.names is None:
        return space.to_user_points(archive.x[: archive.count])
    named_points += space.to_user_points(archive.x[len(named_points) : archive.count])
    return list(map(dict.copy, named_points))


def _build_history(engine: Engine) -> History:
    archive, space, count = engine.archive, engine.problem.space, engine.archive.count
    objectives = engine.problem.objectives
    return History(
        x=_copy_user_points(engine),
        fun=get_objective_values(engine, np.arange(count))
        if objectives
        else engine.problem.sign * archive.raw_values[:count],
        phase=list(archive.phases),
        constraints=archive.constraints[:count].copy() if archive.constraint_count else None,
        feasible=engine.ranking.is_feasible(np.arange(count)),
        failures=dict(archive.failure_details),
        maximize=objectives.maximize if objectives else engine.problem.maximize,
        parameter_names=space.names,
        curves=dict(archive.curves),
        constraint_limits=engine.problem.constraint_limits,
    )
