"""Parse the page's input fields. Each error names the field by its label on the page."""

import math
import re

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.gui.formula import parse_formula

MAX_BOUND = 1e100  # the features square and sum coordinates, which must not overflow
MIN_RELATIVE_WIDTH = 1e-12  # of a variable's range; a narrower one holds too few distinct floats


def parse_integer(value: float | str | None, label: str, minimum: int, maximum: int) -> int:
    """Return the value of a numeric field, or one token of a text field, as an integer in the range."""
    number = float(value) if isinstance(value, str) and value.isdecimal() else value
    if number is None or isinstance(number, str) or not (minimum <= number <= maximum and number % 1 == 0):
        actual = "it is empty or not a number" if value is None else f"got {value}"
        raise ValueError(f"{label} must be an integer from {minimum} to {maximum:,}; {actual}")
    return int(number)


def parse_integer_ranges(text: str, label: str, maximum: int) -> list[int]:
    """Return the distinct integers of a text such as "1-3, 7"."""
    integers: dict[int, None] = {}
    for token in split_tokens(re.sub(r"\s*[-–]\s*", "-", text)) or [""]:
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", token)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= maximum:
            raise ValueError(
                f"{label} must be integers or ranges from 1 to {maximum:,}, such as 1-3, 7; got {token!r}"
            )
        integers |= dict.fromkeys(range(int(match[1]), int(match[2] or match[1]) + 1))
    return list(integers)


def split_tokens(text: str) -> list[str]:
    """Split a list of integers at commas, semicolons and whitespace."""
    return re.findall(r"[^,;\s]+", text)


def check_value_count(count: int, label: str, dimension: int) -> None:
    """Raise a ValueError unless a field has one value, or one per variable."""
    if count not in (1, dimension):
        raise ValueError(
            f"{label} has {count or 'no'} values, but the problem has {dimension} variables. "
            "Enter one value for all variables, or one per variable."
        )


def parse_bounds(lower_text: str, upper_text: str, dimension: int) -> FloatArray:
    """Return the bounds as a (dimension, 2) array, with lower < upper for each variable."""
    sides = [
        _parse_side(lower_text, "Lower bounds", dimension),
        _parse_side(upper_text, "Upper bounds", dimension),
    ]
    bounds = np.column_stack([np.broadcast_to(side, dimension) for side in sides])
    for number, (lower, upper) in enumerate(bounds, start=1):
        if lower >= upper:
            raise ValueError(
                f"the lower bound of x{number}, {lower:.15g}, must be less than its upper bound, {upper:.15g}"
            )
        if upper - lower < max(MIN_RELATIVE_WIDTH * abs(upper), 1 / MAX_BOUND):
            raise ValueError(
                f"the bounds of x{number}, {lower:.17g} and {upper:.17g}, are too close to sample"
            )
    return bounds


def _parse_side(text: str, label: str, dimension: int) -> list[float]:
    values = []
    # A comma before a digit is no separator: "0,5" could be one number or two.
    for token in re.sub(r",(?!\d)|;", " ", text).split():
        if "," in token:
            raise ValueError(
                f"{label} has {token!r}, which is ambiguous. "
                "Write decimals with a point, and a space between numbers."
            )
        try:
            value = parse_formula(token, dimension)(np.full((1, dimension), np.nan)).item()
        except ValueError:
            value = math.nan
        if not abs(value) <= MAX_BOUND:
            raise ValueError(f"{label} has {token!r}, which is not a number from {-MAX_BOUND} to {MAX_BOUND}")
        values.append(value)
    check_value_count(len(values), label, dimension)
    return values
