"""The BFGS update, its two representations, and the model's step within bounds."""

import numpy as np
import pytest
from scipy.optimize import BFGS, lsq_linear

from hybridopt.core.transforms import AsinhTransform
from hybridopt.numerics.bfgs_model import BfgsModel
from hybridopt.numerics.bfgs_update import damp_gradient_change, update_hessian
from hybridopt.numerics.hessian_approximation import DenseHessian, LimitedMemoryHessian

ROOT, STEPS = np.random.default_rng(0).normal(size=(2, 6, 6))
HESSIAN = ROOT @ ROOT.T + np.eye(6)


def test_unscaled_update_matches_scipy():
    reference, B = BFGS(init_scale=1.0), np.eye(6)
    reference.initialize(6, "hess")
    for s in STEPS:
        reference.update(s, HESSIAN @ s)
        B = update_hessian(B, s, HESSIAN @ s, 0.0)
    np.testing.assert_allclose(B, reference.get_matrix())


def test_damping_makes_negative_curvature_positive():
    s = STEPS[0]
    Bs = HESSIAN @ s
    assert s @ damp_gradient_change(-s, Bs, -s @ s, s @ Bs) == pytest.approx(0.2 * s @ Bs)


@pytest.mark.parametrize("is_dense", [True, False])
def test_representation_satisfies_secant_equation_and_solves_reduced_system(is_dense):
    B = DenseHessian(100.0 * np.eye(6)) if is_dense else LimitedMemoryHessian(6, curvature=100.0)
    is_free = np.array([True, False, True, True, False, True])
    for s in np.random.default_rng(1).normal(size=(60, 6)):  # more pairs than the limited memory holds
        assert B.add_secant_pair(s, HESSIAN @ s)
        assert B.multiply_vector(s) == pytest.approx(HESSIAN @ s)
        reduced_matrix = B.to_matrix()[np.ix_(is_free, is_free)]
        assert np.linalg.eigvalsh(reduced_matrix).min() > 0
        assert reduced_matrix @ B.solve_reduced_system(s[is_free], is_free) == pytest.approx(s[is_free])


def test_limited_memory_form_matches_recursive_updates():
    B = LimitedMemoryHessian(6, curvature=1.0)
    for s in STEPS[:4]:
        B.add_secant_pair(s, HESSIAN @ s)
    expected = np.diag(B.diagonal)
    for s in STEPS[:4]:
        expected = update_hessian(expected, s, HESSIAN @ s, 0.0)
    np.testing.assert_allclose(B.to_matrix(), expected)


@pytest.mark.parametrize("use_limited_memory", [False, True])
def test_step_nearly_attains_bounded_least_squares_minimum(use_limited_memory):
    u, g = np.full(6, 0.5), 4 * STEPS[0]
    model = BfgsModel(AsinhTransform(u), u, 0.0, g, use_limited_memory)
    for s in STEPS:
        model.B.add_secant_pair(s, HESSIAN @ s)
    factor = np.linalg.cholesky(model.B.to_matrix())
    expected = lsq_linear(factor.T, -np.linalg.solve(factor, g), (-0.5, 0.5), method="bvls").x
    assert 0 < np.sum(np.abs(expected) > 0.499) < 6
    p = model.compute_step(np.ones(6, dtype=bool), np.inf, np.inf)
    value, expected_value = (s @ (g + model.B.multiply_vector(s) / 2) for s in (p, expected))
    assert np.abs(p).max() <= 0.5 and value == pytest.approx(expected_value, rel=0.01)
