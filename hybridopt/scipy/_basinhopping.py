"""The adapter for `scipy.optimize.basinhopping`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from hybridopt._utils.typing import FloatArray
from hybridopt.core.evaluation import Failure
from hybridopt.core.output_parser import parse_value
from hybridopt.core.result import Status
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scipy.arguments import (
    SeedLike,
    UserFunction,
    create_clipped_space,
    get_parameter_names,
    parse_nonnegative,
    parse_rng,
    validate_callable,
)
from hybridopt.scipy.objective import TolerantObjective
from hybridopt.scipy.polish import Polish
from hybridopt.scipy.run import AdapterRun

DEFAULT_NITER = 100
HOP_LENGTH = 30  # evaluations, divided by the number of variables plus one
FINAL_SEARCH_LENGTH = 200  # likewise; SciPy's niter does not limit its local searches either
INITIAL_RADIUS_IN_STEPS = 10


def basinhopping(
    func: UserFunction,
    x0: ArrayLike,
    niter: int = DEFAULT_NITER,
    T: float = 1.0,
    stepsize: float = 0.5,
    minimizer_kwargs: Mapping[str, Any] | None = None,
    take_step: UserFunction | None = None,
    accept_test: UserFunction | None = None,
    callback: UserFunction | None = None,
    interval: int = 50,
    disp: bool = False,
    niter_success: int | None = None,
    rng: SeedLike = None,
    *,
    target_accept_rate: float = 0.5,
    stepwise_factor: float = 0.9,
    seed: SeedLike = None,
) -> OptimizeResult:
    """Find the global minimum of `func`, starting at `x0`, in place of `scipy.optimize.basinhopping`.

    Parameters
    ----------
    func, x0, callback, disp, rng, seed
        As in SciPy.
    niter, niter_success : int
        The limits on hops, in all and without an improvement. With d variables, a hop is `30 * (d + 1)`
        evaluations. A final local search may add `200 * (d + 1)`.
    stepsize : float, default 0.5
        The first search region extends at least ten times as far from `x0`.
    minimizer_kwargs : dict, optional
        Only "args", "bounds", "constraints" and "jac" are used.
    take_step : callable, optional
        Only its attribute `stepsize` is used.
    accept_test : callable, optional
        As in SciPy. A point that it rejects is a failed point.
    T, interval, target_accept_rate, stepwise_factor
        Not used.

    Returns
    -------
    OptimizeResult
        SciPy's fields, with `history`, `solver` and `nfail`.
    """
    local_options = minimizer_kwargs or {}
    for name, function in (("take_step", take_step), ("accept_test", accept_test), ("callback", callback)):
        validate_callable(function, name)
    if take_step and callable(local_options.get("method")):
        raise ValueError(
            "take_step and a callable minimizer_kwargs['method'] together define the admissible points, but "
            "neither is called. Describe those points by 'bounds' and 'constraints' in minimizer_kwargs."
        )
    space = create_clipped_space(local_options.get("bounds"), np.ravel(x0))
    objective = TolerantObjective(
        func,
        space,
        local_options.get("args", ()),
        constraints=local_options.get("constraints"),
        jac=local_options.get("jac"),
    )
    hop_limit, hop_length = parse_nonnegative(niter, "niter"), HOP_LENGTH * (space.dimension + 1)
    step_length = parse_nonnegative(getattr(take_step, "stepsize", stepsize), "stepsize")
    run = AdapterRun(
        objective,
        (hop_limit + 1) * hop_length,
        parse_rng(rng, seed),
        limit_ratio=hop_limit / DEFAULT_NITER,
        initial_radius=INITIAL_RADIUS_IN_STEPS * step_length,
    )
    if accept_test:
        objective.fun = _AcceptanceFilter(objective.fun, accept_test, run.state)
    reporter = _HopReporter(run, callback, disp, hop_limit, parse_nonnegative(niter_success, "niter_success"))
    run.count_iterations(hop_length, reporter.report_hop)
    polish = Polish(run.state)
    result = run.solve(polish, extra_count=FINAL_SEARCH_LENGTH * (space.dimension + 1))
    if result.pop("status") in (Status.CONVERGED, Status.BUDGET):
        result.message = reporter.stop_message or result.message
    result.update(
        message=result.message + run.describe_exceptions(),
        nit=max(result.nit - 1, 0),
        njev=result.get("njev", 0),
    )
    result.update(
        lowest_optimization_result=OptimizeResult(
            result, x=result.x.copy(), jac=polish.gradient, status=int(not result.success)
        ),
        minimization_failures=sum(
            record.best_index is None for record in run.engine.scheduler.runner.records
        ),
        message=[result.message],
    )
    return result


class _HopReporter:
    """Reports the best point of each hop, and ends the hops. Hop 0 stands for SciPy's first local search."""

    def __init__(
        self,
        run: AdapterRun,
        callback: UserFunction | None,
        disp: bool,
        hop_limit: float,
        stagnation_limit: float,
    ) -> None:
        self._run, self._callback, self._disp = run, callback, disp
        self._hop_limit, self._stagnation_limit = hop_limit, stagnation_limit
        self._first_index = self._stagnant_count = 0
        self._previous_best_index: int | None = None
        self.stop_message = ""

    def report_hop(self) -> bool:
        """A hop counts as accepted if it holds the best point. Every stop is followed by the final search."""
        run, state = self._run, self._run.state
        archive, best_index, hop = state.archive, state.ranking.best_index, run.iteration_count - 1
        with np.errstate(all="ignore"):
            merits = state.ranking.compute_merit(np.arange(self._first_index, archive.count))
            is_accepted = best_index is not None and best_index >= self._first_index
            is_improvement = is_accepted and (
                self._previous_best_index is None
                or state.is_significant_improvement(state.best_index, self._previous_best_index)
            )
        index = state.best_index if is_accepted else self._first_index + int(merits.argmin())
        value = float(archive.raw_values[index])
        self._stagnant_count = 0 if is_improvement else self._stagnant_count + 1
        self._first_index, self._previous_best_index = archive.count, best_index
        if self._disp:
            lowest_value = run.get_intermediate_result().fun
            print(f"basinhopping step {hop}: f {value:g} accepted {is_accepted} lowest_f {lowest_value:g}")
        if self._callback and self._callback(archive.x[index].copy(), value, is_accepted) and hop > 0:
            self.stop_message = "callback function requested stop early by returning True"
        elif self._stagnant_count > self._stagnation_limit:
            self.stop_message = "success condition satisfied"
        if self.stop_message or hop >= self._hop_limit:
            run.stop_search()
        return False


