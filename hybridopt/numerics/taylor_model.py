"""Quadratic models of several functions around a center, fitted to secants by Gaussian process regression.

A secant is the change of the functions between two points, so a finite difference is a short one. The
gradient has a flat prior. The Taylor terms of order k >= 2 have isotropic Gaussian priors whose deviation is
proportional to length ** (2 - k), and the length is selected by restricted maximum likelihood. Distant
secants thus lose their weight only as far as the functions are not quadratic.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import TINY

LENGTH_SCALES = 0.03, 0.3, 3.0, 100.0
SQUARED_LENGTHS = np.array([[[length**2]] for length in LENGTH_SCALES])
QUARTIC_LENGTHS = np.array([[length**4] for length in LENGTH_SCALES])
RELATIVE_NUGGET = 1e-11


class TaylorModel(NamedTuple):
    """Of m functions and d variables."""

    J: FloatArray  # (m, d)
    H: FloatArray  # (m, d, d)
    covariance: FloatArray  # (d, d): of a gradient, for a function of unit amplitude
    residuals: FloatArray  # (n, m): whitened, so that a column's norm is the amplitude of its function

    def predict_changes(self, p: FloatArray) -> FloatArray:
        """Return the change of each function over the step p."""
        return (self.J + self.H @ p / 2) @ p

    def predict_jacobian(self, p: FloatArray) -> FloatArray:
        return self.J + self.H @ p


def fit_taylor_model(
    starts: FloatArray,
    ends: FloatArray,
    changes: FloatArray,
    noise: FloatArray | float,
    weights: FloatArray,
    axis_scales: FloatArray,
) -> TaylorModel | None:
    """Return the posterior mean, or None unless the secants determine a finite gradient.

    Parameters
    ----------
    starts, ends : ndarray of shape (n, d)
        The points of each secant, relative to the center.
    changes : ndarray of shape (n, m)
    noise : ndarray of shape (n,)
        The error of each change, for a function of unit amplitude.
    weights : ndarray of shape (m,)
        Of the functions in the likelihood.
    axis_scales : ndarray of shape (d,)
        The priors are isotropic in the variables multiplied by these.
    """
    (n, d), M, V = starts.shape, (starts + ends) * (axis_scales / 2), (ends - starts) * axis_scales
    if n < d:
        return None
    # The inner products of the differences of the tensor powers, in terms of midpoints and secants.
    MM, MV, VV = M @ M.T, M @ V.T, V @ V.T
    straight, crossed, squares = MM * VV, MV * MV.T, MV * MV
    quadratic = (straight + crossed) / 2
    cubic = MM * (straight + 2 * crossed) / 3 + VV * ((squares + squares.T) / 12 + VV * VV / 144)
    quartic = VV.diagonal() * (MM.diagonal() + VV.diagonal() / 4) ** 3  # treated as independent errors
    count = len(LENGTH_SCALES) if n > d + 1 else 1
    covariances = quadratic + cubic / SQUARED_LENGTHS[:count]
    diagonals = covariances.reshape(count, -1)[:, :: n + 1]
    diagonals += quartic / QUARTIC_LENGTHS[:count] + noise**2 + RELATIVE_NUGGET * diagonals
    columns, best_score, best_fit = np.concatenate([V, changes], axis=1), math.inf, None
    for K in covariances:
        L, info = lapack.dpotrf(K, lower=True)
        if info:
            continue
        whitened = lapack.dtrtrs(L, columns, lower=True)[0]
        factors, solution, info = lapack.dgels(whitened[:, :d], whitened[:, d:])
        variance = np.square(solution[d:] * weights).sum() + TINY
        score = (n - d) / 2 * np.log(variance) + np.log(L.diagonal()).sum()
        score += np.log(np.abs(factors.diagonal())).sum()
        if not info and score < best_score:
            best_score, best_fit = score, (L, whitened, factors[:d], solution[:d])
    if best_fit is None:
        return None
    L, whitened, factors, gradients = best_fit
    residuals = (whitened[:, d:] - whitened[:, :d] @ gradients) * (n > d)
    coefficients = lapack.dtrtrs(L, residuals, lower=True, trans=1)[0]
    H = (coefficients.T[:, None, :] * (M * axis_scales).T) @ (V * axis_scales)
    root = (
        np.where((axes := np.arange(d))[:, None] > axes, 0.0, lapack.dtrtri(factors)[0])
        * axis_scales[:, None]
    )
    model = TaylorModel(
        gradients.T * axis_scales, (H + H.mT) / 2, root @ root.T, residuals / math.sqrt(max(n - d, 1))
    )
    return model if math.isfinite(model.J.sum() + H.sum() + model.covariance.sum()) else None
