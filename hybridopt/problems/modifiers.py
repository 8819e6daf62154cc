"""Transformations that make a landscape realistic: other units, log scales, rounding, failures and noise."""

import math

import numpy as np
from numpy.random import Generator

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import FloatArray
from hybridopt.problems.landscape import (
    Landscape,
    ObjectiveFunction,
    choose_option,
    make_bounds,
    sample_log_uniform,
    sample_points,
)


def rescale_bounds(rng: Generator, landscape: Landscape) -> Landscape:
    """Change the units of the variables, so that the bounds do not reveal the location of the optimum."""
    d = len(landscape.bounds)
    width = sample_log_uniform(rng, 0.1, 1000, d if choose_option(rng, [False, True]) else None)
    offsets: list[float | FloatArray] = [0.0, 0.0, 0.0, -0.5, -0.5]
    offsets += [sample_log_uniform(rng, 1e-4, 0.1), rng.uniform(-1, 1, d)]
    low = width * choose_option(rng, offsets)
    return _remap_bounds(landscape, make_bounds(low, low + width, d), np.zeros(d))


def apply_log_scales(rng: Generator, landscape: Landscape) -> Landscape:
    """Make variables act through their logarithm, as rates and tolerances do."""
    d = len(landscape.bounds)
    log_rates = sample_log_uniform(rng, 30, 1e5, d) * (rng.random(d) < choose_option(rng, [0.4, 1.0]))
    high = sample_log_uniform(rng, 0.1, 1000, d)
    low = high / np.where(log_rates > 0, log_rates, np.inf) * choose_option(rng, [0.0, 1.0])
    bounds = np.where(log_rates[:, None] > 0, make_bounds(low, high, d), landscape.bounds)
    return _remap_bounds(landscape, bounds, log_rates)


def _remap_bounds(landscape: Landscape, bounds: FloatArray, log_rates: FloatArray) -> Landscape:
    fun, old_bounds, x_best = landscape
    old_width, width = np.ptp(old_bounds, axis=1), np.ptp(bounds, axis=1)
    log_ranges = np.where(log_rates > 0, np.log1p(log_rates), 1.0)
    parameters = np.column_stack([bounds[:, 0], width, log_rates, old_bounds[:, 0], old_width / log_ranges])
    if x_best is not None:
        u = (x_best - old_bounds[:, 0]) / old_width
        u = np.where(log_rates > 0, np.expm1(u * log_ranges) / log_rates, u)
        x_best = np.clip(bounds[:, 0] + u * width, *bounds.T)
    return Landscape(lambda x: fun(_map_to_original(parameters, x)), bounds, x_best)


@compile_kernel
def _map_to_original(parameters: FloatArray, x: FloatArray) -> FloatArray:
    z = np.empty(x.size)
    for i in range(x.size):
        u = (x[i] - parameters[i, 0]) / parameters[i, 1]
        z[i] = parameters[i, 3] + parameters[i, 4] * (
            math.log1p(parameters[i, 2] * u) if parameters[i, 2] > 0 else u
        )
    return z


def rescale_values(rng: Generator, landscape: Landscape) -> Landscape:
    """Multiply the values by a factor from 1e-9 to 1e9, optionally after adding a large offset."""
    fun = landscape.fun
    factor, offset = (
        sample_log_uniform(rng, 1e-9, 1e9),
        choose_option(rng, [0.0, 1.0, -1.0]) * sample_log_uniform(rng, 1, 1e4),
    )
    return landscape._replace(fun=lambda x: factor * (fun(x) + offset))


def round_values(rng: Generator, landscape: Landscape) -> Landscape:
    """Round the values to 3 to 7 significant digits, as text output and single precision do."""
    fun, levels = landscape.fun, 2.0 ** choose_option(rng, [10, 14, 17, 20, 24, 24])

    def evaluate_rounded(x: FloatArray) -> float:
        mantissa, exponent = math.frexp(value := fun(x))
        return math.ldexp(int(mantissa * levels) / levels, exponent) if math.isfinite(value) else value

    return landscape._replace(fun=evaluate_rounded)


