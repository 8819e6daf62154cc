"""Two representations of a BFGS approximation B of the Hessian: a dense matrix, and recent secant pairs."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.numerics.bfgs_update import update_hessian
from hybridopt.numerics.linear_algebra import solve_linear_system, solve_positive_definite
from hybridopt.numerics.reductions import is_finite


@dataclass(frozen=True)
class HessianConstants:
    """Empirical values."""

    scaling_power: float = 0.6
    indefinite_ridge: float = 1e-10  # relative to the diagonal
    pair_count: int = 50
    min_diagonal_factor: float = 1e-3  # per update, against cancellation


CONSTANTS = HessianConstants()


class HessianApproximation(Protocol):
    @property
    def diagonal(self) -> FloatArray: ...

    def multiply_vector(self, p: FloatArray) -> FloatArray:
        """Return B p."""

    def solve_reduced_system(self, b: FloatArray, is_free: BoolArray) -> FloatArray | None:
        """Solve B x = b in the free rows and columns, or return None if rounding has made them indefinite."""

    def add_secant_pair(self, s: FloatArray, y: FloatArray) -> bool:
        """Update B so that B s = y, given s y > 0. Return False if that would overflow."""

    def to_matrix(self) -> FloatArray: ...


class DenseHessian:
    """Retains every update, which suits gradients that cost d evaluations. A solve takes O(d^3) time."""

    def __init__(self, B: FloatArray) -> None:
        self._B = B

    @property
    def diagonal(self) -> FloatArray:
        return self._B.diagonal()

    def multiply_vector(self, p: FloatArray) -> FloatArray:
        return self._B.dot(p)

    def solve_reduced_system(self, b: FloatArray, is_free: BoolArray) -> FloatArray | None:
        B = self._B if b.size == is_free.size else self._B[np.ix_(is_free, is_free)]
        if (x := solve_positive_definite(B, b)) is None:
            self._B = self._B + CONSTANTS.indefinite_ridge * np.diag(np.abs(self.diagonal))
        return x

    def add_secant_pair(self, s: FloatArray, y: FloatArray) -> bool:
        B = update_hessian(self._B, s, y, CONSTANTS.scaling_power)
        if not is_finite(B):
            return False
        self._B = B
        return True

    def to_matrix(self) -> FloatArray:
        return self._B


class LimitedMemoryHessian:
    """B = D - W^T M^-1 W, from the last m pairs (Byrd, Nocedal and Schnabel 1994). A solve is O(m^2 d).

    The initial matrix D is diagonal, and is updated with each pair (Gilbert and Lemaréchal 1989).
    It keeps the curvature right along unexplored directions, so that most steps need no backtracking.
    `diagonal` is that of D, which approximates that of B.
    """

    def __init__(self, d: int, curvature: float) -> None:
        self.diagonal = np.full(d, curvature)
        self._S = self._Y = self._W = np.empty((0, d))  # a pair per row, scaled to s y = 1
        self._M = np.empty((0, 0))

    def multiply_vector(self, p: FloatArray) -> FloatArray:
        if not self._M.size or (z := solve_linear_system(self._M, self._W @ p)) is None:
            return self.diagonal * p
        return self.diagonal * p - z @ self._W

    def solve_reduced_system(self, b: FloatArray, is_free: BoolArray) -> FloatArray | None:
        D, W = self.diagonal[is_free], self._W[:, is_free]
        if not self._M.size:
            return b / D
        V = W / D
        z = solve_linear_system(self._M - V @ W.T, V @ b)
        return None if z is None else b / D + z @ V

    def add_secant_pair(self, s: FloatArray, y: FloatArray) -> bool:
        norm = np.sqrt(s @ y)
        s, y = s / norm, y / norm
        D = self.diagonal * (y @ (y / self.diagonal))
        Ds = D * s
        D = np.maximum(D - Ds * Ds / (s @ Ds) + y * y, CONSTANTS.min_diagonal_factor * D)
        D *= y @ (y / D)
        if not (np.isfinite(D).all() and D.min() > 0):
            return False
        S = self._S = np.vstack([self._S, s])[-CONSTANTS.pair_count :]
        Y = self._Y = np.vstack([self._Y, y])[-CONSTANTS.pair_count :]
        self.diagonal, self._W = D, np.vstack([S * D, Y])
        L = np.tril(S @ Y.T, -1)
        self._M = np.block([[self._W[: len(S)] @ S.T, L], [L.T, -np.eye(len(S))]])
        return True

    def to_matrix(self) -> FloatArray:
        z = solve_linear_system(self._M, self._W) if self._M.size else None
        return np.diag(self.diagonal) - (0.0 if z is None else self._W.T @ z)
