"""Models built from random components and fitted to synthetic data."""

import math

import numpy as np
from numpy.random import Generator

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.problems.landscape import (
    Landscape,
    bind_arguments,
    choose_option,
    make_bounds,
    refine_optimum,
    sample_log_uniform,
    sample_user_bounds,
)

CONSTANT, SLOPE, RATE, DECAY, RISE, POWER, SATURATION = range(7)
GAUSS, LORENTZ, SIGMOID, HILL, STRETCHED, RATIONAL, WAVE, DAMPED_WAVE = range(7, 15)
PARAMETER_COUNTS = np.array([1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 4])  # per component
SQUARES, ABSOLUTE, MINIMAX, HUBER, CAUCHY = range(5)


@compile_kernel
def _predict_curve(components: IntArray, times: FloatArray, x: FloatArray) -> FloatArray:
    """Return the sum of the components at `times`. They take consecutive parameters from x."""
    y = np.zeros(times.size)
    k = 0
    for component in components:
        a, b, c = x[k], x[min(k + 1, x.size - 1)], x[min(k + 2, x.size - 1)]
        for i in range(times.size):
            t = times[i]
            if component == CONSTANT:
                y[i] += a
            elif component == SLOPE:
                y[i] += a * t
            elif component == RATE:
                y[i] += math.exp(-a * t)
            elif component == DECAY:
                y[i] += a * math.exp(-b * t)
            elif component == RISE:
                y[i] += a * (1 - math.exp(-b * t))
            elif component == POWER:
                y[i] += a * t**b
            elif component == SATURATION:
                y[i] += a * t / (b + t)
            elif component == GAUSS:
                y[i] += a * math.exp(-0.5 * ((t - b) / c) ** 2)
            elif component == LORENTZ:
                y[i] += a / (1 + ((t - b) / c) ** 2)
            elif component == SIGMOID:
                y[i] += a / (1 + math.exp((b - t) / c))
            elif component == HILL:
                y[i] += a / (1 + (b / t) ** c)
            elif component == STRETCHED:
                y[i] += a * math.exp(-((t / b) ** c))
            elif component == RATIONAL:
                y[i] += a / (1 + t * (b + c * t))
            elif component == WAVE:
                y[i] += a * math.sin(b * t + c)
            else:
                y[i] += a * math.sin(b * t + c) * math.exp(-x[k + 3] * t)
        k += PARAMETER_COUNTS[component]
    return y


@compile_kernel
def _compute_loss(loss: int, predicted: FloatArray, data: FloatArray, error_scales: FloatArray) -> float:
    total = 0.0
    for i in range(data.size):
        r = abs(predicted[i] - data[i]) / error_scales[i]
        if not r < np.inf:
            return np.inf
        if loss == SQUARES:
            total += r * r
        elif loss == ABSOLUTE:
            total += r
        elif loss == MINIMAX:
            total = max(total, r)
        elif loss == HUBER:
            total += r * r if r < 1 else 2 * r - 1
        else:
            total += math.log1p(r * r)
    return total


@compile_kernel
def _evaluate_curve_loss(
    components: IntArray,
    times: FloatArray,
    loss: int,
    data: FloatArray,
    error_scales: FloatArray,
    x: FloatArray,
) -> float:
    return _compute_loss(loss, _predict_curve(components, times, x), data, error_scales)


def _sample_true_parameters(rng: Generator, component: int, span: float, height: float) -> list[float]:
    """Draw parameters for which the component is identifiable from times up to `span`."""
    a, rate = height * sample_log_uniform(rng, 0.2, 2), sample_log_uniform(rng, 0.7, 20) / span
    location, width = span * rng.uniform(0.1, 0.9), span * sample_log_uniform(rng, 0.03, 0.2)
    exponent, frequency, phase = rng.uniform(0.4, 2.5), rng.uniform(4, 30) / span, rng.uniform(0.2, 6)
    return {
        CONSTANT: [a],
        SLOPE: [a / span],
        RATE: [rate],
        DECAY: [a, rate],
        RISE: [a, rate],
        POWER: [a / span**exponent, exponent],
        SATURATION: [a, 1 / rate],
        HILL: [a, location, 2 * exponent],
        STRETCHED: [a, location, exponent],
        RATIONAL: [a, rate, (rate * exponent) ** 2],
        WAVE: [a, frequency, phase],
        DAMPED_WAVE: [a, frequency, phase, rate / 5],
    }.get(component, [a, location, width])


