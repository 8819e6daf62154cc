"""Geometric problems: pair potentials, packing, clustering, sensor localization and inverse kinematics."""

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
    refine_optimum,
    sample_log_uniform,
)

MIE, MORSE, CHARGES, PACKING, LOCALIZATION = range(5)


def generate_geometry(rng: Generator, d: int) -> Landscape:
    """Generate a particle, clustering or inverse kinematics problem."""
    return choose_option(
        rng,
        [
            _generate_particles,
            _generate_particles,
            _generate_particles,
            _generate_clustering,
            _generate_inverse_kinematics,
        ],
    )(rng, d)


def _generate_particles(rng: Generator, d: int) -> Landscape:
    """x is the first d coordinates of some points. The others, including at least one point, are fixed."""
    law, space_dimension = int(rng.integers(5)), choose_option(rng, [2, 3])
    n = -(-d // space_dimension) + (space_dimension + 1 if law == LOCALIZATION else 1)
    side = n ** (1 / space_dimension) * (rng.uniform(0.8, 2.5) if law <= CHARGES else 1.0)
    points = side * rng.uniform(0.1, 0.9, (n, space_dimension))
    if law == LOCALIZATION:
        lengths = np.linalg.norm(points[:, None] - points, axis=2)
        lengths *= rng.lognormal(0, 0.01, (n, n)) * (rng.random((n, n)) < max(0.5, 7 / n))
    else:
        radii = rng.uniform(1 - choose_option(rng, [0.0, 0.3]), 1, n)
        lengths = (radii[:, None] + radii) / 2
    fun = bind_arguments(_evaluate_energy, law, rng.uniform(3, 8), points.ravel(), space_dimension, lengths)
    bounds = make_bounds(0, side, d)
    return (
        refine_optimum(fun, bounds, points.ravel()[:d].copy())
        if law == LOCALIZATION
        else Landscape(fun, bounds)
    )


@compile_kernel
def _evaluate_energy(
    law: int, stiffness: float, fixed: FloatArray, space_dimension: int, lengths: FloatArray, x: FloatArray
) -> float:
    p = fixed.copy()
    for k in range(x.size):
        p[k] = x[k]
    total = -np.inf if law == PACKING else 0.0
    for i in range(len(lengths)):
        for j in range(i):
            squared_distance = 1e-20
            for k in range(space_dimension):
                squared_distance += (p[i * space_dimension + k] - p[j * space_dimension + k]) ** 2
            r = math.sqrt(squared_distance) / lengths[i, j]
            if law == PACKING:
                total = max(total, -r)
            elif law == CHARGES:
                total += 1 / r + r * r / (stiffness * len(lengths))
            elif law != LOCALIZATION:
                attraction = r**-stiffness if law == MIE else math.exp(stiffness * (1 - r))
                total += attraction * (attraction - 2)
            elif lengths[i, j] > 0:
                total += (math.sqrt(squared_distance) - lengths[i, j]) ** 2
    return total


def _generate_clustering(rng: Generator, d: int) -> Landscape:
    """Generate a k-means, k-medians or k-centers problem, with points drawn around the true centers."""
    space_dimension = choose_option(rng, [size for size in (1, 2, 3, 4) if d % size == 0])
    centers = rng.uniform(1, 9, (d // space_dimension, space_dimension))
    points = rng.normal(centers[rng.integers(len(centers), size=30 + d)], sample_log_uniform(rng, 0.2, 1.5))
    return refine_optimum(
        bind_arguments(_evaluate_clustering_cost, points, int(rng.integers(3))),
        make_bounds(0, 10, d),
        centers.ravel(),
    )


@compile_kernel
def _evaluate_clustering_cost(points: FloatArray, criterion: int, x: FloatArray) -> float:
    total, space_dimension = 0.0, points.shape[1]
    for i in range(len(points)):
        nearest = np.inf
        for start in range(0, x.size, space_dimension):
            squared_distance = 0.0
            for k in range(space_dimension):
                squared_distance += (points[i, k] - x[start + k]) ** 2
            nearest = min(nearest, squared_distance)
        total = (
            max(total, nearest) if criterion == 2 else total + (math.sqrt(nearest) if criterion else nearest)
        )
    return total


def _generate_inverse_kinematics(rng: Generator, d: int) -> Landscape:
    """Generate the joint angles of a planar arm with a target, a bending penalty and obstacles."""
    lengths = rng.dirichlet(np.full(d, 4))
    landmarks = rng.uniform(-0.6, 0.6, (rng.integers(1, 5), 2))
    max_angle = choose_option(rng, [np.pi / 2, np.pi])
    return Landscape(
        bind_arguments(_evaluate_arm_cost, lengths, landmarks, sample_log_uniform(rng, 1e-4, 0.1)),
        make_bounds(-max_angle, max_angle, d),
    )


@compile_kernel
def _evaluate_arm_cost(lengths: FloatArray, landmarks: FloatArray, stiffness: float, x: FloatArray) -> float:
    """The first of `landmarks` is the target, and the others are obstacles."""
    angle = tip_x = tip_y = total = 0.0
    for i in range(x.size):
        angle += x[i]
        tip_x += lengths[i] * math.cos(angle)
        tip_y += lengths[i] * math.sin(angle)
        total += stiffness * (x[i] - 0.3) ** 2
        for k in range(1, len(landmarks)):
            total += 5 * max(0.0, 0.2 - math.hypot(tip_x - landmarks[k, 0], tip_y - landmarks[k, 1]))
    return total + (tip_x - landmarks[0, 0]) ** 2 + (tip_y - landmarks[0, 1]) ** 2
