"""The parameter types of a search space, and the parsing of `bounds`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.optimize import Bounds

MAX_VARIABLE_COUNT = 2000


@dataclass(frozen=True, repr=False)
class BaseParameter:
    active_if: Mapping[str, Any] | None = field(default=None, kw_only=True, hash=False)

    def __post_init__(self) -> None:
        if self.active_if is None:
            return
        if not isinstance(self.active_if, Mapping):
            raise TypeError(
                f"active_if must be a dict from parameter names to lists of values, got {self.active_if!r}"
            )
        condition = {name: list(v) if isinstance(v, Iterator) else v for name, v in self.active_if.items()}
        object.__setattr__(self, "active_if", condition or None)

    def __repr__(self) -> str:
        """The name of a default checkpoint is a hash of this text, so an unset `active_if` is omitted."""
        names = [entry.name for entry in fields(self) if not entry.kw_only]
        names += ["active_if"] if self.active_if else []
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


@dataclass(frozen=True, repr=False)
class Range(BaseParameter):
    low: float
    high: float
    log: bool = False

    @property
    def limits(self) -> tuple[float, float]:
        return self.low, self.high


class Real(Range):
    """A real parameter.

    Parameters
    ----------
    low, high : float
        The bounds, both included.
    log : bool, default False
        Search on a logarithmic scale. This requires `low > 0`.
    active_if : dict, optional
        Maps names of `Choice` or `Integer` parameters to lists of their values. The parameter is absent from
        a point unless each of those is present and has a listed value.
    """


class Integer(Range):
    """An integer parameter, which `fun` receives as an `int`.

    Parameters
    ----------
    low, high : int
        The bounds, both included, of a magnitude below 2**53.
    log : bool, default False
        Search on a logarithmic scale. This requires `low > 0`.
    active_if : dict, optional
        Maps names of `Choice` or `Integer` parameters to lists of their values. The parameter is absent from
        a point unless each of those is present and has a listed value.
    """


@dataclass(frozen=True, repr=False)
class Choice(BaseParameter):
    """A categorical parameter.

    Parameters
    ----------
    options : sequence
        Any objects, in no order. `fun` receives the option itself. One that is listed twice counts once.
    active_if : dict, optional
        Maps names of `Choice` or `Integer` parameters to lists of their values. The parameter is absent from
        a point unless each of those is present and has a listed value.
    """

    options: Sequence[Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        is_ordered = isinstance(self.options, Iterable) and not isinstance(
            self.options, str | set | frozenset
        )
        if not (is_ordered and (options := tuple(self.options))):
            raise ValueError(f"Choice needs a non-empty list of options, got {self.options!r}")
        object.__setattr__(self, "options", options)

    @property
    def limits(self) -> tuple[float, float]:
        """The range of the index that represents an option."""
        return 0.0, len(self.options) - 1.0


Parameter = Real | Integer | Choice
type BoundsEntry = Parameter | Sequence[float | None] | np.ndarray
type BoundsLike = Bounds | np.ndarray | Iterable[BoundsEntry] | Mapping[str, BoundsEntry]


def parse_bounds(bounds: BoundsLike | None, x0_size: int | None) -> tuple[list[str] | None, list[Parameter]]:
    """Return the names, if there are any, and the parameters."""
    if bounds is None:
        if x0_size is None:
            raise ValueError("give bounds, or an x0 to search around")
        bounds = Bounds(-np.inf, np.inf)
    if isinstance(bounds, Bounds):
        pairs = np.column_stack(np.broadcast_arrays(np.atleast_1d(bounds.lb), bounds.ub)).tolist()
        bounds = pairs * x0_size if len(pairs) == 1 and x0_size else pairs
    names = list(bounds) if isinstance(bounds, Mapping) else None
    try:
        entries = list(bounds.values() if isinstance(bounds, Mapping) else bounds)
    except TypeError:
        raise ValueError(f"bounds must hold a (low, high) pair per variable, got {bounds!r}") from None
    if not 1 <= len(entries) <= MAX_VARIABLE_COUNT:
        raise ValueError(f"bounds has {len(entries)} variables, but there must be 1 to {MAX_VARIABLE_COUNT}")
    keys = names or range(len(entries))
    parameters = [_parse_entry(entry, key) for key, entry in zip(keys, entries, strict=True)]
    if names is None and any(isinstance(parameter, Choice) for parameter in parameters):
        raise ValueError("a Choice needs a name: give bounds as a dict")
    if names is None and any(parameter.active_if for parameter in parameters):
        raise ValueError("active_if refers to parameters by name: give bounds as a dict")
    return names, parameters


def find_option_index(options: Sequence[Any], value: Any) -> int | None:
    """Return the index of the option that `value` stands for, or None if there is none."""
    key = _get_option_key(value)
    for matches in (
        lambda option: _get_option_key(option) == key,
        lambda option: type(option) is type(value) and np.array_equal(option, value),
        lambda option: option == value,
    ):
        for index, option in enumerate(options):
            if (is_match := matches(option)) is True or is_match is np.True_:
                return index
    return None


def find_stored_option_index(options: Sequence[Any], value: Any) -> int | None:
    """As `find_option_index`, for a value whose type a table, a CSV file or JSON may have changed."""
    if (index := find_option_index(options, value)) is not None:
        return index
    text = _format_stored_value(value)
    indices = {i for i in find_first_indices(options) if _format_stored_value(options[i]) == text}
    return indices.pop() if len(indices) == 1 else None


def find_first_indices(options: Sequence[object]) -> list[int]:
    """Return for each option the index at which it is first listed."""
    indices: dict[object, int] = {}
    return [indices.setdefault(_get_option_key(option), index) for index, option in enumerate(options)]


def _get_option_key(option: object) -> object:
    """1, 1.0 and True are equal, but may be different options. So may equal containers."""
    return (type(option), option) if isinstance(option, str | int | float | np.number) else id(option)


def _format_stored_value(value: Any) -> str:
    """A table stores None as NaN, JSON a tuple as a list, and CSV everything as text."""
    text = str(tuple(value) if isinstance(value, list) else value)
    try:
        return f"{float(text):.12g}".replace("nan", "None")
    except ValueError:
        return text


def _parse_entry(entry: Any, key: str | int) -> Parameter:
    if isinstance(entry, Choice):
        return entry

    def create_error(reason: str) -> ValueError:
        return ValueError(f"bounds[{key!r}] is {entry!r}, {reason}")

    log = isinstance(entry, Real | Integer) and entry.log
    if log not in (False, True, None):
        raise create_error("but log must be True or False")
    try:
        low, high = entry.limits if isinstance(entry, Real | Integer) else entry
        if isinstance(entry, str | range) or (isinstance(low, bool) and isinstance(high, bool)):
            raise TypeError  # two options, which would otherwise pass for a continuous range
        low, high = float(-math.inf if low is None else low), float(math.inf if high is None else high)
    except TypeError, ValueError:
        raise create_error("but must be a (low, high) pair, a Real, an Integer or a Choice") from None
    if math.isnan(low) or math.isnan(high):
        raise create_error("but a bound cannot be NaN")
    if low > high:
        raise create_error("which is reversed: low must not be above high")
    if low == math.inf or high == -math.inf:
        raise create_error("which holds no finite number")
    if log and not 0 < low <= high < math.inf:
        raise create_error("but a logarithmic range must be positive and finite")
    return (
        replace(entry, low=low, high=high, log=bool(log))
        if isinstance(entry, Real | Integer)
        else Real(low, high)
    )
