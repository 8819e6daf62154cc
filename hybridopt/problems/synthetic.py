"""Abstract landscapes: BBOB mixtures, multiple peaks, separable sums, norms and hyperparameter surfaces."""

import math
from typing import cast

import numpy as np
from numpy.random import Generator

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.problems.landscape import (
    Landscape,
    ObjectiveFunction,
    bind_arguments,
    choose_option,
    make_bounds,
    sample_log_uniform,
    sample_rotation,
)
from hybridopt.problems.mpm2 import generate_multiple_peaks

FIRST_INSTANCE = 101  # lower instances are reserved for benchmarks


def generate_bbob_mixture(rng: Generator, d: int) -> Landscape:
    """Generate a weighted geometric mean of BBOB functions with one optimum (Vermetten et al. 2023)."""
    ioh = import_optional("ioh", "bench")
    function_ids = rng.choice(24, choose_option(rng, [1, 1, 1, 2, 2, 3]), replace=False) + 1
    components = [ioh.get_problem(int(f), int(rng.integers(FIRST_INSTANCE, 10_000)), d) for f in function_ids]
    x_best = np.array(components[0].optimum.x) if rng.random() < 0.5 else rng.uniform(-4.8, 4.8, d)
    weights = rng.dirichlet([choose_option(rng, [1.0, 8.0]), 1.0, 1.0][: len(components)])
    terms = [
        (p, p.optimum.x - x_best, p.optimum.y, float(w)) for p, w in zip(components, weights, strict=True)
    ]

    def evaluate_mixture(x: FloatArray) -> float:
        product = 1.0
        for component, shift, optimal_value, weight in terms:
            product *= (abs(component(x + shift) - optimal_value) + 1e-12) ** weight
        return product

    return Landscape(evaluate_mixture, make_bounds(-5, 5, d), x_best)


def generate_peaks(rng: Generator, d: int) -> Landscape:
    """Generate a multiple-peaks problem with 2 to 40 local minima."""
    model = generate_multiple_peaks(
        d, int(sample_log_uniform(rng, 2, 40)), choose_option(rng, ["funnel", "random"]), rng
    )
    return Landscape(cast(ObjectiveFunction, model), make_bounds(0, 1, d), model.positions[0])


def generate_separable(rng: Generator, d: int) -> Landscape:
    """Generate a sum of univariate terms of the variables, of rotated blocks, or of a quadratic chain."""
    x_best = rng.uniform(-0.95, 0.95, d)
    mixing, structure = np.eye(d), choose_option(rng, ["plain", "plain", "blocks", "chain"])
    if structure == "blocks":
        size = int(rng.integers(2, 5))
        for start in range(0, d - size + 1, size):
            mixing[start : start + size, start : start + size] = sample_rotation(rng, size)
    chain_coupling = rng.uniform(0.5, 3) if structure == "chain" else 0.0
    shapes = rng.choice(rng.choice(7, choose_option(rng, [1, 1, 3])), d)
    weights = sample_log_uniform(rng, 1, sample_log_uniform(rng, 1.1, 1e5), d)
    parameters = np.column_stack(
        [weights, sample_log_uniform(rng, 3, 40) * rng.uniform(0.7, 1.4, d), rng.random(d)]
    )
    return Landscape(
        bind_arguments(_evaluate_separable, x_best, mixing, chain_coupling, shapes, parameters),
        make_bounds(-1, 1, d),
        x_best,
    )


@compile_kernel
def _evaluate_separable(
    x_best: FloatArray,
    mixing: FloatArray,
    chain_coupling: float,
    shapes: IntArray,
    parameters: FloatArray,
    x: FloatArray,
) -> float:
    total = 0.0
    for i in range(x.size):
        z = -chain_coupling * (x[i - 1] ** 2 - x_best[i - 1] ** 2) if i else 0.0
        for j in range(x.size):
            z += mixing[i, j] * (x[j] - x_best[j])
        rate, shape_parameter = parameters[i, 1], parameters[i, 2]
        if shapes[i] == 0:
            term = z * z
        elif shapes[i] == 1:
            term = abs(z) ** (0.5 + 3.5 * shape_parameter)
        elif shapes[i] == 2:
            term = z * z + 0.3 * shape_parameter * (1 - math.cos(rate * z))
        elif shapes[i] == 3:
            term = math.expm1(0.2 * rate * z) - 0.2 * rate * z
        elif shapes[i] == 4:
            term = 1 - 1 / (1 + (rate * z) ** 2) + 0.1 * shape_parameter * z * z
        elif shapes[i] == 5:
            term = z * z * ((z - shape_parameter + 0.5) ** 2 + 0.002 * rate)
        else:
            term = abs(z) * (1.05 + math.sin(rate * z + 6 * shape_parameter))
        total += parameters[i, 0] * term
    return total


