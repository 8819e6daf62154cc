"""Maps of the unit cube onto itself that expand the neighbourhood of zero."""

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray

DEFAULT_LOG_STRENGTH = 100.0


class AsinhTransform:
    """Axis i is mapped by asinh(strength[i] * (u - zero_position[i])), rescaled to [0, 1].

    That is logarithmic in the variable's magnitude, and linear within 1 / strength of zero. An axis with a
    strength of at most 1, or whose zero lies far outside the cube, is unchanged.
    """

    def __init__(self, zero_position: FloatArray, strength: FloatArray | float = 0.0) -> None:
        self.is_transformed = (np.asarray(strength) > 1.0) & (np.abs(zero_position - 0.5) < 0.7)
        transformed_count = int(np.count_nonzero(self.is_transformed))
        self.is_identity, self._is_complete = transformed_count == 0, transformed_count == zero_position.size
        self._zero = np.where(self.is_transformed, zero_position, 0.0)
        self._strength = np.where(self.is_transformed, strength, 1.0)
        self._start = np.arcsinh(-self._strength * self._zero)
        self._length = np.arcsinh(self._strength * (1 - self._zero)) - self._start

    def select_axes(self, axes: BoolArray) -> AsinhTransform:
        return AsinhTransform(self._zero[axes], self._strength[axes])

    def apply(self, u: FloatArray) -> FloatArray:
        if self.is_identity:
            return u
        if u.ndim == 2 and len(u) == 1:  # broadcasting would take twice as long
            return self.apply(u[0])[None]
        v = (np.arcsinh(self._strength * (u - self._zero)) - self._start) / self._length
        return v if self._is_complete else np.where(self.is_transformed, v, u)

    def invert(self, v: FloatArray) -> FloatArray:
        if self.is_identity:
            return v
        if v.ndim == 2 and len(v) == 1:
            return self.invert(v[0])[None]
        u = self._zero + np.sinh(self._start + v * self._length) / self._strength
        return u if self._is_complete else np.where(self.is_transformed, u, v)

    def compute_slopes(self, u: FloatArray) -> FloatArray:
        """Return the derivative of `invert` at the point that it maps to u."""
        if self.is_identity:
            return np.ones(u.shape)
        slopes = self._length * np.hypot(1 / self._strength, u - self._zero)
        return slopes if self._is_complete else np.where(self.is_transformed, slopes, 1.0)


def create_log_transform(zero_position: FloatArray, strength: float = DEFAULT_LOG_STRENGTH) -> AsinhTransform:
    """Return the transform of every axis whose range starts or ends near zero."""
    return AsinhTransform(zero_position, np.where(np.abs(zero_position - 0.5) > 0.48, strength, 0.0))
