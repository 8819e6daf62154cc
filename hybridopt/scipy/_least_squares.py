"""The adapter for `scipy.optimize.least_squares`."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult
from scipy.sparse.linalg import LinearOperator

from hybridopt._utils.typing import FloatArray
from hybridopt.core.loss import LossLike, parse_loss
from hybridopt.core.requests import RankingRequest, Requests
from hybridopt.core.result import Status
from hybridopt.core.search_space import SearchSpace
from hybridopt.execution.factory import WorkersLike
from hybridopt.numerics.adaptive_differences import MAX_EVALUATIONS_PER_COLUMN
from hybridopt.numerics.constants import EPS
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.fit_verification import request_best_jacobian
from hybridopt.scipy.arguments import UserFunction, adapt_callback, parse_rng
from hybridopt.scipy.objective import TolerantObjective
from hybridopt.scipy.run import AdapterRun

type LimitsLike = tuple[ArrayLike, ArrayLike] | Bounds

TIE_TOLERANCE = 1e-9  # relative to f, within which two minima are equal
ZERO_TOLERANCE = 1e3 * EPS  # relative to x, within which a minimum is a zero of the residuals
MAX_JACOBIAN_FRACTION = 0.05  # of the evaluation limit, reserved for the Jacobian at the nearest minimum
LIMIT_CODE, GTOL_CODE, FTOL_CODE, CALLBACK_CODE = 0, 1, 2, -2
CHOICES = {"method": ("trf", "dogbox", "lm"), "tr_solver": (None, "exact", "lsmr"), "verbose": (0, 1, 2)}


def least_squares(
    fun: UserFunction,
    x0: ArrayLike,
    jac: UserFunction | str = "2-point",
    bounds: LimitsLike = (-np.inf, np.inf),
    method: str = "trf",
    ftol: float | None = 1e-8,
    xtol: float | None = 1e-8,
    gtol: float | None = 1e-8,
    x_scale: ArrayLike | str | None = None,
    loss: LossLike = "linear",
    f_scale: float = 1.0,
    diff_step: ArrayLike | None = None,
    tr_solver: str | None = None,
    tr_options: Mapping[str, Any] | None = None,
    jac_sparsity: object = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    callback: UserFunction | None = None,
    workers: WorkersLike | None = None,
    *,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Find the global minimum of a sum of squares, in place of `scipy.optimize.least_squares`.

    A ValueError or ArithmeticError at any point but `x0` makes that a failed point.

    Parameters
    ----------
    fun, x0, jac, bounds, loss, f_scale, verbose, args, kwargs, callback, workers
        As in SciPy.
    max_nfev : int, optional
        SciPy leaves differences out of this limit, so it allows `max_nfev * (n + 1)` calls without `jac`.
        The Jacobian of the result can exceed it by `4 * n + 1`.
    method, ftol, xtol, gtol, x_scale, diff_step, tr_solver, tr_options, jac_sparsity
        The search uses none of them. It finds its own scales and steps, and converges to full accuracy.
    options : dict, optional
        "local" ends the run at the minimum that descent from `x0` reaches. "rng" replaces the fixed seed.

    Returns
    -------
    OptimizeResult
        SciPy's fields, with `history`, `solver` and `nfail`. `nfev` counts every call of `fun`.

    Examples
    --------
    >>> least_squares(lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [2.0, 2.0]).x.round(6)
    array([1., 1.])
    """
    for name, value in (("method", method), ("tr_solver", tr_solver), ("verbose", verbose)):
        if value not in CHOICES[name]:
            raise ValueError(f"`{name}` must be one of {CHOICES[name]}, got {value!r}")
    if not (callable(jac) or jac in ("2-point", "3-point", "cs")):
        raise ValueError(f"`jac` must be '2-point', '3-point', 'cs' or callable, got {jac!r}")
    if max_nfev is not None and max_nfev <= 0:
        raise ValueError(f"`max_nfev` must be None or a positive integer, got {max_nfev!r}")
    space = create_fit_space(x0, bounds)
    limit = (max_nfev or math.inf) * (1 if callable(jac) else space.dimension + 1)
    run = create_fit_run(
        partial(_call_with_keywords, fun, kwargs or {}),
        partial(_call_with_keywords, jac, kwargs or {}) if callable(jac) else None,
        space,
        tuple(args),
        limit,
        loss,
        f_scale,
        options,
    )
    if notify_callback := adapt_callback(callback):
        run.count_iterations(space.dimension + 1, lambda: notify_callback(_get_intermediate_result(run)))
    result = solve_fit(run, workers, gtol, extra_count=4 * space.dimension + 1)
    if verbose:
        print(f"{result.message}\nFunction evaluations {result.nfev}, final cost {result.cost:.4e}.")
    return result


def parse_limits(bounds: LimitsLike, size: int) -> tuple[FloatArray, FloatArray]:
    """Return the lower and the upper bounds of `size` variables."""
    limits = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else bounds
    if len(limits) != 2:
        raise ValueError(
            f"`bounds` must contain 2 elements, the lower and the upper bounds; got {len(limits)}"
        )
    shapes = [np.shape(limit) for limit in limits]
    if not all(shape in ((), (size,)) or (shape == (1,) and isinstance(bounds, Bounds)) for shape in shapes):
        raise ValueError(f"Inconsistent shapes between bounds and `x0`: {shapes} for {size} variables")
    low, high = (np.full(size, limit, dtype=float) for limit in limits)
    if not (low < high).all():
        raise ValueError(
            f"Each lower bound must be strictly less than each upper bound, got {low} and {high}"
        )
    return low, high


