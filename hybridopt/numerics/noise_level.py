"""The measurement of the error of f from jitter or rounding, as to float32 (after Moré and Wild 2011)."""

import math

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.numerics.axis_scan import Sampler
from hybridopt.numerics.constants import EPS

WINDOW_WIDTHS = 1e-7, 3e-6, 1e-4  # in the unit cube
WINDOW_OFFSET = 5.0  # in widths, so that a kink at the start lies outside
POSITIONS = np.array([0.0, 1.0, 0.17, 0.43, 0.61, 0.88])  # irregular, since rounding errors are periodic
MIN_LEVEL_RATIO = 1e4  # to the error of double precision
TEST_FRACTIONS = np.array([0.002, 0.005])  # of the level: the changes that the slope predicts for two steps
MIN_SMOOTH_RATIO, MAX_SMOOTH_RATIO = 0.5, 10.0  # of the actual changes to those, at a kink or a ripple


def measure_noise_level(
    u: FloatArray, axes: BoolArray, magnitudes: FloatArray, previous_level: float
) -> Sampler[float]:
    """Return the error in the shortest window near u in which f changes, or 0 if it has double precision.

    Where f is constant or fails, return `previous_level`. If that is 0, much shorter steps must confirm
    the error: a rounded f stays constant, and jitter jumps. The errors of u are relative to `magnitudes`.
    """
    direction = np.where(u > 0.5, -1, 1) * np.linspace(0.5, 1.0, u.size) * axes
    for width in WINDOW_WIDTHS if axes.any() else ():
        points = u + np.outer(WINDOW_OFFSET + POSITIONS, width * direction)
        end_values = yield points[:2]
        if end_values[0] == end_values[1]:
            continue
        values = np.append(end_values, (yield points[2:]))
        if not np.isfinite(values - values[0]).all():
            break
        level = _estimate_level(values, resolution=EPS * magnitudes.max() / width)
        if previous_level or not level:
            return level
        expected_changes = TEST_FRACTIONS * level
        test_values = yield points[0] + np.outer(expected_changes / np.ptp(values), width * direction)
        ratios = np.abs(test_values - values[0]) / expected_changes
        return level if ((ratios < MIN_SMOOTH_RATIO) | (ratios > MAX_SMOOTH_RATIO)).any() else 0.0
    return previous_level


def _estimate_level(values: FloatArray, resolution: float) -> float:
    """Return twice their deviation from a parabola. `resolution` is that of the positions."""
    terms, changes = np.vander(POSITIONS, 3), values - values[0]
    residuals = changes - terms @ np.linalg.lstsq(terms, changes)[0]
    level = 2 * math.hypot(*residuals) / math.sqrt(POSITIONS.size - 3)
    return level if level > MIN_LEVEL_RATIO * (EPS * abs(values[0]) + resolution * np.ptp(values)) else 0.0
