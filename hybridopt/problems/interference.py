"""Interference: phase retrieval, peak suppression, layered coatings and tones of unknown frequency."""

import math

import numpy as np
from numpy.random import Generator

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import FloatArray
from hybridopt.problems.landscape import (
    Landscape,
    bind_arguments,
    choose_option,
    make_bounds,
    sample_log_uniform,
    sample_points,
    sample_user_bounds,
)


def generate_interference(rng: Generator, d: int) -> Landscape:
    """Generate a phased array, thin-film coating or frequency estimation problem."""
    return choose_option(rng, [_generate_phased_array, _generate_coating, _generate_tones])(rng, d)


def _generate_phased_array(rng: Generator, d: int) -> Landscape:
    """x is the phases of d sources and a fixed one: match measured intensities or minimize the peak."""
    n = 3 * d + 8
    delays = np.outer(rng.uniform(0, 2 * np.pi, n), np.cumsum(rng.uniform(0.5, 1.5, d)))
    gains = rng.uniform(0.3, 1, d)
    real, imaginary = gains * np.cos(delays), gains * np.sin(delays)
    low = choose_option(rng, [0.0, -np.pi])
    bounds = make_bounds(low, low + 2 * np.pi, d)
    if rng.random() < 0.5:
        return Landscape(bind_arguments(_evaluate_intensities, real, imaginary, np.empty(0)), bounds)
    x_best = sample_points(rng, bounds, 1)[0]
    measured = np.abs(1 + (real + 1j * imaginary) @ np.exp(1j * x_best)) ** 2
    return Landscape(bind_arguments(_evaluate_intensities, real, imaginary, measured), bounds, x_best)


@compile_kernel
def _evaluate_intensities(
    real: FloatArray, imaginary: FloatArray, measured: FloatArray, x: FloatArray
) -> float:
    field = np.zeros((2, len(real)))
    for j in range(x.size):
        cos, sin = math.cos(x[j]), math.sin(x[j])
        for i in range(len(real)):
            field[0, i] += real[i, j] * cos - imaginary[i, j] * sin
            field[1, i] += real[i, j] * sin + imaginary[i, j] * cos
    total = 0.0
    for i in range(len(real)):
        intensity = (1 + field[0, i]) ** 2 + field[1, i] ** 2
        total = total + (intensity - measured[i]) ** 2 if measured.size else max(total, intensity)
    return total


def _generate_coating(rng: Generator, d: int) -> Landscape:
    """x is the thicknesses of layers, with a target reflectance that is low, high or a step over a band."""
    refractive_indices = np.resize([rng.uniform(1.9, 2.6), rng.uniform(1.3, 1.6)], d)
    wavenumbers = 2 * np.pi * np.linspace(1, rng.uniform(1.2, 2), 9)
    target_reflectance = 1.0 * (np.arange(9) < choose_option(rng, [0, 0, 4, 9]))
    return Landscape(
        bind_arguments(_evaluate_reflectance_error, refractive_indices, wavenumbers, target_reflectance),
        make_bounds(0, sample_log_uniform(rng, 0.15, 1), d),
    )


@compile_kernel
def _evaluate_reflectance_error(
    refractive_indices: FloatArray, wavenumbers: FloatArray, target_reflectance: FloatArray, x: FloatArray
) -> float:
    total = 0.0
    for k in range(wavenumbers.size):
        electric, magnetic = 1.0 + 0j, 1.5 + 0j  # glass substrate
        for i in range(x.size):
            n = refractive_indices[i]
            cos, sin = math.cos(wavenumbers[k] * n * x[i]), 1j * math.sin(wavenumbers[k] * n * x[i])
            electric, magnetic = (
                cos * electric + sin * magnetic * (1 / n),
                cos * magnetic + sin * electric * n,
            )
        total += ((abs(electric - magnetic) / abs(electric + magnetic)) ** 2 - target_reflectance[k]) ** 2
    return total


def _generate_tones(rng: Generator, d: int) -> Landscape:
    """x is the frequency, amplitude and chirp of each tone, fitted to a few samples of their sum."""
    times = np.sort(rng.uniform(0, 1, 20 + d))
    max_frequency = sample_log_uniform(rng, 10, 80)
    x_best = (
        rng.uniform([0.1 * max_frequency, 0.3, 1], [max_frequency, 2, 6], ((d + 2) // 3, 3))
        .ravel()[:d]
        .copy()
    )
    samples = np.zeros(times.size)
    _evaluate_signal_error(times, samples, True, x_best)
    bounds = (
        sample_user_bounds(rng, x_best)
        if rng.random() < 0.3
        else make_bounds(0, np.resize([max_frequency, 3, 8], d), d)
    )
    return Landscape(bind_arguments(_evaluate_signal_error, times, samples, False), bounds, x_best)


@compile_kernel
def _evaluate_signal_error(
    times: FloatArray, samples: FloatArray, store_signal: bool, x: FloatArray
) -> float:
    total = 0.0
    for i in range(times.size):
        t, signal = times[i], 0.0
        for k in range(0, x.size, 3):
            amplitude = x[k + 1] if k + 1 < x.size else 1.0
            chirp = x[k + 2] if k + 2 < x.size else 0.0
            signal += amplitude * math.sin(t * (x[k] + chirp * t))
        if store_signal:
            samples[i] = signal
        total += (signal - samples[i]) ** 2
    return total
