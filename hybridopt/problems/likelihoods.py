"""Negative log-likelihoods of synthetic data: mixtures, regressions and time series."""

import math

import numpy as np
from numpy.random import Generator

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import FloatArray
from hybridopt.problems.landscape import (
    Landscape,
    bind_arguments,
    choose_option,
    refine_optimum,
    sample_log_uniform,
    sample_user_bounds,
)

LOGISTIC, POISSON, STUDENT, WEIBULL = range(4)


def generate_likelihood(rng: Generator, d: int) -> Landscape:
    """Generate the negative log-likelihood of a mixture, a regression or a time series model."""
    return choose_option(rng, [_generate_mixture, _generate_regression, _generate_time_series])(rng, d)


def _generate_mixture(rng: Generator, d: int) -> Landscape:
    """x is (mean, scale, weight) per component. Absent entries are 1, and the weights sum to 1."""
    k = d // 3 + 1
    components = np.column_stack(
        [rng.uniform(1, 4 * k, k), rng.uniform(0.4, 1.5, k), rng.dirichlet(np.full(k, 5))]
    )
    true_parameters = components.ravel()[:d].copy()
    if d % 3 < 2:
        components[-1, d % 3 : 2] = 1.0
    labels = rng.choice(k, 40 + 2 * d, p=components[:, 2])
    data = rng.normal(components[labels, 0], components[labels, 1])
    bounds = sample_user_bounds(rng, true_parameters)
    bounds[2::3] = 0, min(1, 3.5 / k)
    bounds[2::3, 1] = np.maximum(bounds[2::3, 1], true_parameters[2::3])
    return refine_optimum(bind_arguments(_evaluate_mixture_cost, data), bounds, true_parameters)


@compile_kernel
def _evaluate_mixture_cost(data: FloatArray, x: FloatArray) -> float:
    density = np.zeros(data.size)
    remaining_weight = 1.0
    for k in range(0, x.size + 1, 3):
        mean = x[k] if k < x.size else 1.0
        # The minimum scale of 0.1 bounds the likelihood.
        scale = math.hypot(x[k + 1], 0.1) if k + 1 < x.size else 1.0
        weight = x[k + 2] if k + 2 < x.size else remaining_weight
        if weight < 0:
            return np.inf
        remaining_weight -= weight
        for i in range(data.size):
            density[i] += weight / scale * math.exp(-0.5 * ((data[i] - mean) / scale) ** 2)
    total = 0.0
    for value in density:
        total -= math.log(value)
    return total


def _generate_regression(rng: Generator, d: int) -> Landscape:
    """Generate a generalized linear model. For Student and Weibull, the last parameter is scale or shape."""
    link, n = int(rng.integers(4)), 40 + 2 * d
    input_count = d - (link >= STUDENT)
    inputs = (
        rng.normal(size=(n, input_count))
        + rng.uniform(0, 2) * rng.normal(size=(n, 1))
        + choose_option(rng, [0, 2])
    )
    inputs[:, 0] = 1.0
    weights = rng.normal(size=input_count)
    weights /= np.sqrt(np.mean((inputs @ weights) ** 2))
    eta, shape = inputs @ weights, rng.uniform(0.5, 3)
    data = [
        1.0 * (rng.logistic(size=n) < eta),
        1.0 * rng.poisson(np.exp(eta)),
        eta + shape * rng.standard_t(3, n),
        eta + np.log(rng.weibull(shape, n)),
    ][link]
    true_parameters = np.append(weights, shape)[:d]
    bounds = sample_user_bounds(rng, true_parameters, signed=np.arange(d) < input_count)
    return refine_optimum(
        bind_arguments(_evaluate_regression_cost, link, inputs, data), bounds, true_parameters
    )


@compile_kernel
def _evaluate_regression_cost(link: int, inputs: FloatArray, data: FloatArray, x: FloatArray) -> float:
    total, dispersion = 0.0, x[-1]
    if link >= STUDENT:
        if dispersion <= 0:
            return np.inf
        total = data.size * math.log(dispersion) * (1 if link == STUDENT else -1)
    for i in range(data.size):
        eta = 0.0
        for j in range(inputs.shape[1]):
            eta += inputs[i, j] * x[j]
        if link == LOGISTIC:
            total += max(eta, 0.0) + math.log1p(math.exp(-abs(eta))) - data[i] * eta
        elif link == POISSON:
            total += math.exp(eta) - data[i] * eta
        elif link == STUDENT:
            total += 2 * math.log1p(((data[i] - eta) / dispersion) ** 2 / 3)
        else:
            total += math.exp(dispersion * (data[i] - eta)) - dispersion * (data[i] - eta)
    return total


def _generate_time_series(rng: Generator, d: int) -> Landscape:
    """Generate an ARMA process with GARCH errors. x is 1 to 3 variance coefficients, then the lag weights."""
    variance_term_count = choose_option(rng, [1, min(d, 2), min(d, 3)])
    lag_count = d - variance_term_count
    weights = rng.dirichlet(np.full(lag_count + 1, 3))[:lag_count] * rng.choice([-1, 1], lag_count)
    true_parameters = np.concatenate(
        [[sample_log_uniform(rng, 1e-3, 10)], rng.uniform(0.1, 0.45, variance_term_count - 1), weights]
    )
    data = np.zeros(80 + d)
    _evaluate_series_cost(variance_term_count, rng.normal(size=data.size), data, true_parameters)
    bounds = sample_user_bounds(rng, true_parameters, signed=np.arange(d) >= variance_term_count)
    if rng.random() < 0.7:
        bounds[1:variance_term_count], bounds[variance_term_count:] = (0, 1), (-1, 1)
    return refine_optimum(
        bind_arguments(_evaluate_series_cost, variance_term_count, np.empty(0), data), bounds, true_parameters
    )


@compile_kernel
def _evaluate_series_cost(
    variance_term_count: int, innovations: FloatArray, data: FloatArray, x: FloatArray
) -> float:
    """Return the negative log-likelihood of `data`. Non-empty `innovations` simulate `data` in place."""
    shocks = np.zeros(data.size)
    total, variance = 0.0, x[0]
    for t in range(data.size):
        mean = 0.0
        for k in range(min(x.size - variance_term_count, 2 * t)):  # past values and past shocks alternate
            mean += x[variance_term_count + k] * (shocks[t - 1 - k // 2] if k % 2 else data[t - 1 - k // 2])
        variance = x[0] + (x[2] * variance if variance_term_count > 2 else 0.0)
        if variance_term_count > 1 and t:
            variance += x[1] * shocks[t - 1] ** 2
        if not 0 < variance < np.inf:
            return np.inf
        if innovations.size:
            data[t] = mean + math.sqrt(variance) * innovations[t]
        shocks[t] = data[t] - mean
        total += 0.5 * (math.log(variance) + shocks[t] ** 2 / variance)
    return total
