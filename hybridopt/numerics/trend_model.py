"""A quadratic fit to few points, with as many terms as leave-one-out validation supports."""

from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.quadratic_model import build_design_matrix, build_hessian, count_terms

SPARE_POINT_COUNT = 2
MIN_RELATIVE_CURVATURE = 1e-3


class TrendModel(NamedTuple):
    g: FloatArray
    H: FloatArray
    error: float  # the mean squared leave-one-out residual, over the variance of the values

    def compute_newton_step(self) -> FloatArray:
        """Return the step from the origin, with the curvatures made positive."""
        curvatures, eigenvectors = np.linalg.eigh(self.H)
        curvatures = np.abs(curvatures).clip(min=MIN_RELATIVE_CURVATURE * np.abs(curvatures).max() + TINY)
        return -eigenvectors @ (self.g @ eigenvectors / curvatures)


def fit_trend_model(points: FloatArray, values: FloatArray) -> TrendModel | None:
    """Return the best of an isotropic, a diagonal and a full model, or None if the points determine none."""
    n, d = points.shape
    if n < d + 2 + SPARE_POINT_COUNT or not 0 < np.ptp(values) < np.inf:
        return None
    values, terms = (values - values.min()) / np.ptp(values), build_design_matrix(points, count_terms(d)).T
    isotropic_terms = np.column_stack([terms[:, : d + 1], np.square(points).sum(axis=1)])
    models = []
    for A in isotropic_terms, terms[:, : 2 * d + 1], terms:
        if n < A.shape[1] + SPARE_POINT_COUNT:
            break
        coefficients, _, rank, _ = np.linalg.lstsq(A, values)
        leverages = np.square(np.linalg.qr(A).Q).sum(axis=1)
        if rank == A.shape[1] and leverages.max() < 1:
            error = np.mean(np.square((values - A @ coefficients) / (1 - leverages))) / values.var()
            H = 2 * coefficients[-1] * np.eye(d) if A is isotropic_terms else build_hessian(coefficients, d)
            models.append(TrendModel(coefficients[1 : d + 1], H, float(error)))
    return min(models, key=lambda model: model.error, default=None)