class _AcceptanceFilter:
    """Returns what `fun` returns, or a failure if `accept_test` rejects a hop to the point.

    A new best point is tested as a hop from the previous one. Once such a hop has been rejected, other points
    are tested too, as hops from the worst point, so that the search sees all of a forbidden region.
    """

    def __init__(self, fun: UserFunction, accept_test: UserFunction, state: SearchState) -> None:
        self._fun, self._accept_test, self._state = fun, accept_test, state
        self._takes_results = get_parameter_names(accept_test) == {"res_new", "res_old"}
        self._has_rejected = False
        self._worst_index: int | None = None

    def __call__(self, x: FloatArray, *args: object) -> object:
        output = self._fun(x, *args)
        if isinstance(output, Failure):
            return output
        value = parse_value(output[0] if isinstance(output, tuple | list) else output)
        origin_index = self._select_origin(value) if value < math.inf else None
        if origin_index is None or self._is_accepted(x, value, origin_index):
            return output
        self._has_rejected = True
        return Failure({"rejected_by": "accept_test"})

    def _select_origin(self, value: float) -> int | None:
        archive, ranking = self._state.archive, self._state.ranking
        best_index = ranking.best_index
        if best_index is not None and (
            value < archive.raw_values[best_index] or not ranking.has_feasible_point
        ):
            return best_index
        if self._worst_index is None or not value < archive.raw_values[self._worst_index]:
            self._worst_index = archive.count  # the index that this point is about to get
            return None
        return self._worst_index if self._has_rejected else None

    def _is_accepted(self, x: FloatArray, value: float, origin_index: int) -> bool:
        archive = self._state.archive
        x_old, f_old = archive.x[origin_index].copy(), float(archive.raw_values[origin_index])
        if self._takes_results:
            verdict = self._accept_test(
                res_new=OptimizeResult(x=x, fun=value, success=True),
                res_old=OptimizeResult(x=x_old, fun=f_old, success=True),
            )
        else:
            verdict = self._accept_test(f_new=value, x_new=x, f_old=f_old, x_old=x_old)
        if verdict is None:
            raise ValueError("accept_test must return True, False or 'force accept', but returned None")
        return bool(verdict)
