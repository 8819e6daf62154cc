"""The adapter for `scipy.optimize.curve_fit`."""

import inspect
import math
import warnings
from annotationlib import Format
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError, cholesky, solve_triangular
from scipy.optimize import OptimizeResult, OptimizeWarning

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.covariance import invert_normal_matrix
from hybridopt.scipy._least_squares import (
    CHOICES,
    LimitsLike,
    create_fit_run,
    create_fit_space,
    least_squares,
    parse_limits,
    solve_fit,
)
from hybridopt.scipy.arguments import UserFunction, get_parameter_names

LEASTSQ_KEYWORDS = {"maxfev", "col_deriv", "epsfcn", "factor", "diag"}


def curve_fit(
    f: UserFunction,
    xdata: Any,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: LimitsLike = (-np.inf, np.inf),
    method: str | None = None,
    jac: UserFunction | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit `f(xdata, *parameters)` to `ydata` by a global search, in place of `scipy.optimize.curve_fit`.

    Parameters
    ----------
    f, xdata, ydata, p0, sigma, absolute_sigma, check_finite, bounds, jac, full_output, nan_policy
        As in SciPy.
    method : {"lm", "trf", "dogbox"}, optional
        The search does not depend on it.
    **kwargs
        `maxfev`, `col_deriv`, and the keywords of `hybridopt.scipy.least_squares`, such as
        `options={"local": True}`.

    Returns
    -------
    popt, pcov : ndarray
        The covariance is inf, with an `OptimizeWarning`, where the data do not determine it.
    infodict, mesg, ier
        With `full_output`. `infodict` has "nfev" and "fvec".

    Raises
    ------
    RuntimeError
        If the limit on the evaluations is reached before a minimum.

    Examples
    --------
    >>> popt, pcov = curve_fit(lambda x, a, b: a * x**b, [1, 2, 3, 4], [2.1, 7.9, 18.2, 31.9])
    >>> popt.round(1)
    array([2., 2.])
    """
    if unknown_names := kwargs.keys() - LEASTSQ_KEYWORDS - get_parameter_names(least_squares):
        raise TypeError(f"curve_fit got the unexpected keyword arguments {sorted(unknown_names)}")
    if "args" in kwargs:
        raise ValueError("'args' is not a supported keyword argument.")
    if method not in (None, *CHOICES["method"]):
        raise ValueError(f"`method` must be None or one of {CHOICES['method']}, got {method!r}")
    low, high = parse_limits(bounds, _count_parameters(f) if p0 is None else np.size(p0))
    space = create_fit_space(_select_start(low, high) if p0 is None else np.ravel(p0), (low, high))
    is_unbounded = bool(np.isinf([low, high]).all())
    if method == "lm" and not is_unbounded:
        raise ValueError("Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox' instead.")
    is_lm = method == "lm" or (method is None and is_unbounded)
    xdata, y, deviations = _prepare_data(xdata, ydata, sigma, check_finite, nan_policy)
    if is_lm and 1 < y.size < low.size:
        raise TypeError(
            f"The number of func parameters={low.size} must not exceed the number of data points={y.size}"
        )
    whiten = _create_whitening(deviations, y.size)

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        prediction = f(xdata, *parameters)
        residuals = prediction - y
        if np.ndim(residuals) > 1 and np.size(residuals) != y.size > 1:
            raise ValueError(
                f"f returned the shape {np.shape(prediction)}, which broadcasts with the shape {y.shape} of "
                f"ydata to {np.shape(residuals)}. It must return one value per data point."
            )
        return whiten(np.ravel(residuals))

    def compute_jacobian(parameters: FloatArray) -> FloatArray:
        assert callable(jac)
        J = np.asarray(jac(xdata, *parameters))
        return whiten(J.T if kwargs.get("col_deriv") else J)

    limit = kwargs.get("max_nfev") or kwargs.get("maxfev") or math.inf
    run = create_fit_run(
        compute_residuals,
        compute_jacobian if callable(jac) else None,
        space,
        (),
        limit if is_lm or callable(jac) else limit * (low.size + 1),
        kwargs.get("loss", "linear"),
        kwargs.get("f_scale", 1.0),
        kwargs.get("options"),
    )
    result = solve_fit(run, kwargs.get("workers"))
    if not result.success:
        raise RuntimeError(f"Optimal parameters not found: {result.message}")
    jacobian = run.state.fit.find_jacobian(result.x)
    covariance = _compute_covariance(
        result, jacobian.errors if jacobian else np.zeros(low.size), absolute_sigma
    )
    if not np.isfinite(covariance).all():
        warnings.warn("Covariance of the parameters could not be estimated", OptimizeWarning, stacklevel=2)
        covariance = np.full_like(covariance, np.inf) if is_lm else covariance
    if full_output:
        return result.x, covariance, {"nfev": result.nfev, "fvec": result.fun}, result.message, result.status
    return result.x, covariance


def _count_parameters(f: UserFunction) -> int:
    parameters = inspect.signature(f, annotation_format=Format.FORWARDREF).parameters.values()
    count = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) - 1
    if count < 1:
        raise ValueError("Unable to determine number of fit parameters from the signature of f. Pass p0.")
    return count


@np.errstate(invalid="ignore")
def _select_start(low: FloatArray, high: FloatArray) -> FloatArray:
    """Return SciPy's default: the middle of two bounds, a distance of 1 from a single bound, or else 1."""
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    return np.select([has_low & has_high, has_low, has_high], [low / 2 + high / 2, low + 1, high - 1], 1.0)


def _prepare_data(
    xdata: Any, ydata: ArrayLike, sigma: ArrayLike | None, check_finite: bool | None, nan_policy: str | None
) -> tuple[Any, FloatArray, FloatArray | None]:
    """An `xdata` that is no list, tuple or array reaches `f` as it is."""
    is_checked = nan_policy is None if check_finite is None else check_finite
    convert: Any = np.asarray_chkfinite if is_checked else np.asarray
    y, deviations = convert(ydata, float), None if sigma is None else np.asarray(sigma, dtype=float)
    x = convert(xdata, float) if isinstance(xdata, list | tuple | np.ndarray) else xdata
    if not y.size:
        raise ValueError("`ydata` must not be empty!")
    if is_checked or nan_policy is None:
        return x, y, deviations
    if nan_policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be one of {{None, 'raise', 'omit'}}, got {nan_policy!r}")
    is_missing_x = np.isnan(np.asarray(x, dtype=float))
    if not (is_missing_x.any() or np.isnan(y).any()):
        return x, y, deviations
    if nan_policy == "raise":
        raise ValueError("The input contains nan values, and nan_policy is 'raise'")
    is_kept = ~(is_missing_x.reshape(-1, y.size).any(axis=0) | np.isnan(y))
    if deviations is not None and deviations.size > 1:
        deviations = deviations[np.ix_(*[is_kept] * deviations.ndim)]
    return np.asarray(x)[..., is_kept], y[is_kept], deviations


def _create_whitening(sigma: FloatArray | None, size: int) -> Callable[[FloatArray], FloatArray]:
    """Return the map of residuals, or of their Jacobian, to uncorrelated ones with unit variance."""
    if sigma is None:
        return np.asarray
    if sigma.size == 1 or sigma.shape == (size,):
        return lambda rows: (rows.T / sigma.ravel()).T
    if sigma.shape != (size, size):
        raise ValueError(f"`sigma` has incorrect shape {sigma.shape}, for {size} data points")
    try:
        return partial(solve_triangular, cholesky(sigma, lower=True), lower=True, check_finite=False)
    except LinAlgError as error:
        raise ValueError("`sigma` must be positive definite.") from error


def _compute_covariance(
    result: OptimizeResult, column_errors: FloatArray, absolute_sigma: bool
) -> FloatArray:
    inverse = invert_normal_matrix(result.jac, column_errors, np.zeros((0, result.x.size)))
    degrees_of_freedom = result.fun.size - result.x.size
    if not absolute_sigma and degrees_of_freedom <= 0:
        return np.full_like(inverse.matrix, np.inf)
    covariance = inverse.matrix * (1.0 if absolute_sigma else 2 * result.cost / degrees_of_freedom)
    covariance[inverse.is_unidentifiable] = covariance[:, inverse.is_unidentifiable] = np.inf
    return covariance
