"""The adapters for `scipy.optimize.minimize`: a replacement, and a value for its argument `method`."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import HessianUpdateStrategy, OptimizeResult

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.constraints import ConstraintsLike
from hybridopt.core.parameters import BoundsLike
from hybridopt.core.result import Status
from hybridopt.scipy.arguments import (
    UserFunction,
    adapt_callback,
    create_clipped_space,
    list_constraints,
    parse_evaluation_limit,
    parse_nonnegative,
    parse_rng,
)
from hybridopt.scipy.method_fields import (
    add_method_fields,
    add_trust_constr_state,
    count_constraint_calls,
    get_inverse_hessian,
)
from hybridopt.scipy.methods import METHODS, MethodConventions, resolve_method_name
from hybridopt.scipy.objective import TolerantObjective
from hybridopt.scipy.polish import Polish, compute_gradient_excess
from hybridopt.scipy.run import AdapterRun

TRUST_CONSTR_DEFAULT_GTOL = 1e-8
TRUST_CONSTR_GTOL_CODE = 1

type HessianLike = UserFunction | HessianUpdateStrategy | str | None


def minimize(
    fun: UserFunction,
    x0: ArrayLike,
    args: object = (),
    method: str | UserFunction | None = None,
    jac: UserFunction | bool | str | None = None,
    hess: HessianLike = None,
    hessp: UserFunction | None = None,
    bounds: BoundsLike | None = None,
    constraints: ConstraintsLike = (),
    tol: float | None = None,
    callback: UserFunction | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Find the global minimum of `fun`, starting at `x0`, in place of `scipy.optimize.minimize`.

    A ValueError or ArithmeticError at any point but `x0` makes that a failed point.

    Parameters
    ----------
    fun, x0, args, jac, bounds, constraints, callback
        As in SciPy. Without bounds, the search region grows as needed.
    method : str, optional
        Selects only the result fields, the status codes, the meaning of `tol` and the callback's signature.
    tol : float, optional
        The required accuracy: the default of the method's tolerance options, such as "gtol" for BFGS.
    options : dict, optional
        "maxfev", "maxfun" and "maxiter" limit the evaluations. "f_target", "disp", "return_all" and "workers"
        work with every method. "rng" replaces the fixed seed, and "catch" lists further exception types that
        make a point fail. "local" ends the run at the minimum that descent from `x0` reaches.
    hess, hessp
        The search uses neither. The trust-region methods report `hess` at the solution.

    Returns
    -------
    OptimizeResult
        The fields of `method`, with `jac`, `history`, `solver` and `nfail`.

    Examples
    --------
    >>> result = minimize(lambda x: x[0] ** 2 / 10 - np.cos(3 * x[0]), [4.0])
    >>> round(result.fun, 6)
    -1.0
    """
    options, constraints, has_bounds = options or {}, list_constraints(constraints), bounds is not None
    method_name = resolve_method_name(method, has_bounds, bool(constraints))
    conventions, is_trust_constr = METHODS[method_name], method_name == "trust-constr"
    if is_trust_constr:
        constraints = [count_constraint_calls(constraint) for constraint in constraints]
    space = create_clipped_space(bounds, x0)
    objective = TolerantObjective(
        fun, space, args, constraints=constraints, jac=jac, catch=options.get("catch", ())
    )
    tolerance = _parse_tolerance(conventions, options.get("tol", tol), options)
    iteration_length = 1 if conventions.counts_evaluations_as_iterations else 2 * max(space.dimension, 1) + 2
    maxiter_limit = iteration_length * parse_nonnegative(options.get("maxiter"), "maxiter")
    maxfev_limit = min(parse_evaluation_limit(options.get(name), name) for name in ("maxfev", "maxfun"))
    rng = parse_rng(options.get("rng", options.get("seed", 0)))
    run = AdapterRun(
        objective,
        min(maxiter_limit, maxfev_limit),
        rng,
        target=options.get("f_target"),
        is_local=bool(options.get("local")),
        stops_at_single_basin=True,
        needs_full_precision=tolerance is not None or is_trust_constr,
    )
    notify_callback = adapt_callback(
        callback,
        lambda result: (result.x, result) if is_trust_constr else (result.x,),
        stops_on_true=is_trust_constr,
    )
    iterates = [space.x0]

    def report_iteration() -> bool:
        if not (notify_callback or options.get("return_all")):
            return False
        result = run.get_intermediate_result()
        if options.get("return_all"):
            iterates.append(result.x.copy())
        if is_trust_constr:
            add_trust_constr_state(result, run, has_bounds)
        return bool(notify_callback and notify_callback(result))

    run.count_iterations(iteration_length, report_iteration)
    reports_hessian = conventions.hessian_field == "hess" and hess is not None
    gtol = options.get("gtol", TRUST_CONSTR_DEFAULT_GTOL if tol is None else tol)
    polish = Polish(
        run.state,
        measures_jacobian=bool(constraints) and method_name in ("slsqp", "trust-constr"),
        measures_hessian=conventions.hessian_field == "hess_inv" or (reports_hessian and not callable(hess)),
        prefers_start=not run.state.options.is_local,
        tolerance=tolerance,
        optimality_tolerance=gtol if is_trust_constr else None,
    )
    result = run.solve(polish, options.get("workers"))
    result.update(jac=polish.gradient, njev=result.get("njev", 0), nhev=0)
    add_method_fields(result, method_name, run, polish, has_bounds)
    if reports_hessian and callable(hess):
        result.update(hess=hess(result.x.copy(), *objective.args), nhev=1)
    elif reports_hessian:
        result.hess = _invert_free_block(get_inverse_hessian(run, polish), space.free_indices)

    result.status = conventions.get_code(status := result.status, maxiter_limit < maxfev_limit)
    if status is Status.CALLBACK:
        result.message = "`callback` raised `StopIteration`."
    elif status is not Status.TARGET and result.success:
        gradient_tolerance = tolerance if conventions.requires_small_gradient and not constraints else None
        if failure := _find_failure(run, polish, conventions, gradient_tolerance):
            result.update(success=False, status=failure[0], message=failure[1])
    if is_trust_constr and result.success:
        result.status = TRUST_CONSTR_GTOL_CODE if result.optimality < gtol else result.status
    result.message += run.describe_exceptions()
    if options.get("return_all"):
        result.allvecs = iterates
    if options.get("disp"):
        print(f"{result.message}\n    fun: {result.fun}\n    nit: {result.nit}\n   nfev: {result.nfev}")
    return result


