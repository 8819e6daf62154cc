"""Tests of whether f is a sum over its variables, or over groups of them."""

import math
from collections.abc import Sequence

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.portfolio.context import Search, SolverContext

MAX_SEPARABLE_INTERACTION = 1e-10
MAX_SWAP_COUNT = 3
STEP_RANGE = (0.1, 0.2)  # in the unit cube

type Group = tuple[int, ...]  # axes
type Corner = frozenset[int]


def measure_interaction(values: FloatArray, crossed_values: FloatArray, noise_level: float) -> float:
    """Compare the sums of f over two sets of points that share the coordinates along each axis.

    The result is relative to the range of the values, and NaN if they are level or one has failed.
    """
    error = values.size * (5e-15 * np.abs(values).max() + 2 * noise_level)
    excess = max(abs(crossed_values.sum() - values.sum()) - error, 0.0)
    return float(excess / np.ptp([*crossed_values, *values]))


def measure_swap_interaction(context: SolverContext, first_index: int) -> Search[float]:
    """Swap coordinates of this point and the best one. If f is a sum over its variables, the total stays."""
    d, indices = context.d, np.array([first_index, context.best])
    (a, b), values = context.points(indices), context.values(indices)
    if np.abs(a - b).min() < 1e-3 and d > 1:
        inward = np.where(b > 0.5, -1, 1)
        a = b + context.rng.uniform(*STEP_RANGE, d) * inward + context.compute_integer_spacing(b) * inward
        values[0] = (yield a[None])[0]
    order, interaction = context.rng.permutation(d), 0.0
    for bit in range(min(MAX_SWAP_COUNT, math.ceil(math.log2(d)))):
        is_swapped = (order >> bit) % 2 == 1
        crossed_values = yield np.array([np.where(is_swapped, a, b), np.where(is_swapped, b, a)])
        interaction = measure_interaction(values, crossed_values, context.noise_level)
        if not interaction <= MAX_SEPARABLE_INTERACTION:
            break
    return interaction


class InteractionTest:
    """Recursive differential grouping (Sun, Kirley and Halgamuge 2018), on the corners of a box.

    A corner is the set of axes along which it differs from the first of `indices`. Any further ones are
    evaluations of corners, each of which has stepped along a new axis. They halve the cost of the test.
    """

    def __init__(self, context: SolverContext, indices: Sequence[int]) -> None:
        self._context, points = context, context.points(np.array(indices))
        self._origin, offsets = points[0], np.abs(points - points[0])
        if len(indices) > 1:
            self._far_corner = points[offsets.argmax(axis=0), range(context.d)]
        else:
            steps = context.rng.uniform(*STEP_RANGE, context.d) * context.rng.choice([-1, 1], context.d)
            self._far_corner = self._origin + np.where(abs(self._origin + steps - 0.5) < 0.5, steps, -steps)
        is_far = offsets > np.abs(self._far_corner - self._origin) / 2
        corners = [frozenset(np.flatnonzero(row).tolist()) for row in is_far]
        self._values = dict(zip(corners, context.values(np.array(indices)).tolist(), strict=True))
        self._axis_ranks = is_far.argmax(axis=0) + context.rng.random(context.d)
        self.max_interaction = 0.0

    def merge_groups(
        self, groups: Sequence[Group], max_leading_count: float = math.inf
    ) -> Search[list[Group]]:
        """Return the unions of interacting groups. It takes two evaluations per group, and more per merge.

        If `max_leading_count` random groups are connected, all of them are taken to be.
        """
        merged: list[Group] = []
        for count, group in enumerate(sorted(groups, key=lambda group: self._axis_ranks[group[0]]), start=1):
            linked = yield from self._find_linked_groups(group, merged)
            merged = [other for other in merged if other not in linked] + [tuple(sorted(sum(linked, group)))]
            if len(merged) == 1 and count >= max_leading_count:
                return [tuple(range(self._context.d))]
        return sorted(merged)

    def _find_linked_groups(self, group: Group, others: list[Group]) -> Search[list[Group]]:
        other_axes = frozenset(sum(others, ()))
        if not (other_axes and (yield from self._detect_interaction(frozenset(group), other_axes))):
            return []
        if len(others) == 1:
            return others
        linked = yield from self._find_linked_groups(group, others[: len(others) // 2])
        linked += yield from self._find_linked_groups(group, others[len(others) // 2 :])
        return linked or others  # an interaction of three groups can vanish in each pair

    def _detect_interaction(self, axes: Corner, other_axes: Corner) -> Search[bool]:
        """Compare the diagonals of a face. It starts at a corner whose step along `axes` is known, if any."""
        base = next((corner for corner in self._values if corner ^ axes in self._values), frozenset[int]())
        values = np.empty(4)
        for i, corner in enumerate([base, base ^ axes ^ other_axes, base ^ axes, base ^ other_axes]):
            values[i] = yield from self._evaluate_corner(corner)
        interaction = measure_interaction(values[:2], values[2:], self._context.noise_level)
        self.max_interaction = float(np.maximum(self.max_interaction, interaction))
        return not interaction <= MAX_SEPARABLE_INTERACTION

    def _evaluate_corner(self, corner: Corner) -> Search[float]:
        if corner not in self._values:
            point = np.where(np.isin(range(self._context.d), list(corner)), self._far_corner, self._origin)
            self._values[corner] = float((yield point[None])[0])
        return self._values[corner]
