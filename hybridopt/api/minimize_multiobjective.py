"""`minimize_multiobjective`: the run of `minimize` on a function that returns several values."""

from collections.abc import Callable
from typing import Any, cast

from numpy.typing import ArrayLike

from hybridopt.api.minimize import minimize
from hybridopt.api.problem_objects import MultiobjectiveProblem
from hybridopt.core.front_result import FrontResult
from hybridopt.core.objective_set import MaximizeLike, parse_objective_set
from hybridopt.core.parameters import BoundsLike


def minimize_multiobjective(
    fun: Callable[..., Any],
    bounds: BoundsLike | None = None,
    budget: float | None = None,
    *,
    maximize: MaximizeLike = False,
    reference_point: ArrayLike | None = None,
    **options: Any,
) -> FrontResult:
    """Find the Pareto front of `fun(x, *args)`: where no objective can improve unless another worsens.

    Parameters
    ----------
    fun : callable
        Returns a sequence of 2 to 5 numbers, each in any unit. A NaN or infinite entry marks a failed point.
    bounds
        As in `minimize`, and finite.
    budget : number, optional
        A hard cap on the evaluations. Without it the run ends once the hypervolume stagnates.
    maximize : bool or sequence of bool, default False
        Whether higher values are better, for all objectives or for each.
    reference_point : array_like, optional
        The worst value of interest of each objective. The search concentrates on points that are better in
        all, and the hypervolume is measured up to it. By default the whole front is of interest.
    **options
        Any other keyword of `minimize` but `target`, `local`, `jac`, `solver` and `selector`.

    Returns
    -------
    FrontResult
        `x` and `fun` have a row per non-dominated point, from the best value of the first objective to the
        worst. It also has `hypervolume`, `reference_point` and `history`.

    Examples
    --------
    >>> result = minimize_multiobjective(lambda x: (x @ x, (x - 1) @ (x - 1)), [(-5, 5)] * 2, 100, rng=0)
    >>> result.fun.min(axis=0).round(1)
    array([0., 0.])
    """
    problem: Any = MultiobjectiveProblem(fun, parse_objective_set(maximize, reference_point))
    return cast(FrontResult, minimize(problem, bounds, budget, **options))
