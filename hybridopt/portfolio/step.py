"""Brent-STEP (Baudiš and Pošík 2015): interleaved global line searches along the axes through one point.

Deviations from the paper: STEP's target depth is relative to the mean of f along the axis, not the constant
1e-8, and an axis is skipped while parabolas predict much larger reductions along others.
"""

import math
from bisect import bisect
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.line_search import propose_global_step
from hybridopt.numerics.tolerances import compute_value_scale, compute_value_tolerance
from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.context import Search, SolverContext


@dataclass(frozen=True)
class StepConstants:
    """Empirical values, unless a source is given. Lengths are in the unit cube."""

    max_stagnant_rounds: int = 40
    tournament_size: int = 5  # for the start of a restart
    min_interval: float = 1e-13
    relative_depths: tuple[float, ...] = (0.01, 1e-4, 0.1)  # used in turn
    forced_step_period: int = 8  # every such point is STEP's; the paper has 10
    max_prediction_error: float = 0.7  # relative; two larger errors in sequence cause a golden section
    golden_section: float = 0.382  # Brent (1973)
    min_asymmetry: float = 3.0  # of the two intervals beside the best point, for a golden section
    # An axis is skipped if it predicts less than this fraction of the largest predicted reduction,
    min_priority: float = 0.1
    min_predicted_ratio: float = 1e-4  # unless that is below this fraction of the recent reductions,
    max_skipping_rounds: int = 3  # or this many rounds were stagnant.
    reduction_decay: float = 0.9
    # A reduction ends stagnation if it exceeds the tolerance and these three limits.
    noise_factor: float = 1e3  # times the noise level
    relative_progress: float = 1e-10
    min_progress_ratio: float = 1e-3  # times the gap to the run's best value
    # Along other directions than the axes
    min_direction_reach: float = 0.4  # to each side, since steps along the others can make it feasible
    max_bound_violation: float = 1e-9
    direction_tolerance: float = 1e-3  # relative to the recent reductions; the directions are inexact


CONSTANTS = StepConstants()


def run_brent_step(
    context: SolverContext, max_stagnant_rounds: int = CONSTANTS.max_stagnant_rounds
) -> Search[None]:
    """Search from the best point, or from a good point of the sample if the last search ended there."""
    index = context.best
    if index == context.memory.get("final_index") and len(sample := context.sample) > 1:
        candidates = context.rng.choice(sample, CONSTANTS.tournament_size)
        index = int(candidates[np.argmin(context.values(candidates))])
    if context.values(index) == np.inf:
        yield context.rng.random((context.d, context.d))
        return
    search = CoordinateSearch(context, index)
    while search.stagnant_round_count < max_stagnant_rounds and search.f < math.inf:
        is_parallel = context.counters.worker_count > 1 and context.d > 1
        yield from search.run_batch_round() if is_parallel else search.run_serial_round()
    context.memory["final_index"] = context.best


class AxisSearch:
    """The sorted coordinates `t` evaluated along one axis, and their values `f` minus the least of them."""

    def __init__(self, start: float) -> None:
        self.t, self.f = np.array([start]), np.zeros(1)
        self.proposal, self.predicted_reduction = start, 0.0
        self._evaluation_count = 0
        self._misprediction_count = 0  # consecutive

    def add_point(self, t: float, change: float) -> None:
        i, predicted = bisect(self.t, t), self.predicted_reduction
        self._evaluation_count += 1
        if 0 < predicted < math.inf and abs(change + predicted) > CONSTANTS.max_prediction_error * predicted:
            self._misprediction_count += 1
        else:
            self._misprediction_count = 0
        if self.t[i - 1] != t or i == 0:
            self.t = np.concatenate([self.t[:i], [t], self.t[i:]])
            self.f = np.concatenate([self.f[:i], [change], self.f[i:]]) - min(change, 0.0)

    def update_proposal(self, tolerance: float, integer_spacing: float) -> None:
        """Set `proposal`, which is NaN if no interval can be divided, and `predicted_reduction`."""
        count = self._evaluation_count
        if count < 2:  # widely spaced points show the global trend
            self.proposal = 0.15 if self.t[0] > 0.3 else 0.85 if self.t[-1] < 0.7 else 0.5
            self.predicted_reduction = math.inf
            return
        if self._misprediction_count >= 2:  # Brent's safeguard
            i = int(self.f.argmin())
            offsets = np.concatenate([[0.0], self.t, [1.0]])[[i, i + 2]] - self.t[i]
            widths = np.abs(offsets)
            min_width = CONSTANTS.min_asymmetry * max(widths.min(), integer_spacing)
            if widths.max() > max(min_width, CONSTANTS.min_interval):
                self.proposal = self.t[i] + CONSTANTS.golden_section * offsets[widths.argmax()]
                self._misprediction_count = -1
                return
        self.proposal, self.predicted_reduction = propose_global_step(
            self.t,
            self.f,
            tolerance,
            max(1.5 * integer_spacing, CONSTANTS.min_interval),
            CONSTANTS.relative_depths[count % len(CONSTANTS.relative_depths)],
            (count + 1) % CONSTANTS.forced_step_period != 0,
        )


