"""Brent-STEP on a weighted sum of the objectives, for variables that are multimodal but separable."""

import math

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import Requests
from hybridopt.multiobjective.front_state import BatchEvaluation, FrontState
from hybridopt.portfolio.step import AxisSearch

MAX_ROUND_SIZE = 32  # of axes
FIRST_START = 20  # evaluations per variable before the first search
START_FACTORS = (2.5, 1.2)  # of the evaluation count until the next search, after a failure and a success
EVALUATION_SHARE = 0.6  # of a running search
UNIMODAL_STEP_COUNT = 6  # per axis, after which a search ends unless some axis has shown a second minimum
MAX_STAGNANT_ROUND_COUNT = 12
VALUE_TOLERANCE = 1e-3  # relative to the front's extent
ADDITIVITY_TEST_COUNT = 3  # passed tests, after which no evaluation is spent on another
ADDITIVITY_TOLERANCE = 0.1  # of a combined step's change, relative to all its parts but the largest


class CoordinateOperator:
    """Starts a search from time to time, and gives it a large share for as long as its assumptions hold.

    Its first rounds gain nothing, so it cannot compete with the other operators by its recent gains.
    """

    def __init__(self, dimension: int) -> None:
        self._search: CoordinateSearch | None = None
        self._next_round_count: float = FIRST_START * (dimension + 1)

    def is_due(self, state: FrontState) -> bool:
        return state.count >= self._next_round_count and state.embedding.ordered_axes.size > 1

    def run_round(self, state: FrontState, evaluate: BatchEvaluation) -> Requests[IntArray]:
        start_count, self._next_round_count = state.count, math.inf  # no concurrent task takes the search
        search = self._search = self._search or CoordinateSearch(state)
        indices = yield from search.run_round(evaluate)
        self._next_round_count = start_count + (indices.size + 1) / EVALUATION_SHARE
        if not (search.is_applicable() and search.stagnant_round_count < MAX_STAGNANT_ROUND_COUNT):
            self._search, self._next_round_count = None, state.count * START_FACTORS[search.is_applicable()]
        return indices


class CoordinateSearch:
    """The searches along the ordered axes through one point, which starts on the front."""

    def __init__(self, state: FrontState) -> None:
        self._state, anchor = state, state.select_anchors(1)
        self._origin, self._weights = state.get_objectives(anchor)[0], 1 / state.front.scales
        self._is_feasible = bool(state.front.count)
        self._index, self._point = int(anchor[0]), state.points[anchor[0]].copy()
        self._value, self.stagnant_round_count = float(self._compute_values(anchor)[0]), 0
        self._round_count = self._additive_count = self._nonadditive_count = 0
        self._axis_searches: dict[int, AxisSearch] = {}
        self._axis_order = state.rng.permutation(state.embedding.ordered_axes)

    def is_applicable(self) -> bool:
        """Return whether the axes seem separable, and some multimodal."""
        if self._nonadditive_count >= 2 + 2 * self._additive_count:
            return False
        if self._round_count < UNIMODAL_STEP_COUNT * max(self._axis_order.size / MAX_ROUND_SIZE, 1):
            return True
        return any((np.diff(np.sign(np.diff(search.f))) < 0).any() for search in self._axis_searches.values())

    def run_round(self, evaluate: BatchEvaluation) -> Requests[IntArray]:
        """Take a step along each axis, and then the successful steps at once, or else two as a test."""
        state, (axes, points) = self._state, self._propose_steps()
        self._round_count += 1
        if not axes.size:
            self.stagnant_round_count += 1
            return axes
        indices = step_indices = yield from evaluate(points)
        changes = self._add_steps(axes, indices)
        is_improving, rows = changes < 0, np.flatnonzero(changes < 0)
        if rows.size < 2 and self._additive_count < ADDITIVITY_TEST_COUNT:
            rows = state.rng.permutation(np.flatnonzero(np.isfinite(changes) & (changes != 0)))[:2]
        if rows.size > 1:
            point = self._point.copy()
            point[axes[rows]] = state.points[indices[rows], axes[rows]]
            indices = np.append(indices, (yield from evaluate(point[None])))
            error = abs(self._compute_values(indices[-1:])[0] - self._value - changes[rows].sum())
            is_additive = error <= ADDITIVITY_TOLERANCE * np.sort(np.abs(changes[rows]))[:-1].sum()
            self._additive_count += is_additive
            self._nonadditive_count += not is_additive
        self._move_to_best(indices, axes[is_improving], step_indices[is_improving])
        return indices

    def _compute_values(self, indices: IntArray) -> FloatArray:
        """Return the weighted sums, or the violations if the search started without a feasible point."""
        state = self._state
        values = violations = state.compute_violations(indices) if state.archive.constraint_count else 0.0
        if self._is_feasible:
            values = np.where(
                violations > 0, np.inf, (state.get_objectives(indices) - self._origin) @ self._weights
            )
        return np.where((state.archive.values[indices] < np.inf) & np.isfinite(values), values, np.inf)

    def _propose_steps(self) -> tuple[IntArray, FloatArray]:
        """Return the next axes, and a point on each."""
        state, axes = self._state, self._axis_order[:MAX_ROUND_SIZE]
        self._axis_order = np.roll(self._axis_order, -axes.size)
        axes = axes[state.space.find_active(state.archive.x[self._index])[state.space.free_indices[axes]]]
        spacing, tolerance = state.compute_integer_spacing(self._index), self._compute_tolerance()
        proposals = np.empty(axes.size)
        for row, axis in enumerate(axes.tolist()):
            if axis not in self._axis_searches:
                self._axis_searches[axis] = AxisSearch(self._point[axis])
            self._axis_searches[axis].update_proposal(tolerance, spacing[axis])
            proposals[row] = self._axis_searches[axis].proposal
        axes, proposals = axes[~np.isnan(proposals)], proposals[~np.isnan(proposals)]
        points = np.tile(self._point, (axes.size, 1))
        points[np.arange(axes.size), axes] = proposals
        return axes, points

    def _add_steps(self, axes: IntArray, indices: IntArray) -> FloatArray:
        """Return the change of the value along each axis."""
        changes = self._compute_values(indices) - self._value
        for axis, index, change in zip(axes.tolist(), indices.tolist(), changes.tolist(), strict=True):
            self._axis_searches[axis].add_point(self._state.points[index, axis], change)
        return changes

    def _move_to_best(self, indices: IntArray, improved_axes: IntArray, improved_indices: IntArray) -> None:
        """An axis whose successful step is not part of the best point starts anew."""
        values, points = self._compute_values(indices), self._state.points
        reduction = self._value - values.min()
        self.stagnant_round_count = (
            0 if reduction > self._compute_tolerance() else self.stagnant_round_count + 1
        )
        if reduction > 0:
            self._index, self._value = int(indices[values.argmin()]), float(values.min())
            self._point = points[self._index].copy()
        for axis in improved_axes[
            points[improved_indices, improved_axes] != self._point[improved_axes]
        ].tolist():
            del self._axis_searches[axis]

    def _compute_tolerance(self) -> float:
        return VALUE_TOLERANCE * float(self._weights @ self._state.front.scales)
