"""The loss that turns a residual vector into the value that is minimized."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt._utils.validation import validate_number

#: Maps squared residuals z to rho(z) and its first two derivatives, shape (3, m), as in SciPy.
type LossFunction = Callable[[FloatArray], FloatArray]
type LossLike = Literal["linear", "soft_l1", "huber", "cauchy", "arctan"] | str | LossFunction


def _evaluate_linear(z: FloatArray) -> FloatArray:
    return np.array([z, np.ones_like(z), np.zeros_like(z)])


def _evaluate_soft_l1(z: FloatArray) -> FloatArray:
    root = np.sqrt(1 + z)
    return np.array([2 * z / (1 + root), 1 / root, -0.5 / root**3])


def _evaluate_huber(z: FloatArray) -> FloatArray:
    root, is_outlier = np.sqrt(np.maximum(z, 1.0)), z > 1
    return np.array([np.where(is_outlier, 2 * root - 1, z), 1 / root, -0.5 * is_outlier / root**3])


def _evaluate_cauchy(z: FloatArray) -> FloatArray:
    return np.array([np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2])


def _evaluate_arctan(z: FloatArray) -> FloatArray:
    slope = 1 / (1 + z * z)
    return np.array([np.arctan(z), slope, -2 * z * slope**2])


LOSS_FUNCTIONS: dict[str, LossFunction] = {
    "linear": _evaluate_linear,
    "soft_l1": _evaluate_soft_l1,
    "huber": _evaluate_huber,
    "cauchy": _evaluate_cauchy,
    "arctan": _evaluate_arctan,
}


@dataclass(frozen=True)
class ResidualLoss:
    """The value is the sum of `scale**2 * function(r**2 / scale**2)` over the residuals r."""

    function: LossFunction = _evaluate_linear
    scale: float = 1.0
    has_unit_variance: bool = False  # whether each residual is already divided by its standard deviation

    @property
    def is_linear(self) -> bool:
        return self.function is _evaluate_linear

    def compute_value(self, r: FloatArray) -> float:
        if self.is_linear:
            return float(r @ r)
        return float(self.scale**2 * np.sum(self.function((r / self.scale) ** 2)[0]))

    def compute_weights(self, r: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return w and c, such that the value's derivatives by the residuals are 2 w r and 2 c."""
        z = (r / self.scale) ** 2
        _, slopes, curvatures = self.function(z)
        return slopes, slopes + 2 * z * curvatures

    @np.errstate(all="ignore")
    def compute_gradient(self, r: FloatArray, J: FloatArray) -> FloatArray:
        return 2 * (r if self.is_linear else self.compute_weights(r)[0] * r) @ J


def parse_loss(loss: LossLike = "linear", f_scale: float = 1.0, absolute_sigma: bool = False) -> ResidualLoss:
    """Validate these arguments of `minimize_residuals`."""
    if not (callable(loss) or (isinstance(loss, str) and loss in LOSS_FUNCTIONS)):
        raise ValueError(f"`loss` must be one of {list(LOSS_FUNCTIONS)} or a callable, got {loss!r}")
    scale = validate_number(f_scale, "f_scale", 1e-150, 1e150)
    return ResidualLoss(loss if callable(loss) else LOSS_FUNCTIONS[loss], scale, bool(absolute_sigma))