def generate_terrain(rng: Generator, d: int) -> Landscape:
    """Generate a quadratic form's power plus plane waves, with a narrow or a fractal spectrum."""
    center = rng.uniform(-0.85, 0.85, d)
    matrix = sample_rotation(rng, d) * sample_log_uniform(rng, 1.1, 30) ** rng.random((d, 1))
    matrix /= np.linalg.norm(matrix) / math.sqrt(d)
    wave_count, min_wavenumber = (
        int(d * choose_option(rng, [1, 2, 4])) + int(rng.integers(3)),
        sample_log_uniform(rng, 4, 60),
    )
    wavenumbers = sample_log_uniform(
        rng, min_wavenumber, min_wavenumber * choose_option(rng, [1.3, 4.0, 100.0]), wave_count
    )
    directions = (
        np.vstack([sample_rotation(rng, d) for _ in range(wave_count // d + 1)])[:wave_count] @ matrix
    )
    amplitudes = wavenumbers ** -rng.uniform(0.3, 1.5)
    amplitudes *= sample_log_uniform(rng, 0.03, 3) / amplitudes.sum()
    aligned = rng.random() < 0.7  # every wave has a minimum at the center
    phases = rng.uniform(0, 2 * math.pi, wave_count) * (not aligned)
    waves = np.column_stack([directions * wavenumbers[:, None], phases, amplitudes])
    fun = bind_arguments(
        _evaluate_terrain,
        matrix,
        center,
        waves,
        choose_option(rng, [0.5, 1.0, 1.0, 2.0]),
        choose_option(rng, [0.0, 0.0, 0.5, 1.0]),
    )
    return Landscape(fun, make_bounds(-1, 1, d), center if aligned else None)


@compile_kernel
def _evaluate_terrain(
    matrix: FloatArray,
    center: FloatArray,
    waves: FloatArray,
    power: float,
    damping_exponent: float,
    x: FloatArray,
) -> float:
    d, squared_norm, oscillation = x.size, 0.0, 0.0
    for i in range(d):
        z = 0.0
        for j in range(d):
            z += matrix[i, j] * (x[j] - center[j])
        squared_norm += z * z / d
    for wave in waves:
        angle = wave[d]
        for j in range(d):
            angle += wave[j] * (x[j] - center[j])
        oscillation += wave[d + 1] * (1 - math.cos(angle))
    return squared_norm**power + oscillation * squared_norm ** (power * damping_exponent)


def generate_bowl(rng: Generator, d: int) -> Landscape:
    """Generate a power of a rotated, asymmetric norm, optionally oscillating or centered outside the box."""
    spectrum = choose_option(rng, [np.linspace(0, 1, d), rng.random(d), 1.0 * (rng.random(d) < 0.5)])
    matrix = sample_rotation(rng, d) * sample_log_uniform(rng, 1.5, 3000) ** spectrum[:, None]
    may_be_outside = rng.random() < 0.25
    center = rng.uniform(-1, 1, d) * (1.5 if may_be_outside else 0.95)
    norm, power = choose_option(rng, [1.0, 2.0, 2.0, 2.0, 8.0]), choose_option(rng, [0.5, 1.0, 2.0, 2.0, 4.0])
    skew, oscillation = (
        choose_option(rng, [1.0, sample_log_uniform(rng, 1, 30)]),
        choose_option(rng, [0.0, 0.0, rng.uniform(0.05, 0.9)]),
    )
    fun = bind_arguments(_evaluate_bowl, matrix, center, norm, power, skew, oscillation)
    return Landscape(fun, make_bounds(-1, 1, d), None if may_be_outside else center)


@compile_kernel
def _evaluate_bowl(
    matrix: FloatArray,
    center: FloatArray,
    norm: float,
    power: float,
    skew: float,
    oscillation: float,
    x: FloatArray,
) -> float:
    total = 0.0
    for i in range(x.size):
        z = 0.0
        for j in range(x.size):
            z += matrix[i, j] * (x[j] - center[j])
        total += ((skew * z if z > 0 else -z) * (1 + oscillation * math.sin(15 * z))) ** norm
    return total ** (power / norm)


def generate_tuning(rng: Generator, d: int) -> Landscape:
    """Generate a validation error with few important variables, saturation and a divergence threshold."""
    x_best = rng.uniform(0.05, 0.95, d)
    importance = rng.permutation(sample_log_uniform(rng, 3, 50) * rng.uniform(0.1, 0.7) ** np.arange(d))
    coupling = np.eye(d) + rng.normal(0, 0.6, (d, d)) * (rng.random((d, d)) < 1.5 / d) * (1 - np.eye(d))
    # For these variables, the error increases only slowly above the optimum.
    upper_slope_factors = np.where(rng.random(d) < 0.4, sample_log_uniform(rng, 1e-3, 0.1, d), 1.0)
    parameters = np.column_stack([x_best, importance, upper_slope_factors])
    divergent_variable = int(np.argmax(importance))
    divergence_threshold = x_best[divergent_variable] + rng.uniform(0.03, 0.7)
    roughness, validation_size = (
        choose_option(rng, [0.0, sample_log_uniform(rng, 1e-4, 0.02)]),
        choose_option(rng, [0.0, 0.0, 1e3, 1e4]),
    )
    return Landscape(
        bind_arguments(
            _evaluate_validation_error,
            parameters,
            coupling,
            divergent_variable,
            divergence_threshold,
            roughness,
            validation_size,
        ),
        make_bounds(0, 1, d),
        x_best,
    )


@compile_kernel
def _evaluate_validation_error(
    parameters: FloatArray,
    coupling: FloatArray,
    divergent_variable: int,
    divergence_threshold: float,
    roughness: float,
    validation_size: float,
    x: FloatArray,
) -> float:
    if x[divergent_variable] > divergence_threshold:
        return 1.0
    distance = phase = 0.0
    for i in range(x.size):
        z = 0.0
        for j in range(x.size):
            z += coupling[i, j] * (x[j] - parameters[j, 0])
        distance += parameters[i, 1] * z * z * (parameters[i, 2] if z > 0 else 1.0)
        phase += math.sin(60 * z)
    error = 0.1 + 0.9 * distance / (1 + distance) + roughness * math.sin(phase) ** 2
    return np.rint(error * validation_size) / validation_size if validation_size else error
