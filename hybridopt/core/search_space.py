"""The variables of a problem, and the conversion between their vector form and the user's form."""

import copy
import math
from collections.abc import Mapping
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.conditions import ConditionGraph
from hybridopt.core.parameters import (
    BoundsLike,
    Choice,
    Integer,
    Parameter,
    find_first_indices,
    find_stored_option_index,
    parse_bounds,
)

MAX_EXACT_INTEGER = 2**53  # float64 holds every integer up to this magnitude
ROUNDING_TOLERANCE = 1e-5  # a point that was stored as float32, or printed with six digits, moves by less
MAX_ROUNDING_FRACTION = 0.01  # of a variable's range; a larger difference is not taken for rounding

#: An array of coordinates, or a dict if the parameters have names.
type UserPoint = FloatArray | dict[str, Any]
type PointLike = ArrayLike | Mapping[str, Any]


class SearchSpace:
    """An immutable set of variables. A point `x` has one number per variable; a Choice is an option's index.

    A variable is free if low < high. The masks `is_discrete`, `is_categorical` and `is_logarithmic` have one
    entry per free variable. `condition_graph` is None unless a parameter has `active_if`.
    """

    def __init__(
        self, bounds: BoundsLike | None, x0: PointLike | None = None, integrality: ArrayLike | None = None
    ) -> None:
        x0_size = None if x0 is None else len(x0) if isinstance(x0, Mapping) else np.size(x0)
        self.names, self.parameters = parse_bounds(bounds, x0_size)
        self.variable_count = len(self.parameters)
        self.is_integer: BoolArray = np.array([isinstance(p, Integer | Choice) for p in self.parameters])
        if integrality is not None:
            if np.size(integrality) not in (1, self.variable_count):
                raise ValueError(
                    f"integrality has {np.size(integrality)} entries for {self.variable_count} variables"
                )
            self.is_integer |= np.ravel(integrality).astype(bool)
        limits: FloatArray = np.array([parameter.limits for parameter in self.parameters])
        low, high = limits[:, 0], limits[:, 1]
        self.low: FloatArray = np.where(self.is_integer, np.ceil(low), low)
        self.high: FloatArray = np.where(self.is_integer, np.floor(high), high)
        self._validate_integer_bounds(low, high)
        self._first_indices: dict[int, FloatArray] = {}  # of each Choice that lists an option twice
        with np.errstate(all="ignore"):
            self._value_counts = self.high - self.low + 1
        for i, parameter in enumerate(self.parameters):
            if isinstance(parameter, Choice):
                indices = find_first_indices(parameter.options)
                self._value_counts[i] = len(set(indices))
                if self._value_counts[i] < len(indices):
                    self._first_indices[i] = np.array(indices, dtype=float)
        self.condition_graph: ConditionGraph | None = None
        if self.names and any(parameter.active_if for parameter in self.parameters):
            self.condition_graph = ConditionGraph(
                self.names, self.parameters, self.low, self.high, self.is_integer, self._value_counts
            )
        self.x0 = None if x0 is None else self.parse_user_point(x0, "x0", round_integers=True)

        self._find_free_variables()
        with np.errstate(all="ignore"):
            is_unbounded = (self.low < self.high) & ~np.isfinite(self.high - self.low)
        if self.x0 is None and is_unbounded.any():
            raise ValueError(
                f"{self._describe_bounds(is_unbounded, self.low, self.high)}, whose width is not finite. "
                "Give the widest range that you consider plausible, or an x0 to search around."
            )

    @property
    def point_count(self) -> float:
        """The number of points in the space; inf if any free variable is continuous."""
        if not self.is_discrete.all():
            return math.inf
        if self.condition_graph:
            return self.condition_graph.point_count
        return math.prod(self._value_counts[self.free_indices].tolist())

    def fix_discrete_variables(self, x: FloatArray) -> Self:
        """Return the space of the continuous variables through this point."""
        space = copy.copy(self)
        space.low, space.high = (np.where(self.is_integer, x, limits) for limits in (self.low, self.high))
        space._find_free_variables()
        return space

    def _find_free_variables(self) -> None:
        self.free_indices = np.flatnonzero(self.low < self.high)
        self.dimension = self.free_indices.size
        self.is_discrete = self.is_integer[self.free_indices]
        self.is_categorical = np.array([isinstance(p, Choice) for p in self.parameters])[self.free_indices]
        self.is_logarithmic = np.array([getattr(p, "log", False) for p in self.parameters])[self.free_indices]

    def find_active(self, x: FloatArray) -> BoolArray:
        """Return the mask of the active variables of a point, or of rows of points."""
        return self.condition_graph.find_active(x) if self.condition_graph else np.ones(x.shape, dtype=bool)

    def canonicalize_points(self, x: FloatArray) -> FloatArray:
        """Return a point, or rows of points, with first indices of options and placeholders if inactive."""
        if self._first_indices:
            x = x.copy()
            for i, indices in self._first_indices.items():
                x[..., i] = indices[x[..., i].astype(int)]
        return self.condition_graph.canonicalize_points(x) if self.condition_graph else x

    def to_user_point(self, x: FloatArray) -> UserPoint:
        """Return a copy of x, or a dict of the active parameters if they have names."""
        if self.names is None:
            return x.copy()
        is_active = self.find_active(x).tolist() if self.condition_graph else None
        return self._build_dict(self.names, x.tolist(), is_active)

    def to_user_points(self, points: FloatArray) -> Any:
        """Return a copy of these rows, or a list of dicts if the parameters have names."""
        if self.names is None:
            return points.copy()
        masks = self.find_active(points).tolist() if self.condition_graph else [None] * len(points)
        return [self._build_dict(self.names, *row) for row in zip(points.tolist(), masks, strict=True)]

    def _build_dict(
        self, names: list[str], values: list[Any], is_active: list[bool] | None
    ) -> dict[str, Any]:
        for i in self.is_integer.nonzero()[0].tolist():
            parameter, number = self.parameters[i], int(values[i])
            values[i] = parameter.options[number] if isinstance(parameter, Choice) else number
        items = zip(names, values, strict=True)
        return dict(compress(items, is_active) if is_active else items)

    def parse_user_point(
        self, point: PointLike, label: str, round_integers: bool = False, allow_rounding: bool = False
    ) -> FloatArray:
        """Validate a point and return its vector; the inverse of `to_user_point`. Errors name `label`.

        The value of an inactive parameter is ignored, since a table has a cell for it. With
        `allow_rounding`, a coordinate that was rounded across its bound is clipped.
        """
        coordinates: Any = point
        if self.names is not None:
            coordinates = self._read_coordinates(self.names, point, label, round_integers)
        try:
            x = np.array(coordinates, dtype=float).ravel()
        except TypeError, ValueError:
            raise ValueError(f"{label} must hold numbers, got {coordinates!r}") from None
        if x.size != self.variable_count:
            raise ValueError(f"{label} has length {x.size}, but bounds has {self.variable_count} variables")
        if round_integers:
            x[self.is_integer] = np.rint(x[self.is_integer]) + 0.0
        if allow_rounding and ((clipped := x.clip(self.low, self.high)) != x).any():
            with np.errstate(all="ignore"):
                tolerances = np.fmin(ROUNDING_TOLERANCE * np.abs(clipped), self.compute_rounding_limits(x))
                x = np.where(np.abs(clipped - x) <= tolerances, clipped, x)
        if (is_outside := ~((self.low <= x) & (x <= self.high) & np.isfinite(x))).any():
            i = int(is_outside.argmax())
            raise ValueError(
                f"{label}[{self.format_key(i)}] is {x[i]}, outside its bounds ({self.low[i]}, {self.high[i]})"
            )
        if (is_fractional := self.is_integer & (x != np.rint(x))).any():
            i = int(is_fractional.argmax())
            raise ValueError(f"{label}[{self.format_key(i)}] is {x[i]}, but must be an integer")
        return x

    def compute_rounding_limits(self, x: FloatArray) -> FloatArray:
        """Return the largest change of each coordinate that is taken for rounding."""
        widths = self.high - self.low
        scales = np.where((widths > 0) & (widths < np.inf), widths, np.abs(x))
        return np.where(self.is_integer, 0.0, MAX_ROUNDING_FRACTION * scales)

    def list_variable_names(self) -> list[str]:
        """Return the parameters' names, or else x0, x1 and so on."""
        return self.names or [f"x{i}" for i in range(self.variable_count)]

    def format_key(self, variable_index: int) -> str:
        """Return the subscript by which the user refers to a variable."""
        return repr(self.names[variable_index]) if self.names else str(variable_index)

    def _read_coordinates(self, names: list[str], point: Any, label: str, round_integers: bool) -> list[Any]:
        point = point.to_dict() if hasattr(point, "to_dict") else point  # a row of a DataFrame
        conditions = self.condition_graph.conditions if self.condition_graph else {}
        root_indices = [i for i in range(self.variable_count) if i not in conditions]
        if not isinstance(point, Mapping) or not {names[i] for i in root_indices} <= set(point) <= set(names):
            note = " (those that are active)" if conditions else ""
            raise ValueError(f"{label} must be a dict with the keys {names}{note}, got {point!r}")
        coordinates: dict[int, Any] = {}  # of the active variables

        def has_required_value(parent: int, required: frozenset[int]) -> bool:
            try:
                value = float(coordinates[parent])
            except KeyError, TypeError, ValueError:  # the caller reports a value that is no number
                return False
            return (np.rint(value) if round_integers else value) in required

        for i in (*root_indices, *conditions):
            if all(has_required_value(*entry) for entry in conditions.get(i, {}).items()):
                if names[i] not in point:
                    raise ValueError(f"{label} lacks {names[i]!r}, which is active in {point!r}")
                coordinates[i] = _to_coordinate(self.parameters[i], point[names[i]], f"{label}[{names[i]!r}]")
        placeholders = self.condition_graph.placeholders if self.condition_graph else self.low
        return [coordinates.get(i, placeholder) for i, placeholder in enumerate(placeholders)]

    def _validate_integer_bounds(self, low: FloatArray, high: FloatArray) -> None:
        if (is_empty := self.low > self.high).any():
            raise ValueError(f"{self._describe_bounds(is_empty, low, high)}, which holds no integer")
        magnitudes = np.abs([low, high])
        is_inexact = self.is_integer & ((magnitudes >= MAX_EXACT_INTEGER) & (magnitudes < np.inf)).any(axis=0)
        if is_inexact.any():
            raise ValueError(
                f"{self._describe_bounds(is_inexact, low, high)}, but the bounds of an integer variable must "
                "have a magnitude below 2**53, beyond which float64 does not hold every integer"
            )

    def _describe_bounds(self, mask: BoolArray, low: FloatArray, high: FloatArray) -> str:
        i = int(mask.argmax())
        return f"bounds[{self.format_key(i)}] is ({low[i]}, {high[i]})"


def _to_coordinate(parameter: Parameter, value: object, label: str) -> object:
    if not isinstance(parameter, Choice):
        return value
    if (index := find_stored_option_index(parameter.options, value)) is None:
        raise ValueError(f"{label} is {value!r}, which is not among its options {list(parameter.options)}")
    return index
