"""Validation of scalar arguments."""

import math
import numbers


def validate_number(value: object, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a float, or raise a ValueError that names the argument and its range."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        limits = [f"at least {low}"] * (low > -math.inf) + [f"at most {high:g}"] * (high < math.inf)
        allowed_range = f" of {' and '.join(limits)}" if limits else ""
        raise ValueError(f"{name} must be a number{allowed_range}, got {value!r}")
    return float(value)
