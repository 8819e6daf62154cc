"""The conditions under which the parameters of a search space are active."""

import graphlib
import math
import numbers
import reprlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.parameters import Choice, Parameter, find_option_index

MAX_CONDITION_VALUE_COUNT = 100_000
MAX_COUNTING_STATE_COUNT = 10_000  # above it, `point_count` is an upper bound

#: The coordinates that each parent must have, by the parent's variable index.
type Condition = dict[int, frozenset[int]]


class ConditionGraph:
    """A variable is active if each of its parents is active and has one of the required coordinates.

    In a canonical point, every inactive variable has its `placeholders` entry, the center of its range. So
    points that differ only in inactive variables have the same canonical point.
    """

    def __init__(
        self,
        names: Sequence[str],
        parameters: Sequence[Parameter],
        low: FloatArray,
        high: FloatArray,
        is_integer: BoolArray,
        value_counts: FloatArray,
    ) -> None:
        self._names, self._parameters = names, parameters
        self._low, self._high, self._is_integer = low, high, is_integer
        self._value_counts = value_counts
        self._index_by_name = {name: index for index, name in enumerate(names)}
        conditions = {i: self._parse_condition(i) for i, p in enumerate(parameters) if p.active_if}
        #: By the index of each conditional variable. Parents precede their children.
        self.conditions = {i: conditions[i] for i in self._sort_variables(conditions) if i in conditions}
        self._validate_satisfiability()
        self._edges = [
            (index, parent, np.array(sorted(required), dtype=float))
            for index, condition in self.conditions.items()
            for parent, required in condition.items()
        ]
        self.placeholders = self._compute_placeholders()

    def find_active(self, x: FloatArray) -> BoolArray:
        """Return the mask of the active variables of a point, or of rows of points."""
        if x.size != x.shape[-1]:
            is_active_by_row = np.ones(x.shape, dtype=bool)
            for index, parent, values in self._edges:
                has_value = values.take(values.searchsorted(x[:, parent]), mode="clip") == x[:, parent]
                is_active_by_row[:, index] &= has_value & is_active_by_row[:, parent]
            return is_active_by_row
        # For one point, Python's operations are ten times faster than NumPy's.
        coordinates, is_active = x.ravel().tolist(), [True] * x.size
        for index, condition in self.conditions.items():
            for parent, required in condition.items():
                if not (is_active[parent] and coordinates[parent] in required):
                    is_active[index] = False
        return np.array(is_active).reshape(x.shape)

    def canonicalize_points(self, x: FloatArray) -> FloatArray:
        return np.where(self.find_active(x), x, self.placeholders)

    def iterate_points(self, template: FloatArray) -> Iterator[FloatArray]:
        """Yield each configuration of the integer variables once. The others are taken from `template`."""
        is_enumerated = self._is_integer & np.isfinite(self._high - self._low)
        indices = np.array([index for index in self._order if is_enumerated[index]], dtype=np.int64)
        x = np.where(is_enumerated, self._low, template)
        while True:
            yield self.canonicalize_points(x)
            positions = np.flatnonzero((self.find_active(x) & (x < self._high))[indices])
            if not positions.size:
                return
            x[indices[positions[-1]]] += 1
            later_indices = indices[positions[-1] + 1 :]
            x[later_indices] = self._low[later_indices]

    @cached_property
    def point_count(self) -> float:
        """The number of canonical points. Every variable must be an integer or fixed."""
        sizes = self._value_counts.tolist()
        counts = {frozenset[int](): 1.0}  # of partial points, by the later variables that they deactivate
        for index in self._order:
            children = frozenset(self._children[index])
            required = {child: self.conditions[child][index] for child in children}
            values = frozenset[int]().union(*required.values())
            outcomes = Counter(frozenset(c for c in children if v not in required[c]) for v in values)
            outcomes[children] += sizes[index] - len(values)
            next_counts: defaultdict[frozenset[int], float] = defaultdict(float)
            for inactive, count in counts.items():
                for deactivated, factor in [(children, 1)] if index in inactive else (+outcomes).items():
                    next_counts[inactive - {index} | deactivated] += count * factor
            if len(counts := next_counts) > MAX_COUNTING_STATE_COUNT:
                return math.prod(sizes)
        return sum(counts.values())

    @cached_property
    def _children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self._names]
        for index, condition in self.conditions.items():
            for parent in condition:
                children[parent].append(index)
        return children

    @cached_property
    def _order(self) -> list[int]:
        """All variables, parents first and depth first, which keeps the states of `point_count` few."""
        stack = [index for index in range(len(self._names)) if index not in self.conditions]
        order, unvisited_counts = [], {index: len(condition) for index, condition in self.conditions.items()}
        while stack:
            order.append(stack.pop())
            for child in self._children[order[-1]]:
                unvisited_counts[child] -= 1
                stack += [] if unvisited_counts[child] else [child]
        return order

    def _parse_condition(self, index: int) -> Condition:
        label, condition = f"bounds[{self._names[index]!r}]", {}
        for name, values in (self._parameters[index].active_if or {}).items():
            if (parent := self._index_by_name.get(name)) is None:
                raise ValueError(
                    f"active_if of {label} names {name!r}, which is not among the parameters "
                    f"{reprlib.repr(list(self._names))}"
                )
            if not self._is_integer[parent]:
                raise ValueError(f"active_if of {label} names {name!r}, which must be a Choice or an Integer")
            parameter, prefix = self._parameters[parent], f"active_if[{name!r}] of {label}"
            if isinstance(parameter, Choice):
                condition[parent] = find_option_indices(parameter.options, values, prefix)
            else:
                condition[parent] = _parse_integers(self._low[parent], self._high[parent], values, prefix)
        return condition

    def _sort_variables(self, conditions: Mapping[int, Condition]) -> list[int]:
        try:
            return list(graphlib.TopologicalSorter(conditions).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(repr(self._names[index]) for index in reversed(error.args[1]))
            raise ValueError(f"active_if has a cycle: {cycle}") from None

    def _validate_satisfiability(self) -> None:
        implied: dict[int, Condition] = {}  # each variable's condition, with those of its ancestors
        for index, condition in self.conditions.items():
            implied[index] = combined = dict(condition)
            for parent in condition:
                for ancestor, required in implied.get(parent, {}).items():
                    combined[ancestor] = combined[ancestor] & required if ancestor in combined else required
                    if not combined[ancestor]:
                        raise ValueError(
                            f"bounds[{self._names[index]!r}] can never be active: its active_if and those of "
                            f"its parents require different values of {self._names[ancestor]!r}"
                        )

    @np.errstate(all="ignore")
    def _compute_placeholders(self) -> FloatArray:
        """A checkpoint stores them, so only correctly rounded operations are used."""
        low, high = self._low, self._high
        is_logarithmic = np.array([getattr(parameter, "log", False) for parameter in self._parameters])
        centers = np.where(is_logarithmic, np.sqrt(low) * np.sqrt(high), low / 2 + high / 2)
        centers = np.where(np.isfinite(centers), centers, 0.0)
        return np.clip(np.where(self._is_integer, np.floor(centers), centers), low, high) + 0.0


def find_option_indices(options: Sequence[object], values: object, label: str) -> frozenset[int]:
    """Return the indices of the options that an entry of `active_if` lists. Errors name `label`."""
    if not isinstance(values, list | range) and (index := find_option_index(options, values)) is not None:
        return frozenset([index])  # one option, which may be a tuple
    expected = f"among the options {reprlib.repr(list(options))}"
    return _convert_values(values, lambda value: find_option_index(options, value), label, expected)


def _parse_integers(low: float, high: float, values: object, label: str) -> frozenset[int]:
    if isinstance(values, tuple) and len(values) == 2:
        raise ValueError(
            f"{label} is {values!r}, which is ambiguous. Write {list(values)} for two values, or a range."
        )

    def convert_integer(value: object) -> int | None:
        is_valid = isinstance(value, numbers.Real) and low <= float(value) <= high and value % 1 == 0
        return math.floor(value) if is_valid else None  # type: ignore[call-overload]

    return _convert_values(values, convert_integer, label, f"an integer from {low:.0f} to {high:.0f}")


def _convert_values(
    values: object, convert_value: Callable[[object], int | None], label: str, expected: str
) -> frozenset[int]:
    is_collection = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    entries = list(islice(values, MAX_CONDITION_VALUE_COUNT + 1)) if is_collection else [values]  # type: ignore[call-overload]
    if not 1 <= len(entries) <= MAX_CONDITION_VALUE_COUNT:
        raise ValueError(
            f"{label} is {reprlib.repr(values)}, but must list 1 to {MAX_CONDITION_VALUE_COUNT:,} values"
        )
    coordinates = set()
    for entry in entries:
        if (coordinate := convert_value(entry)) is None:
            raise ValueError(f"{label} lists {entry!r}, which is not {expected}")
        coordinates.add(coordinate)
    return frozenset(coordinates)
