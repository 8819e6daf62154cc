"""The creation of an engine, for every front end."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.evaluation import Evaluation
from hybridopt.core.options import RandomSeed, RunOptions, create_generator
from hybridopt.core.problem import Problem
from hybridopt.engine.engine import Engine, TaskSource
from hybridopt.scheduling.allocators import SelectorLike, create_allocator
from hybridopt.scheduling.scheduler import Scheduler


@np.errstate(all="ignore")
def create_engine(
    problem: Problem,
    options: RunOptions,
    rng: RandomSeed = None,
    *,
    solver: str = "auto",
    selector: SelectorLike | None = None,
    prior_evaluations: Iterable[tuple[FloatArray, Evaluation, str]] = (),
    worker_count: int = 1,
) -> Engine[Any]:
    """Return an engine whose first trial is x0. `prior_evaluations`, each with its phase, cost no budget."""
    scheduler: TaskSource
    if problem.objectives:
        from hybridopt.multiobjective.scheduler import FrontScheduler

        scheduler = FrontScheduler(problem, options, create_generator(rng))
    else:
        scheduler = Scheduler(problem, options, create_generator(rng), create_allocator(solver, selector))
    engine = Engine(scheduler)
    engine.set_worker_count(worker_count)
    if problem.space.x0 is not None:
        engine.enqueue_points([problem.space.x0], "x0")
    for x, evaluation, phase in prior_evaluations:
        engine.supply_evaluation(x, evaluation, phase, is_charged=False)
    return engine
