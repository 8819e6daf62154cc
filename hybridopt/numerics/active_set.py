"""The constraints that are strictly active at a point, their multipliers, and their tangent space."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from hybridopt._utils.typing import FloatArray, IntArray

MIN_PIVOT = 1e-5  # of unit normals; below it they count as linearly dependent
MIN_MULTIPLIER_TO_ERROR = 10.0
MIN_TANGENT_COMPONENT = 1e-13
RIDGE, GAP_RIDGE = 1e-4, 1e-2  # spread the multipliers over dependent normals, but prefer those without a gap


class ActiveSet(NamedTuple):
    rows: IntArray  # (n,): linearly independent
    multipliers: FloatArray  # (m,): of all constraints
    inverse: FloatArray  # (d, n): the step that changes these rows by c is `inverse @ c`
    tangents: FloatArray  # (d - n, d): each moves one variable by 1, and the dependent variables with it


def find_active_set(J: FloatArray, F: FloatArray, errors: FloatArray) -> ActiveSet | None:
    """Return the equalities, and the inequalities whose multipliers are positive beyond their errors.

    Parameters
    ----------
    J : ndarray of shape (1 + m, d)
        The gradients of f and of the constraints c <= 0 that are nearly active. Two opposite constraints are
        an equality, whose multiplier has either sign and belongs to the first.
    F, errors : ndarray of shape (1 + m,)
        The values of these functions, and the error of an entry of each gradient.

    Returns
    -------
    ActiveSet or None
        None if the normals are too ill-conditioned.
    """
    gradient, keys = J[0], np.column_stack([F[1:], J[1:]])
    norms = np.abs(J[1:]).max(axis=1)
    is_opposite = (keys[:, None] == -keys).all(axis=2)
    is_usable = (norms > 0) & ~np.tril(is_opposite, -1).any(axis=1)
    is_equality, norms = is_usable & is_opposite.any(axis=1), np.where(is_usable, norms, np.inf)
    normals, estimates = J[1:] / norms[:, None], np.zeros(norms.size)
    if (is_usable & ~is_equality).any() and (scale := np.abs(gradient).max()):
        columns = np.concatenate([normals, -normals[is_equality]]).T
        ridge = np.append(RIDGE + GAP_RIDGE * np.abs(F[1:]) / norms, np.full(is_equality.sum(), RIDGE))
        try:
            weights, _ = nnls(
                np.vstack([columns, np.diag(ridge)]), np.pad(-gradient / scale, (0, ridge.size))
            )
        except RuntimeError:  # the active set has cycled
            return None
        estimates = np.where(is_equality, 0.0, scale * weights[: norms.size])
    while (candidates := np.flatnonzero(is_equality | (estimates > 0))).size:
        # The equalities come first, so that a dependent row is one of them only if the others imply it.
        priorities = np.where(is_equality[candidates], 100.0, 1.0)
        R, order, *_ = lapack.dgeqp3(normals[candidates].T * priorities)
        order = order[: len(R.diagonal())] - 1
        rows = candidates[order[np.abs(R.diagonal()) > MIN_PIVOT * priorities[order]]]
        if (factors := _eliminate_variables(normals[rows])) is None:
            return None
        inverse, tangents = factors
        multipliers = estimates.copy()
        multipliers[rows] -= (gradient + estimates @ normals) @ inverse
        error = errors[0] + np.abs(multipliers) @ (errors[1:] / norms)
        min_multipliers = MIN_MULTIPLIER_TO_ERROR * error * np.abs(inverse).sum(axis=0)
        if not (is_weak := ~(is_equality[rows] | (multipliers[rows] > min_multipliers))).any():
            return ActiveSet(rows, multipliers / norms, inverse / norms[rows], tangents)
        estimates[rows[is_weak]] = 0.0
    return ActiveSet(candidates, estimates, np.zeros((gradient.size, 0)), np.eye(gradient.size))


def _eliminate_variables(normals: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Return a right inverse and a null space, from the columns that a pivoted QR decomposition selects."""
    row_count, d = normals.shape
    R, order, *_ = lapack.dgeqp3(normals)
    if not np.abs(R.diagonal()).min() > MIN_PIVOT:
        return None
    dependent, independent = order[:row_count] - 1, order[row_count:] - 1
    inverse, tangents = np.zeros((d, row_count)), np.eye(d)[independent]
    inverse[dependent] = np.linalg.inv(normals[:, dependent])
    tangents -= (inverse @ normals[:, independent]).T
    return inverse, np.where(np.abs(tangents) > MIN_TANGENT_COMPONENT, tangents, 0.0)
