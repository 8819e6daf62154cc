"""Derivatives of a vector function by second-order differences, with steps that minimize their error.

Rounding, a solver's tolerance and noise spoil short steps, and curvature spoils long ones. Neither scale is
known, so the step along each axis runs through a geometric sequence until successive estimates agree best.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import EPS

INITIAL_RELATIVE_STEP = 6e-6  # about the cube root of the machine epsilon
STEP_RATIO = 8.0
SUFFICIENT_ERROR = 1e-7
MAX_LEVEL_COUNT = 9  # from the first step upwards
MAX_SHORTER_LEVEL_COUNT = 11  # reaches the rounding of x
MAX_EVALUATIONS_PER_COLUMN = 2 * (MAX_LEVEL_COUNT + MAX_SHORTER_LEVEL_COUNT)  # unless points fail
MAX_INFORMATIVE_DISAGREEMENT = 0.1  # a larger one does not show in which direction the error falls
DIVERGENCE_FACTOR = 30.0
MAX_ASYMMETRY = 0.5  # of the slopes on the two sides; across a kink, all steps agree on their mean


class ColumnEstimate(NamedTuple):
    slopes: FloatArray
    error: float  # relative to the norm of the slopes
    step: float
    asymmetry: float = 1.0  # the relative difference of the slopes to the two points
    has_effect: bool = True  # whether the function has changed at either point

    @property
    def linear_range(self) -> float:
        """The distance over which the slopes change by their own magnitude; inf if that is unknown."""
        is_known = self.error < MAX_INFORMATIVE_DISAGREEMENT and self.asymmetry > 0
        return self.step / self.asymmetry if is_known else math.inf


class ColumnDifferences:
    """The derivative along one axis. `estimate` is the best one so far.

    Parameters
    ----------
    x, low, high : float
        The coordinate and its bounds.
    step, max_step : float
        The first step, and the longest.
    row_count : int
        The number of leading components of the function that decide on the step.
    """

    def __init__(
        self, x: float, low: float, high: float, step: float, max_step: float, row_count: int
    ) -> None:
        self._x, self._low, self._high, self._rows = x, low, high, slice(row_count)
        self._max_step = min(max_step, max(x - low, high - x) / 2)
        self._first_step = min(max(step, 100 * EPS * abs(x)), self._max_step)
        self._levels: list[ColumnEstimate] = []  # by increasing step
        self._disagreements: list[float] = []  # between successive levels
        self.estimate = ColumnEstimate(np.full(1, np.nan), math.inf, self._first_step)

    def request_coordinates(self) -> Generator[FloatArray, FloatArray]:
        """Yield pairs of coordinates. Each is answered by the function's changes from x, shape (2, m)."""
        for level in range(MAX_LEVEL_COUNT):
            if (step := self._first_step * STEP_RATIO**level) > self._max_step:
                break
            self._levels.append((yield from self._measure_level(step)))
            if self._update_estimate(-1, DIVERGENCE_FACTOR):
                break
        for level in range(1, MAX_SHORTER_LEVEL_COUNT + 1):
            step = self._first_step / STEP_RATIO**level
            is_shortest_best = self.estimate.step <= STEP_RATIO * self._levels[0].step
            if (
                self.estimate.error <= SUFFICIENT_ERROR
                or not (is_shortest_best or self.estimate.error > MAX_INFORMATIVE_DISAGREEMENT)
                or step < 10 * EPS * abs(self._x)
                or not self._levels[0].has_effect  # slopes of 0 may come from steps that span a peak
            ):
                break
            self._levels.insert(0, (yield from self._measure_level(step)))
            if self._update_estimate(0, 1.0):
                break

    def _measure_level(self, step: float) -> Generator[FloatArray, FloatArray, ColumnEstimate]:
        x = self._x
        is_central = self._low <= x - step and x + step <= self._high
        inward = step if self._high - x > x - self._low else -step
        coordinates = x + np.array([step, -step] if is_central else [inward, 2 * inward])
        coordinates = coordinates.clip(self._low, self._high)
        changes = yield coordinates
        if is_central and (is_finite := np.isfinite(changes[:, self._rows]).all(axis=1)).sum() == 1:
            coordinates = x + (coordinates[is_finite] - x) * [1.0, 0.5]  # the function fails on one side
            changes = yield coordinates
        a, b = coordinates - x
        first, second = changes[0] / a, changes[1] / b
        slopes = (first * b - second * a) / (b - a)
        asymmetry = self._compare_slopes(first, second)
        return ColumnEstimate(slopes, asymmetry, step, asymmetry, bool(changes[:, self._rows].any()))

    def _compare_slopes(self, first: FloatArray, second: FloatArray) -> float:
        """Return the relative difference; 1 if either is zero or not finite."""
        first, second = first[self._rows], second[self._rows]
        magnitude = max(np.abs(first).max(), np.abs(second).max())
        difference = float(np.linalg.norm((first - second) / magnitude) / np.linalg.norm(first / magnitude))
        return difference if difference < 1 else 1.0

    def _update_estimate(self, position: int, divergence_factor: float) -> bool:
        """Take in a new first or last level. Return whether further steps that way cannot be better."""
        levels, disagreements = self._levels, self._disagreements
        if len(levels) == 1:
            self.estimate = levels[0]
            return False
        pair = levels[-2:] if position else levels[:2]
        disagreement, least = self._compare_slopes(pair[0].slopes, pair[1].slopes), min(disagreements or [1])
        disagreements.insert(len(disagreements) if position else 0, disagreement)
        # Per level, noise falls by the ratio of the steps, and truncation grows by its square.
        lower = np.array([disagreements[0], *np.divide(disagreements, STEP_RATIO)])
        last_truncation = min(disagreements[-1], levels[-1].asymmetry ** 2)
        upper = np.array([*np.divide(disagreements, STEP_RATIO**2), last_truncation])
        errors = np.maximum(lower, upper)
        for i, level in enumerate(levels):
            if not np.isfinite(level.slopes[self._rows]).all():
                errors[i] = math.inf
            elif level.asymmetry > MAX_ASYMMETRY or min(disagreements[max(i - 1, 0) : i + 1]) == 1:
                errors[i] = 1.0
        best = int(errors.argmin())
        self.estimate = levels[best]._replace(error=float(errors[best]))
        is_diverging = least < MAX_INFORMATIVE_DISAGREEMENT and disagreement > divergence_factor * least
        return is_diverging or errors[best] <= SUFFICIENT_ERROR
