"""The adapter for `scipy.optimize.differential_evolution`."""

import copy

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import NonlinearConstraint, OptimizeResult

from hybridopt._utils.typing import FloatArray
from hybridopt.core.constraints import ConstraintLike, ConstraintsLike
from hybridopt.core.parameters import BoundsLike, parse_bounds
from hybridopt.core.result import Status
from hybridopt.core.search_space import SearchSpace
from hybridopt.execution.factory import WorkersLike
from hybridopt.scheduling.scheduler import POPULATION_PHASE
from hybridopt.scipy.arguments import (
    SeedLike,
    UserFunction,
    adapt_callback,
    list_constraints,
    parse_args,
    parse_nonnegative,
    parse_rng,
)
from hybridopt.scipy.objective import TolerantObjective
from hybridopt.scipy.polish import Polish
from hybridopt.scipy.population import Population
from hybridopt.scipy.run import AdapterRun

DEFAULT_MAXITER = 1000
DEFAULT_POPSIZE = 15
MIN_POPULATION_SIZE = 5


def differential_evolution(
    func: UserFunction,
    bounds: BoundsLike,
    args: object = (),
    strategy: str | UserFunction = "best1bin",
    maxiter: int | None = DEFAULT_MAXITER,
    popsize: int = DEFAULT_POPSIZE,
    tol: float = 0.01,
    mutation: float | tuple[float, float] = (0.5, 1),
    recombination: float = 0.7,
    rng: SeedLike = None,
    callback: UserFunction | None = None,
    disp: bool = False,
    polish: bool | UserFunction = True,
    init: str | ArrayLike = "latinhypercube",
    atol: float = 0,
    updating: str = "immediate",
    workers: WorkersLike = 1,
    constraints: ConstraintsLike = (),
    x0: ArrayLike | None = None,
    *,
    integrality: ArrayLike | None = None,
    vectorized: bool = False,
    seed: SeedLike = None,
) -> OptimizeResult:
    """Find the global minimum of `func` within `bounds`, in place of `scipy.optimize.differential_evolution`.

    Parameters
    ----------
    func, bounds, args, rng, seed, callback, disp, workers, constraints, x0, integrality, vectorized
        As in SciPy.
    maxiter, popsize : int
        With d variables, at most `(maxiter + 1) * popsize * d` points are evaluated.
    polish : bool, default True
        Whether to end with a local search, which measures `jac`. A callable counts as True.
    init : str or array_like of shape (S, d)
        An array is evaluated first, and S replaces `popsize * d`. A name is not used.
    strategy, tol, mutation, recombination, atol, updating
        Not used.

    Returns
    -------
    OptimizeResult
        SciPy's fields, with `history`, `solver` and `nfail`. `population` holds the best evaluated points.
    """
    vectorized = bool(vectorized) and workers == 1
    if vectorized:
        constraints = [_wrap_vectorized_constraint(entry) for entry in list_constraints(constraints)]
    space = _create_space(bounds, x0, integrality)
    objective = TolerantObjective(
        func,
        space,
        parse_args(args),
        constraints=constraints,
        skips_infeasible=True,
        is_vectorized=vectorized,
    )
    dimension = max(space.dimension, 1)
    initial_points = [] if isinstance(init, str) else _parse_initial_population(space, init)
    population_size = len(initial_points) or max(
        MIN_POPULATION_SIZE, int(parse_nonnegative(popsize, "popsize", DEFAULT_POPSIZE) * dimension)
    )
    evaluation_limit = (parse_nonnegative(maxiter, "maxiter", DEFAULT_MAXITER) + 1) * population_size
    default_limit = (DEFAULT_MAXITER + 1) * DEFAULT_POPSIZE * dimension
    run = AdapterRun(
        objective, evaluation_limit, parse_rng(rng, seed), limit_ratio=evaluation_limit / default_limit
    )
    run.engine.enqueue_points(initial_points, POPULATION_PHASE)
    population = Population(run.state, population_size)
    notify_callback = adapt_callback(
        callback, lambda result: (result.x, result.convergence), stops_on_true=True
    )

    def report_generation() -> bool:
        if disp:
            best_value = run.get_intermediate_result().fun
            print(f"differential_evolution step {run.iteration_count}: f(x)= {best_value}")
        if not notify_callback:
            return False
        result = run.get_intermediate_result()
        _add_population_fields(result, run, population)
        result.update(
            convergence=run.engine.scheduler.compute_stagnation(),
            message="in progress",
            success=run.state.ranking.has_feasible_point,
        )
        return notify_callback(result)

    run.count_iterations(population_size, report_generation, offset=population_size)
    final_search = Polish(run.state)
    result = run.solve(final_search if polish else None, workers, vectorized)
    _add_population_fields(result, run, population)
    messages = {
        Status.CALLBACK: "callback function requested stop early",
        Status.BUDGET: "Maximum number of iterations has been exceeded.",
        Status.INFEASIBLE: f"The solution does not satisfy the constraints, MAXCV = {result.get('maxcv')}",
    }
    result.message = messages.get(result.pop("status"), result.message) + run.describe_exceptions()
    if np.isfinite(final_search.gradient).any():
        result.jac = final_search.gradient
    return result


def _create_space(bounds: BoundsLike, x0: ArrayLike | None, integrality: ArrayLike | None) -> SearchSpace:
    """An integer variable of x0 is rounded inwards where the nearest integer is outside the bounds."""
    parameters = parse_bounds(bounds, None if x0 is None else np.size(x0))[1]
    if x0 is not None and np.any(integrality) and np.size(x0) == len(parameters):
        space, start = SearchSpace(parameters, None, integrality), np.ravel(x0).astype(float)
        clipped = start.clip(space.low, space.high)
        x0 = np.where(space.is_integer & (np.abs(clipped - start) < 1), clipped, start)
    return SearchSpace(parameters, x0, integrality)


def _parse_initial_population(space: SearchSpace, init: ArrayLike) -> list[FloatArray]:
    points = np.asarray(init, dtype=float)
    if points.ndim != 2 or len(points) < MIN_POPULATION_SIZE or points.shape[1] != space.variable_count:
        raise ValueError(
            f"init must have shape (S, {space.variable_count}) with S >= {MIN_POPULATION_SIZE}, "
            f"got {points.shape}"
        )
    points = points.clip(space.low, space.high)
    return [space.parse_user_point(x, f"init[{i}]", round_integers=True) for i, x in enumerate(points)]


def _wrap_vectorized_constraint(constraint: ConstraintLike) -> ConstraintLike:
    """Return a constraint that takes one point, and passes it on as a column."""
    if not isinstance(constraint, NonlinearConstraint):
        return constraint
    wrapped = copy.copy(constraint)
    wrapped.fun = lambda x: np.ravel(constraint.fun(x[:, None]))
    return wrapped


@np.errstate(all="ignore")
def _add_population_fields(result: OptimizeResult, run: AdapterRun, population: Population) -> None:
    archive, indices = run.state.archive, population.update_indices()
    result.update(population=archive.x[indices], population_energies=archive.values[indices])
    if archive.constraint_count:
        best_index = indices[0]
        result.constr = run.objective.constraints.split_violations(
            archive.x[best_index], archive.constraints[best_index]
        )
        result.constr_violation = result.maxcv
