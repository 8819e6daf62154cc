"""Labels for the five additional properties, measured on the function with thousands of evaluations.

Mersmann et al. (2011) define these properties in words. The measures and thresholds here are this project's.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.local_search import SCALED_RANGE, run_quasi_newton
from hybridopt.features.sample import BatchFunction

# Label thresholds.
MIN_ILL_SCALED_CONDITION = 100.0
MAX_HOMOGENEOUS_CURVATURE_RATIO = 10.0
MAX_EVEN_BASIN_DISPERSION = 1.5
MIN_HIGH_CONTRAST = 0.25
MIN_PLATEAU_FRACTION = 0.1

# Lengths are relative to the unit cube.
DIFFERENCE_STEP = 0.01
PLATEAU_STEP = 0.001
REGION_RADIUS = 0.1
REGION_COUNT, PROBES_PER_REGION = 32, 16
POINT_COUNT = 300
START_COUNT = 40
HILL_VALLEY_POINT_COUNT = 8
MIN_BARRIER = 1e-3  # relative to the median value minus the lowest


class Measures(NamedTuple):
    """One measure per additional property, in their order. NaN means undefined."""

    condition_number: float
    curvature_ratio: float
    basin_dispersion: float
    contrast: float
    plateau_fraction: float

    def to_labels(self) -> FloatArray:
        """Apply the thresholds: 1 where the property holds, 0 where it does not, NaN where undefined."""
        labels = [
            self.condition_number >= MIN_ILL_SCALED_CONDITION,
            self.curvature_ratio <= MAX_HOMOGENEOUS_CURVATURE_RATIO,
            self.basin_dispersion <= MAX_EVEN_BASIN_DISPERSION,
            self.contrast >= MIN_HIGH_CONTRAST,
            self.plateau_fraction >= MIN_PLATEAU_FRACTION,
        ]
        return np.where(np.isnan(self), np.nan, labels)


@np.errstate(all="ignore")
def measure_properties(
    evaluate: BatchFunction, dimension: int, rng: np.random.Generator, f_best: float = math.inf
) -> Measures:
    """Measure a function on the unit cube. `f_best` is its minimum, if known."""
    points = rng.uniform(DIFFERENCE_STEP, 1 - DIFFERENCE_STEP, (POINT_COUNT, dimension))
    values = evaluate(points)
    displaced_values = evaluate(points + PLATEAU_STEP * _sample_directions(rng, POINT_COUNT, dimension))
    plateau_fraction = float(np.mean(displaced_values == values))
    # Local searches stop on a plateau, so they do not identify the basins.
    has_plateaus = plateau_fraction >= MIN_PLATEAU_FRACTION
    basins = (
        (math.nan, math.nan)
        if has_plateaus
        else _measure_basins(evaluate, points[:START_COUNT], values, f_best)
    )
    return Measures(
        _measure_condition_number(evaluate, points[: 20 + 10 * dimension]),
        _measure_curvature_ratio(evaluate, dimension, rng, 1e-12 * np.abs(values).max()),
        *basins,
        plateau_fraction,
    )


def _sample_directions(rng: np.random.Generator, count: int, dimension: int) -> FloatArray:
    directions = rng.normal(size=(count, dimension))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _evaluate_array(evaluate: BatchFunction, points: FloatArray) -> FloatArray:
    """Evaluate points of shape (..., d) and return values of shape (...)."""
    return evaluate(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])


def _measure_condition_number(evaluate: BatchFunction, points: FloatArray) -> float:
    """Return the condition number of the centered gradients, which estimates a quadratic's Hessian's."""
    steps = DIFFERENCE_STEP * np.eye(points.shape[1])
    gradients = _evaluate_array(evaluate, points[:, None] + steps) - _evaluate_array(
        evaluate, points[:, None] - steps
    )
    norms = np.linalg.norm(gradients, axis=1, keepdims=True)
    if not np.isfinite(norms).all() or np.median(norms) == 0:
        return math.nan
    # Clip the norms, because a few steep points would otherwise look like a few steep directions.
    max_norm = np.quantile(norms, 0.75)
    gradients /= np.maximum(norms, max_norm)
    singular_values = np.linalg.svd(gradients - gradients.mean(axis=0), compute_uv=False)
    is_linear = singular_values[0] < 1e-6
    return 1.0 if is_linear else float(singular_values[0] / singular_values[-1])


def _measure_curvature_ratio(
    evaluate: BatchFunction, dimension: int, rng: np.random.Generator, rounding_error: float
) -> float:
    """Return the 90% quantile of the regions' RMS second differences over the 10% quantile."""
    margin = REGION_RADIUS + DIFFERENCE_STEP
    centers = rng.uniform(margin, 1 - margin, (REGION_COUNT, 1, dimension))
    probes = centers + rng.uniform(
        -REGION_RADIUS, REGION_RADIUS, (REGION_COUNT, PROBES_PER_REGION, dimension)
    )
    # All regions use the same directions, so that a quadratic has the ratio 1.
    steps = DIFFERENCE_STEP * _sample_directions(rng, PROBES_PER_REGION, dimension)
    backward, central, forward = _evaluate_array(evaluate, np.array([probes - steps, probes, probes + steps]))
    curvatures = np.sqrt(np.mean((backward - 2 * central + forward) ** 2, axis=1))
    low, high = np.quantile(np.maximum(curvatures, rounding_error), [0.1, 0.9])
    return float(high / low)


