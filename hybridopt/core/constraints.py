"""SciPy's constraint types, evaluated as one vector of entries that are satisfied where they are <= 0."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint
from scipy.sparse import issparse

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.search_space import SearchSpace

RELATIVE_STEP = 1e-8  # of the differences of a constraint that has no `jac`
JACOBIAN_CACHE_SIZE = 100_000  # matrix entries

type ConstraintLike = LinearConstraint | NonlinearConstraint | Bounds | Mapping[str, Any] | bool
type ConstraintsLike = ConstraintLike | Iterable[ConstraintLike] | None


class Constraint(NamedTuple):
    """low <= values <= high. With neither `matrix` nor `fun`, the objective itself returns the values."""

    label: str
    low: FloatArray
    high: FloatArray
    matrix: FloatArray | None = None
    fun: Callable[..., Any] | None = None
    jac: Callable[..., Any] | None = None
    args: tuple[Any, ...] = ()


@dataclass(frozen=True)
class ConstraintLayout:
    """Each finite limit is one entry, sign * (values[value_index] - limit). An equality is two entries."""

    sizes: list[int]  # the number of values of each constraint
    value_index: IntArray
    sign: FloatArray
    limit: FloatArray

    @np.errstate(over="ignore")
    def compute_entries(self, values: FloatArray) -> FloatArray:
        return self.sign * (values[self.value_index] - self.limit)

    def split_values(self, values: FloatArray) -> list[FloatArray]:
        """Return one array per constraint."""
        return np.split(values, np.cumsum(self.sizes)[:-1])

    def gather_entries(self, by_entry: FloatArray) -> list[FloatArray]:
        """Rearrange rows by entry into rows by value, per constraint. A value without a limit gets NaN."""
        values = np.full((sum(self.sizes), *by_entry.shape[1:]), np.nan)
        values[self.value_index] = by_entry
        return self.split_values(values)


class ConstraintSet:
    def __init__(self, constraints: ConstraintsLike, space: SearchSpace) -> None:
        self.space = space
        self.parts = [
            _parse_constraint(entry, f"constraints[{i}]", space.variable_count)
            for i, entry in enumerate(list_constraints(constraints))
        ]
        for part in self.parts:
            for index in space.condition_graph.conditions if space.condition_graph else ():
                if part.matrix is not None and part.matrix[:, index].any():
                    raise ValueError(
                        f"{part.label} is linear in {space.format_key(index)}, which has no value while it "
                        "is inactive. Give the constraint as a function of the dict."
                    )
        returned_count = sum(part.matrix is None and part.fun is None for part in self.parts)
        if returned_count > 1:
            raise ValueError("only one of the constraints can stand for the values that fun returns")
        self.is_returned_by_fun = bool(returned_count)  # true if that holds for any of the values
        self.has_finite_limit = any(np.isfinite([part.low, part.high]).any() for part in self.parts)
        self.layout: ConstraintLayout | None = None  # known after the first evaluation in this process
        self._jacobians: dict[bytes, FloatArray] = {}  # the latest, since searches return to the same points

    def evaluate_entries(self, x: FloatArray, returned: object = None) -> FloatArray | None:
        """Return the entries at x, or None if no limit is finite."""
        values = [self._evaluate_part(part, x, returned) for part in self.parts]
        sizes = [part.size for part in values]
        layout = self.layout = self.layout or self._create_layout(sizes)
        if sizes != layout.sizes:
            raise ValueError(f"the constraints gave {sizes} values, but {layout.sizes} at an earlier point")
        if not layout.value_index.size:
            return None
        return layout.compute_entries(np.concatenate(values) if len(values) > 1 else values[0])

    def evaluate_jacobian(self, x: FloatArray, entries: FloatArray, lengths: FloatArray) -> FloatArray:
        """Return the Jacobian of the entries, without a call of the objective.

        `lengths` holds the scale of each free variable, for the differences of a function without `jac`.
        """
        step_exponents = np.frexp(lengths + np.abs(x[self.space.free_indices]))[1] // 4
        if (key := x.tobytes() + step_exponents.tobytes()) not in self._jacobians:
            if self._jacobians and len(self._jacobians) * x.size * entries.size > JACOBIAN_CACHE_SIZE:
                del self._jacobians[next(iter(self._jacobians))]
            self._jacobians[key] = self._assemble_jacobian(x, entries, lengths)
        return self._jacobians[key]

    def split_violations(self, x: FloatArray, entries: FloatArray) -> list[FloatArray]:
        """Return, per constraint, the amount by which each of its values violates its limits."""
        layout = self.get_layout(x)
        violations = np.zeros(sum(layout.sizes))
        np.maximum.at(violations, layout.value_index, entries)
        return layout.split_values(violations)

    def get_layout(self, x: FloatArray) -> ConstraintLayout:
        """Evaluates the constraints at x if only worker processes have evaluated them so far."""
        if self.layout is None:
            self.evaluate_entries(x)
        assert self.layout
        return self.layout

    def _assemble_jacobian(self, x: FloatArray, entries: FloatArray, lengths: FloatArray) -> FloatArray:
        layout, blocks = self.get_layout(x), []
        with np.errstate(all="ignore"):
            values_by_part = layout.gather_entries(layout.limit + layout.sign * entries)
        for part, values in zip(self.parts, values_by_part, strict=True):
            if part.matrix is not None:
                block = part.matrix
            elif part.jac is not None:
                block = _to_dense(part.jac(self.space.to_user_point(x), *part.args))
            else:
                block = self._estimate_jacobian(part, x, values, lengths)
            if block.size != values.size * x.size:
                raise ValueError(
                    f"the jac of {part.label} returned shape {block.shape}, not {(values.size, x.size)}"
                )
            blocks.append(block.reshape(values.size, x.size))
        return layout.sign[:, None] * np.concatenate(blocks)[layout.value_index]

    def _evaluate_part(self, part: Constraint, x: FloatArray, returned: Any = None) -> FloatArray:
        if part.matrix is not None:
            return part.matrix @ x
        if part.fun is not None:
            returned = part.fun(self.space.to_user_point(x), *part.args)
        try:
            values = np.asarray(returned)
        except ValueError:  # a list that mixes numbers and arrays
            values = np.hstack(returned)
        # Booleans are refused: True would count as 1, which violates a limit of 0 or holds for every x.
        if values.dtype.kind not in "fiu":
            raise TypeError(f"{part.label} must give real numbers, but gave {reprlib.repr(returned)}")
        return values.ravel()

    def _estimate_jacobian(
        self, part: Constraint, x: FloatArray, values: FloatArray, lengths: FloatArray
    ) -> FloatArray:
        space, block = self.space, np.zeros((values.size, x.size))
        steps = np.where(space.is_discrete, 1.0, RELATIVE_STEP * (lengths + np.abs(x[space.free_indices])))
        for i, step in zip(space.free_indices, steps, strict=True):
            displaced = x.copy()
            displaced[i] = x[i] + step if x[i] + step <= space.high[i] else max(x[i] - step, space.low[i])
            displaced_values = self._evaluate_part(part, displaced)
            with np.errstate(all="ignore"):
                block[:, i] = (displaced_values - values) / (displaced[i] - x[i])
        return block

    def _create_layout(self, sizes: list[int]) -> ConstraintLayout:
        limits_by_part = []
        for part, size in zip(self.parts, sizes, strict=True):
            if part.low.size not in (1, size):
                raise ValueError(f"{part.label} gave {size} values, but has {part.low.size} limits")
            limits_by_part.append(np.broadcast_to([part.low, part.high], (2, size)))
        limits = np.concatenate(limits_by_part, axis=1)
        side, value_index = np.nonzero(np.isfinite(limits))
        return ConstraintLayout(sizes, value_index, 2.0 * side - 1, limits[side, value_index])


def list_constraints(constraints: ConstraintsLike) -> list[Any]:
    if constraints is None or constraints is False:
        return []
    is_collection = isinstance(constraints, Iterable) and not isinstance(constraints, Mapping | str)
    return list(constraints) if is_collection else [constraints]  # type: ignore[arg-type]


def _parse_constraint(entry: Any, label: str, variable_count: int) -> Constraint:
    if entry is True:
        return Constraint("the constraint part of what fun returns", *_parse_limits(-np.inf, 0.0, label))
    if isinstance(entry, Mapping):
        constraint_type = str(entry.get("type")).lower()
        if constraint_type not in ("eq", "ineq") or not callable(entry.get("fun")):
            raise ValueError(f"{label} needs a 'type' of 'eq' or 'ineq' and a callable 'fun', got {entry!r}")
        jac, args = entry.get("jac"), entry.get("args", ())
        return Constraint(
            label,
            *_parse_limits(0.0, 0.0 if constraint_type == "eq" else np.inf, label),
            fun=entry["fun"],
            jac=jac if callable(jac) else None,
            args=tuple(args) if np.iterable(args) else (args,),
        )
    if not isinstance(entry, LinearConstraint | NonlinearConstraint | Bounds):
        raise TypeError(
            f"{label} must be a LinearConstraint, a NonlinearConstraint, a dict with 'type' and 'fun', "
            f"or True if fun returns (value, constraints); got {reprlib.repr(entry)}"
        )
    if np.any(entry.keep_feasible):
        raise ValueError(
            f"{label} has keep_feasible=True, but the search evaluates points that violate constraints. "
            "Only bounds always hold. Remove it, and let fun return NaN where it cannot be computed."
        )
    low, high = _parse_limits(entry.lb, entry.ub, label)
    if isinstance(entry, NonlinearConstraint):
        if entry.fun is not None and not callable(entry.fun):
            raise TypeError(f"the fun of {label} must be callable, got {reprlib.repr(entry.fun)}")
        return Constraint(label, low, high, fun=entry.fun, jac=entry.jac if callable(entry.jac) else None)
    matrix = np.eye(variable_count) if isinstance(entry, Bounds) else _to_dense(entry.A)
    if matrix.shape[1] != variable_count or not np.isfinite(matrix).all():
        raise ValueError(
            f"the matrix of {label} must be finite, with a column for each of {variable_count} variables, "
            f"but is {reprlib.repr(matrix)}, of shape {matrix.shape}"
        )
    return Constraint(label, low, high, matrix)


def _parse_limits(low: ArrayLike, high: ArrayLike, label: str) -> tuple[FloatArray, FloatArray]:
    try:
        lows, highs = np.array(np.broadcast_arrays(np.ravel(low), np.ravel(high)), dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"the limits of {label} must be numbers of one shape: {low!r}, {high!r}") from None
    if not ((lows <= highs) & (lows < np.inf) & (highs > -np.inf)).all():
        raise ValueError(f"no finite value satisfies the limits of {label}: lb={low!r}, ub={high!r}")
    return lows, highs


def _to_dense(matrix: Any) -> FloatArray:
    return np.atleast_2d(np.asarray(matrix.toarray() if issparse(matrix) else matrix, dtype=float))
