"""The objectives of a multi-objective problem: their directions, and the parsing of their values."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray
from hybridopt.core.evaluation import Evaluation

MIN_OBJECTIVE_COUNT, MAX_OBJECTIVE_COUNT = 2, 5

type MaximizeLike = bool | Sequence[bool]


@dataclass(frozen=True)
class ObjectiveSet:
    maximize: bool | tuple[bool, ...] = False  # a tuple only if the directions differ
    reference_point: tuple[float, ...] | None = None  # in the user's signs
    count: int = 0  # 0 if only the values of `fun` tell it

    @property
    def signs(self) -> FloatArray:
        """The factors between the user's values and the minimized values. A single factor broadcasts."""
        return compute_signs(self.maximize)

    def validate_count(self, count: int) -> None:
        if not MIN_OBJECTIVE_COUNT <= count <= MAX_OBJECTIVE_COUNT:
            hint = " For one objective, use minimize." if count == 1 else ""
            raise ValueError(
                f"fun must return {MIN_OBJECTIVE_COUNT} to {MAX_OBJECTIVE_COUNT} objective values, "
                f"but returned {count}.{hint}"
            )
        if self.count and count != self.count:
            raise ValueError(
                f"fun returned {count} objective values, "
                f"but maximize or reference_point has {self.count} entries"
            )


def compute_signs(maximize: MaximizeLike) -> FloatArray:
    return np.where(maximize, -1.0, 1.0)


def parse_objective_set(
    maximize: MaximizeLike = False, reference_point: ArrayLike | None = None
) -> ObjectiveSet:
    """Validate the arguments of `minimize_multiobjective` that describe the objectives."""
    flags = np.asarray(maximize, dtype=object)
    if flags.ndim > 1 or not all(isinstance(flag, bool | np.bool_) for flag in flags.flat):
        raise ValueError(f"maximize must be True, False or one of them per objective, got {maximize!r}")
    counts = {"maximize": flags.size} if flags.ndim else {}
    reference = None if reference_point is None else parse_reference_point(reference_point)
    if reference is not None:
        counts["reference_point"] = reference.size
    for name, count in counts.items():
        if not MIN_OBJECTIVE_COUNT <= count <= MAX_OBJECTIVE_COUNT:
            raise ValueError(
                f"{name} must have an entry for each of {MIN_OBJECTIVE_COUNT} to {MAX_OBJECTIVE_COUNT} "
                f"objectives, but has {count}"
            )
    if len(set(counts.values())) > 1:
        raise ValueError(
            f"maximize has {counts['maximize']} entries, but reference_point has {counts['reference_point']}"
        )
    directions = tuple(map(bool, flags.flat))
    return ObjectiveSet(
        directions if len(set(directions)) > 1 else directions[0],
        None if reference is None else tuple(reference.tolist()),
        max(counts.values(), default=0),
    )


def parse_reference_point(reference_point: Any) -> FloatArray:
    try:
        reference = np.array(reference_point, dtype=float)
        if reference.ndim == 1 and np.isfinite(reference).all():
            return reference
    except TypeError, ValueError:
        pass
    raise ValueError(f"reference_point must hold a finite number per objective, got {reference_point!r}")


def list_objective_values(output: Any) -> list[Any]:
    """Return the entries of a sequence or an array. A scalar is one entry."""
    if isinstance(output, Mapping | Set | str | bytes) or output is None:
        raise TypeError(
            f"fun must return a sequence of objective values, but returned {reprlib.repr(output)} "
            f"({type(output).__name__})"
        )
    if isinstance(output, np.ndarray):
        return list(output.ravel())
    return list(output) if isinstance(output, Iterable) else [output]


def find_objective_count_error(evaluation: Evaluation, expected_count: int) -> ValueError | None:
    """`expected_count` is 0 until an evaluation has had objective values."""
    objectives = evaluation.objectives
    if objectives is None or expected_count in (0, objectives.size):
        return None
    return ValueError(f"got {objectives.size} objective values, but {expected_count} before")


def validate_objective_counts(evaluations: Iterable[Evaluation], expected_count: int) -> None:
    for evaluation in evaluations:
        if error := find_objective_count_error(evaluation, expected_count):
            raise error
        if evaluation.objectives is not None:
            expected_count = evaluation.objectives.size
