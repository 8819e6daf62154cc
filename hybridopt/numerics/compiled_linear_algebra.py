"""The bindings that replace the functions of `linear_algebra` in a compiled kernel.

Each passes the same arguments to the same routine as SciPy's wrapper does there, so the results are
identical. A routine sees a matrix in C order as its transpose.
"""

import math

import numpy as np

from hybridopt._utils.fortran_routine import FortranRoutine
from hybridopt._utils.typing import FloatArray

DDOT = FortranRoutine("blas", "ddot", returns_float=True)
DGEMV, DGEMM, DSYRK, DTRSV, DTRSM = (
    FortranRoutine("blas", name) for name in ("dgemv", "dgemm", "dsyrk", "dtrsv", "dtrsm")
)
DPOTRF, DPOSV, DSYEVD = (FortranRoutine("lapack", name) for name in ("dpotrf", "dposv", "dsyevd"))
NO_TRANSPOSE, TRANSPOSE, NON_UNIT, LOWER, RIGHT, VECTORS = b"NTNLRV"


def dot(x: FloatArray, y: FloatArray) -> float:
    return DDOT((x.size, np.ascontiguousarray(x), 1, np.ascontiguousarray(y), 1))


def matvec(A: FloatArray, x: FloatArray) -> FloatArray:
    (m, n), y = A.shape, np.zeros(len(A))
    DGEMV((TRANSPOSE, n, m, 1.0, np.ascontiguousarray(A), n, np.ascontiguousarray(x), 1, 0.0, y, 1))
    return y


def vecmat(x: FloatArray, A: FloatArray) -> FloatArray:
    (m, n), y = A.shape, np.zeros(A.shape[1])
    DGEMV((NO_TRANSPOSE, n, m, 1.0, np.ascontiguousarray(A), n, np.ascontiguousarray(x), 1, 0.0, y, 1))
    return y


def matmul(A: FloatArray, B: FloatArray) -> FloatArray:
    m, (k, n) = len(A), B.shape
    A, B, C = np.ascontiguousarray(A), np.ascontiguousarray(B), np.empty((m, n))
    DGEMM((NO_TRANSPOSE, NO_TRANSPOSE, n, m, k, 1.0, B, n, A, k, 0.0, C, n))
    return C


def matmul_transposed(A: FloatArray, B: FloatArray) -> FloatArray:
    m, (k, n) = A.shape[1], B.shape
    A, B, C = np.ascontiguousarray(A), np.ascontiguousarray(B), np.empty((m, n))
    DGEMM((NO_TRANSPOSE, TRANSPOSE, n, m, k, 1.0, B, n, A, m, 0.0, C, n))
    return C


def compute_gram_matrix(A: FloatArray) -> FloatArray:
    n, k = A.shape
    C = np.zeros((n, n))
    DSYRK((LOWER, TRANSPOSE, n, k, 1.0, np.ascontiguousarray(A), k, 0.0, C, n))
    return C


def solve_positive_definite(A: FloatArray, b: FloatArray) -> FloatArray | None:
    n, x = len(A), b.T.copy()
    return None if DPOSV((LOWER, n, x.size // n, A.copy(), n, x, n)) else x.T


def factorize_in_place(A: FloatArray) -> bool:
    return DPOTRF((LOWER, len(A), A, len(A))) == 0


def solve_triangular(U: FloatArray, b: FloatArray, is_transposed: bool) -> FloatArray:
    n, x = len(U), b.copy()
    DTRSV((LOWER, NO_TRANSPOSE if is_transposed else TRANSPOSE, NON_UNIT, n, U, n, x, 1))
    return x


def whiten_columns(U: FloatArray, B: FloatArray) -> FloatArray:
    (n, m), X = B.shape, B.copy()
    DTRSM((RIGHT, LOWER, TRANSPOSE, NON_UNIT, m, n, 1.0, U, n, X, m))
    return X


def decompose_symmetric(A: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    n = len(A)
    eigenvalues, rows = np.empty(n), A.copy()
    work, integer_work = np.empty(1 + 6 * n + 2 * n * n), np.empty(3 + 5 * n)
    info = DSYEVD((VECTORS, LOWER, n, rows, n, eigenvalues, work, work.size, integer_work, integer_work.size))
    for eigenvalue in eigenvalues:
        info += not math.isfinite(eigenvalue)
    return None if info else (eigenvalues, rows.T)
