"""The conversion of what `fun` returns into an `Evaluation`."""

import contextlib
import math
import reprlib
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from hybridopt._utils.typing import FloatArray
from hybridopt.core.constraints import ConstraintSet, ConstraintsLike
from hybridopt.core.evaluation import FAILED_EVALUATION, Evaluation, Failure
from hybridopt.core.learning_curve import SteppedOutput
from hybridopt.core.loss import ResidualLoss
from hybridopt.core.objective_set import MaximizeLike, ObjectiveSet, list_objective_values
from hybridopt.core.problem import Problem
from hybridopt.core.search_space import SearchSpace

type ExceptionTypes = tuple[type[BaseException], ...]


class OutputParser:
    """Parses a value, or a tuple of the value, the gradient and the constraint values.

    With a `loss`, residuals and their Jacobian take the place of the value and the gradient.
    With `objectives`, a sequence of values takes the place of the value.
    """

    def __init__(
        self,
        space: SearchSpace,
        maximize: MaximizeLike = False,
        constraints: ConstraintsLike = (),
        gradient_source: Literal["jac", "fun"] | None = None,
        loss: ResidualLoss | None = None,
        objectives: ObjectiveSet | None = None,
    ) -> None:
        if np.size(maximize) > 1:
            raise ValueError(
                f"maximize is {maximize!r}, but there is one objective. For several, use "
                "minimize_multiobjective or Optimizer(multiobjective=True)."
            )
        if isinstance(maximize, str):
            raise ValueError(f"maximize must be True or False, got {maximize!r}")
        if loss and maximize:
            raise ValueError("maximize=True does not apply to residuals")
        self.constraints = ConstraintSet(constraints, space)
        limits = ", ".join(f"{part.low.tolist()} to {part.high.tolist()}" for part in self.constraints.parts)
        self.problem = Problem(
            space,
            bool(maximize),
            self.constraints.has_finite_limit,
            gradient_source,
            loss,
            objectives,
            limits,
        )
        self._sign = self.problem.sign
        self._has_gradient_part = gradient_source == "fun"
        self._part_names = ["residuals", "jacobian"] if loss else ["value", "gradient"]
        if objectives:
            self._part_names, self._objective_signs = ["objectives"], objectives.signs
        self._part_names = self._part_names[: 1 + self._has_gradient_part]
        self._part_names += ["constraints"] * self.constraints.is_returned_by_fun
        self._is_scalar_only = len(self._part_names) == 1 and not (
            self.constraints.parts or loss or objectives
        )

    def parse_output(self, x: FloatArray, output: Any, catch: ExceptionTypes = ()) -> Evaluation:
        """Return the evaluation at x. This calls the constraints; an exception in `catch` fails the point."""
        if self._is_scalar_only and isinstance(output, float):
            return Evaluation(self._sign * float(output))
        if isinstance(output, Failure):
            return Evaluation(math.nan, failure=output.details)
        if type(output) is SteppedOutput:
            return self._parse_stepped_output(x, output, catch)
        if self._is_scalar_only:
            return Evaluation(self._sign * parse_value(output))
        part_count = len(self._part_names)
        if part_count == 1:
            output = (output,)
        elif isinstance(output, float) and not self._sign * output < math.inf:
            return FAILED_EVALUATION  # a failed simulation need not return the other parts
        elif not isinstance(output, tuple | list) or len(output) != part_count:
            raise TypeError(
                f"fun must return ({', '.join(self._part_names)}), but gave {reprlib.repr(output)}"
            )
        if self.problem.objectives:
            return self._parse_objective_output(x, output, catch)
        gradient = residuals = jacobian = None
        if loss := self.problem.loss:
            residuals = parse_residuals(output[0])
            with np.errstate(all="ignore"):
                value = loss.compute_value(residuals) if np.isfinite(residuals).all() else math.nan
        else:
            value = self._sign * parse_value(output[0])
        if (part_count > 1 or loss) and not value < math.inf:
            return FAILED_EVALUATION
        if self._has_gradient_part and loss and residuals is not None:
            jacobian = self.parse_jacobian(output[1], residuals.size)
            gradient = loss.compute_gradient(residuals, jacobian)
        elif self._has_gradient_part:
            gradient = self.parse_gradient(output[1])
        try:
            entries = self.constraints.evaluate_entries(x, output[-1]) if self.constraints.parts else None
        except catch:
            return FAILED_EVALUATION
        return Evaluation(value, entries, gradient, None, residuals, jacobian)

    def _parse_stepped_output(
        self, x: FloatArray, stepped: SteppedOutput, catch: ExceptionTypes
    ) -> Evaluation:
        self.validate_stepped_problem()
        output, curve = stepped.output, stepped.curve
        if not curve.is_pruned:
            return self.parse_output(x, output, catch)._replace(curve=curve)
        entries = None
        has_parts = isinstance(output, tuple | list) and len(output) == len(self._part_names)
        if self.constraints.parts and (has_parts or not self.constraints.is_returned_by_fun):
            with contextlib.suppress(*catch):
                entries = self.constraints.evaluate_entries(x, output[-1] if has_parts else None)  # type: ignore[index]
        return Evaluation(math.nan, entries, curve=curve)

    def validate_stepped_problem(self) -> None:
        if self.problem.loss or self.problem.objectives:
            kind = "residuals" if self.problem.loss else "several objectives"
            raise TypeError(
                f"intermediate values require a single objective, but the problem has {kind}. "
                "fun must return them as a list or an array, not as a generator."
            )

    def parse_objective_values(self, output: Any) -> Evaluation:
        """Return the evaluation of a multi-objective problem, without its constraints."""
        assert self.problem.objectives
        values = [parse_value(entry, " per objective") for entry in list_objective_values(output)]
        if values and not any(map(math.isfinite, values)):
            return FAILED_EVALUATION  # a single NaN is enough
        self.problem.objectives.validate_count(len(values))
        objectives = self._objective_signs * values
        value = float(objectives[0]) if all(map(math.isfinite, values)) else math.nan
        return Evaluation(value, objectives=objectives)

    def _parse_objective_output(self, x: FloatArray, parts: Any, catch: ExceptionTypes) -> Evaluation:
        evaluation = self.parse_objective_values(parts[0])
        if not self.constraints.parts or math.isnan(evaluation.value):
            return evaluation
        try:
            return evaluation._replace(constraints=self.constraints.evaluate_entries(x, parts[-1]))
        except catch:
            return FAILED_EVALUATION

    def parse_jacobian(self, output: Any, residual_count: int) -> FloatArray:
        """Return the residuals' derivatives as a matrix with a column per variable."""
        space, shape = self.problem.space, (residual_count, self.problem.space.variable_count)
        try:
            matrix = output.toarray() if issparse(output) else output
            if _is_keyed_by_name(output, space):
                matrix = np.column_stack(
                    list(map(np.ravel, _list_by_name(output, space, np.zeros(shape[0]))))
                )
            matrix = np.array(matrix, dtype=float)
            if matrix.ndim < 2 and 1 in shape:
                matrix = matrix.reshape(shape)
            if matrix.shape == shape:
                return matrix
            description = f"the shape {matrix.shape}"
        except TypeError, ValueError, KeyError:
            description = reprlib.repr(output)
        raise ValueError(
            f"the Jacobian must have the shape {shape}, a row per residual and a column per variable; "
            f"got {description}"
        )

    def parse_gradient(self, output: Any) -> FloatArray:
        space = self.problem.space
        try:
            entries = _list_by_name(output, space, 0.0) if _is_keyed_by_name(output, space) else output
            return self._sign * np.asarray(entries, dtype=float).reshape(space.variable_count)
        except TypeError, ValueError, KeyError:
            raise TypeError(
                f"the gradient must have a number for each of {space.variable_count} variables, "
                f"got {reprlib.repr(output)}"
            ) from None


