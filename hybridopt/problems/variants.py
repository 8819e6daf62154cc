"""Random constraints and integer variables, which turn a generated problem into another kind."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.problems.landscape import choose_option, sample_log_uniform, sample_points

MAX_CONSTRAINT_COUNT = 12


class RandomConstraints(NamedTuple):
    """Each is a plane in the unit cube, bent by a quadratic and rippled. It holds where it is at most 0."""

    bounds: FloatArray  # (d, 2)
    anchor: FloatArray  # a feasible point
    normals: FloatArray  # (m, d), as are the next two
    curvatures: FloatArray
    frequencies: FloatArray
    amplitudes: FloatArray  # (m,), as is the next
    slacks: FloatArray  # at the anchor

    def __call__(self, x: FloatArray) -> FloatArray:
        u = (x - self.anchor) / (self.bounds[:, 1] - self.bounds[:, 0])
        ripples = self.amplitudes * np.sin(self.frequencies @ u)
        return self.normals @ u + self.curvatures @ (u * u) + ripples - self.slacks


def generate_constraints(rng: Generator, bounds: FloatArray) -> RandomConstraints:
    """Most are linear or convex. The others can split the feasible set into several parts."""
    d = len(bounds)
    m = int(sample_log_uniform(rng, 1, min(2 * d, MAX_CONSTRAINT_COUNT) + 1))
    is_used = (rng.random((m, d)) < choose_option(rng, [0.3, 1.0])) | np.eye(d, dtype=bool)[
        rng.integers(d, size=m)
    ]
    normals = rng.normal(size=(m, d)) * is_used
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    signs = rng.choice([0.0, 1.0, -1.0], (m, 1), p=[0.35, 0.45, 0.2])
    curvatures = signs * rng.uniform(0, 4, (m, d)) * is_used / np.sqrt(is_used.sum(axis=1, keepdims=True))
    frequencies = rng.normal(0, 10, (m, d)) * is_used
    amplitudes = rng.uniform(0, 0.2, m) * (rng.random(m) < choose_option(rng, [0.0, 0.0, 0.5]))
    slacks = sample_log_uniform(rng, 0.01, 0.5, m)
    anchor = sample_points(rng, bounds, 1)[0]
    return RandomConstraints(bounds, anchor, normals, curvatures, frequencies, amplitudes, slacks)


class IntegerGrid(NamedTuple):
    """Maps a point with integer coordinates to the original variables."""

    integrality: BoolArray
    bounds: FloatArray  # (d, 2), of the points with integers
    origins: FloatArray
    steps: FloatArray

    def __call__(self, x: FloatArray) -> FloatArray:
        return self.origins + self.steps * x


def generate_integer_grid(rng: Generator, bounds: FloatArray) -> IntegerGrid:
    """Replace some or all variables by integers with 3 to 200 values."""
    d = len(bounds)
    integrality = rng.random(d) < choose_option(rng, [0.3, 0.6, 1.0])
    integrality[rng.integers(d)] = True
    step_counts = np.rint(sample_log_uniform(rng, 2, choose_option(rng, [10, 200]), d))
    steps = np.where(integrality, (1 - 1e-12) * np.ptp(bounds, axis=1) / step_counts, 1.0)
    grid_bounds = np.where(integrality[:, None], np.outer(step_counts, [0, 1]), bounds)
    return IntegerGrid(integrality, grid_bounds, np.where(integrality, bounds[:, 0], 0.0), steps)
