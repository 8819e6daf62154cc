"""Conversion of a hyperparameter search to an OpenML flow and its parameter settings."""

import copy
import json
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TypedDict

import numpy as np
from openml import OpenMLFlow
from openml.exceptions import PyOpenMLError
from openml.extensions.sklearn import SklearnExtension
from scipy import stats
from sklearn.base import BaseEstimator

from hybridopt.core.parameters import Choice, Integer, Real
from hybridopt.core.search_space import SearchSpace

# A log-scale integer range becomes a geometric grid. A finer one would be linear among the small integers.
MAX_GRID_RATIO = 1.25
MIN_GRID_SIZE = 16


class ParameterSetting(TypedDict):
    """One hyperparameter of a run. The flow is given by name, since it has no ID before it is published."""

    flow: str
    name: str
    value: str  # JSON


def convert_space(space: Mapping[str, object]) -> dict[str, object]:
    """Replace hybridopt's parameter types by lists and SciPy distributions, which a flow can store."""
    if not isinstance(space, Mapping) or not space:
        raise ValueError(f"space must be a non-empty dict of hyperparameters, got {space!r}")
    return {name: _convert_entry(name, entry) for name, entry in space.items()}


def _convert_entry(name: str, entry: object) -> object:
    if isinstance(entry, Real | Integer | Choice) and entry.active_if:
        raise ValueError(f"space[{name!r}] has active_if, which an OpenML flow cannot store")
    if isinstance(entry, Choice):
        return list(entry.options)
    if not isinstance(entry, Real | Integer):
        return list(entry) if isinstance(entry, range | np.ndarray) else entry
    SearchSpace({name: entry})  # validates the range
    if isinstance(entry, Integer):
        low, high = math.ceil(entry.low), math.floor(entry.high)
        if entry.log:  # SciPy has no log-uniform distribution of integers
            size = max(MIN_GRID_SIZE, 1 + math.ceil(math.log(high / low, MAX_GRID_RATIO)))
            return sorted({round(value) for value in np.geomspace(low, high, size)})
        return stats.randint(low, high + 1)
    if entry.low == entry.high:
        return [entry.low]
    return (
        stats.loguniform(entry.low, entry.high)
        if entry.log
        else stats.uniform(entry.low, entry.high - entry.low)
    )


def create_flow(model: BaseEstimator) -> tuple[OpenMLFlow, list[ParameterSetting]]:
    """Return the flow of `model`, and the parameter settings of a run with it."""
    extension = SklearnExtension()
    # The extension logs warnings about each docstring that lacks scikit-learn's sections.
    logger = logging.getLogger(SklearnExtension.__module__)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        flow = extension.model_to_flow(model)
        # The client lists the settings only of flows with IDs, so a copy gets provisional ones.
        numbered_flows = list(iterate_flows(copy.deepcopy(flow)))
        for flow_id, component in enumerate(numbered_flows, 1):
            component.flow_id = flow_id
        values = extension.obtain_parameter_values(numbered_flows[0], model)
    except (TypeError, ValueError, PyOpenMLError) as error:
        raise ValueError(f"the estimator or the space cannot be stored as an OpenML flow: {error}") from error
    finally:
        logger.disabled = was_disabled
    return flow, [
        {"flow": numbered_flows[v["oml:component"] - 1].name, "name": v["oml:name"], "value": v["oml:value"]}
        for v in values
    ]


def serialize_value(value: object) -> str:
    """Return a hyperparameter value as JSON, in the client's encoding of functions and types."""
    return json.dumps(SklearnExtension().model_to_flow(value))


def resolve_settings(settings: Iterable[ParameterSetting], flow: OpenMLFlow) -> list[dict[str, object]]:
    """Return `settings` in the client's format, with the IDs of the published `flow` and its components."""
    flow_ids = {component.name: component.flow_id for component in iterate_flows(flow)}
    return [
        {
            "oml:name": setting["name"],
            "oml:value": setting["value"],
            "oml:component": flow_ids[setting["flow"]],
        }
        for setting in settings
    ]


def iterate_flows(flow: OpenMLFlow) -> Iterator[OpenMLFlow]:
    """Yield `flow`, then its components recursively."""
    yield flow
    for component in flow.components.values():
        yield from iterate_flows(component)
