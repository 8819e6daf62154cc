"""Brent-STEP on a separable f for several workers. An axis continues as soon as its evaluation has finished.

Since f is a sum over the axes, a result is corrected by what the other axes have gained since its request.
"""

import math
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import HUGE
from hybridopt.numerics.line_search import propose_global_step
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.pending_evaluations import PendingEvaluations
from hybridopt.portfolio.step import CONSTANTS, CoordinateSearch

MAX_WORKERS_PER_AXIS = 4


class Move(NamedTuple):
    axis: int | None  # None for the point that combines the best coordinates
    t: float
    reductions: FloatArray  # of each axis, at the time of the request
    is_proposal: bool  # of the axis's search; otherwise it only occupies an idle worker


class AsyncCoordinateSearch(CoordinateSearch):
    """Here `f` is a prediction, and `stagnant_round_count` counts evaluations."""

    def __init__(self, context: SolverContext, index: int) -> None:
        super().__init__(context, index)
        self._pending = PendingEvaluations[Move](context)
        self._axis_order = cycle(range(context.d))
        self._reductions = np.zeros(context.d)
        self._unconfirmed_count = 0  # results since x has moved to a point that was not evaluated

    def run(self, max_stagnant_rounds: int) -> Search[None]:
        while self.stagnant_round_count < max_stagnant_rounds * self.context.d:
            self._add_moves()
            if not self._pending:
                return
            for move, index, value in (yield from self._pending.request_results()):
                self._add_result(move, index, value)

    def _add_moves(self) -> None:
        d, pending = self.context.d, self._pending
        worker_count = min(self.context.counters.worker_count, MAX_WORKERS_PER_AXIS * d)
        if self._unconfirmed_count > d:
            self._unconfirmed_count = 0
            self._add_move(None, 0.0, is_proposal=False)
        busy_axes = {move.axis for move in pending.tags if move.is_proposal}
        for _ in range(d):
            if len(pending) < worker_count and (i := next(self._axis_order)) not in busy_axes:
                self._add_move(i, self._axes[i].proposal, is_proposal=True)
        for i in islice(self._axis_order, max(worker_count - len(pending), 0)):
            self._add_move(i, self._propose_bisection(i), is_proposal=False)

    def _propose_bisection(self, i: int) -> float:
        """Return STEP's next point if the pending ones had interpolated values."""
        axis = self._axes[i]
        t = np.unique([*axis.t, *(move.t for move in self._pending.tags if move.axis == i)])
        f = np.interp(t, axis.t, np.minimum(axis.f, HUGE))
        depth = CONSTANTS.relative_depths[t.size % len(CONSTANTS.relative_depths)]
        return propose_global_step(t, f, self._compute_tolerance(), CONSTANTS.min_interval, depth, False)[0]

    def _add_move(self, axis: int | None, t: float, is_proposal: bool) -> None:
        if not math.isnan(t):
            point = np.where(np.arange(self.x.size) == axis, t, self.x)
            move = Move(axis, t, self._reductions.copy(), is_proposal)
            self._pending.add_point(self.context.region.decode(point[None])[0], move)

    def _add_result(self, move: Move, index: int, value: float) -> None:
        value -= float((self._reductions - move.reductions)[np.arange(self.x.size) != move.axis].sum())
        if move.axis is None:
            self.f = value if value < math.inf else self.f
            return
        axis = self._axes[move.axis]
        axis.proposal, axis.predicted_reduction = (
            move.t,
            axis.predicted_reduction if move.is_proposal else 0.0,
        )
        self.stagnant_round_count += 1
        self._unconfirmed_count += self._unconfirmed_count > 0 or value < self.f
        self._record_evaluation(move.axis, index, value)
        if value < self.f:
            self._reductions[move.axis] += self.f - value
            self.f = value
