"""Quadratic programs, against their optimality conditions and against enumeration."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridopt.numerics.quadratic_program import QuadraticProgram, minimize_violation


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 6), st.integers(0, 8), st.integers(0, 10**6))
def test_solution_satisfies_kkt_conditions(d, constraint_count, seed):
    rng = np.random.default_rng(seed)
    root, g, A = rng.normal(size=(d, d)), rng.normal(size=d), rng.normal(size=(constraint_count, d))
    B, c = root @ root.T + 0.01 * np.eye(d), -A @ rng.uniform(-1, 1, d) - rng.random(constraint_count)
    p, multipliers, _ = QuadraticProgram(B, g, A).solve(c, -np.ones(d), np.ones(d), np.zeros(d))
    assert (c + A @ p <= 1e-9).all() and (multipliers >= 0).all()
    assert multipliers @ (c + A @ p) == pytest.approx(0, abs=1e-8)
    assert (p - (g + B @ p + multipliers @ A)).clip(-1, 1) == pytest.approx(p, abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_mixed_integer_solution_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    root, g, A = rng.normal(size=(3, 3)), 2 * rng.normal(size=3), rng.normal(size=(2, 3))
    B, c = root @ root.T + 0.1 * np.eye(3), -0.1 - rng.random(2)
    steps = np.linspace(-1, 1, 5)
    grid = np.array(list(itertools.product(steps, steps, np.linspace(-1, 1, 401))))
    grid = grid[(c + grid @ A.T <= 0).all(axis=1)]
    expected = (grid @ g + np.einsum("ij,ij->i", grid @ B, grid) / 2).min()
    p = QuadraticProgram(B, g, A).solve(c, -np.ones(3), np.ones(3), np.array([0.5, 0.5, 0.0])).p
    assert (c + A @ p <= 1e-9).all() and 2 * p[:2] == pytest.approx(np.rint(2 * p[:2]), abs=1e-6)
    assert expected - 0.03 <= g @ p + p @ B @ p / 2 <= expected + 1e-9


def test_inconsistent_constraints_give_least_squares_violation():
    c, A, limits = np.array([0.6, 0.2]), np.array([[1.0], [-1.0]]), np.ones(1)  # p <= -0.6 and p >= 0.2
    assert QuadraticProgram(np.eye(1), np.zeros(1), A).solve(c, -limits, limits, np.zeros(1)) is None
    assert minimize_violation(c, A, -limits, limits) == pytest.approx([-0.2], abs=1e-3)
