"""`minimize`: evaluate the engine's trials until the run is over."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from hybridopt.api.prior_evaluations import EvaluatedLike
from hybridopt.api.problem_objects import ProblemArguments, apply_declarations, signal_restarts
from hybridopt.api.run_setup import start_run
from hybridopt.core.constraints import ConstraintsLike
from hybridopt.core.objective import CatchLike, Objective
from hybridopt.core.options import RandomSeed, parse_run_options
from hybridopt.core.parameters import BoundsLike
from hybridopt.core.result import Result, Status
from hybridopt.core.search_space import PointLike, SearchSpace

if TYPE_CHECKING:
    from hybridopt.engine.engine import Engine
    from hybridopt.execution.evaluator import Evaluator
    from hybridopt.execution.factory import WorkersLike
    from hybridopt.scheduling.allocators import SelectorLike

type Callback = Callable[[OptimizeResult], object]


def minimize(
    fun: Callable[..., Any],
    bounds: BoundsLike | None = None,
    budget: float | None = None,
    *,
    x0: PointLike | None = None,
    args: object = (),
    target: float | None = None,
    max_time: float | None = None,
    rng: RandomSeed = None,
    solver: str = "auto",
    callback: Callback | None = None,
    catch: CatchLike = (),
    progress: bool = False,
    constraints: ConstraintsLike = (),
    integrality: ArrayLike | None = None,
    jac: Callable[..., Any] | bool | None = None,
    tol: float | None = None,
    local: bool = False,
    maximize: bool = False,
    evaluated: EvaluatedLike | None = None,
    selector: SelectorLike | None = None,
    workers: WorkersLike | None = None,
    vectorized: bool | int = False,
    timeout: float | None = None,
    checkpoint: str | PathLike[str] | None = None,
    min_steps: float = 1,
) -> Result:
    """Find the lowest value of `fun(x, *args)` within `bounds`, in at most `budget` evaluations.

    Parameters
    ----------
    fun : callable
        Returns one number. NaN and +inf mark a failed point. If it raises, or on Ctrl-C, the exception
        propagates with the result so far as its attribute `hybridopt_result`. A generator yields
        intermediate values, of which the last is the result, and is closed early if it is unpromising.
    bounds : pairs, (d, 2) array, scipy.optimize.Bounds or dict
        A dict maps names to pairs, `Real`, `Integer` or `Choice`; `fun` then gets a dict.
    budget : number, optional
        A hard cap on the evaluations. Without it the run ends once restarts find nothing better,
        or after 10,000 evaluations per variable.
    x0 : point, optional
        Evaluated first.
    args : tuple
        Further arguments of `fun` and `jac`.
    target, max_time : float, optional
        Stop at a value this good, or start no evaluation after so many seconds.
    rng : int or numpy.random.Generator, optional
        The same seed gives the same run.
    solver : str
        "auto", or the name of a solver of the portfolio.
    callback : callable, optional
        Gets the best `x` and `fun`, with `nfev`, `phase` and `search_count`, after each evaluation.
        Returning True ends the run.
    catch : exception types
        Those that count as a failed point when `fun` raises them.
    progress : bool
        Show a progress bar.
    constraints, integrality, jac, tol
        As in SciPy.
    local : bool
        Search only from `x0`, and end at the first verified local minimum.
    maximize : bool
        Look for the highest value.
    evaluated : (points, values), Result, History or DataFrame, optional
        Earlier evaluations. They join the design, and cost none of the budget.
    selector : Selector or path, optional
        Replaces the pretrained one.
    workers : int, Executor, Dask client or map-like callable, optional
        Evaluate several points at once. A count starts processes, and -1 one per core.
    vectorized : bool or int
        `fun` gets a point per row and returns a value for each. A count sets the size of the batches.
    timeout : float, optional
        An evaluation that takes more seconds is a failed point.
    checkpoint : path, optional
        A file that logs each evaluation. If it exists, the run resumes from it.
    min_steps : number, default 1
        A generator is not pruned before it has yielded so many values. With `math.inf` it never is.

    Returns
    -------
    Result
        A `scipy.optimize.OptimizeResult` that also has `solver`, `features`, `history` and `nfail`.

    Examples
    --------
    >>> result = minimize(lambda x: (x[0] - 1) ** 2 + abs(x[1]), [(-5, 5)] * 2, 500, rng=0)
    >>> result.nfev
    500
    """
    from hybridopt.engine.result_builder import build_result
    from hybridopt.execution.loop import run_evaluations

    arguments = ProblemArguments(fun, bounds, integrality, maximize, constraints)
    fun, bounds, integrality, maximize, constraints, loss, objectives = apply_declarations(arguments)
    space = SearchSpace(bounds, x0, integrality)
    objective = Objective(
        fun,
        space,
        args=args,
        maximize=maximize,
        catch=catch,
        constraints=constraints,
        jac=jac,
        loss=loss,
        objectives=objectives,
    )
    options = parse_run_options(
        objective.problem, budget, target=target, max_time=max_time, tol=tol, local=local, min_steps=min_steps
    )
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be callable, got {callback!r}")

    def create_evaluator() -> Evaluator | None:
        if workers is None and not vectorized and timeout is None:
            return None
        from hybridopt.execution import factory

        return factory.create_evaluator(objective, workers, vectorized, timeout)

    engine, evaluator, log = start_run(
        objective.parser,
        options,
        rng=rng,
        solver=solver,
        selector=selector,
        evaluated=evaluated,
        checkpoint=checkpoint,
        objective=objective,
        create_evaluator=create_evaluator,
        timeout=timeout,
    )
    with ExitStack() as resources:
        if log:
            engine.set_worker_count(evaluator.worker_count if evaluator else 1)  # the log may have another
            resources.enter_context(closing(log))
        if progress:
            from hybridopt.api.progress import ProgressBar

            resources.enter_context(ProgressBar(engine))
        signal_restarts(engine, fun)
        if callback is not None:
            engine.add_listener(partial(_notify_callback, engine, callback))
        run_evaluations(engine, objective, evaluator, log.append_record if log else None)
    return build_result(engine)


def _notify_callback(engine: Engine, callback: Callback, index: int) -> None:
    """True or StopIteration from the callback ends the run."""
    from hybridopt.engine.result_builder import build_intermediate_result

    result = build_intermediate_result(engine)
    result.update(phase=engine.archive.phases[index], search_count=engine.scheduler.search_count)
    try:
        should_stop = callback(result)
    except StopIteration:
        should_stop = True
    if should_stop:
        engine.request_stop(Status.CALLBACK)
