"""The inverse of J^T J, for the parameters that a Jacobian of limited accuracy determines."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from hybridopt._utils.typing import BoolArray, FloatArray

ERROR_MARGIN = 5.0  # a singular value must exceed its error by this factor, at which noise biases it by 2%
MIN_COLUMN_ERROR = 1e-13  # relative; the rounding of the decomposition
MIN_NULL_COMPONENT = 1e-6
CONSTRAINT_RANK_TOLERANCE = 1e-7


class UnscaledCovariance(NamedTuple):
    matrix: FloatArray  # meaningful in the rows and columns that are neither of the next two
    is_unidentifiable: BoolArray
    is_constrained: BoolArray  # whether the constraints alone determine the parameter
    rank: int


def invert_normal_matrix(
    J: FloatArray, errors: FloatArray, constraint_rows: FloatArray
) -> UnscaledCovariance:
    """Return the pseudoinverse of J^T J, within the null space of `constraint_rows`.

    `errors` are those of the columns of J, relative to their norms. A parameter is unidentifiable if it takes
    part in a direction whose singular value they could explain.
    """
    errors = np.maximum(errors, MIN_COLUMN_ERROR)
    is_resolved = np.isfinite(J).all(axis=0) & (ERROR_MARGIN * errors < 1)
    J, errors = np.where(is_resolved, J, 0.0), np.where(is_resolved, errors, MIN_COLUMN_ERROR)
    norms = np.linalg.norm(J, axis=0)
    norms = np.where(norms > 0, norms, 1.0)
    rows = np.nan_to_num(constraint_rows) / norms
    rows = rows[rows.any(axis=1)]
    basis = np.eye(norms.size)
    if rows.size:
        basis = null_space(rows / np.linalg.norm(rows, axis=1)[:, None], CONSTRAINT_RANK_TOLERANCE)
    size = basis.shape[1]
    reduced = np.vstack([J / norms @ basis, np.zeros((max(size - len(J), 0), size))])
    _, singular_values, Vt = np.linalg.svd(reduced, full_matrices=False)
    directions = Vt @ basis.T
    direction_errors = np.linalg.norm(directions * errors, axis=1)
    is_kept = singular_values > ERROR_MARGIN * direction_errors
    factor = directions[is_kept] / singular_values[is_kept, None]
    # An error e of J leaks into a null direction, by about e times a parameter's unscaled deviation.
    leakage = np.maximum(direction_errors, singular_values)[~is_kept, None] * np.linalg.norm(factor, axis=0)
    is_unidentifiable = np.abs(directions[~is_kept]) > np.clip(3 * leakage, MIN_NULL_COMPONENT, 0.1)
    return UnscaledCovariance(
        (factor / norms).T @ (factor / norms),
        is_unidentifiable.any(axis=0),
        np.linalg.norm(basis, axis=1) < MIN_NULL_COMPONENT,
        int(is_kept.sum()),
    )
