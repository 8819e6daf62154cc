"""A search on the integer variables, in which the continuous ones are minimized at each trial.

A step of one integer alone often raises f, although it leads downhill once the other variables follow. So the
search models the minimum over the continuous variables, and the position of that minimum.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import EvaluationRequest
from hybridopt.core.search_space import SearchSpace
from hybridopt.numerics.smoothing_model import fit_smoothing_model
from hybridopt.numerics.trust_region import minimize_in_ball
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.search_ends import SearchEnd
from hybridopt.portfolio.subspace import ContinuousSubspace


@dataclass(frozen=True)
class IntegerSearchConstants:
    """Set by sweeps on generated problems. Lengths count integers."""

    failure_limit: int = 3  # consecutive trials, per integer variable
    min_radius: float = 2.0  # also the model's unit
    step_factors: tuple[float, ...] = (1.0, 0.5, 1.5, 2.0)  # of the model's step, before it is rounded
    max_integer_count: int = 16  # with more, the model is slow, and CMA-ES in all variables does better
    points_per_term: float = 1.5  # of a quadratic
    nugget: float = 0.03
    ridge: float = 1e-3  # of the regression of the continuous variables on the integers


CONSTANTS = IntegerSearchConstants()

#: From an evaluation. After the first, it need only estimate its minimum unless it reaches the best value.
type SubspaceDescent = Callable[[ContinuousSubspace, int], Search[None]]


def is_integer_search_applicable(space: SearchSpace) -> bool:
    integer_count = np.count_nonzero(space.is_discrete & ~space.is_categorical)
    return bool(space.is_discrete.any() and integer_count <= CONSTANTS.max_integer_count)


class IntegerSearch:
    """A choice keeps its option."""

    def __init__(self, context: SolverContext, index: int, descend: SubspaceDescent) -> None:
        self._context, self._descend, space = context, descend, context.space
        self._variables = space.free_indices[space.is_discrete & ~space.is_categorical]
        self._center_index, self._radius = index, CONSTANTS.min_radius
        self._other_indices: list[int] = []  # of the minima at other integers
        self._visited_integers = {self._get_integers(index).tobytes()}

    def run(self) -> Search[None]:
        """Descend at the first integers. Try others only while the search holds the run's best point."""
        context, failure_count = self._context, 0
        best_end = yield from self._minimize_subspace(self._center_index)
        self._center_index = best_end.archive_index
        while (
            not context.is_significant_improvement(context.best, self._center_index)
            and failure_count < CONSTANTS.failure_limit * self._variables.size
            and (step := self._select_step()) is not None
        ):
            yield EvaluationRequest(self._predict_point(step), context.name)
            end = yield from self._minimize_subspace(int(context.rows[0]))
            length, failure_count = float(np.linalg.norm(step)), failure_count + 1
            if context.values(end.archive_index) < context.values(self._center_index):
                end, best_end, self._center_index = best_end, end, end.archive_index
                failure_count, self._radius = 0, max(self._radius, 2 * length)
            elif length > CONSTANTS.min_radius:
                self._radius = max(CONSTANTS.min_radius, length / 2)
            if context.values(end.archive_index) < np.inf:
                self._other_indices.append(end.archive_index)
        context.mark_descents(self._center_index, context.search_best_index)
        context.record_end(self._center_index, best_end.is_converged, best_end.flat_axes)

    def _get_integers(self, indices: IntArray | int) -> FloatArray:
        return self._context.archive.x[indices][..., self._variables]

    def _find_neighbors(self) -> tuple[IntArray, FloatArray]:
        """Return the minima nearest to the center, and the offsets of their integers."""
        n, indices = self._variables.size, np.array(self._other_indices, dtype=np.int64)
        offsets = self._get_integers(indices) - self._get_integers(self._center_index)
        count = int(CONSTANTS.points_per_term * (n + 1) * (n + 2) / 2)
        nearest = np.square(offsets).sum(axis=1).argsort(kind="stable")[:count]
        return indices[nearest], offsets[nearest]

    def _select_step(self) -> FloatArray | None:
        """Return the most promising step to new integers within their bounds."""
        space, center = self._context.space, self._get_integers(self._center_index)
        points = center + self._rank_steps() + 0.0  # -0.0 and 0.0 are one point
        is_inside = (space.low[self._variables] <= points) & (points <= space.high[self._variables])
        for point in points[is_inside.all(axis=1)]:
            if point.tobytes() not in self._visited_integers:
                self._visited_integers.add(point.tobytes())
                return point - center
        return None

    def _rank_steps(self) -> FloatArray:
        """Unit steps come first. Once they can determine a model, steps of several integers join them."""
        context, n, unit = self._context, self._variables.size, CONSTANTS.min_radius
        steps = np.concatenate([np.eye(n), -np.eye(n)])
        if len(self._other_indices) < n:
            return np.roll(steps, -len(self._other_indices), axis=0)
        indices, offsets = self._find_neighbors()
        heights = context.values(indices) - context.values(self._center_index)
        if not (model := fit_smoothing_model(offsets / unit, heights / heights.max(), CONSTANTS.nugget)):
            return steps
        if indices.size >= 2 * n:
            s = minimize_in_ball(model.g, model.curvatures, model.eigenvectors, self._radius / unit)
            rounded, (rows, columns) = (
                np.rint(np.outer(CONSTANTS.step_factors, unit * s)),
                np.triu_indices(2 * n, 1),
            )
            steps = np.concatenate([steps, steps[rows] + steps[columns], rounded, rounded[0] + steps])
        return steps[
            (steps @ model.g + np.vecdot(steps @ model.H, steps) / (2 * unit)).argsort(kind="stable")
        ]

    def _predict_point(self, step: FloatArray) -> FloatArray:
        """Return the point after this step, shape (1, variables), with the continuous ones extrapolated."""
        context, (indices, offsets) = self._context, self._find_neighbors()
        u = context.region.encode(context.archive.x[self._center_index])
        if not context.space.is_discrete.all():
            weighted_offsets = offsets.T / np.square(offsets).sum(axis=1) ** 2
            system = weighted_offsets @ offsets + CONSTANTS.ridge * np.eye(step.size)
            moves = (context.region.encode(context.archive.x[indices]) - u) * ~context.space.is_discrete
            u = u + np.linalg.solve(system, step) @ weighted_offsets @ moves
        x = context.region.decode(u[None])
        x[0, self._variables] = self._get_integers(self._center_index) + step + 0.0
        return x

    def _minimize_subspace(self, index: int) -> Search[SearchEnd]:
        """Return the end of a descent on the continuous variables, at its best evaluation."""
        context = self._context
        if context.space.is_discrete.all() or not context.values(index) < np.inf:
            return SearchEnd(index, is_converged=True)
        subspace = ContinuousSubspace(context, index)
        yield from subspace.run_search(self._descend(subspace, index))
        indices = np.array([index, subspace.search_best_index or index, context.best])
        indices = subspace.select_members(indices)
        return subspace.end._replace(archive_index=int(indices[context.values(indices).argmin()]))