class CoordinateSearch:
    """The searches along all axes through the point x, whose value is f."""

    def __init__(self, context: SolverContext, index: int) -> None:
        self.context, self.f = context, float(context.values(index))
        self.x = self._encode_start(context.points(index))
        self.stagnant_round_count = 0
        self._axes, self._spacing = [AxisSearch(t) for t in self.x], context.compute_integer_spacing(self.x)
        self._initial_value, self._recent_reduction = self.f, 0.0
        for axis, spacing in zip(self._axes, self._spacing, strict=True):
            axis.update_proposal(self._compute_tolerance(), spacing)

    def run_serial_round(self) -> Search[None]:
        self.stagnant_round_count += 1
        max_predicted = max(axis.predicted_reduction for axis in self._axes)
        for i, axis in enumerate(self._axes):
            is_skipped = (
                axis.predicted_reduction < CONSTANTS.min_priority * max_predicted
                and max_predicted > CONSTANTS.min_predicted_ratio * self._recent_reduction
                and self.stagnant_round_count < CONSTANTS.max_skipping_rounds
            )
            if not (is_skipped or math.isnan(axis.proposal)):
                point = self.x.copy()
                point[i] = axis.proposal
                value = yield from self._evaluate_point(point)
                self._record_evaluation(i, self.context.rows[0], value)
                self.f = min(self.f, value)

    def run_batch_round(self) -> Search[None]:
        """Evaluate all proposals in one batch, with the point that combines the last round's improvements."""
        self.stagnant_round_count += 1
        selected = [i for i, axis in enumerate(self._axes) if not math.isnan(axis.proposal)]
        points = np.tile(self.x, (len(selected) + 1, 1))
        points[np.arange(len(selected)), selected] = [self._axes[i].proposal for i in selected]
        *values, self.f = (yield points).tolist()
        if self.f < math.inf:
            for i, index, value in zip(selected, self.context.rows, values, strict=False):
                self._record_evaluation(i, index, value)

    def _encode_start(self, point: FloatArray) -> FloatArray:
        return point

    def _evaluate_point(self, x: FloatArray) -> Search[float]:
        return (yield x[None])[0]

    def _record_evaluation(self, i: int, index: int, value: float) -> None:
        axis, reduction, tolerance = self._axes[i], self.f - value, self._compute_tolerance()
        t = self.context.points(index)[i] if self._spacing[i] else axis.proposal
        axis.add_point(t, -reduction)
        if reduction > 0:
            if reduction > max(
                tolerance,
                CONSTANTS.noise_factor * self.context.noise_level,
                CONSTANTS.relative_progress * compute_value_scale(self.f, self._initial_value - self.f),
                CONSTANTS.min_progress_ratio * (value - self.context.lowest),
            ):
                self.stagnant_round_count = 0
            self.x[i] = t
            self._recent_reduction = max(CONSTANTS.reduction_decay * self._recent_reduction, reduction)
        axis.update_proposal(tolerance, self._spacing[i])

    def _compute_tolerance(self) -> float:
        return max(compute_value_tolerance(self.f), self.context.noise_level, TINY)


class DirectionSearch(CoordinateSearch):
    """Its axes are the rows of `directions`, and x holds a position along each. It runs serial rounds."""

    def __init__(self, context: SolverContext, index: int, directions: FloatArray) -> None:
        point = context.points(index)
        distances = np.array([-point / directions, (1 - point) / directions])  # to the faces of the cube
        self._low = np.minimum(np.fmin(*distances).max(axis=1), -CONSTANTS.min_direction_reach)
        self._high = np.maximum(np.fmax(*distances).min(axis=1), CONSTANTS.min_direction_reach)
        self._origin = point + self._low @ directions
        self._spans = directions * (self._high - self._low)[:, None]
        super().__init__(context, index)

    def _encode_start(self, point: FloatArray) -> FloatArray:
        return self._low / (self._low - self._high)

    def _evaluate_point(self, x: FloatArray) -> Search[float]:
        """A point outside the cube counts as failed, at no cost."""
        point = self._origin + x @ self._spans
        clipped_point = point.clip(0.0, 1.0)
        if np.abs(point - clipped_point).max() > CONSTANTS.max_bound_violation:
            return math.inf
        return (yield clipped_point[None])[0]

    def _compute_tolerance(self) -> float:
        return max(super()._compute_tolerance(), CONSTANTS.direction_tolerance * self._recent_reduction)


SPEC = SolverSpec(
    "step",
    run_brent_step,
    default_weight=0.15,
    constrained_weight=0.15,
    supports_noise=False,
    supports_small_budget=False,
    starts_at_best=True,
)