def _generate_fit(rng: Generator, d: int, loss: int) -> Landscape:
    span, height = sample_log_uniform(rng, 0.5, 500), sample_log_uniform(rng, 0.05, 1000)
    # Sparse weights make a model repeat its components.
    component_weights = rng.dirichlet(np.full(PARAMETER_COUNTS.size, 0.3)) * PARAMETER_COUNTS + 1e-9
    components: list[int] = []
    while (remaining_count := d - PARAMETER_COUNTS[components].sum()) > 0:
        weights = (
            component_weights
            * (remaining_count >= PARAMETER_COUNTS)
            * ((PARAMETER_COUNTS > 1) | (remaining_count == 1))
        )
        components.append(
            RATE if d == 1 else int(rng.choice(PARAMETER_COUNTS.size, p=weights / weights.sum()))
        )
    true_parameters = np.concatenate(
        [_sample_true_parameters(rng, component, span, height) for component in components]
    )
    starts = np.cumsum(PARAMETER_COUNTS[components]) - PARAMETER_COUNTS[components]
    signed = np.zeros(d, dtype=bool)
    if d > 1 and rng.random() < 0.3:
        signed[starts] = True
        true_parameters[starts] *= rng.choice([1, 1, -1], len(components))
    bounds = sample_user_bounds(rng, true_parameters, signed)
    if rng.random() < 0.6:  # physical bounds for peak locations, phases and exponents
        for component, k in zip(components, starts, strict=True):
            if component in (GAUSS, LORENTZ, SIGMOID):
                bounds[k + 1] = 0, span
            elif component in (WAVE, DAMPED_WAVE, HILL, STRETCHED, POWER):
                bounds[k + min(2, PARAMETER_COUNTS[component] - 1)] = 0, 2 * np.pi

    n = int(rng.integers(10, 25)) + 3 * d // 2
    times = span * choose_option(
        rng, [np.linspace(1 / n, 1, n), np.geomspace(0.01, 1, n), rng.uniform(0.01, 1, n)]
    )
    noise_free = _predict_curve(np.array(components), times, true_parameters)
    noise_level, mean_magnitude = sample_log_uniform(rng, 1e-4, 0.1), np.abs(noise_free).mean()
    error_scales = noise_level * choose_option(
        rng,
        [np.full(n, mean_magnitude), np.full(n, mean_magnitude), np.abs(noise_free) + 0.05 * mean_magnitude],
    )
    data = noise_free + error_scales * (
        rng.normal(size=n) if loss in (SQUARES, MINIMAX) else rng.standard_t(2, n)
    )
    return refine_optimum(
        bind_arguments(_evaluate_curve_loss, np.array(components), times, loss, data, error_scales),
        bounds,
        true_parameters,
    )


def generate_curve_fit(rng: Generator, d: int) -> Landscape:
    """Generate a nonlinear least-squares problem."""
    return _generate_fit(rng, d, SQUARES)


def generate_robust_fit(rng: Generator, d: int) -> Landscape:
    """Generate the fit of a curve or a collinear linear model under an L1, minimax, Huber or Cauchy loss."""
    loss = choose_option(rng, [ABSOLUTE, ABSOLUTE, MINIMAX, MINIMAX, HUBER, CAUCHY])
    if rng.random() < 0.6:
        return _generate_fit(rng, d, loss)
    n = 2 * d + 15
    inputs = rng.normal(size=(n, d)) + sample_log_uniform(rng, 0.1, 10) * rng.normal(size=(n, 1))
    true_parameters = rng.normal(size=d)
    error_scales = np.full(n, sample_log_uniform(rng, 1e-3, 1))
    data = inputs @ true_parameters + error_scales * rng.standard_t(3, n)
    fun = bind_arguments(_evaluate_network_loss, inputs, 0, loss, data, error_scales)
    return refine_optimum(fun, sample_user_bounds(rng, true_parameters, signed=True), true_parameters)


@compile_kernel
def _predict_network(inputs: FloatArray, unit_count: int, x: FloatArray) -> FloatArray:
    """Sum `unit_count` soft-sign units, each with input and output weights. The rest of x is linear."""
    n, input_count = inputs.shape
    y = np.zeros(n)
    for i in range(n):
        for unit in range(unit_count):
            k, z = unit * (input_count + 1), 0.0
            for j in range(input_count):
                z += x[k + j] * inputs[i, j]
            y[i] += x[k + input_count] * z / math.sqrt(1 + z * z)
        for j in range(x.size - unit_count * (input_count + 1)):
            y[i] += x[unit_count * (input_count + 1) + j] * inputs[i, j]
    return y


@compile_kernel
def _evaluate_network_loss(
    inputs: FloatArray, unit_count: int, loss: int, data: FloatArray, error_scales: FloatArray, x: FloatArray
) -> float:
    return _compute_loss(loss, _predict_network(inputs, unit_count, x), data, error_scales)


def generate_network(rng: Generator, d: int) -> Landscape:
    """Generate the fit of a small neural network to another: symmetric optima, saddles and saturation."""
    input_count, n = int(rng.integers(2, min(d, 6))), 2 * d + 15
    inputs = np.column_stack([np.ones(n), rng.normal(size=(n, input_count - 1))])
    true_parameters, unit_count = rng.normal(0, 1.2, d), d // (input_count + 1)
    data = _predict_network(inputs, unit_count, true_parameters) + rng.normal(
        0, sample_log_uniform(rng, 1e-3, 0.1), n
    )
    half_width = np.abs(true_parameters).max() * sample_log_uniform(rng, 1.1, 10)
    fun = bind_arguments(_evaluate_network_loss, inputs, unit_count, SQUARES, data, np.ones(n))
    return refine_optimum(fun, make_bounds(-half_width, half_width, d), true_parameters)
