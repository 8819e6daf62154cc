"""What the searches of a least-squares run find out about the residuals."""

from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.adaptive_differences import SUFFICIENT_ERROR
from hybridopt.numerics.constants import EPS

MAX_MINIMUM_COUNT = 1000
ROUNDING_TOLERANCE = 30 * EPS  # of a residual, relative to the magnitude of its terms
MAX_RELATIVE_DISTANCE = 1e-4  # of a variable's scale, within which a measured Jacobian holds


class MeasuredJacobian(NamedTuple):
    """Derivatives by the free variables at an evaluation, in the variables' own units."""

    x: FloatArray  # the free variables
    residuals: FloatArray
    J: FloatArray  # of the residuals; 0 along a discrete variable, and NaN where no difference was finite
    constraint_jacobian: FloatArray
    errors: FloatArray  # of each column of J, relative to its norm
    steps: FloatArray  # of the differences
    scales: FloatArray  # of the variables
    is_final: bool  # whether further evaluations would not make it more accurate

    @property
    def has_jitter(self) -> bool:
        """Whether most columns needed long steps, and still have an error above that of rounding."""
        is_rough = (self.errors > SUFFICIENT_ERROR) & (self.steps > MAX_RELATIVE_DISTANCE * self.scales)
        is_measured = self.J.any(axis=0)
        return bool(2 * (is_rough & is_measured).sum() > is_measured.sum())

    def estimate_term_magnitude(self) -> float:
        """Return the number whose rounding error equals that which the residuals pass to their squares."""
        return 2 * float(np.linalg.norm(self.residuals * np.nan_to_num(np.abs(self.J) @ np.abs(self.x))))

    def estimate_zero_value(self, relative_error: float) -> float:
        """Return the sum of squares that this relative error of x would leave at a zero of the residuals."""
        scales = self.scales if self.is_final else np.fmin(self.scales, np.abs(self.x))
        errors = np.maximum(relative_error * scales, ROUNDING_TOLERANCE * np.abs(self.x))
        return float(np.sum((np.abs(np.nan_to_num(self.J)) @ errors) ** 2))

    def estimate_value_jitter(self) -> float:
        """Return the error of the sum of squares that the errors of the differences imply."""
        jitter = np.nanmedian(self.errors * self.steps * np.linalg.norm(self.J, axis=0))
        return float(2 * jitter * np.sqrt(np.mean(self.residuals**2)))


class FitFindings:
    """The attributes change only through the methods."""

    def __init__(self) -> None:
        self.minimum_indices: list[int] = []  # evaluations at which a local search has converged
        self.jacobian: MeasuredJacobian | None = None  # the latest that was measured at the best point

    def add_minimum(self, index: int) -> None:
        self.minimum_indices = [*self.minimum_indices[-MAX_MINIMUM_COUNT:], index]

    def set_jacobian(self, jacobian: MeasuredJacobian) -> None:
        self.jacobian = jacobian

    def find_jacobian(self, x: FloatArray) -> MeasuredJacobian | None:
        """Return the measured Jacobian, if it holds at these free variables."""
        if (jacobian := self.jacobian) is None:
            return None
        max_distances = np.maximum(jacobian.steps, MAX_RELATIVE_DISTANCE * jacobian.scales)
        return jacobian if (np.abs(x - jacobian.x) <= max_distances).all() else None


def is_rounding_error(residuals: FloatArray, J: FloatArray, x: FloatArray) -> bool:
    """Return whether the rounding of x explains every residual."""
    return bool((np.abs(residuals) <= ROUNDING_TOLERANCE * np.abs(J) @ np.abs(x)).all())
