"""The solver that the selector would choose for an evaluated sample, without any further evaluation."""

import numpy as np
from numpy.typing import ArrayLike

from hybridopt.core.evaluation import Evaluation
from hybridopt.core.options import parse_run_options
from hybridopt.core.parameters import BoundsLike
from hybridopt.core.problem import Problem
from hybridopt.core.search_space import SearchSpace
from hybridopt.engine.factory import create_engine
from hybridopt.scheduling.arms import get_solver_name


@np.errstate(all="ignore")
def recommend(
    X: ArrayLike, y: ArrayLike, bounds: BoundsLike | None = None, budget: float | None = None
) -> tuple[str, str]:
    """Return the solver's name and the reason. The budget includes the sample, which sets the default box."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    if X.ndim != 2 or y.shape != X.shape[:1]:
        raise ValueError(f"X must have a row for each value of y, but the shapes are {X.shape} and {y.shape}")
    if not np.isfinite(y).any():
        raise ValueError("y has no finite value")
    problem = Problem(
        SearchSpace(np.column_stack([X.min(axis=0), X.max(axis=0)]) if bounds is None else bounds)
    )
    engine = create_engine(problem, parse_run_options(problem, budget), rng=0)
    for i, value in enumerate(y.tolist()):
        engine.supply_evaluation(problem.space.parse_user_point(X[i], f"X[{i}]"), Evaluation(value))
    return get_solver_name(engine.scheduler.select_arm()), engine.scheduler.choice[1]
