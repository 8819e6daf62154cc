"""Opening a checkpoint for a problem: the file, the replay, and the check that the problem is the same."""

import copy
import math
from os import PathLike

import numpy as np

from hybridopt.checkpoint.consistency import (
    EvaluatePoint,
    compare_best_value,
    compare_constraints,
    compare_failure,
)
from hybridopt.checkpoint.file import CheckpointFile
from hybridopt.checkpoint.fingerprint import describe_problem, find_code_changes, has_known_function
from hybridopt.checkpoint.replay import AskNextBatch, EngineFactory, replay_checkpoint
from hybridopt.checkpoint.snapshot import SnapshotCache
from hybridopt.core.objective import ExternalObjective, Objective
from hybridopt.core.options import RandomSeed, create_generator
from hybridopt.core.output_parser import OutputParser
from hybridopt.engine.engine import Engine


def resume_run(
    path: str | PathLike[str],
    parser: OutputParser,
    objective: Objective | None,
    *,
    rng: RandomSeed,
    budget: int,
    timeout: float | None,
    create_engine: EngineFactory,
    ask_next_batch: AskNextBatch,
    evaluate_point: EvaluatePoint,
) -> tuple[Engine, CheckpointFile]:
    """Return an engine that holds the checkpoint's evaluations, and the open file."""
    seed = int(copy.deepcopy(create_generator(rng)).integers(2**53))
    problem = describe_problem(parser, objective)
    if objective and isinstance(objective.fun, ExternalObjective):
        timeout = objective.fun.timeout
    timeout = timeout or math.inf
    checkpoint = CheckpointFile(path, problem, parser.problem.space, seed, budget)
    try:
        snapshots = SnapshotCache(checkpoint, create_engine, None if rng is None else seed, timeout)
        engine = snapshots.restore_engine(rng, budget, ask_next_batch)
        if engine is None:
            checkpoint.read_records()
            engine = replay_checkpoint(checkpoint, create_engine, rng, budget, ask_next_batch, timeout)
        declared_count = parser.problem.objectives.count if parser.problem.objectives else 0
        if declared_count and (stored_count := engine.archive.objective_count) not in (0, declared_count):
            raise checkpoint.create_refusal(
                f"is from another problem: it has {stored_count} objectives, "
                f"and this run has {declared_count}"
            )
        changes = find_code_changes(checkpoint.code_hashes, problem["code_hashes"])
        if not has_known_function(checkpoint.header, problem):
            changes = {label: text for label, text in changes.items() if label in ("constraints", "files")}
        if changes and engine.counters.evaluation_count:
            can_evaluate = has_known_function(checkpoint.header, problem)
            _check_stored_values(
                checkpoint, engine, parser, changes, evaluate_point if can_evaluate else None
            )
        checkpoint.update_code_hashes(problem["code_hashes"])
    except BaseException:
        checkpoint.close()
        raise
    checkpoint.records.clear()
    snapshots.watch_engine(engine)
    return engine, checkpoint


def _check_stored_values(
    checkpoint: CheckpointFile,
    engine: Engine,
    parser: OutputParser,
    changes: dict[str, str],
    evaluate_point: EvaluatePoint | None,
) -> None:
    constraints, difference = parser.constraints, None
    is_self_contained = constraints.parts and not constraints.is_returned_by_fun
    has_solution = engine.ranking.best_index is not None
    if has_solution and is_self_contained and changes.keys() & {"constraints", "files"}:
        difference = compare_constraints(engine, constraints)
    needs_fun = changes.keys() - {"constraints"} or constraints.is_returned_by_fun
    if difference is None and needs_fun and evaluate_point:
        with np.errstate(invalid="ignore"):
            difference = (compare_best_value if has_solution else compare_failure)(engine, evaluate_point)
    if difference:
        causes = " and ".join(changes.values()) if checkpoint.code_hashes else "its code may have changed"
        raise checkpoint.create_refusal(f"is from another problem: {causes}, and {difference}")
