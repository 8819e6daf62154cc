"""The evaluation of a batch of points in one call of `fun`."""

import numbers
import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.evaluation import FAILED_EVALUATION
from hybridopt.core.objective import Objective
from hybridopt.engine.trial_queue import Trial
from hybridopt.execution.evaluator import Evaluator, PutResult

type Column = np.ndarray | list[object]


class VectorizedEvaluator(Evaluator):
    """Without a `batch_size`, a batch is all that the running tasks can request."""

    def __init__(self, objective: Objective, batch_size: int | None) -> None:
        self._objective, self._batch_size = objective, batch_size
        self.worker_count = batch_size or 1

    def get_capacity(self, running_count: int) -> int | None:
        return 0 if running_count else self._batch_size

    def submit(self, trials: list[Trial], put_result: PutResult) -> None:
        objective, batch = self._objective, self._build_batch(trials)
        try:
            output = objective.fun(batch, *objective.args)
        except objective.catch:
            for trial in trials:
                put_result(trial, FAILED_EVALUATION)
            return
        if isinstance(output, Iterator):
            raise TypeError(
                "with vectorized=True, fun must return an array. A generator cannot be pruned by row."
            )
        for trial, row in zip(trials, _split_output(output, len(trials)), strict=True):
            put_result(trial, objective.parser.parse_output(trial.x, row, objective.catch))

    def _build_batch(self, trials: list[Trial]) -> FloatArray | dict[str, Column]:
        space = self._objective.space
        points = space.to_user_points(np.array([trial.x for trial in trials]))
        if space.names is None:
            return points
        return {name: _build_column([point.get(name, np.nan) for point in points]) for name in space.names}


def _build_column(values: list[object]) -> Column:
    """Keep the type of each value, since the options of a `Choice` can mix types."""
    if not all(isinstance(value, numbers.Real | str) for value in values):
        return values
    return np.array(values, dtype=object if len(set(map(type, values))) > 1 else None)


def _split_output(output: Any, row_count: int) -> list[object]:
    """Return the output for each point. A tuple holds the values, then gradients or constraints."""
    has_parts = isinstance(output, tuple) and len(output) > 1 and all(np.ndim(part) for part in output)
    parts = [np.atleast_1d(part) for part in (output if has_parts else [output])]
    if any(len(part) != row_count for part in parts):
        raise TypeError(
            "with vectorized=True, fun gets a point per row and must return a value for each, but for "
            f"{row_count} points it returned {reprlib.repr(output)}, of shape {parts[0].shape}"
        )
    if has_parts:
        return list(zip(*parts, strict=True))
    return parts[0].tolist() if type(parts[0]) is np.ndarray and parts[0].ndim == 1 else list(parts[0])
