"""The adapter for `scipy.optimize.shgo`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from hybridopt.core.constraints import ConstraintsLike
from hybridopt.core.options import DEFAULT_BUDGET_PER_DIMENSION
from hybridopt.core.parameters import BoundsLike, parse_bounds
from hybridopt.execution.factory import WorkersLike
from hybridopt.scipy.arguments import (
    UserFunction,
    adapt_callback,
    compute_target,
    create_clipped_space,
    parse_args,
    parse_evaluation_limit,
    parse_nonnegative,
)
from hybridopt.scipy.derivatives import POLISH_PHASE
from hybridopt.scipy.local_minima import LocalMinimaSearch
from hybridopt.scipy.objective import TolerantObjective
from hybridopt.scipy.run import AdapterRun

DEFAULT_SAMPLE_SIZE = 100
DEFAULT_F_TOL = 1e-4
LOCAL_SEARCH_ALLOWANCE = 100  # evaluations per variable in an iteration, beside the sample


def shgo(
    func: UserFunction,
    bounds: BoundsLike,
    args: object = (),
    constraints: ConstraintsLike = None,
    n: int | None = DEFAULT_SAMPLE_SIZE,
    iters: int | None = 1,
    callback: UserFunction | None = None,
    minimizer_kwargs: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    sampling_method: str | UserFunction = "simplicial",
    *,
    workers: WorkersLike = 1,
) -> OptimizeResult:
    """Find the global and the local minima of `func` within `bounds`, in place of `scipy.optimize.shgo`.

    The run has a fixed seed.

    Parameters
    ----------
    func, bounds, args, constraints, callback, workers
        As in SciPy.
    n, iters : int
        Local minima are searched for in a sample of `n * iters` points, up to 2,000.
    minimizer_kwargs : dict, optional
        Only "jac" and "constraints" are used.
    options : dict, optional
        "maxfev", "maxev", "maxiter" and "maxtime" are limits, and "f_min" and "f_tol" set a target.
        "jac" and "disp" are as in SciPy.
    sampling_method
        Not used.

    Returns
    -------
    OptimizeResult
        SciPy's fields, with `history`, `solver` and `nfail`. `xl` and `funl` hold the distinct local minima
        that were found, best first.
    """
    local_options, options = minimizer_kwargs or {}, options or {}
    parameters = parse_bounds(bounds, None)[1]
    is_bounded = all(math.isfinite(high - low) for low, high in (entry.limits for entry in parameters))
    space = create_clipped_space(parameters, None if is_bounded else np.zeros(len(parameters)))
    objective = TolerantObjective(
        func,
        space,
        parse_args(args),
        constraints=local_options.get("constraints") if constraints is None else constraints,
        jac=options.get("jac", local_options.get("jac")),
        skips_infeasible=True,
        is_x0_given=False,
    )
    dimension, batch_size = max(space.dimension, 1), parse_nonnegative(n, "n", DEFAULT_SAMPLE_SIZE)
    sample_size = batch_size * parse_nonnegative(iters, "iters", 1)
    evaluation_limit = min(
        DEFAULT_BUDGET_PER_DIMENSION * dimension + sample_size,
        *(parse_evaluation_limit(options.get(name), name) for name in ("maxfev", "maxev")),
        parse_nonnegative(options.get("maxiter"), "maxiter")
        * (batch_size + LOCAL_SEARCH_ALLOWANCE * dimension),
    )
    run = AdapterRun(
        objective,
        evaluation_limit,
        rng=0,
        limit_ratio=sample_size / (DEFAULT_SAMPLE_SIZE * dimension),
        target=compute_target(
            options.get("f_min"), parse_nonnegative(options.get("f_tol"), "f_tol", DEFAULT_F_TOL)
        ),
        requires_target=True,
        max_time=options.get("maxtime"),
    )
    notify_callback = adapt_callback(callback)
    run.count_iterations(
        2 * dimension + 2, lambda: bool(notify_callback and notify_callback(run.get_intermediate_result()))
    )
    search = LocalMinimaSearch(run.state, sample_size)
    result = run.solve(search, workers)
    del result.status
    archive, indices = run.state.archive, search.get_minimum_indices()
    result.update(
        message=result.message + run.describe_exceptions(),
        xl=archive.x[indices],
        funl=np.append(result.fun, archive.raw_values[indices[1:]]),
        nlfev=archive.phases.count(POLISH_PHASE),
        nljev=result.get("njev", 0),
        nlhev=0,
    )
    if options.get("disp"):
        print(result.message)
    return result
