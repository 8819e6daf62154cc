"""The non-dominated feasible evaluations that the search builds on, and the scales of the objectives."""

import itertools

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.multiobjective.hypervolume_gain import (
    compute_contributions,
    compute_gains,
    insert_points,
    select_points,
)

MAX_SIZE_2D, MAX_SIZE = 4000, 1000  # a larger front is thinned; the result still has all its points
REFERENCE_OFFSET = 0.3  # of the reference point beyond the nadir, relative to the front's extent
ADVANCE_WEIGHT = 0.2  # the fraction of the front that is expected to follow a point that advances it
MIN_SCALE = 1e-20  # relative to the spread; else the search pursues a vanishing objective without end
MIN_TRADE_OFF = 1e-3  # a point that gains less than this per unit that it loses does not extend the nadir


class Front:
    """The first `count` rows of `values` are sorted by the first objective. `indices` are the archive's."""

    def __init__(self, objective_count: int, reference_point: FloatArray | None) -> None:
        self.count = 0
        self.values = np.empty((0, objective_count))
        self.indices: IntArray = np.empty(0, dtype=np.int64)
        self.scales, self.reference = np.ones(objective_count), np.zeros(objective_count)
        self._ideal = np.zeros(objective_count)
        self._fixed_reference = reference_point
        self._max_size = MAX_SIZE_2D if objective_count == 2 else MAX_SIZE
        corners = list(itertools.product((MIN_TRADE_OFF, 1.0), repeat=objective_count))
        self._corner_weights = np.array(corners[1:-1])

    @property
    def has_fixed_reference(self) -> bool:
        return self._fixed_reference is not None

    def insert_points(self, values: FloatArray, indices: IntArray) -> FloatArray:
        """Return the gain of each point at its insertion, with the gains that it is expected to lead to.

        Those come from lowering the best value of an objective, and from dominating points of the front.
        """
        if (size := self.count + len(values)) > len(self.values):
            self.values = np.resize(self.values, (2 * size, self.scales.size))
            self.indices = np.resize(self.indices, 2 * size)
        gains, advances = np.empty(len(values)), np.empty(len(values))
        self.count = insert_points(
            self.values,
            self.indices,
            self.count,
            values,
            indices,
            self.reference,
            self.scales,
            gains,
            advances,
        )
        if self._fixed_reference is None:
            extensions = ((self._ideal - values) / self.scales).max(axis=1)
            gains = np.maximum(gains, REFERENCE_OFFSET * np.minimum(extensions, 1.0))
        return gains + ADVANCE_WEIGHT * advances

    def compute_contributions(self, rows: IntArray) -> FloatArray:
        return compute_contributions(self.values, self.count, rows, self.reference, self.scales)

    def compute_gains(self, values: FloatArray, extension: float = 0.0) -> FloatArray:
        """`extension` moves the reference point outwards by so many scales, unless the user has set it."""
        return compute_gains(self.values, self.count, values, self._extend_reference(extension), self.scales)

    def select_points(
        self,
        values: FloatArray,
        penalties: FloatArray,
        positions: FloatArray,
        min_distance: float,
        pending_count: int,
        point_count: int,
        extension: float,
    ) -> IntArray:
        """Return the rows of `values` that would gain most, together with its first `pending_count` rows."""
        front, selected = self.values, np.empty(pending_count + point_count, dtype=np.int64)
        if selected.size > 1:
            front = np.concatenate([front[: self.count], values[: selected.size]])
        reference = self._extend_reference(extension)
        select_points(
            front,
            self.count,
            values,
            penalties,
            positions,
            min_distance,
            pending_count,
            reference,
            self.scales,
            selected,
        )
        return selected[pending_count:]

    def update_scales(self, fallback_scales: FloatArray, points: FloatArray) -> None:
        """Estimate the extent of the front that `points` form. A constant objective takes its fallback."""
        values = points.T.copy()
        ideal, nadir = values.min(axis=1), values.max(axis=1)
        values -= ideal[:, None]
        extent = nadir - ideal
        for _ in range(2):
            scales = np.where(extent > 0, extent, fallback_scales)
            extent = values[:, ((self._corner_weights / scales) @ values).argmin(axis=1)].max(axis=1)
        self._ideal = ideal
        self.scales = np.maximum(np.where(extent > 0, extent, scales), MIN_SCALE * fallback_scales)
        self.reference = ideal + extent + REFERENCE_OFFSET * self.scales
        if self._fixed_reference is not None:
            self.reference = self._fixed_reference

    def limit_size(self, rng: np.random.Generator) -> None:
        """Remove the smaller contributor of random pairs of rows."""
        while self.count > self._max_size:
            pairs = rng.permutation(self.count)[: 2 * (self.count // 10)]
            is_second_smaller = self.compute_contributions(pairs).reshape(-1, 2).argmin(axis=1)
            removed_rows = pairs[2 * np.arange(is_second_smaller.size) + is_second_smaller]
            self.values = np.delete(self.values, removed_rows, axis=0)
            self.indices = np.delete(self.indices, removed_rows)
            self.count -= removed_rows.size

    def _extend_reference(self, extension: float) -> FloatArray:
        if extension and self._fixed_reference is None:
            return self.reference + extension * self.scales
        return self.reference


def compute_spreads(values: FloatArray) -> FloatArray:
    """Return a positive, robust measure of the spread of each column, in its own units if it has any."""
    ordered = np.sort(values, axis=0)
    spreads = np.ones(values.shape[1])
    for candidate in (np.abs(ordered[0]), ordered[-1] - ordered[0], ordered[len(values) // 2] - ordered[0]):
        spreads = np.where(candidate > 0, candidate, spreads)
    return spreads
