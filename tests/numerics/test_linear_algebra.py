"""The LAPACK wrappers, the quadratic fit and the nearest-better distances."""

import numpy as np
import pytest

from hybridopt.numerics import linear_algebra
from hybridopt.numerics.nearest_better import compute_nearest_better_distances
from hybridopt.numerics.quadratic_model import (
    build_design_matrix,
    build_hessian,
    count_terms,
    fit_coefficients,
)

A, B = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, -1.0], [0.5, -1.0, 2.0]]), np.array([1.0, -2.0, 3.0])


def test_wrappers_match_numpy():
    root = linear_algebra.invert_cholesky_factor(A)
    np.testing.assert_allclose(root @ root.T, np.linalg.inv(A))
    assert linear_algebra.solve_positive_definite(A, B) == pytest.approx(np.linalg.solve(A, B))
    assert linear_algebra.solve_linear_system(A, B) == pytest.approx(np.linalg.solve(A, B))
    assert linear_algebra.solve_minimum_norm(A[:2], B[:2]) == pytest.approx(np.linalg.pinv(A[:2]) @ B[:2])
    assert linear_algebra.decompose_symmetric(A)[0] == pytest.approx(np.linalg.eigvalsh(A))


def test_products_and_triangular_solves_match_numpy():
    M, U = np.arange(6.0).reshape(3, 2), A.copy()
    assert linear_algebra.matvec(M.T, B) == pytest.approx(B @ M)
    assert linear_algebra.vecmat(B, M) == pytest.approx(B @ M)
    np.testing.assert_allclose(linear_algebra.matmul(M.T, A), M.T @ A)
    np.testing.assert_allclose(linear_algebra.matmul_transposed(M, A), M.T @ A)

    assert linear_algebra.factorize_in_place(U)
    L = np.linalg.cholesky(A)
    np.testing.assert_allclose(linear_algebra.whiten_columns(U, M), np.linalg.solve(L, M))
    assert linear_algebra.solve_triangular(U, B, True) == pytest.approx(np.linalg.solve(L, B))
    assert linear_algebra.solve_triangular(U, B, False) == pytest.approx(np.linalg.solve(L.T, B))


def test_wrappers_report_failure():
    assert linear_algebra.invert_cholesky_factor(-A) is None
    assert not linear_algebra.factorize_in_place(-A)
    assert linear_algebra.solve_positive_definite(-A, B) is None
    assert linear_algebra.solve_linear_system(np.ones((3, 3)), B) is None
    assert linear_algebra.solve_minimum_norm(np.array([[1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]), B[:2]) is None
    assert linear_algebra.decompose_symmetric(A * np.nan) is None


def test_quadratic_fit_recovers_gradient_and_hessian():
    z = np.random.default_rng(0).normal(size=(20, 3))
    values = 7 + z @ B + np.einsum("ij,ij->i", z @ A, z) / 2
    system = np.vstack([build_design_matrix(z, count_terms(3)), values])
    coefficients = fit_coefficients(system, count_terms(3))[:, 0]
    assert coefficients[:4] == pytest.approx([7, *B])
    np.testing.assert_allclose(build_hessian(coefficients, 3), A, atol=1e-6)


def test_nearest_better_distance_ignores_ties():
    points, values = np.array([[0.0], [1.0], [5.0], [7.0]]), np.array([2.0, 2.0, 1.0, 3.0])
    assert compute_nearest_better_distances(points, values).tolist() == [5, 4, np.inf, 2]
    assert compute_nearest_better_distances(points, values, np.array([3])).tolist() == [2]