def create_fit_space(x0: ArrayLike, bounds: LimitsLike) -> SearchSpace:
    if np.iscomplexobj(x0) or np.ndim(x0) > 1:
        raise ValueError(f"`x0` must be real and have at most 1 dimension, got {x0!r}")
    start = np.atleast_1d(np.asarray(x0, dtype=float))
    low, high = parse_limits(bounds, start.size)
    if not ((low <= start) & (start <= high)).all():
        raise ValueError(f"Initial guess is outside of provided bounds: x0={start}, bounds=({low}, {high})")
    return SearchSpace(Bounds(low, high), start)


def create_fit_run(
    fun: UserFunction,
    jac: UserFunction | None,
    space: SearchSpace,
    args: tuple[object, ...],
    evaluation_limit: float,
    loss: LossLike,
    f_scale: float,
    options: Mapping[str, Any] | None,
) -> AdapterRun:
    options = options or {}
    if unknown_names := options.keys() - {"local", "rng"}:
        raise TypeError(
            f"options has the unknown keys {sorted(unknown_names)}; choose from 'local' and 'rng'"
        )
    objective = TolerantObjective(
        partial(_call_without_warnings, fun), space, args, jac=jac, loss=parse_loss(loss, f_scale)
    )
    rng = parse_rng(options.get("rng", 0))
    run = AdapterRun(
        objective, evaluation_limit, rng, is_local=bool(options.get("local")), stops_at_single_basin=True
    )

    def check_start(index: int) -> None:
        archive = run.state.archive
        if archive.values[index] == math.inf and archive.phases[index] == "x0":
            raise ValueError(f"Residuals are not finite in the initial point, x0={space.x0}")

    run.engine.add_listener(check_start)
    return run


def solve_fit(
    run: AdapterRun, workers: WorkersLike | None, gtol: float | None = None, extra_count: int = 0
) -> OptimizeResult:
    """Run the search, and return SciPy's fields. As there, `jac` includes the weights of a robust loss."""
    result, state, loss = (
        run.solve(_NearestMinimum(run.state), workers, extra_count=extra_count),
        run.state,
        run.state.problem.loss,
    )
    index, space = state.select_solution().archive_index, state.space
    jacobian, residuals = state.fit.find_jacobian(result.x), state.archive.residuals.get(index)
    if residuals is None:  # of an earlier minimum that was evicted from the cache
        residuals = run.objective.evaluate(result.x).residuals
        result.nfev += 1
    assert loss and residuals is not None
    J = jacobian.J if jacobian else state.archive.residual_jacobians.get(index)
    J = np.full((residuals.size, space.dimension), np.nan) if J is None else J
    gradient = loss.compute_gradient(residuals, J) / 2
    active_mask = (result.x == space.high).astype(int) - (result.x == space.low)
    optimality = float(np.abs(np.where(active_mask * gradient < 0, 0.0, gradient)).max())
    if result.status is Status.CALLBACK:
        code, result.message = CALLBACK_CODE, "Stopped because `callback` function raised `StopIteration`."
    else:
        code = LIMIT_CODE if not result.success else GTOL_CODE if optimality < (gtol or 0.0) else FTOL_CODE
    result.update(
        cost=result.fun / 2,
        fun=residuals.copy(),
        jac=J * np.sqrt(np.maximum(loss.compute_weights(residuals)[1], EPS))[:, None],
        grad=gradient,
        optimality=optimality,
        active_mask=active_mask,
        njev=result.get("njev", 0),
        status=code,
        message=result.message + run.describe_exceptions(),
    )
    return result


class _NearestMinimum:
    """The postprocessor. Of equal minima, as with two peaks exchanged, it takes the nearest to x0."""

    def __init__(self, state: SearchState) -> None:
        self._state = state
        jacobian_count = MAX_EVALUATIONS_PER_COLUMN * state.space.dimension
        # At least 1, since the engine runs no task once the budget is spent.
        self.reserved_count = 1 + min(jacobian_count, int(MAX_JACOBIAN_FRACTION * state.counters.budget))

    @property
    def has_converged(self) -> bool:
        return bool(self._find_best_minima())

    def request_points(self, needs_verification: bool) -> Requests[None]:
        state = self._state
        if not state.is_noisy and (indices := self._find_best_minima()):
            points = state.archive.x[[state.best_index, *indices]]
            distances = np.abs(points - state.archive.x[0]).sum(axis=1)
            if (position := int(distances.argmin())) and not state.fit.find_jacobian(points[position]):
                yield RankingRequest(preferred_index=indices[position - 1])
        yield from request_best_jacobian(state)

    def _find_best_minima(self) -> list[int]:
        values, state = self._state.archive.values, self._state
        jacobian = state.fit.find_jacobian(state.archive.x[state.best_index])
        rounding = jacobian.estimate_zero_value(ZERO_TOLERANCE) if jacobian else 0.0
        limit = values[state.best_index] * (1 + TIE_TOLERANCE) + rounding
        return [index for index in state.fit.minimum_indices if values[index] <= limit]


def _get_intermediate_result(run: AdapterRun) -> OptimizeResult:
    result = run.get_intermediate_result()
    residuals = run.state.archive.residuals.get(run.state.select_solution().archive_index)
    result.update(cost=result.fun / 2, fun=None if residuals is None else residuals.copy())
    return result


def _call_without_warnings(function: UserFunction, *args: object) -> object:
    """A model overflows at exploratory points that its author never meant it for."""
    with np.errstate(all="ignore"):
        return function(*args)


def _call_with_keywords(
    function: UserFunction, keywords: Mapping[str, Any], x: FloatArray, *args: object
) -> object:
    output = function(x, *args, **keywords)
    return output @ np.eye(x.size) if isinstance(output, LinearOperator) else output
