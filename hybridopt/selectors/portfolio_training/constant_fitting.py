"""Fits the solvers' constants to generated problems, by a random two-level factorial experiment.

A trial runs one problem twice with one seed, at opposite perturbations of all constants. A regression on the
trials gives each constant's effect, with the standard error that one constant alone would have.
"""

import importlib
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import NamedTuple
from unittest import mock

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.selectors.portfolio_training.forkable_run import ForkableRun, compute_log_cost
from hybridopt.selectors.portfolio_training.training_problems import create_training_problem

PERTURBATION_FACTOR = 1.4
MIN_STANDARD_ERRORS = 2.0  # of an effect, for its constant to change

type Constants = Mapping[str, float]  # by "module:field"
type CostFunction = Callable[[Constants], float]


class Effects(NamedTuple):
    """The logarithm of the cost at each constant's larger magnitude over that at its smaller one."""

    log_ratios: FloatArray
    standard_error: float


def read_constants(specifications: Iterable[str]) -> dict[str, float]:
    """Each is a module below `hybridopt` and fields of its CONSTANTS, such as "portfolio.cma:time_slice"."""
    constants = {}
    for specification in specifications:
        module_name, _, names = specification.partition(":")
        fields = asdict(importlib.import_module(f"hybridopt.{module_name}").CONSTANTS)
        for name in names.split(","):
            if not isinstance(fields.get(name), int | float):
                raise ValueError(f"{name!r} is no numeric field of {module_name}, which has {list(fields)}")
            constants[f"{module_name}:{name}"] = fields[name]
    return constants


@np.errstate(all="ignore")
def measure_log_cost(seed: int, targets: FloatArray, limit_per_dimension: int, constants: Constants) -> float:
    """Run a training problem with these constants."""
    problem = create_training_problem(seed)
    limit = min(problem.budget, limit_per_dimension * len(problem.bounds))
    with ExitStack() as patches:
        for key, value in constants.items():
            module_name, name = key.split(":")
            module = importlib.import_module(f"hybridopt.{module_name}")
            patched_constants = replace(module.CONSTANTS, **{name: value})
            patches.enter_context(mock.patch.object(module, "CONSTANTS", patched_constants))
        run = ForkableRun(problem, [seed, 3], targets[-1]).run_searches(limit)
    return compute_log_cost(run.best_values, targets, limit)


def scale_constants(constants: Constants, exponents: FloatArray) -> dict[str, float]:
    """Multiply each by this power of the perturbation factor. Integers stay integers."""
    return {
        name: round(value * factor) if isinstance(value, int) else value * factor
        for (name, value), factor in zip(
            constants.items(), (PERTURBATION_FACTOR**exponents).tolist(), strict=True
        )
    }


def compare_constants(measure_cost: CostFunction, constants: Constants, reference: Constants) -> float:
    """Return the logarithm of the cost with `constants` over that with `reference`."""
    return measure_cost(constants) - measure_cost(reference)


def estimate_effects(signs: FloatArray, log_ratios: FloatArray) -> Effects:
    """A trial has compared the exponents in a row of `signs` with their negatives."""
    effects = np.linalg.lstsq(signs, log_ratios)[0]
    residuals, degrees_of_freedom = log_ratios - signs @ effects, len(signs) - effects.size
    return Effects(effects, math.sqrt(residuals @ residuals) / degrees_of_freedom)


def fit_constants(constants: Constants, effects: Effects) -> dict[str, float]:
    """Move each constant with a significant effect to its better level."""
    is_significant = np.abs(effects.log_ratios) > MIN_STANDARD_ERRORS * effects.standard_error
    return scale_constants(constants, -np.sign(effects.log_ratios) * is_significant)
