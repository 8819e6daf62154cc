"""Engineering design problems: a posynomial cost, with posynomial constraints added as a penalty."""

import math

import numpy as np
from numpy.random import Generator

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.problems.landscape import (
    Landscape,
    bind_arguments,
    choose_option,
    sample_log_uniform,
    sample_user_bounds,
)

EXPONENTS = [-3, -2, -1, -1, -0.5, 0.5, 1, 1, 2]


def generate_design(rng: Generator, d: int) -> Landscape:
    """Generate a geometric program from its optimum and Lagrange multipliers."""
    active_count = int(rng.integers(max(1, d // 2), d + 1))
    constraint_count = active_count + int(rng.integers(0, 4))
    # Index 0 is reserved for the terms of the cost.
    term_constraints = np.repeat(np.arange(1, constraint_count + 1), rng.integers(1, 3, constraint_count))
    exponents = rng.choice(EXPONENTS, (term_constraints.size, d)) * (
        rng.random((term_constraints.size, d)) < 2 / d
    )
    exponents[np.arange(term_constraints.size), (term_constraints - 1) % d] = rng.choice(
        [-1, -2, -3], term_constraints.size
    )
    coefficients = rng.uniform(0.2, 1, term_constraints.size)
    constraint_values = np.append(
        np.ones(active_count + 1), rng.uniform(0.1, 0.9, constraint_count - active_count)
    )
    coefficients *= (
        constraint_values[term_constraints] / np.bincount(term_constraints, coefficients)[term_constraints]
    )
    multipliers = sample_log_uniform(rng, 0.1, 1, constraint_count + 1) * (
        np.arange(constraint_count + 1) <= active_count
    )

    # The cost has three monomials, and per variable two terms that cancel the gradient of the Lagrangian.
    cost_exponents = rng.choice([1.0, 1.0, 2.0], (3, d)) * (rng.random((3, d)) < 2 / d)
    cost_coefficients = sample_log_uniform(rng, 0.05, 0.5, 3)
    lagrangian_gradient = (
        multipliers[term_constraints] * coefficients
    ) @ exponents + cost_coefficients @ cost_exponents
    base_coefficients = sample_log_uniform(rng, 1e-3, 0.1, d)
    exponents = np.vstack([exponents, cost_exponents, np.eye(d), -np.eye(d)])
    coefficients = np.concatenate(
        [
            coefficients,
            cost_coefficients,
            base_coefficients + np.maximum(-lagrangian_gradient, 0),
            base_coefficients + np.maximum(lagrangian_gradient, 0),
        ]
    )
    term_constraints = np.append(term_constraints, np.zeros(3 + 2 * d, dtype=np.int64))

    x_best = sample_log_uniform(rng, 0.05, 100, d)
    bounds = sample_user_bounds(rng, x_best)
    penalty_weight, penalty_exponent, penalty_offset = (
        sample_log_uniform(rng, 2, 1e5),
        choose_option(rng, [1.0, 1.0, 1.0, 2.0]),
        choose_option(rng, [0, 0, 0, 10]),
    )
    fun = bind_arguments(
        _evaluate_penalized_cost,
        term_constraints,
        coefficients,
        exponents,
        x_best,
        constraint_count,
        penalty_weight,
        penalty_exponent,
        float(penalty_offset),
    )
    return Landscape(fun, bounds, x_best)


@compile_kernel
def _evaluate_penalized_cost(
    term_constraints: IntArray,
    coefficients: FloatArray,
    exponents: FloatArray,
    x_best: FloatArray,
    constraint_count: int,
    penalty_weight: float,
    penalty_exponent: float,
    penalty_offset: float,
    x: FloatArray,
) -> float:
    logs, sums = np.empty(x.size), np.zeros(constraint_count + 1)
    for j in range(x.size):
        if x[j] <= 0:
            return np.inf
        logs[j] = math.log(x[j] / x_best[j])
    for i in range(term_constraints.size):
        exponent = 0.0
        for j in range(x.size):
            exponent += exponents[i, j] * logs[j]
        sums[term_constraints[i]] += coefficients[i] * math.exp(exponent)
    total = sums[0]
    for k in range(1, constraint_count + 1):
        if sums[k] > 1 + 1e-9:
            total += penalty_offset + penalty_weight * (sums[k] - 1 - 1e-9) ** penalty_exponent
    return total
