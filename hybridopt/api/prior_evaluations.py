"""The parsing of `evaluated=`."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.evaluation import FAILED_EVALUATION, Evaluation
from hybridopt.core.history import History, get_column_name
from hybridopt.core.learning_curve import LearningCurve, SteppedOutput
from hybridopt.core.objective_set import MIN_OBJECTIVE_COUNT
from hybridopt.core.output_parser import ExceptionTypes, OutputParser, parse_value
from hybridopt.core.problem import Problem
from hybridopt.core.replicates import CONFIRM_PHASE, GIVEN_PHASE
from hybridopt.core.result import Result
from hybridopt.core.search_space import SearchSpace

#: A pair (points, values), a `Result`, its `History`, or the DataFrame of that.
type EvaluatedLike = tuple[Any, Any] | Result | History | Any


def parse_prior_evaluations(
    evaluated: EvaluatedLike | None, parser: OutputParser, catch: ExceptionTypes = ()
) -> list[tuple[FloatArray, Evaluation, str]]:
    """Return the point, the evaluation and the phase of each row."""
    if evaluated is None:
        return []
    space = parser.problem.space
    evaluated = evaluated.get("history") if isinstance(evaluated, dict) else evaluated
    points, outputs, constraint_rows = _split_columns(evaluated, parser.problem)
    if constraint_rows is not None and parser.constraints.is_returned_by_fun:
        _validate_constraint_limits(evaluated, parser.problem.constraint_limits)
    if len(points) != len(outputs):
        raise ValueError(f"evaluated has {len(points)} points but {len(outputs)} values")
    evaluations, confirmation_rows = [], _find_confirmation_rows(evaluated, space)
    for i, (point, output) in enumerate(zip(points, outputs, strict=True)):
        x = space.parse_user_point(point, f"evaluated[0][{i}]", allow_rounding=True)
        entries = None if constraint_rows is None else constraint_rows[i]
        phase = CONFIRM_PHASE if i in confirmation_rows else GIVEN_PHASE
        evaluations.append((x, _parse_prior_output(parser, x, output, entries, catch), phase))
    return evaluations


def iterate_points(points: Any, space: SearchSpace) -> Iterable[Any]:
    """Return the rows of a DataFrame, whose iteration would give its columns, and anything else unchanged."""
    if not hasattr(points, "columns"):
        return points
    if space.names:
        return points.filter(space.names).to_dict("records")
    names = space.list_variable_names()
    return (points[names] if set(names) <= set(points.columns) else points).to_numpy()


def iterate_rows(values: Any) -> Iterable[Any]:
    """Return the rows of a DataFrame as arrays, and anything else unchanged."""
    if isinstance(values, Mapping | Set):
        raise TypeError(f"values must be a sequence in the order of the points, got {reprlib.repr(values)}")
    return values.to_numpy() if hasattr(values, "columns") else values


def _find_confirmation_rows(evaluated: Any, space: SearchSpace) -> set[int]:
    """These rows of a history show that f is noisy, and are its only unbiased estimates."""
    phases = evaluated.phase if isinstance(evaluated, History) else []
    if hasattr(evaluated, "columns"):
        phases = evaluated.get(get_column_name("phase", space.list_variable_names()), [])
    return {row for row, phase in enumerate(phases) if str(phase) == CONFIRM_PHASE}


def _validate_constraint_limits(evaluated: Any, limits: str) -> None:
    """A history holds the distances from the limits of its own run. A CSV file does not state those."""
    attributes = vars(evaluated) if isinstance(evaluated, History) else getattr(evaluated, "attrs", {})
    if (stored_limits := attributes.get("constraint_limits") or limits) != limits:
        raise ValueError(
            f"evaluated has the constraint limits {stored_limits}, but this run has {limits}. "
            "Pass (points, values), with each value as the (value, constraints) that fun returned."
        )


def _split_columns(evaluated: Any, problem: Problem) -> tuple[list[Any], list[Any], FloatArray | None]:
    """Return the points, the outputs of `fun`, and the stored constraint entries if there are any."""
    if isinstance(evaluated, History):
        if np.isfinite(evaluated.fun).any() and (evaluated.fun.ndim > 1) != bool(problem.objectives):
            counts = ("one objective", "several") if problem.objectives else ("several objectives", "one")
            raise ValueError(f"evaluated has {counts[0]}, but this run has {counts[1]}")
        outputs = _attach_curves(evaluated.fun.tolist(), evaluated.curves)
        return list(evaluated.x), outputs, evaluated.constraints
    if hasattr(evaluated, "columns"):
        return _split_dataframe(evaluated, problem)
    try:
        points, outputs = evaluated
        return list(iterate_points(points, problem.space)), list(iterate_rows(outputs)), None
    except TypeError, ValueError:
        raise ValueError("evaluated must be a pair (points, values), a History or its DataFrame") from None


def _split_dataframe(table: Any, problem: Problem) -> tuple[list[Any], list[Any], FloatArray | None]:
    space = problem.space
    names = space.list_variable_names()
    value_names = [get_column_name("fun", names)]
    if problem.objectives:
        value_names = _list_numbered_columns(table, "fun", names, MIN_OBJECTIVE_COUNT)
    if missing_names := [name for name in [*names, *value_names] if name not in table.columns]:
        raise ValueError(f"the DataFrame in evaluated lacks the columns {missing_names}")
    constraint_names = _list_numbered_columns(table, "constraint", names)
    constraint_rows = table[constraint_names].to_numpy(dtype=float) if constraint_names else None
    outputs = table[value_names if problem.objectives else value_names[0]].to_numpy().tolist()
    outputs = _attach_curves(outputs, _read_curves(table, names))
    return list(iterate_points(table[names], space)), outputs, constraint_rows


def _read_curves(table: Any, parameter_names: list[str]) -> dict[int, LearningCurve]:
    def read_column(name: str) -> list[float] | None:
        name = get_column_name(name, parameter_names)
        return table[name].to_numpy(dtype=float).tolist() if name in table.columns else None

    columns: list[list[float]] = []
    while column := read_column(f"step{2 ** len(columns)}"):
        columns.append(column)
    if not (columns and (step_counts := read_column("steps")) and (flags := read_column("pruned"))):
        return {}
    return {
        row: LearningCurve(
            tuple(c[row] for c in columns[: int(count).bit_length()]), int(count), flags[row] == 1
        )
        for row, count in enumerate(step_counts)
        if 1 <= count < math.inf
    }


def _attach_curves(outputs: list[Any], curves: dict[int, LearningCurve]) -> list[Any]:
    return [SteppedOutput(output, curves[i]) if i in curves else output for i, output in enumerate(outputs)]


def _list_numbered_columns(
    table: Any, prefix: str, parameter_names: list[str], min_count: int = 0
) -> list[str]:
    """Return the names `prefix`0, `prefix`1... as far as the table has them, and at least `min_count`."""
    names: list[str] = []
    while (name := get_column_name(f"{prefix}{len(names)}", parameter_names)) in table.columns or len(
        names
    ) < min_count:
        names.append(name)
    return names


def _parse_prior_output(
    parser: OutputParser, x: FloatArray, output: Any, entries: FloatArray | None, catch: ExceptionTypes
) -> Evaluation:
    """An earlier output may be the value alone. Constraint functions are evaluated again."""
    problem, constraints = parser.problem, parser.constraints
    if isinstance(output, SteppedOutput):
        parser.validate_stepped_problem()
        if not output.curve.is_pruned:
            return _parse_prior_output(parser, x, output.output, entries, catch)._replace(curve=output.curve)
        evaluation = parser.parse_output(x, output, catch)
        has_stored_entries = constraints.is_returned_by_fun and entries is not None
        return evaluation._replace(constraints=entries) if has_stored_entries else evaluation
    if problem.objectives and constraints.is_returned_by_fun and not _has_nested_part(output):
        evaluation = parser.parse_objective_values(output)
        if math.isnan(evaluation.value):
            return evaluation
        return evaluation._replace(constraints=_require_entries(entries, output))
    if problem.objectives or (isinstance(output, tuple | list) and len(output) > 1):
        return parser.parse_output(x, output, catch)
    if problem.loss and np.ndim(output):
        return parser.parse_output(x, output, catch)
    value = parse_value(output)
    if problem.loss and not constraints.is_returned_by_fun:  # a history holds the loss, without residuals
        try:
            return Evaluation(value, constraints.evaluate_entries(x) if constraints.parts else None)
        except catch:
            return FAILED_EVALUATION
    if not constraints.is_returned_by_fun or not problem.sign * value < math.inf:
        has_gradient_part = problem.gradient_source == "fun" and not constraints.is_returned_by_fun
        return parser.parse_output(x, (value, np.full(x.size, np.nan)) if has_gradient_part else value, catch)
    return Evaluation(problem.sign * value, _require_entries(entries, output))


def _has_nested_part(output: Any) -> bool:
    """Return whether this is (objectives, constraints), rather than the objective values alone."""
    return isinstance(output, tuple | list) and bool(output) and np.ndim(output[0]) > 0


def _require_entries(entries: FloatArray | None, output: Any) -> FloatArray:
    if entries is None:
        raise ValueError(
            "fun returns constraint values, so evaluated needs them too: pass result.history, "
            f"its DataFrame, or each value as (value, constraints); got {output!r}"
        )
    return entries
