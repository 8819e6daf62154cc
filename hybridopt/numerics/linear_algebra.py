"""Direct BLAS and LAPACK calls, which return None on failure.

On the small matrices of a solver's iteration, `scipy.linalg` spends ten times as long checking arguments.

A deferred kernel must use these products in place of `@`: NumPy has another BLAS than compiled code, with
another rounding. No operand may be empty.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from hybridopt._utils.jit import compile_as
from hybridopt._utils.typing import FloatArray
from hybridopt.numerics import compiled_linear_algebra as compiled


@compile_as(compiled.dot)
def dot(x: FloatArray, y: FloatArray) -> float:
    """The result is a NumPy scalar, so that a division by it raises no exception."""
    return np.float64(blas.ddot(x, y))


@compile_as(compiled.matvec)
def matvec(A: FloatArray, x: FloatArray) -> FloatArray:
    return blas.dgemv(1.0, A.T, x, 0.0, None, 0, 1, 0, 1, True)  # keywords take twice as long


@compile_as(compiled.vecmat)
def vecmat(x: FloatArray, A: FloatArray) -> FloatArray:
    return blas.dgemv(1.0, A.T, x)


@compile_as(compiled.matmul)
def matmul(A: FloatArray, B: FloatArray) -> FloatArray:
    return blas.dgemm(1.0, B.T, A.T).T


@compile_as(compiled.matmul_transposed)
def matmul_transposed(A: FloatArray, B: FloatArray) -> FloatArray:
    """Return A^T B."""
    return blas.dgemm(1.0, B.T, A.T, 0.0, None, False, True).T


@compile_as(compiled.compute_gram_matrix)
def compute_gram_matrix(A: FloatArray) -> FloatArray:
    """Return the upper triangle of A A^T."""
    return blas.dsyrk(1.0, A.T, 0.0, None, True, True).T


def compute_squared_norms(A: FloatArray) -> FloatArray:
    """Return that of each row."""
    return matvec(A * A, np.ones(A.shape[1]))


def scale_rows(A: FloatArray, factors: FloatArray) -> FloatArray:
    return A * factors[:, None]


@compile_as(compiled.solve_positive_definite)
def solve_positive_definite(A: FloatArray, b: FloatArray) -> FloatArray | None:
    """Solve A x = b, reading the upper triangle. Return None unless A is positive definite."""
    _, x, info = lapack.dposv(A.T, b, True)  # the lower triangle of A.T, which is in LAPACK's order
    return None if info else x


@compile_as(compiled.factorize_in_place)
def factorize_in_place(A: FloatArray) -> bool:
    """Replace the upper triangle of A, in C order, by the U with U^T U = A. Return False if there is none."""
    return not lapack.dpotrf(A.T, True, False, True)[1]


@compile_as(compiled.solve_triangular)
def solve_triangular(U: FloatArray, b: FloatArray, is_transposed: bool) -> FloatArray:
    """Solve U x = b or U^T x = b for a vector, given a U of `factorize_in_place`."""
    return blas.dtrsv(U.T, b, 1, 0, True, not is_transposed)


@compile_as(compiled.whiten_columns)
def whiten_columns(U: FloatArray, B: FloatArray) -> FloatArray:
    """Solve U^T X = B, given a U of `factorize_in_place`."""
    return blas.dtrsm(1.0, U.T, B.T, True, True, True).T


def solve_linear_system(A: FloatArray, b: FloatArray) -> FloatArray | None:
    """Solve A x = b. Return None if A is singular."""
    _, _, x, info = lapack.dgesv(A, b)
    return None if info else x


def solve_minimum_norm(A: FloatArray, b: FloatArray) -> FloatArray | None:
    """Return the shortest x with A x = b, or None unless the rows of A are linearly independent."""
    padded = np.zeros(A.shape[1])
    padded[: b.size] = b
    _, x, info = lapack.dgels(A, padded)
    return None if info else x


def invert_cholesky_factor(A: FloatArray) -> FloatArray | None:
    """Return the upper triangular R with R R^T = A^-1, reading the upper triangle of A.

    Return None unless A is positive definite.
    """
    factor, info = lapack.dpotrf(A.T, True)  # the lower triangle of A.T
    if not info:
        factor, info = lapack.dtrtri(factor, True, overwrite_c=True)
    return None if info else factor.T


@compile_as(compiled.decompose_symmetric)
def decompose_symmetric(A: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Return the eigenvalues in increasing order, and the eigenvectors in columns; None unless finite."""
    eigenvalues, eigenvectors, info = lapack.dsyevd(A.T, True, True)
    return None if info or not all(map(math.isfinite, eigenvalues.tolist())) else (eigenvalues, eigenvectors)
