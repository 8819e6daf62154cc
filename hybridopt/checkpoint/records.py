"""The JSON form of an evaluation, and of a call of `Optimizer.ask`, in a checkpoint."""

import base64
import json
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.evaluation import Evaluation
from hybridopt.core.learning_curve import LearningCurve
from hybridopt.core.objective_set import MAX_OBJECTIVE_COUNT, MIN_OBJECTIVE_COUNT

MAX_ARRAY_SIZE = 3 * 10**6  # a larger one would exceed the line size, and is evaluated again where needed

#: The factor between the values that `fun` returned and the minimized ones; an array for several objectives.
type Sign = float | FloatArray


class AskRecord(NamedTuple):
    pending_count: int  # after the call
    is_prepared: bool  # whether `done` had made the search plan its next point for the previous count


class LogRecord(NamedTuple):
    x: FloatArray
    evaluation: Evaluation
    phase: str
    is_grouped: bool  # whether no trial was dispatched since the previous record
    budget: int | None = None  # of the run that made it, if the file says so
    #: The position of its line in the file, if its residuals were left there to bound the memory.
    file_offset: int | None = None
    asked_x: FloatArray | None = None  # the point that `ask` returned, if x is a rounding of it
    asks: tuple[AskRecord, ...] = ()  # since the previous record

    @property
    def timeout(self) -> float | None:
        """The time limit that made this evaluation fail."""
        timeout = self.evaluation.failure.get("timeout") if self.evaluation.failure else None
        return timeout if isinstance(timeout, int | float) else None


def format_record(record: LogRecord, sign: Sign, extra_fields: dict[str, object]) -> str:
    """`sign` restores the values that `fun` returned. "phase" is last, so that it marks a complete line."""
    value, constraints, gradient, failure, residuals, jacobian, objectives, curve = record.evaluation
    fields: dict[str, object] = {"x": record.x.tolist()}
    if record.asked_x is not None:
        fields["asked"] = record.asked_x.tolist()
    if objectives is not None:
        fields["fun"] = list(map(_encode_number, (sign * objectives).tolist()))
    else:
        fields["fun"] = _encode_number(sign * value if isinstance(sign, float) else value)
    if constraints is not None:
        fields["constraints"] = list(map(_encode_number, constraints.tolist()))
    if gradient is not None:
        fields["gradient"] = list(map(_encode_number, (sign * gradient).tolist()))
    if failure is not None:
        fields["failure"] = failure
    if curve is not None:
        fields |= {"steps": curve.step_count, "rung_values": list(map(_encode_number, curve.rung_values))}
        fields |= {"pruned": True} if curve.is_pruned else {}
    for name, array in (("residuals", residuals), ("jacobian", jacobian)):
        if array is not None and array.size <= MAX_ARRAY_SIZE:
            fields[name] = base64.b64encode(array.astype("<f8").tobytes()).decode()
    if record.is_grouped:
        fields["together"] = True
    return json.dumps(fields | extra_fields | {"phase": record.phase})


def parse_record(entry: Any, sign: Sign, variable_count: int, previous_budget: int | None) -> LogRecord:
    """Raises KeyError, TypeError, ValueError or OverflowError if the entry is no evaluation."""
    x, constraints, gradient = np.array(entry["x"], dtype=float), None, None
    if x.shape != (variable_count,):
        raise ValueError(f"x must list {variable_count} numbers")
    if "constraints" in entry:
        constraints = np.array([float(value) for value in entry["constraints"]])
    if "gradient" in entry:
        gradient = sign * np.array(entry["gradient"], dtype=float).reshape(variable_count)
    if not isinstance(failure := entry.get("failure"), dict | None):
        raise ValueError("failure must be an object")
    budget = entry.get("budget", previous_budget)
    if budget is not None and not (isinstance(budget, int) and 1 <= budget < 2**63):
        raise ValueError("budget must be a positive integer")
    residuals = _decode_array(entry["residuals"]) if "residuals" in entry else None
    jacobian = None
    if residuals is not None and "jacobian" in entry:
        jacobian = _decode_array(entry["jacobian"]).reshape(residuals.size, variable_count)
    value, objectives = _decode_values(entry["fun"], sign)
    curve = _decode_curve(entry, value) if "steps" in entry else None
    evaluation = Evaluation(value, constraints, gradient, failure, residuals, jacobian, objectives, curve)
    asked_x = np.array(entry["asked"], dtype=float) if "asked" in entry else None
    return LogRecord(
        x, evaluation, sys.intern(entry["phase"]), entry.get("together") is True, budget, None, asked_x
    )


def format_ask(ask: AskRecord) -> str:
    return json.dumps({"pending": ask.pending_count} | ({"prepared": True} if ask.is_prepared else {}))


def parse_ask(entry: Any) -> AskRecord | None:
    """Return None if the entry is no valid call of `ask`."""
    count = entry.get("pending") if isinstance(entry, dict) and "x" not in entry else None
    return AskRecord(count, entry.get("prepared") is True) if isinstance(count, int) and count > 0 else None


def _decode_values(field: Any, sign: Sign) -> tuple[float, FloatArray | None]:
    """Return the value, and the objective values of a multi-objective problem."""
    if isinstance(sign, float):
        return sign * float(field), None
    if not isinstance(field, list) and not math.isfinite(float(field)):
        return math.nan, None
    if not (isinstance(field, list) and MIN_OBJECTIVE_COUNT <= len(field) <= MAX_OBJECTIVE_COUNT):
        raise ValueError(f"fun must list {MIN_OBJECTIVE_COUNT} to {MAX_OBJECTIVE_COUNT} objective values")
    objectives = sign * np.array([float(value) for value in field])
    return float(objectives[0]) if np.isfinite(objectives).all() else math.nan, objectives


def _decode_curve(entry: Any, value: float) -> LearningCurve:
    step_count, rung_values = entry["steps"], entry["rung_values"]
    if not (isinstance(step_count, int) and 0 <= step_count < 2**63):
        raise ValueError("steps must be a non-negative integer")
    if not (isinstance(rung_values, list) and len(rung_values) == step_count.bit_length()):
        raise ValueError(f"rung_values must list {step_count.bit_length()} numbers")
    if (is_pruned := entry.get("pruned") is True) and not math.isnan(value):
        raise ValueError('fun must be "nan" for a pruned trial')
    return LearningCurve(tuple(map(float, rung_values)), step_count, is_pruned)


def _decode_array(text: str) -> FloatArray:
    if not (array := np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(float)).size:
        raise ValueError("an array is empty")
    return array


def _encode_number(number: float) -> float | str:
    """JSON has no NaN or infinity, so they become strings."""
    return float(number) if math.isfinite(number) else str(number)
