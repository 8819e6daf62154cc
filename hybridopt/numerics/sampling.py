"""Points of the unit cube: space-filling designs, and reflection at its faces."""

import numpy as np

from hybridopt._utils.typing import FloatArray


def sample_latin_hypercube(rng: np.random.Generator, point_count: int, dimension: int) -> FloatArray:
    """Return a Latin hypercube of shape (point_count, dimension) in the unit cube."""
    strata = rng.permuted(np.tile(np.arange(point_count), (dimension, 1)), axis=1).T
    return (strata + rng.random((point_count, dimension))) / max(point_count, 1)


def reflect_into_cube(points: FloatArray) -> FloatArray:
    """Mirror coordinates from -2 to 2 at the faces of the unit cube."""
    return 1 - np.abs(1 - np.abs(points))
