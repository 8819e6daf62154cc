"""The start of a run, which `minimize` and `Optimizer` share."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.api.prior_evaluations import EvaluatedLike, parse_prior_evaluations
from hybridopt.core.evaluation import Evaluation
from hybridopt.core.objective import Objective
from hybridopt.core.options import RandomSeed, RunOptions
from hybridopt.core.output_parser import OutputParser
from hybridopt.core.problem import Problem
from hybridopt.core.requests import EvaluationRequest

if TYPE_CHECKING:
    from hybridopt.checkpoint.file import CheckpointFile
    from hybridopt.engine.engine import Engine
    from hybridopt.execution.evaluator import Evaluator
    from hybridopt.scheduling.allocators import SelectorLike


def start_run(
    parser: OutputParser,
    options: RunOptions,
    *,
    rng: RandomSeed,
    solver: str,
    selector: SelectorLike | None,
    evaluated: EvaluatedLike | None,
    checkpoint: str | PathLike[str] | None,
    objective: Objective | None = None,
    create_evaluator: Callable[[], Evaluator | None] = lambda: None,
    timeout: float | None = None,
) -> tuple[Engine, Evaluator | None, CheckpointFile | None]:
    """Return an engine that holds the earlier evaluations, its evaluator, and the open checkpoint."""
    # The engine imports all the solvers, which `import hybridopt` must not load.
    from hybridopt.engine.factory import create_engine
    from hybridopt.execution.loop import ask_next_batch, run_evaluations

    if options.is_local and (solver != "auto" or evaluated is not None):
        raise ValueError("local=True runs one local search from x0, so it takes neither solver nor evaluated")
    if parser.problem.objectives:
        _validate_multiobjective_run(parser.problem, options, solver, selector)
    problem, evaluator = parser.problem, create_evaluator()
    prior_evaluations = parse_prior_evaluations(evaluated, parser, objective.catch if objective else ())

    def create_run_engine(rng: RandomSeed, budget: int) -> Engine:
        return create_engine(
            problem,
            replace(options, budget=budget),
            rng,
            solver=solver,
            selector=selector,
            prior_evaluations=prior_evaluations,
            worker_count=evaluator.worker_count if evaluator else 1,
        )

    def evaluate_point(x: FloatArray) -> Evaluation:
        """Evaluate outside the run, but where the run does: on its workers, and with its timeout."""
        assert objective
        engine, evaluations = create_engine(problem, RunOptions(budget=1), rng=0), []
        engine.resume_with_task(request for request in [EvaluationRequest(x[None], "check")])
        run_evaluations(engine, objective, create_evaluator(), lambda *record: evaluations.append(record[1]))
        return evaluations[0]

    engine = create_run_engine(rng, options.budget)  # this validates the arguments before a file is created
    if checkpoint is None:
        return engine, evaluator, None

    from hybridopt.checkpoint.resume import resume_run

    engine, log = resume_run(
        checkpoint,
        parser,
        objective,
        rng=rng,
        budget=options.budget,
        timeout=timeout,
        create_engine=create_run_engine,
        ask_next_batch=partial(ask_next_batch, objective=objective, evaluator=evaluator),
        evaluate_point=evaluate_point,
    )
    return engine, evaluator, log


def _validate_multiobjective_run(
    problem: Problem, options: RunOptions, solver: str, selector: SelectorLike | None
) -> None:
    is_given = {
        "target": options.target is not None,
        "local": options.is_local,
        "jac": problem.gradient_source is not None,
        "solver": solver != "auto",
        "selector": selector is not None,
    }
    if names := [name for name in is_given if is_given[name]]:
        raise ValueError(f"{names[0]} does not apply to several objectives")
    space = problem.space
    with np.errstate(all="ignore"):
        is_unbounded = ~np.isfinite(space.high - space.low)
    if is_unbounded.any():
        i = int(is_unbounded.argmax())
        raise ValueError(
            f"bounds[{space.format_key(i)}] is ({space.low[i]}, {space.high[i]}), but several objectives "
            "need finite bounds. Give the widest range that you consider plausible."
        )
