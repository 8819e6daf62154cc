"""The adapter for `scipy.optimize.dual_annealing`."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from hybridopt.core.parameters import BoundsLike
from hybridopt.core.result import Status
from hybridopt.scipy.arguments import (
    SeedLike,
    UserFunction,
    create_clipped_space,
    parse_args,
    parse_evaluation_limit,
    parse_nonnegative,
    parse_rng,
    validate_callable,
)
from hybridopt.scipy.objective import TolerantObjective
from hybridopt.scipy.polish import Polish
from hybridopt.scipy.run import AdapterRun

DEFAULT_MAXITER = 1000
LOCAL_SEARCH_ALLOWANCE = 100  # evaluations per variable, which SciPy's maxiter does not count


def dual_annealing(
    func: UserFunction,
    bounds: BoundsLike,
    args: object = (),
    maxiter: int = DEFAULT_MAXITER,
    minimizer_kwargs: Mapping[str, Any] | None = None,
    initial_temp: float = 5230.0,
    restart_temp_ratio: float = 2e-05,
    visit: float = 2.62,
    accept: float = -5.0,
    maxfun: float = 1e7,
    rng: SeedLike = None,
    no_local_search: bool = False,
    callback: UserFunction | None = None,
    x0: ArrayLike | None = None,
    *,
    seed: SeedLike = None,
) -> OptimizeResult:
    """Find the global minimum of `func` within `bounds`, in place of `scipy.optimize.dual_annealing`.

    Parameters
    ----------
    func, bounds, args, x0, rng, seed
        As in SciPy.
    maxiter, maxfun : int
        With d variables, at most `maxfun` and at most `(2 * maxiter + 100) * d` points are evaluated.
    minimizer_kwargs : dict, optional
        Only "jac" and "constraints" are used.
    no_local_search : bool, default False
        Remove the 100 d evaluations from the limit.
    callback : callable, optional
        `callback(x, f, context)` is called at each new best point. True from it stops the run.
    initial_temp, restart_temp_ratio, visit, accept
        Not used.

    Returns
    -------
    OptimizeResult
        SciPy's fields, with `history`, `solver` and `nfail`.
    """
    validate_callable(callback, "callback")
    local_options, space = minimizer_kwargs or {}, create_clipped_space(bounds, x0)
    objective = TolerantObjective(
        func,
        space,
        parse_args(args),
        constraints=local_options.get("constraints"),
        jac=local_options.get("jac"),
    )
    dimension, iteration_limit = max(space.dimension, 1), parse_nonnegative(maxiter, "maxiter")
    iteration_length = 2 * dimension
    allowance = 1 if no_local_search else LOCAL_SEARCH_ALLOWANCE * dimension
    run = AdapterRun(
        objective,
        min(iteration_length * iteration_limit + allowance, parse_evaluation_limit(maxfun, "maxfun")),
        parse_rng(rng, seed),
        limit_ratio=iteration_limit / DEFAULT_MAXITER,
    )
    archive = run.state.archive

    def notify_callback(index: int) -> None:
        if callback and index == run.state.ranking.best_index:
            context = int(archive.phases[index] not in ("x0", "design"))  # SciPy's 1 is a local search
            if callback(archive.x[index].copy(), float(archive.raw_values[index]), context):
                run.stop()

    run.engine.add_listener(notify_callback)
    result = run.solve(Polish(run.state, measures_gradient=False))
    if result.status is Status.CALLBACK:
        result.message = "Callback function requested to stop early by returning True"
    result.update(
        nit=int(min(iteration_limit, result.nfev // iteration_length)),
        status=0,  # SciPy has no other code
        message=[result.message + run.describe_exceptions()],
        njev=result.get("njev", 0),
        nhev=0,
    )
    return result
