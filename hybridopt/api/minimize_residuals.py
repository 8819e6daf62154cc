"""`minimize_residuals`: the run of `minimize` on a function that returns residuals."""

from collections.abc import Callable
from typing import Any, cast

from hybridopt.api.minimize import minimize
from hybridopt.api.problem_objects import ResidualProblem
from hybridopt.core.fit_result import FitResult
from hybridopt.core.loss import LossLike, parse_loss
from hybridopt.core.parameters import BoundsLike
from hybridopt.core.search_space import PointLike


def minimize_residuals(
    fun: Callable[..., Any],
    bounds: BoundsLike | None = None,
    budget: float | None = None,
    *,
    x0: PointLike | None = None,
    loss: LossLike = "linear",
    f_scale: float = 1.0,
    absolute_sigma: bool = False,
    **options: Any,
) -> FitResult:
    """Find the least sum of squares of the residuals `fun(x, *args)`, and the uncertainty of that point.

    Parameters
    ----------
    fun : callable
        Returns an array with the same size at every point. A NaN or infinite entry marks a failed point.
    bounds, budget, x0
        As in `minimize`.
    loss : {"linear", "soft_l1", "huber", "cauchy", "arctan"} or callable
        As in `scipy.optimize.least_squares`. All but the first reduce the influence of outliers.
    f_scale : float, default 1
        The magnitude of a residual from which a robust loss treats it as an outlier.
    absolute_sigma : bool, default False
        Whether each residual is already divided by its standard deviation. Otherwise the covariance is scaled
        by the variance of the residuals.
    **options
        Any other keyword of `minimize` but `maximize`. `jac` returns the residuals' Jacobian, shape (m, d).

    Returns
    -------
    FitResult
        A `Result` whose `fun` is the sum of squares, or of the robust loss. It also has `residuals`,
        `covariance`, `standard_errors` and `other_minima`.

    Examples
    --------
    >>> import numpy as np
    >>> t, y = np.arange(5.0), np.array([3.02, 1.79, 1.11, 0.68, 0.39])
    >>> result = minimize_residuals(lambda p: p[0] * np.exp(-p[1] * t) - y, [(0, 10), (0, 5)], rng=0)
    >>> result.x.round(2)
    array([3.01, 0.5 ])
    """
    problem: Any = ResidualProblem(fun, parse_loss(loss, f_scale, absolute_sigma))
    return cast(FitResult, minimize(problem, bounds, budget, x0=x0, **options))
