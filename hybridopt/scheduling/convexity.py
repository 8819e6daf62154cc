"""What a sample shows about the Lagrangian around a verified minimum.

A point that minimizes its Lagrangian everywhere is a global minimum. The slopes of active bounds are left
out, as they can only raise it.
"""

import numpy as np

from hybridopt._utils.typing import IntArray
from hybridopt.portfolio.search_state import SearchState, VerifiedMinimum

SLOPE_TOLERANCE = 1e-4  # the relative error of the minimum's derivatives
FIT_TOLERANCE = 1e-9  # relative to the largest rise
CURVATURE_TOLERANCE = 0.2  # between the curvature at the minimum and that of the sample
MIN_SPARE_POINT_COUNT = 4  # beyond the coefficients of a fit


class LagrangianSample:
    """The rises of the Lagrangian above its tangent plane at the minimum, at finite evaluations."""

    def __init__(self, state: SearchState, minimum: VerifiedMinimum, indices: IntArray) -> None:
        archive, index, is_active = state.archive, minimum.archive_index, minimum.multipliers != 0
        self._model, coefficients = minimum.model, np.append(1.0, minimum.multipliers[is_active])
        J = np.vstack([minimum.gradient, minimum.jacobian[is_active]])
        rows = np.append(index, indices)
        values = np.column_stack([archive.values[rows], archive.constraints[rows][:, is_active]])
        self._steps = (archive.x[indices] - archive.x[index])[:, state.space.free_indices]
        self._rises = (values[1:] - values[0] - self._steps @ J.T) @ coefficients
        self._errors = SLOPE_TOLERANCE * np.abs(self._steps) @ (np.abs(coefficients) @ np.abs(J))

    def is_above_tangent_plane(self) -> bool:
        return bool((self._rises >= -self._errors).all())

    def is_convex_quadratic(self) -> bool:
        """Return whether one convex quadratic explains the sample and the curvature at the minimum."""
        widths, model = np.abs(self._steps).max(axis=0), self._model
        if model is None or not (widths > 0).all():
            return False
        steps, directions = self._steps / widths, model.directions / widths
        if len(directions) == widths.size:
            norms = np.abs(directions).max(axis=1)
            lengths = steps @ np.linalg.pinv(directions / norms[:, None]) / norms
            errors = np.abs(lengths**2 @ model.curvatures / 2 - self._rises)
            return bool((errors < CURVATURE_TOLERANCE * self._rises).all())
        rows, columns = np.triu_indices(widths.size)
        if rows.size + MIN_SPARE_POINT_COUNT > len(steps):
            return not len(directions) and bool((np.abs(self._rises) <= self._errors).all())
        terms, H = steps[:, rows] * steps[:, columns], np.zeros((widths.size, widths.size))
        H[rows, columns] = coefficients = np.linalg.lstsq(terms, self._rises)[0]
        H, error = H + H.T, self._errors.max() + FIT_TOLERANCE * self._rises.max()
        curvature_ratios = (directions @ H * directions).sum(axis=1) / model.curvatures
        return bool(
            np.abs(terms @ coefficients - self._rises).max() <= error
            and np.linalg.eigvalsh(H)[0] >= -error
            and (np.abs(curvature_ratios - 1) < CURVATURE_TOLERANCE).all()
        )