def _is_keyed_by_name(derivatives: Any, space: SearchSpace) -> bool:
    """A Series or a DataFrame with the default labels is read by position."""
    if not (space.names and hasattr(derivatives, "keys")) or issparse(derivatives):
        return False
    return isinstance(derivatives, Mapping) or set(derivatives.keys()) <= set(space.names)


def _list_by_name(derivatives: Mapping[str, Any], space: SearchSpace, zero: object) -> list[Any]:
    """Return the derivatives in the order of the variables. That by a conditional one may be absent."""
    return [
        derivatives.get(name, zero) if parameter.active_if else derivatives[name]
        for name, parameter in zip(space.names or (), space.parameters, strict=True)
    ]


def parse_residuals(output: Any) -> FloatArray:
    """Return a flattened copy of an array of real numbers, without its masked entries."""
    try:
        array = output.compressed() if isinstance(output, np.ma.MaskedArray) else np.asarray(output)
        if array.size and array.dtype.kind in "fiuO" and not (array.dtype == object and None in array):
            return array.astype(float, order="C").ravel()
    except TypeError, ValueError:
        pass
    raise TypeError(
        f"fun must return an array of real residuals, but returned {reprlib.repr(output)} "
        f"({type(output).__name__})"
    )


def parse_intermediate_value(output: Any) -> float:
    """A step may give the value alone, or the tuple that `fun` would return."""
    return parse_value(output[0] if isinstance(output, tuple | list) and output else output, " per step")


def parse_value(output: Any, qualifier: str = "") -> float:
    """Return a real number, or any container of exactly one, as a float."""
    if isinstance(output, float):
        return float(output)
    if output is np.ma.masked:
        return math.nan
    try:
        value = output
        if isinstance(output, list | tuple | np.ndarray | np.generic) or hasattr(output, "to_numpy"):
            value = np.asarray(output).item()
        if not isinstance(value, str | bytes):
            return float(value)
    except OverflowError:  # an integer beyond the range of float64
        return math.inf if value > 0 else -math.inf
    except TypeError, ValueError:
        pass
    is_vector = isinstance(output, list | tuple | np.ndarray) and not qualifier
    hint = ". For several values, use minimize_multiobjective or minimize_residuals" if is_vector else ""
    raise TypeError(
        f"fun must return one real number{qualifier}, but returned {reprlib.repr(output)} "
        f"({type(output).__name__}){hint}"
    )
