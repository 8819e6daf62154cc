"""The comparison of stored evaluations with fresh ones, where a fingerprint cannot rule out a change."""

import math
from collections.abc import Callable

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.constraints import ConstraintSet
from hybridopt.core.evaluation import Evaluation
from hybridopt.engine.engine import Engine

RELATIVE_TOLERANCE = 1e-9  # another BLAS or compiler changes a value by less
NOISY_SAMPLE_SIZE = 5
MAX_DEVIATION_COUNT = 4.0  # standard deviations, beyond the bias of having selected the lowest value
CHECKED_CONSTRAINT_POINT_COUNT = 20

type EvaluatePoint = Callable[[FloatArray], Evaluation]


def compare_best_value(engine: Engine, evaluate_point: EvaluatePoint) -> str | None:
    """Evaluate the stored solution again. Describe the difference, if it exceeds the noise."""
    state, archive = engine.state, engine.archive
    index, stored_value, _ = state.select_solution()
    objective_set, value_count = engine.problem.objectives, archive.objective_count or 1
    stored_values = archive.objectives[index] if objective_set else np.array([stored_value])
    stored = np.append(stored_values, archive.constraints[index])

    def sample_outputs() -> FloatArray:
        evaluation = evaluate_point(archive.x[index])
        values = evaluation.objectives if objective_set else np.array([evaluation.value])
        return np.append(
            _replace_missing(values, value_count),
            _replace_missing(evaluation.constraints, archive.constraint_count),
        )

    table = np.column_stack([archive.objectives if objective_set else archive.values, archive.constraints])
    tolerances = _compute_tolerances(stored, table[: archive.count])
    samples = [sample_outputs()]
    if _is_close(samples[0], stored, tolerances):
        return None
    if not state.is_noisy:
        samples.append(sample_outputs())
    if state.is_noisy or not np.array_equal(samples[0], samples[1], equal_nan=True):
        factor = MAX_DEVIATION_COUNT + math.sqrt(2 * math.log(archive.count))
        tolerances[0] += factor * np.nan_to_num(state.replicates.estimate_noise_deviation(stored_value))
        while len(samples) < NOISY_SAMPLE_SIZE and not _is_close(samples[-1], stored, tolerances):
            samples.append(sample_outputs())
        tolerances += factor * np.std(samples, axis=0, ddof=len(samples) > 1)
        if _is_close(samples[-1], stored, tolerances) or _is_close(
            np.mean(samples, axis=0), stored, tolerances
        ):
            return None
    if _is_close(samples[-1][:value_count], stored_values, tolerances[:value_count]):
        return "the constraints have other values at its best point"
    sign = objective_set.signs if objective_set else engine.problem.sign
    fresh_text, stored_text = (
        ", ".join(f"{value:.10g}" for value in sign * values)
        for values in (samples[-1][:value_count], stored_values)
    )
    return f"fun is {fresh_text} at its best point, where it stores {stored_text}"


def compare_failure(engine: Engine, evaluate_point: EvaluatePoint) -> str | None:
    """Evaluate the last point of a run without a solution again. Describe the difference, if it succeeds."""
    index = engine.archive.count - 1
    if engine.archive.is_pruned[index] or not evaluate_point(engine.archive.x[index]).value < math.inf:
        return None
    return "fun now succeeds, while the file holds only failed evaluations. Delete it to start a new run"


def compare_constraints(engine: Engine, constraints: ConstraintSet) -> str | None:
    """Evaluate the constraint functions at stored points. Describe the first difference."""
    archive = engine.archive
    indices = np.flatnonzero(archive.values[: archive.count] < np.inf)
    indices = indices[:: 1 + indices.size // CHECKED_CONSTRAINT_POINT_COUNT]
    for index in [engine.state.best_index, *indices]:
        stored, x = archive.constraints[index], archive.x[index]
        entries = constraints.evaluate_entries(x)
        entries = np.zeros(0) if entries is None else entries
        if entries.size != stored.size:
            return f"the constraints have {entries.size} finite limits, where it stores {stored.size}"
        if not _is_close(entries, stored, _compute_tolerances(stored, archive.constraints[indices])):
            is_noisy = not np.array_equal(entries, constraints.evaluate_entries(x))  # type: ignore[arg-type]
            return None if is_noisy else f"the constraints have other values at its point {x.tolist()}"
    return None


def _replace_missing(values: FloatArray | None, expected_size: int) -> FloatArray:
    """Return NaN in place of values that are absent or of another size."""
    return values if values is not None and values.size == expected_size else np.full(expected_size, np.nan)


def _compute_tolerances(stored: FloatArray, table: FloatArray) -> FloatArray:
    """A value near zero results from cancellation, so its rounding error scales with typical values."""
    magnitudes = np.sort(np.where(np.isfinite(table), np.abs(table), np.nan), axis=0)
    cancellation_errors = np.fmax(1e-14 * magnitudes[len(table) // 4], 1e-28 * np.fmax.reduce(magnitudes))
    return RELATIVE_TOLERANCE * np.abs(stored) + np.nan_to_num(cancellation_errors)


def _is_close(values: FloatArray, stored: FloatArray, tolerances: FloatArray) -> bool:
    return bool(((values == stored) | (np.abs(values - stored) <= tolerances)).all())
