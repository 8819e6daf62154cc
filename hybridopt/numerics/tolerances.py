"""Tolerances on values of f that do not grow with an offset of f beyond its rounding error."""

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import EPS

ROUNDING_TOLERANCE = 8 * EPS  # relative to |f|


def compute_value_tolerance(value: float, relative_tolerance: float = 0.0) -> float:
    """Return the change of `value` that is within rounding, or within the user's `relative_tolerance`."""
    return max(ROUNDING_TOLERANCE, relative_tolerance) * abs(value)


def compute_value_scale(value: float, value_range: float) -> float:
    """Return the magnitude that a looser tolerance is relative to: |f|, unless that is mostly an offset.

    `value_range` is a difference of f, such as the reduction that a search has achieved.
    """
    return min(abs(value), value_range)


def estimate_term_magnitude(values: FloatArray, typical_value: float) -> float:
    """Return the magnitude that the rounding error of finite `values` is relative to.

    Terms that cancel leave trailing zero bits. As exact values have those too, `typical_value` is the limit.
    """
    mantissas, exponents = np.frexp(values[values != 0])
    integers = np.ldexp(mantissas, 53).astype(np.int64)
    resolution = np.ldexp(integers & -integers, exponents - 53).min(initial=np.inf)
    limit = abs(typical_value) if np.isfinite(typical_value) else 0.0
    return float(max(np.abs(values).min(), min(resolution / EPS, limit)))
