"""The adapter for `scipy.optimize.minimize_scalar`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from hybridopt._utils.typing import FloatArray
from hybridopt.core.result import Status
from hybridopt.core.search_space import SearchSpace
from hybridopt.scipy.arguments import UserFunction, parse_evaluation_limit, parse_nonnegative, parse_rng
from hybridopt.scipy.objective import TolerantObjective
from hybridopt.scipy.polish import Polish
from hybridopt.scipy.run import AdapterRun

GOLDEN_FRACTION = (3 - 5**0.5) / 2  # of the bounds; SciPy's first point
DEFAULT_BRACKET = (0.0, 1.0)
STATUS_CODES = {Status.BUDGET: 1, Status.NO_FINITE_VALUE: 2, Status.UNBOUNDED: 2}


def minimize_scalar(
    fun: UserFunction,
    bracket: Sequence[float] | None = None,
    bounds: Sequence[float] | None = None,
    args: object = (),
    method: str | UserFunction | None = None,
    tol: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Find the global minimum of a function of one variable, in place of `scipy.optimize.minimize_scalar`.

    Parameters
    ----------
    fun, bounds, args
        As in SciPy.
    bracket : sequence, optional
        Three points bound the search, which starts at the middle one. Two points set its start and its scale.
    method, tol
        The search uses neither. It converges to the accuracy that the values allow.
    options : dict, optional
        "maxiter" limits the evaluations. "disp", "local" and "rng" are as in `hybridopt.scipy.minimize`.

    Returns
    -------
    OptimizeResult
        SciPy's fields, with `history`, `solver` and `nfail`.

    Examples
    --------
    >>> print(minimize_scalar(lambda x: x**2 / 10 - np.cos(3 * x), bounds=(-2, 9)).fun.round(6))
    -1.0
    """
    options, method_name = options or {}, method.lower() if isinstance(method, str) else None
    if method_name not in (None, "brent", "golden", "bounded"):
        raise ValueError(f"Unknown solver {method}; choose from 'brent', 'golden' and 'bounded'")
    if method_name == "bounded" and bounds is None:
        raise ValueError("The `bounds` parameter is mandatory for method `bounded`.")
    if method_name in ("brent", "golden") and bounds is not None:
        raise ValueError(f"Use of `bounds` is incompatible with 'method={method}'.")
    parse_nonnegative(tol, "tol")
    space, radius = _create_space(bracket, bounds)
    output_shape: tuple[int, ...] = ()

    def evaluate_scalar(x: FloatArray, *args: object) -> object:
        nonlocal output_shape
        output_shape = np.shape(output := fun(x[0], *args))
        return output

    run = AdapterRun(
        TolerantObjective(evaluate_scalar, space, args),
        parse_evaluation_limit(options.get("maxiter"), "maxiter"),
        parse_rng(options.get("rng", 0)),
        initial_radius=radius,
        is_local=bool(options.get("local")),
        stops_at_single_basin=True,
    )
    result = run.solve(Polish(run.state, measures_gradient=False, prefers_start=True))
    result.update(
        x=np.reshape(result.x, output_shape)[()],
        fun=np.reshape(result.fun, output_shape)[()],
        nit=result.nfev,
        status=STATUS_CODES.get(result.status, 0),
        message=result.message + run.describe_exceptions(),
    )
    if options.get("disp"):
        print(f"{result.message}\n    fun: {result.fun}\n   nfev: {result.nfev}")
    return result


def _create_space(
    bracket: Sequence[float] | None, bounds: Sequence[float] | None
) -> tuple[SearchSpace, float]:
    """Return the space, and the least radius of its first region."""
    if bounds is not None:
        if len(bounds) != 2 or not all(np.size(bound) == 1 and np.isfinite(bound) for bound in bounds):
            raise ValueError(f"Optimization bounds must be finite scalars, two in all; got {bounds!r}")
        low, high = (float(np.asarray(bound).item()) for bound in bounds)
        if low > high:
            raise ValueError(f"The lower bound exceeds the upper bound: {bounds!r}")
        return SearchSpace([(low, high)], [low + GOLDEN_FRACTION * (high - low)]), 0.0
    points = np.ravel(DEFAULT_BRACKET if bracket is None else bracket).astype(float)
    if points.size == 2:
        return SearchSpace(None, points[1:]), 4 * float(np.ptp(points))
    if points.size != 3:
        raise ValueError(f"Bracketing interval must be length 2 or 3 sequence, got {bracket!r}")
    if not points[::2].min() < points[1] < points[::2].max():
        raise ValueError(f"Bracketing values (xa, xb, xc) must have xb between xa and xc, got {bracket!r}")
    return SearchSpace([(points.min(), points.max())], points[1:2]), 0.0
