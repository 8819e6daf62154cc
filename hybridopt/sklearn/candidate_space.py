"""The conversion of `param_distributions` into bounds, and of the optimizer's points into candidates."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from hybridopt.core.conditions import find_option_indices
from hybridopt.core.parameters import Choice, Integer, Parameter, Real, find_first_indices
from hybridopt.core.search_region import SearchRegion
from hybridopt.core.search_space import SearchSpace

TAIL_PROBABILITY = 1e-3  # cut from each unbounded end of a distribution
MIN_QUANTILE = 1e-6  # estimators often reject an endpoint of the support, as SVC does C=0
MAX_ENUMERATED_SUPPORT = 10_000  # a wider discrete distribution is checked one candidate at a time
BRANCH_NAME = "dict index"

type Candidate = dict[str, Any]  # estimator parameters


class _Axis(NamedTuple):
    """A variable, and its map to the estimator's parameter."""

    parameter: Parameter
    decode_value: Callable[[Any], Any] = lambda value: value
    options: Sequence[Any] | None = None  # if the variable is an index into them


class CandidateSpace:
    """One dict of `param_distributions`, as bounds for the optimizer."""

    def __init__(self, distributions: Mapping[str, Any]) -> None:
        if not isinstance(distributions, Mapping):
            raise TypeError(
                f"param_distributions must be a dict or a list of dicts, but contains {distributions!r}"
            )
        self._axes = {name: _create_axis(name, entry) for name, entry in distributions.items()}
        # An empty dict has one candidate: the unmodified estimator.
        self.bounds = {name: self._encode_condition(name) for name in self._axes} or {"": Integer(0, 0)}
        self.search_space = SearchSpace(self.bounds)
        self.point_count = self.search_space.point_count
        self.initial_points: list[dict[str, Any]] = []

    def decode_point(self, point: dict[str, Any]) -> Candidate:
        return {name: axis.decode_value(point[name]) for name, axis in self._axes.items() if name in point}

    def _encode_condition(self, name: str) -> Parameter:
        """Return the variable, with the values in its `active_if` as coordinates of their parents."""
        parameter = self._axes[name].parameter
        condition = dict(parameter.active_if or {})
        for parent in condition.keys() & self._axes.keys():
            label, axis = f"active_if[{parent!r}] of param_distributions[{name!r}]", self._axes[parent]
            if axis.options is not None:
                required = find_option_indices(axis.options, condition[parent], label)
                condition[parent] = [
                    i for i, first in enumerate(find_first_indices(axis.options)) if first in required
                ]
            elif axis != _Axis(axis.parameter):
                raise ValueError(f"{label} requires {parent!r} to be a list, a Choice or an Integer")
        return replace(parameter, active_if=condition)


class JointSpace:
    """Several dicts as one conditional space, so that the better ones receive more candidates."""

    def __init__(self, spaces: list[CandidateSpace]) -> None:
        self._spaces = spaces
        self.bounds: dict[str, Parameter] = {BRANCH_NAME: Choice(range(len(spaces)))}
        self.initial_points: list[dict[str, Any]] = []  # the center of each dict
        for index, space in enumerate(spaces):
            for name, parameter in space.bounds.items():
                condition = _add_prefix(parameter.active_if or {}, index) | {BRANCH_NAME: [index]}
                self.bounds[f"{index}/{name}"] = replace(parameter, active_if=condition)
            x = SearchRegion(space.search_space).decode(np.full((1, space.search_space.dimension), 0.5))[0]
            center = cast(dict[str, Any], space.search_space.to_user_point(x))
            self.initial_points.append({BRANCH_NAME: index} | _add_prefix(center, index))

    def decode_point(self, point: dict[str, Any]) -> Candidate:
        values = {name.partition("/")[2]: value for name, value in point.items() if name != BRANCH_NAME}
        return self._spaces[point[BRANCH_NAME]].decode_point(values)


def _add_prefix(entries: Mapping[str, Any], index: int) -> dict[str, Any]:
    return {f"{index}/{name}": value for name, value in entries.items()}


