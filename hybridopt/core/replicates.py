"""Estimates of a noisy function's value from repeated evaluations."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np

from hybridopt.core.archive import Archive

CONFIRM_PHASE = "confirm"
GIVEN_PHASE = "given"
MIN_OWN_SAMPLE_SIZE = 10
# The noise may grow with f, so it is pooled only over the latest points of similar value.
POOLED_POINT_COUNT = 3
MAX_POOLED_DISTANCE = 3.0  # standard deviations


class Estimate(NamedTuple):
    """An evaluated point and the estimate of its true value."""

    archive_index: int
    value: float
    standard_error: float


class ReplicateTable:
    """The evaluations in the phase "confirm", grouped by point. Only the engine writes to it.

    The evaluation that led a search to a point is biased low by that selection. So the estimate of a point
    is the mean of its confirmations alone.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._indices_by_point: dict[bytes, list[int]] = {}  # the most recently confirmed point is last
        self._rival: Estimate | None = None  # the best estimate among the other points
        self.best_estimate: Estimate | None = None

    def add_confirmation(self, index: int) -> None:
        """Add a valid, feasible evaluation.

        A later point rests on more evaluations, so it wins unless an earlier one is significantly better.
        """
        key = self._archive.x[index].tobytes()
        self._indices_by_point[key] = indices = [*self._indices_by_point.pop(key, ()), index]
        if len(indices) < 2:
            return
        if self.best_estimate and self.best_estimate.archive_index != indices[0]:
            self._rival = self.best_estimate
        mean, deviation = _compute_moments(self._archive, indices)
        if len(indices) < MIN_OWN_SAMPLE_SIZE:  # a few close values must not make a low mean look certain
            deviation = max(deviation, self.estimate_noise_deviation(mean))
        estimate, rival = Estimate(indices[0], mean, deviation / math.sqrt(len(indices))), self._rival
        if rival is None or rival.archive_index == indices[0]:
            self.best_estimate = estimate
        else:
            margin = 2 * math.hypot(estimate.standard_error, rival.standard_error)
            self.best_estimate = estimate if mean < rival.value + margin else rival

    def count_confirmations(self, index: int) -> int:
        return len(self._indices_by_point.get(self._archive.x[index].tobytes(), ()))

    def estimate_noise_deviation(self, value: float) -> float:
        """Return the pooled standard deviation of the noise near this value, or NaN without repeats."""
        groups = (indices for indices in reversed(self._indices_by_point.values()) if len(indices) > 1)
        moments = [
            (len(indices) - 1, *_compute_moments(self._archive, indices))
            for indices in islice(groups, POOLED_POINT_COUNT)
        ]
        if not moments:
            return math.nan
        nearest_distance = min(abs(mean - value) for _, mean, _ in moments)
        terms = [
            (degrees_of_freedom, deviation)
            for degrees_of_freedom, mean, deviation in moments
            if abs(mean - value) <= max(MAX_POOLED_DISTANCE * deviation, nearest_distance)
        ]
        norm = math.hypot(
            *(deviation * math.sqrt(degrees_of_freedom) for degrees_of_freedom, deviation in terms)
        )
        return norm / math.sqrt(sum(degrees_of_freedom for degrees_of_freedom, _ in terms))


def _compute_moments(archive: Archive, indices: list[int]) -> tuple[float, float]:
    """Return the mean and the sample standard deviation, without overflow."""
    values = archive.values[indices]
    magnitude = 2.0 ** math.frexp(float(np.abs(values).max()))[1]
    return float((values / magnitude).mean() * magnitude), float((values / magnitude).std(ddof=1) * magnitude)
