"""R's summary statistics: NaN where undefined, and with less overhead than NumPy's on short arrays."""

import math

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray

Features = dict[str, float]


def compute_ratio(numerator: float, denominator: float) -> float:
    """Divide by IEEE rules: 0/0 is NaN, and any other number divided by 0 is infinite."""
    return np.divide(numerator, denominator)


def compute_mean(values: FloatArray) -> float:
    """Return the arithmetic mean, or NaN for an empty array."""
    return values.sum() / values.size if values.size else math.nan


def center_and_scale(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Center each column and scale it into [-1, 1]. Return the result and the scale factors.

    A constant column becomes zeros and has the scale factor 0.
    """
    deviations = values - values[0]
    deviations -= (deviations / len(values)).sum(axis=0)
    scale = np.abs(deviations).max(axis=0)
    return deviations / (scale + (scale == 0)), scale


def compute_sd(values: FloatArray) -> float:
    """Return the sample standard deviation, or NaN for fewer than two values."""
    if values.size < 2:
        return math.nan
    z, scale = center_and_scale(values)
    return float(scale) * math.sqrt(z @ z / (z.size - 1))


def compute_correlation(a: FloatArray, b: FloatArray) -> float:
    """Return Pearson's correlation, or NaN if `a` or `b` is constant."""
    u, v = center_and_scale(a)[0], center_and_scale(b)[0]
    return compute_ratio(float(u @ v), math.sqrt((u @ u) * (v @ v)))


def compute_quantile(sorted_values: FloatArray, q: float) -> float:
    """Return the q-quantile of `sorted_values` with linear interpolation (R's type 7)."""
    if not sorted_values.size:
        return math.nan
    position = (sorted_values.size - 1) * q
    low, high = sorted_values[math.floor(position)], sorted_values[math.ceil(position)]
    return low if low == high else low + (position % 1) * (high - low)


def format_percent(q: float) -> str:
    """Format a quantile level for a feature name: 0.05 becomes "05"."""
    return f"{100 * q:02g}"


def compute_max_min_ratio(values: FloatArray) -> FloatArray:
    """Divide the largest absolute value by the smallest, along the last axis."""
    magnitudes = np.abs(values)
    return magnitudes.max(axis=-1) / magnitudes.min(axis=-1)


def summarize_values(
    prefix: str, values: FloatArray | IntArray, statistics: str = "min mean median max sd"
) -> Features:
    """Return a feature `prefix.STATISTIC` for each word of `statistics`, ignoring NaN values."""
    sorted_values = np.sort(values[~np.isnan(values)]).astype(float)
    levels = {"min": 0, "lq": 0.25, "median": 0.5, "uq": 0.75, "max": 1}
    functions = {"mean": compute_mean, "sd": compute_sd, "sum": np.sum}
    return {
        f"{prefix}.{key}": compute_quantile(sorted_values, levels[key])
        if key in levels
        else functions[key](sorted_values)  # type: ignore[operator]
        for key in statistics.split()
    }
