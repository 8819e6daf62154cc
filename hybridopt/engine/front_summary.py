"""The fields of a multi-objective run's result."""

from typing import Any

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.objective_set import MIN_OBJECTIVE_COUNT
from hybridopt.engine.engine import Engine


def get_objective_values(engine: Engine[Any], indices: np.ndarray) -> FloatArray:
    """Return the objective values of these evaluations as `fun` returned them, a row for each."""
    archive, objective_set = engine.archive, engine.problem.objectives
    assert objective_set
    if not archive.objective_count:
        return np.full((indices.size, objective_set.count or MIN_OBJECTIVE_COUNT), np.nan)
    return objective_set.signs * archive.objectives[indices]


def summarize_front(engine: Engine[Any]) -> dict[str, Any]:
    """Return the non-dominated points, their values, their indices and their violations."""
    archive, space = engine.archive, engine.problem.space
    indices = engine.scheduler.solutions.find_indices()
    fields = {
        "x": space.to_user_points(archive.x[indices]),
        "fun": get_objective_values(engine, indices),
        "indices": indices,
    }
    if archive.constraint_count:
        fields["maxcv"] = archive.compute_violations(indices).max(axis=1)
    return fields


def find_reference_point(engine: Engine[Any]) -> FloatArray | None:
    """Return the user's reference point, or the default one if any evaluation has succeeded."""
    objective_set = engine.problem.objectives
    assert objective_set
    if objective_set.reference_point is not None:
        return np.array(objective_set.reference_point)
    if engine.ranking.best_index is None:
        return None
    reference = engine.scheduler.solutions.compute_reference_point()
    return objective_set.signs * np.nan_to_num(reference)


def is_reference_point_missed(engine: Engine[Any]) -> bool:
    """Return whether the user has given a reference point, and no point of the front dominates it."""
    objective_set = engine.problem.objectives
    assert objective_set
    if objective_set.reference_point is None:
        return False
    values = engine.archive.objectives[engine.scheduler.solutions.find_indices()]
    return not (values < objective_set.signs * objective_set.reference_point).all(axis=1).any()
