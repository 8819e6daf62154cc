"""The smoothing search with integer variables.

Its steps are rounded one integer at a time, and the other variables compensate each rounding as the model
suggests. The trust region always reaches the neighbouring integers. Once those have settled, the
plain smoothing search continues on the continuous variables.
"""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import TINY
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local.model_sample import ModelSample
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch
from hybridopt.portfolio.local.smoothing_search import Fit, SmoothingSearch
from hybridopt.portfolio.subspace import ContinuousSubspace


@dataclass(frozen=True)
class LatticeSearchConstants:
    """Set by sweeps on generated problems. A spacing is the distance between neighbouring integers."""

    min_extent: float = 2.0  # of the region along an integer axis, in its spacing
    min_radius: float = 0.8  # in the smallest spacing, as is the next
    final_radius: float = 1.2
    settled_step_count: float = 5.0  # per variable, during which the center has kept its integers
    continuous_radius_ratio: float = 0.3  # of the continuous search's first radius to the final one
    min_curvature_ratio: float = 1e-3  # of the model that rounds a step
    min_alignment: float = 0.5  # of an uncertain direction with an integer axis, for that integer to move


CONSTANTS = LatticeSearchConstants()


class LatticeSearch(SmoothingSearch):
    def __init__(self, context: SolverContext, sample: ModelSample, radius: float) -> None:
        super().__init__(context, sample, radius)
        self._integer_axes = np.flatnonzero(context.space.is_discrete)
        self._settled_count = 0  # steps
        self._continuous_search: SmoothingSearch | None = None
        self._widen_region()

    def run(self) -> Search[None]:
        yield from super().run()
        context = self._context
        if self.gap > 0 or context.d - self._integer_axes.size < 2:
            return
        subspace = ContinuousSubspace(context, context.best)
        sample = ModelSample(subspace, context.best, is_logarithmic=not self.sample.transform.is_identity)
        indices = subspace.select_members(np.array(self.sample.indices))
        sample.add_evaluations(indices[indices != context.best])
        search = SmoothingSearch(subspace, sample, CONSTANTS.continuous_radius_ratio * self._radius)
        if indices.size <= subspace.d:
            yield from subspace.run_search(search.initialize())
        yield from subspace.run_search(search.run())
        self._continuous_search = search

    def create_descent(self) -> QuasiNewtonSearch:
        descent = super().create_descent()
        descent.has_settled_integers = True
        return descent

    def estimate_cube_hessian(self) -> FloatArray | None:
        H, axes = super().estimate_cube_hessian(), ~self._context.space.is_discrete
        block = self._continuous_search.estimate_cube_hessian() if self._continuous_search else None
        if H is not None and block is not None:
            H[np.ix_(axes, axes)] = block
        return H

    def _run_iteration(self) -> Search[list[float]]:
        axes = self._integer_axes
        spacing, integers = self.sample.compute_integer_spacing()[axes].min(), self.sample.center[axes]
        is_settled = self._settled_count > CONSTANTS.settled_step_count * self._context.d
        if is_settled and self._radius < CONSTANTS.final_radius * spacing:
            return []
        self._radius = max(self._radius, CONSTANTS.min_radius * spacing)
        values = yield from super()._run_iteration()
        self._settled_count = self._settled_count + 1 if (self.sample.center[axes] == integers).all() else 0
        return values

    def _adapt_region(self, fit: Fit, new_count: int) -> None:
        super()._adapt_region(fit, new_count)
        self._widen_region()

    def _widen_region(self) -> None:
        """Stretch it along the direction that is conjugate to each integer axis."""
        spacing = self.sample.compute_integer_spacing()
        for axis in self._integer_axes:
            norm = math.sqrt((column := self._basis[:, axis]) @ column)
            if (factor := CONSTANTS.min_extent * spacing[axis] / (self._radius * norm)) > 1:
                projection = np.outer(column, column) / norm**2
                self._basis = self._basis + (factor - 1) * projection @ self._basis
                self._inverse_basis = (
                    self._inverse_basis + (1 / factor - 1) * self._inverse_basis @ projection
                )

    def _minimize_model(self, fit: Fit, max_length: float) -> tuple[FloatArray, FloatArray]:
        """Return the better of the rounded minimizer and the one that keeps the center's integers."""
        point, s = super()._minimize_model(fit, max_length)
        model, center = fit.model, self.sample.center
        multiplier = max(-float(s @ (model.g + model.H @ s) / (s @ s + TINY)), 0.0)  # of the trust region
        curvatures = np.abs(model.curvatures + multiplier)
        curvatures += CONSTANTS.min_curvature_ratio * curvatures.max() + TINY
        directions = model.eigenvectors.T @ self._basis
        C = directions.T * (curvatures.min() / curvatures) @ directions
        points = np.array([self._round_point(point, C), self._round_point(point, C, center)])
        steps = (points - center) @ self._inverse_basis / fit.unit
        position = np.argmin([model.predict_height(s) + multiplier * (s @ s) / 2 for s in steps])
        return points[position], steps[position]

    def _select_geometry_point(self, direction: FloatArray) -> FloatArray:
        """Lengthen a step along an integer axis that rounding would cancel."""
        center, columns = self.sample.center, self._basis[:, self._integer_axes]
        step, C = super()._select_geometry_point(direction) - center, self._basis.T @ self._basis
        alignments = np.abs(direction @ columns) / np.linalg.norm(columns, axis=0)
        axis = self._integer_axes[alignments.argmax()]
        move = math.copysign(self.sample.compute_integer_spacing()[axis], step[axis])
        if alignments.max() > CONSTANTS.min_alignment and abs(step[axis]) < abs(move):
            move = move if 0 < center[axis] + move < 1 else -move
            step += C[axis] / C[axis, axis] * (move - step[axis])
        return self._round_point(center + step, C)

    def _round_point(self, point: FloatArray, C: FloatArray, target: FloatArray | None = None) -> FloatArray:
        """Move the integers to the nearest ones, or to those of `target`. C is the inverse of the metric."""
        sample, axes = self.sample, self._integer_axes.tolist()
        spacing = sample.compute_integer_spacing()
        while axes:
            axis = axes.pop(np.argmax(spacing[axes] ** 2 / C[axes, axes]))  # the most costly rounding first
            move = float((sample.round_point(point) if target is None else target)[axis] - point[axis])
            gains = C[axis] / C[axis, axis]
            point, C = point + gains * move, C - np.outer(gains, C[axis])
        return sample.round_point(point)
