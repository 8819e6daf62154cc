"""The bounds, integer variables, direction and constraints that cocoex and ioh problems declare."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import NonlinearConstraint

from hybridopt._utils.typing import FloatArray
from hybridopt.core.constraints import ConstraintsLike, list_constraints
from hybridopt.core.loss import ResidualLoss
from hybridopt.core.objective_set import ObjectiveSet
from hybridopt.core.parameters import BoundsLike

if TYPE_CHECKING:
    from hybridopt.engine.engine import Engine


class ProblemArguments(NamedTuple):
    """The arguments of `minimize` that a problem object can declare."""

    fun: Callable[..., Any]
    bounds: BoundsLike | None
    integrality: ArrayLike | None
    maximize: bool
    constraints: ConstraintsLike
    loss: ResidualLoss | None = None
    objectives: ObjectiveSet | None = None


class ResidualProblem(NamedTuple):
    """Declares that `fun` returns residuals."""

    fun: Callable[..., Any]
    loss: ResidualLoss


class MultiobjectiveProblem(NamedTuple):
    """Declares that `fun` returns several objective values."""

    fun: Callable[..., Any]
    objectives: ObjectiveSet


def apply_declarations(arguments: ProblemArguments) -> ProblemArguments:
    """Add what `fun` declares to the caller's arguments. Explicit bounds replace the declared ones."""
    problem: Any = arguments.fun
    if isinstance(problem, ResidualProblem):
        return arguments._replace(fun=problem.fun, loss=problem.loss)
    if isinstance(problem, MultiobjectiveProblem):
        return apply_declarations(arguments._replace(fun=problem.fun, objectives=problem.objectives))
    if hasattr(problem, "lower_bounds") and hasattr(problem, "upper_bounds"):
        if (count := getattr(problem, "number_of_objectives", 1)) > 1 and not arguments.objectives:
            raise ValueError(
                f"fun declares {count} objectives, but minimize takes one. Use minimize_multiobjective."
            )
        bounds = np.column_stack([problem.lower_bounds, problem.upper_bounds])
        declared = _read_coco_problem(problem, bounds, arguments.constraints)
    elif hasattr(getattr(problem, "bounds", None), "lb"):
        declared = _read_ioh_problem(problem, np.column_stack([problem.bounds.lb, problem.bounds.ub]))
    else:
        return arguments
    integrality = arguments.integrality
    if np.any(declared.integrality):  # type: ignore[arg-type]
        integrality = np.logical_or(declared.integrality, False if integrality is None else integrality)  # type: ignore[arg-type]
    return ProblemArguments(
        declared.fun,
        declared.bounds if arguments.bounds is None else arguments.bounds,
        integrality,
        arguments.maximize or declared.maximize,
        list_constraints(arguments.constraints) + list_constraints(declared.constraints),
        objectives=arguments.objectives,
    )


def signal_restarts(engine: Engine, problem: Any) -> None:
    """Report each search after the first to the observers of a cocoex problem, one evaluation late."""
    if not (hasattr(problem, "observe_with") and problem.observers):
        return
    search_count = max(engine.scheduler.search_count, 1)

    def signal_new_search(index: int) -> None:
        nonlocal search_count
        if engine.scheduler.search_count > search_count:
            search_count = engine.scheduler.search_count
            for observer in problem.observers:
                observer.signal_restart(problem)

    engine.add_listener(signal_new_search)


def _read_coco_problem(problem: Any, bounds: FloatArray, constraints: ConstraintsLike) -> ProblemArguments:
    is_integer = np.arange(len(bounds)) < getattr(problem, "number_of_integer_variables", 0)
    declared = []
    # COCO counts calls of the constraints, so they are not added if the caller has passed them.
    if getattr(problem, "number_of_constraints", 0) and not any(
        getattr(entry, "fun", None) == problem.constraint for entry in list_constraints(constraints)
    ):
        declared.append(NonlinearConstraint(problem.constraint, -np.inf, 0.0))
    return ProblemArguments(problem, bounds, is_integer, False, declared)


def _read_ioh_problem(problem: Any, bounds: np.ndarray) -> ProblemArguments:
    if not hasattr(problem, "meta_data"):  # another object with SciPy's Bounds
        return ProblemArguments(problem, bounds, False, False, ())
    is_integer = bounds.dtype.kind == "i"
    convert = partial(np.asarray, dtype=int if is_integer else float)
    constraints = [
        NonlinearConstraint(partial(_evaluate_ioh_constraint, constraint, convert), -np.inf, 0.0)
        for constraint in map(problem.constraints.__getitem__, range(problem.constraints.n()))
        if constraint.enforced.name != "NOT" and not hasattr(constraint, "lb")  # bounds always hold
    ]
    fun = partial(_call_with_integers, problem) if is_integer else problem
    return ProblemArguments(
        fun, bounds, is_integer, problem.meta_data.optimization_type.name == "MAX", constraints
    )


def _call_with_integers(problem: Any, x: FloatArray) -> Any:
    return problem(x.astype(int))


def _evaluate_ioh_constraint(
    constraint: Any, convert: Callable[[FloatArray], np.ndarray], x: FloatArray
) -> float:
    """ioh reports whether a constraint is violated, and by a number of either sign how much."""
    is_violated = constraint.compute_violation(convert(x))
    magnitude = abs(constraint.violation())
    return magnitude or 1.0 if is_violated else -magnitude