def add_plateaus(rng: Generator, landscape: Landscape) -> Landscape:
    """Quantize some variables on a grid that contains the best point."""
    fun, bounds, x_best = landscape
    d = len(bounds)
    steps = (
        np.ptp(bounds, axis=1)
        / sample_log_uniform(rng, 5, 300, d)
        * (rng.random(d) < choose_option(rng, [0.5, 1.0]))
    )
    parameters = np.column_stack([bounds.mean(axis=1) if x_best is None else x_best, steps, bounds])
    return landscape._replace(fun=lambda x: fun(_snap_to_grid(parameters, x)))


@compile_kernel
def _snap_to_grid(parameters: FloatArray, x: FloatArray) -> FloatArray:
    z = np.empty(x.size)
    for i in range(x.size):
        origin, step = parameters[i, 0], parameters[i, 1]
        snapped = origin + step * np.rint((x[i] - origin) / step) if step > 0 else x[i]
        z[i] = min(max(snapped, parameters[i, 2]), parameters[i, 3])
    return z


def add_invalid_region(rng: Generator, landscape: Landscape) -> Landscape:
    """Invalidate 10% to 90% of the box: beyond a plane, or outside an ellipsoid around the best point."""
    fun, bounds, x_best = landscape
    d, width = len(bounds), np.ptp(bounds, axis=1)
    anchor = sample_points(rng, bounds, 1)[0] if x_best is None else x_best
    is_ellipsoid = rng.random() < 0.4
    slope = rng.normal(size=d) * (0.3 if is_ellipsoid else 1.0)
    parameters = np.column_stack([anchor, slope / width, is_ellipsoid * rng.uniform(0.2, 2, d) / width**2])
    levels = np.array([_evaluate_boundary(parameters, x) for x in sample_points(rng, bounds, 60)])
    if not is_ellipsoid and np.median(levels) < 0:
        parameters[:, 1], levels = -parameters[:, 1], -levels
    limit = max(float(np.quantile(levels, rng.uniform(0.1, 0.9))), 1e-3)
    failure_value = choose_option(rng, [math.inf, math.nan])
    return landscape._replace(
        fun=lambda x: fun(x) if _evaluate_boundary(parameters, x) <= limit else failure_value
    )


@compile_kernel
def _evaluate_boundary(parameters: FloatArray, x: FloatArray) -> float:
    total = 0.0
    for i in range(x.size):
        offset = x[i] - parameters[i, 0]
        total += offset * (parameters[i, 1] + parameters[i, 2] * offset)
    return total


def add_noise(rng: Generator, landscape: Landscape) -> ObjectiveFunction:
    """Add Gaussian noise, either constant or proportional to the difference from the best value."""
    fun, bounds, x_best = landscape
    values = np.array([fun(x) for x in sample_points(rng, bounds, 40)])
    values = values[np.isfinite(values)]
    base_value = float(values.min(initial=np.inf)) if x_best is None else fun(x_best)
    base_value = base_value if math.isfinite(base_value) else 0.0
    gaps = values[values > base_value] - base_value
    reference_gap = float(np.quantile(gaps, 0.1)) if gaps.size else 1.0
    relative = choose_option(rng, [0.0, sample_log_uniform(rng, 1e-3, 0.3)])
    constant = reference_gap * (
        sample_log_uniform(rng, 1e-8, 1e-3) if relative else sample_log_uniform(rng, 1e-5, 0.1)
    )
    normal = rng.spawn(1)[0].standard_normal

    def evaluate_noisy(x: FloatArray) -> float:
        value = fun(x)
        return value + normal() * (constant + relative * abs(value - base_value)) if value < 1e300 else value

    return evaluate_noisy


# name -> (modifier, probability), in the order of application
MODIFIERS = {
    "log_scales": (apply_log_scales, 0.06),
    "plateaus": (add_plateaus, 0.03),
    "value_scale": (rescale_values, 0.1),
    "rounded": (round_values, 0.04),
    "invalid_region": (add_invalid_region, 0.06),
}
NOISE_PROBABILITY = 0.06
