"""Conversions between Optuna's distributions and hybridopt's parameters.

Categorical and stepped distributions are searched by index, and all others by value.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from hybridopt.core.parameters import Choice, Integer, Parameter, Real
from hybridopt.core.search_space import MAX_EXACT_INTEGER

type Distributions = dict[str, BaseDistribution]
type Point = dict[str, float]  # in the optimizer's coordinates


def create_parameter(distribution: BaseDistribution) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(list_choice_indices(distribution))
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    if step := _get_step(distribution):
        return Integer(0, round((distribution.high - distribution.low) / step))
    if isinstance(distribution, IntDistribution):
        return Integer(distribution.low, distribution.high, distribution.log)
    return Real(distribution.low, distribution.high, distribution.log)


def list_choice_indices(distribution: CategoricalDistribution) -> Sequence[int]:
    """Omit a choice that equals an earlier one, as 1.0 does 1, since Optuna stores it as the earlier one."""
    choices = distribution.choices
    with contextlib.suppress(TypeError):  # a choice is unhashable
        if len(set(choices)) == len(choices):
            return range(len(choices))
    return [index for index, choice in enumerate(choices) if distribution.to_internal_repr(choice) == index]


def is_representable(distribution: BaseDistribution) -> bool:
    """Return whether float64 holds each integer coordinate, which it does not for a 64-bit seed."""
    parameter = create_parameter(distribution)
    return not isinstance(parameter, Integer) or max(map(abs, parameter.limits)) < MAX_EXACT_INTEGER


def decode_point(point: Point, search_space: Distributions) -> dict[str, Any]:
    """Convert a point of the optimizer to the parameters of a trial."""
    return {name: decode_value(search_space[name], value) for name, value in point.items()}


def encode_trial(trial: FrozenTrial, search_space: Distributions) -> Point | None:
    """Return the coordinates that `trial` has suggested, or None if one is outside `search_space`."""
    point = {}
    for name, distribution in search_space.items():
        if name in trial.params:
            try:
                value = distribution.to_internal_repr(trial.params[name])
            except ValueError:
                return None
            if not distribution._contains(value):  # Optuna accepts enqueued values that are out of range
                return None
            step = _get_step(distribution)
            point[name] = round((value - distribution.low) / step) if step else value  # type: ignore[attr-defined]
    return point


def decode_value(distribution: Any, value: float) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[int(value)]
    step = _get_step(distribution)
    return min(distribution.low + value * step, distribution.high) if step else value


def _get_step(distribution: BaseDistribution) -> float | None:
    """Return the step of a numeric distribution that is searched by index, else None."""
    if isinstance(distribution, IntDistribution) and distribution.step == 1:
        return None
    return getattr(distribution, "step", None)