def method(
    fun: UserFunction,
    x0: ArrayLike,
    args: object = (),
    jac: UserFunction | bool | None = None,
    hess: HessianLike = None,
    hessp: UserFunction | None = None,
    bounds: BoundsLike | None = None,
    constraints: ConstraintsLike = (),
    callback: UserFunction | None = None,
    **options: Any,
) -> OptimizeResult:
    """Run `hybridopt.scipy.minimize` as `scipy.optimize.minimize(fun, x0, method=hybridopt.method)`.

    Parameters
    ----------
    fun, x0, args, jac, hess, hessp, bounds, constraints, callback
        As in `hybridopt.scipy.minimize`.
    **options
        Its `options`, and `tol`.

    Returns
    -------
    OptimizeResult
        The fields and status codes of SciPy's default method for these arguments.
    """
    # With jac=True, SciPy passes two functions that share a cache of one point, so both are called at once.
    if type(fun).__name__ == "MemoizeJac" and callable(jac):
        fun, jac = partial(_evaluate_with_gradient, fun, jac), True
    return minimize(fun, x0, args, None, jac, hess, hessp, bounds, constraints, None, callback, options)


def _evaluate_with_gradient(
    fun: UserFunction, jac: UserFunction, x: FloatArray, *args: object
) -> tuple[object, object]:
    return fun(x.copy(), *args), jac(x, *args)


def _parse_tolerance(
    conventions: MethodConventions, tol: float | None, options: Mapping[str, Any]
) -> float | None:
    """Return the smallest of the method's tolerances that the caller has set."""
    default = parse_nonnegative(tol, "tol")
    # In TNC, a negative tolerance selects the default.
    tolerances = [options.get(name, default) for name in conventions.tolerance_options]
    tolerance = min((value for value in tolerances if value is not None and value >= 0), default=math.inf)
    return tolerance if tolerance < math.inf else None


def _invert_free_block(matrix: FloatArray, free_indices: IntArray) -> FloatArray:
    inverse, block = np.full_like(matrix, np.nan), np.ix_(free_indices, free_indices)
    if np.isfinite(matrix).all():
        inverse[block] = np.linalg.inv(matrix[block])
    return inverse


@np.errstate(all="ignore")
def _find_failure(
    run: AdapterRun, polish: Polish, conventions: MethodConventions, gradient_tolerance: float | None
) -> tuple[int, str] | None:
    """Return the status code and the message if a converged run is nevertheless no success."""
    archive = run.state.archive
    if archive.count - archive.failure_count <= run.state.space.dimension + 1 < archive.failure_count:
        code = conventions.get_code(Status.NO_FINITE_VALUE, is_maxiter_binding=False)
        return code, "Too few finite values were found to tell whether x is a minimum."
    if (
        gradient_tolerance is not None
        and polish.derivatives
        and compute_gradient_excess(polish.derivatives) > gradient_tolerance
    ):
        return conventions.failure_code, (
            f"Desired error not necessarily achieved due to precision loss: "
            f"the gradient exceeds gtol={gradient_tolerance:g}."
        )
    return None
