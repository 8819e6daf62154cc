"""Landscapes that are assembled from random components: by blocks of variables, by regions, or piecewise."""

import math
from itertools import pairwise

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
    sample_rotation,
)

SHAPE_COUNT = 9


def generate_hybrid(rng: Generator, d: int) -> Landscape:
    """Generate a sum of components on disjoint blocks of variables, which are rotated at random."""
    block_count = int(rng.integers(2, min(d, 5) + 1))
    edges = np.concatenate([[0], np.sort(rng.choice(np.arange(1, d), block_count - 1, replace=False)), [d]])
    mixing = np.eye(d)
    match choose_option(rng, ["none", "blocks", "blocks", "all"]):
        case "all":
            mixing = sample_rotation(rng, d)
        case "blocks":
            for start, end in pairwise(edges):
                mixing[start:end, start:end] = sample_rotation(rng, end - start)
    x_best = rng.uniform(-0.85, 0.85, d)
    components = _sample_components(rng, block_count)
    fun = bind_arguments(_evaluate_hybrid, x_best, mixing[:, rng.permutation(d)], 1.0 * edges, components)
    return Landscape(fun, make_bounds(-1, 1, d), x_best)


def generate_composition(rng: Generator, d: int) -> Landscape:
    """Generate a blend of components, each of which dominates around its own center."""
    count = int(rng.integers(2, 7))
    centers = rng.uniform(-0.85, 0.85, (count, d))
    rotations = np.array([sample_rotation(rng, d) if rng.random() < 0.7 else np.eye(d) for _ in range(count)])
    levels = np.append(0.0, rng.uniform(0.2, 1, count - 1)) * sample_log_uniform(rng, 0.05, 1)
    components, widths = _sample_components(rng, count), sample_log_uniform(rng, 0.1, 0.6, count)
    fun = bind_arguments(_evaluate_composition, centers, rotations, components, levels, widths)
    return Landscape(fun, make_bounds(-1, 1, d), centers[0])


def generate_piecewise(rng: Generator, d: int) -> Landscape:
    """Generate convex costs with scalloped ripples, plus kinks and jumps across random hyperplanes."""
    ripple_height = choose_option(rng, [0.0, 1.0, 1.0]) * sample_log_uniform(rng, 0.03, 1)
    terms = np.column_stack(
        [
            rng.uniform(-1.3, 1.3, d),
            sample_log_uniform(rng, 0.1, 1, d),
            ripple_height * rng.random(d),
            sample_log_uniform(rng, 2, 20, d),
        ]
    )
    count = int(rng.integers(1, d + 2))
    normals = rng.normal(size=(count, d)) * (rng.random((count, d)) < choose_option(rng, [0.3, 1.0]))
    slopes = sample_log_uniform(rng, 0.3, 3, count) * sample_log_uniform(rng, 0.3, 300)
    jumps = choose_option(rng, [0.0, 0.0, 1.0]) * rng.random(count)
    is_two_sided = rng.random(count) < 1 / count
    planes = np.column_stack([normals, normals @ rng.uniform(-0.7, 0.7, d), slopes, jumps, is_two_sided])
    return Landscape(bind_arguments(_evaluate_piecewise, terms, planes), make_bounds(-1, 1, d))


def _sample_components(rng: Generator, count: int) -> FloatArray:
    """Return a row per component: shape, weight, wavenumber, and a parameter between 0 and 1."""
    weights = sample_log_uniform(rng, 1, sample_log_uniform(rng, 2, 1000), count)
    shapes, wavenumbers = rng.integers(SHAPE_COUNT, size=count), sample_log_uniform(rng, 5, 60, count)
    return np.column_stack([shapes, weights / weights.min(), wavenumbers, rng.random(count)])


@compile_kernel
def _evaluate_component(component: FloatArray, z: FloatArray) -> float:
    """Return a value of the order of the weight, which is 0 at z = 0 and positive elsewhere."""
    shape, k, p, n = int(component[0]), component[2], component[3], z.size
    total = squares = 0.0
    for i in range(n):
        t, following = z[i], z[(i + 1) % n]
        squares += t * t / n
        if shape == 0:  # an ill-conditioned quadratic
            total += 10 ** (4 * p * i / n) * t * t
        elif shape == 1:  # ripples on a quadratic
            total += t * t + 0.3 * p * (1 - math.cos(k * t))
        elif shape == 2:  # a curved valley
            total += 0.1 * t * t + (1 + 10 * p) * (following - t * (0.5 + t)) ** 2
        elif shape == 3:  # basins that widen with the distance, on a weak trend
            total += 0.1 * p * abs(t) + math.sin(0.15 * k * t / math.sqrt(abs(t) + 0.1)) ** 2
        elif shape == 4:  # ripples around a funnel that saturates, below
            total += 0.2 * p * (1 - math.cos(k * t))
        elif shape == 5:  # concentric ripples in pairs of variables
            radius = math.hypot(t, following)
            total += radius**0.7 * (1 + p * math.sin(k * radius**0.5) ** 2)
        elif shape == 6:  # cusps
            total += abs(t) ** (0.4 + p)
        elif shape == 7:  # self-similar ripples
            total += 0.3 * p * t * t
            for octave in range(4):
                total += abs(math.sin(0.2 * k * 2.3**octave * t)) / 2.3**octave
        else:  # a ridge along a sphere, below
            total += t
    if shape == 4:
        total += n * (1 - math.exp(-0.3 * k * math.sqrt(squares)))
    elif shape == 8:
        total = n * (abs(squares - total / n) ** (0.4 + 0.6 * p) + 0.3 * squares)
    return component[1] * total / n


@compile_kernel
def _rotate_offset(rotation: FloatArray, center: FloatArray, x: FloatArray) -> FloatArray:
    z = np.zeros(x.size)
    for i in range(x.size):
        for j in range(x.size):
            z[i] += rotation[i, j] * (x[j] - center[j])
    return z


@compile_kernel
def _evaluate_hybrid(
    x_best: FloatArray, mixing: FloatArray, edges: FloatArray, components: FloatArray, x: FloatArray
) -> float:
    z, total = _rotate_offset(mixing, x_best, x), 0.0
    for k in range(len(components)):
        total += _evaluate_component(components[k], z[int(edges[k]) : int(edges[k + 1])])
    return total


@compile_kernel
def _evaluate_composition(
    centers: FloatArray,
    rotations: FloatArray,
    components: FloatArray,
    levels: FloatArray,
    widths: FloatArray,
    x: FloatArray,
) -> float:
    total = weight_sum = 0.0
    for k in range(len(centers)):
        z = _rotate_offset(rotations[k], centers[k], x)
        squared_distance = (z * z).mean() / widths[k] ** 2
        weight = 1 / (squared_distance**0.5 + squared_distance**3 + 1e-100)
        total += weight * (levels[k] + _evaluate_component(components[k], z) / components[k, 1] ** 0.8)
        weight_sum += weight
    return total / weight_sum


@compile_kernel
def _evaluate_piecewise(terms: FloatArray, planes: FloatArray, x: FloatArray) -> float:
    d, total = x.size, 0.0
    for i in range(d):
        total += terms[i, 1] * (x[i] - terms[i, 0]) ** 2 + terms[i, 2] * abs(
            math.sin(terms[i, 3] * (x[i] + 1))
        )
    for plane in planes:
        excess = -plane[d]
        for i in range(d):
            excess += plane[i] * x[i]
        if excess > 0:
            total += plane[d + 1] * excess + plane[d + 2]
        else:
            total -= plane[d + 3] * plane[d + 1] * excess
    return total
