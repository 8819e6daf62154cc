"""The adapter for `scipy.optimize.direct`."""

import numpy as np
from scipy.optimize import OptimizeResult

from hybridopt.core.parameters import BoundsLike
from hybridopt.core.result import Status
from hybridopt.core.search_space import SearchSpace
from hybridopt.scipy.arguments import (
    UserFunction,
    compute_target,
    parse_args,
    parse_evaluation_limit,
    parse_nonnegative,
    validate_callable,
)
from hybridopt.scipy.objective import TolerantObjective
from hybridopt.scipy.run import AdapterRun

DEFAULT_MAXFUN_PER_VARIABLE = 1000
ITERATION_LENGTH_PER_VARIABLE = 4

# SciPy's status codes
MAXFUN_CODE, MAXITER_CODE, F_MIN_CODE, LEN_TOL_CODE, SAMPLING_ERROR_CODE = 1, 2, 3, 5, -5


def direct(
    func: UserFunction,
    bounds: BoundsLike,
    *,
    args: object = (),
    eps: float = 1e-4,
    maxfun: int | None = None,
    maxiter: int = 1000,
    locally_biased: bool = True,
    f_min: float = -np.inf,
    f_min_rtol: float = 1e-4,
    vol_tol: float = 1e-16,
    len_tol: float = 1e-6,
    callback: UserFunction | None = None,
) -> OptimizeResult:
    """Find the global minimum of `func` within `bounds`, in place of `scipy.optimize.direct`.

    The run has a fixed seed.

    Parameters
    ----------
    func, bounds, args, callback
        As in SciPy.
    maxfun, maxiter : int
        With d variables, at most `maxfun` (by default 1000 d) and `4 * d * maxiter` points are evaluated.
    f_min, f_min_rtol : float
        The known minimum and its relative tolerance. The run continues until it reaches them or a limit.
    eps, locally_biased, vol_tol, len_tol
        Not used.

    Returns
    -------
    OptimizeResult
        SciPy's fields, with `history`, `solver` and `nfail`.
    """
    validate_callable(callback, "callback")
    space = SearchSpace(bounds)
    dimension = max(space.dimension, 1)
    iteration_length = ITERATION_LENGTH_PER_VARIABLE * dimension
    default_limit = DEFAULT_MAXFUN_PER_VARIABLE * dimension
    evaluation_limit, limit_code = min(
        (parse_evaluation_limit(maxfun, "maxfun", default_limit), MAXFUN_CODE),
        (iteration_length * parse_nonnegative(maxiter, "maxiter"), MAXITER_CODE),
    )
    run = AdapterRun(
        TolerantObjective(func, space, parse_args(args)),
        evaluation_limit,
        rng=0,
        limit_ratio=evaluation_limit / default_limit,
        target=compute_target(f_min, parse_nonnegative(f_min_rtol, "f_min_rtol")),
        requires_target=True,
    )

    def notify_callback() -> bool:
        if callback:
            callback(run.get_intermediate_result().x)
        return False

    run.count_iterations(iteration_length, notify_callback)
    result = run.solve()
    codes = {Status.BUDGET: limit_code, Status.TARGET: F_MIN_CODE}
    result.status = codes.get(result.status, LEN_TOL_CODE if result.success else SAMPLING_ERROR_CODE)
    result.message += run.describe_exceptions()
    return result