def select_spaces(
    param_distributions: Any, max_count: int, random_state: np.random.RandomState
) -> list[CandidateSpace]:
    """Validate all dicts and draw at most `max_count` of them.

    The smallest come first, so that the others receive the iterations that a small grid does not use.
    """
    entries = [param_distributions] if isinstance(param_distributions, Mapping) else param_distributions
    spaces = [CandidateSpace(entry) for entry in entries]
    if not spaces:
        raise ValueError("param_distributions is an empty list")
    selected = [spaces[index] for index in random_state.permutation(len(spaces))[:max_count]]
    return sorted(selected, key=lambda space: space.point_count)


def _create_axis(name: str, entry: Any) -> _Axis:
    description = f"param_distributions[{name!r}] is {entry!r}"
    if isinstance(entry, Real | Integer):
        return _Axis(entry)
    if isinstance(entry, Choice):
        return _create_categorical_axis(entry)
    if hasattr(entry, "ppf"):
        if np.ndim(low := entry.support()[0]) or math.isnan(low):
            raise ValueError(f"{description}, whose shape parameters are invalid or not scalar")
        return _create_discrete_axis(entry) if hasattr(entry, "pmf") else _create_continuous_axis(entry)
    if isinstance(entry, str | Mapping) or not isinstance(entry, Iterable) or not (options := list(entry)):
        raise TypeError(
            f"{description}, but must be a non-empty list, a Real, an Integer, a Choice, or a SciPy "
            "distribution that has a ppf method, such as scipy.stats.uniform(0, 1)"
        )
    if not all(isinstance(option, numbers.Real) and not isinstance(option, bool) for option in options):
        return _create_categorical_axis(Choice(options))
    if isinstance(entry, tuple) and len(entry) == 2:
        raise ValueError(
            f"{description}. Write Real{entry} or Integer{entry} for a range, or {options} for two values."
        )
    return _create_ordinal_axis(options)


def _create_categorical_axis(choice: Choice) -> _Axis:
    options = choice.options
    return _Axis(replace(choice, options=range(len(options))), options.__getitem__, options)


def _create_ordinal_axis(values: list[Any]) -> _Axis:
    options = sorted(values[index] for index in sorted(set(find_first_indices(values))))
    return _Axis(Integer(0, len(options) - 1), options.__getitem__, options)


def _create_discrete_axis(distribution: Any) -> _Axis:
    """Search the values that have a positive probability, in sorted order."""
    support = np.array(distribution.support())
    generator = getattr(distribution, "dist", distribution)
    if hasattr(generator, "xk"):  # rv_discrete(values=(xk, pk)), which may be frozen with a `loc`
        offset = support[0] - generator.support()[0]
        return _create_ordinal_axis((generator.xk[generator.pk > 0] + offset).tolist())
    tails = distribution.ppf([TAIL_PROBABILITY, 1 - TAIL_PROBABILITY])
    low, high = np.where(np.isfinite(support), support, tails).tolist()
    low = int(low) if low == int(low) else low  # `loc` may be fractional
    last_index = round(high - low)
    if last_index < MAX_ENUMERATED_SUPPORT:
        values = low + np.arange(last_index + 1)
        return _create_ordinal_axis(values[distribution.pmf(values) > 0].tolist())

    def decode_index(index: int) -> float:
        if distribution.pmf(low + index) > 0:
            return low + index
        quantile = np.clip(distribution.cdf(low + index), MIN_QUANTILE, 1 - MIN_QUANTILE)
        return type(low)(distribution.ppf(quantile))

    return _Axis(Integer(0, last_index), decode_index)


def _create_continuous_axis(distribution: Any) -> _Axis:
    """Search by quantile, so that each interval has a length proportional to its probability."""
    low, high = distribution.support()
    name = getattr(getattr(distribution, "dist", None), "name", "")
    if name in ("loguniform", "reciprocal") and low > 0:
        return _Axis(Real(float(low), float(high), log=True))
    lower_tail, upper_tail = (MIN_QUANTILE if math.isfinite(end) else TAIL_PROBABILITY for end in (low, high))
    return _Axis(Real(lower_tail, 1 - upper_tail), lambda quantile: float(distribution.ppf(quantile)))