def _measure_basins(
    evaluate: BatchFunction, starts: FloatArray, sample_values: FloatArray, f_best: float
) -> tuple[float, float]:
    """Return the basin dispersion and the contrast from local searches, or NaN if they find one basin."""
    offset, median = sample_values.min(), np.median(sample_values)
    scale = median - offset

    def evaluate_loss(points: FloatArray) -> FloatArray:
        # asinh keeps the order of the values, and limits the first step on steep functions.
        losses = np.arcsinh((evaluate(points) - offset) / scale)
        return np.where(np.isfinite(losses), losses, 1e3)

    solutions = (
        run_quasi_newton(lambda Z: evaluate_loss(Z / SCALED_RANGE), SCALED_RANGE * starts)[0] / SCALED_RANGE
    )
    solutions = solutions[np.argsort(evaluate_loss(solutions), kind="stable")]
    roots, sizes = np.unique(_assign_basins(evaluate_loss, solutions), return_counts=True)
    if roots.size == 1:
        return math.nan, math.nan
    # The number of basins times the unbiased estimate of Σp²: 1 + the squared coefficient of variation.
    dispersion = roots.size * (sizes @ (sizes - 1)) / (len(starts) * (len(starts) - 1))
    minima = evaluate(solutions[roots])
    f_best = min(f_best, minima[0])
    is_global_found = minima[0] - f_best <= MIN_BARRIER * scale
    contrast = (np.median(minima[1:] if is_global_found else minima) - f_best) / (median - f_best)
    return float(dispersion), float(contrast)


def _assign_basins(evaluate_loss: BatchFunction, solutions: FloatArray) -> IntArray:
    """Return the index of the best solution in each solution's basin. `solutions` is sorted by loss.

    By the hill-valley test, a solution shares the basin of its nearest better solution unless the line
    segment between them has a higher loss.
    """
    distances = cdist(solutions, solutions)
    distances[np.triu_indices(len(solutions))] = np.inf
    nearest_better = distances.argmin(axis=1)
    weights = np.linspace(0, 1, HILL_VALLEY_POINT_COUNT + 1, endpoint=False)[:, None, None]
    losses = _evaluate_array(evaluate_loss, solutions + weights * (solutions[nearest_better] - solutions))
    roots = np.arange(len(solutions))
    for index in np.flatnonzero(losses.max(axis=0) <= losses[0] + MIN_BARRIER):
        roots[index] = roots[nearest_better[index]]
    return roots
