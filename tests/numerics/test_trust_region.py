import numpy as np
import pytest

from hybridopt.numerics.trust_region import minimize_in_ball, restrict_step_to_cube


def create_model(seed, d=4):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(d, d))
    return rng.normal(size=d), A + A.T


def test_interior_minimum_is_newton_step():
    g, H = np.array([0.2, -0.3]), np.array([[2.0, 1.0], [1.0, 3.0]])
    assert minimize_in_ball(g, *np.linalg.eigh(H), 1.0) == pytest.approx(-np.linalg.solve(H, g))


@pytest.mark.parametrize("seed", range(5))
def test_step_on_indefinite_model_beats_random_points_of_ball(seed):
    g, H = create_model(seed)
    step = minimize_in_ball(g, *np.linalg.eigh(H), 0.7)
    samples = np.random.default_rng(0).normal(size=(5000, 4))
    samples *= 0.7 / np.linalg.norm(samples, axis=1, keepdims=True)

    assert np.linalg.norm(step) == pytest.approx(0.7, rel=0.021)
    assert g @ step + step @ H @ step / 2 <= (samples @ g + ((samples @ H) * samples).sum(axis=1) / 2).min()


def test_free_variables_are_minimized_again_at_bound():
    # In the cube's coordinates the model is (x0 - 1.2)**2 + (x1 - x0 + 0.4)**2, so x1 follows x0.
    center, basis = np.array([0.9, 0.5]), np.array([[0.8, 0.3], [-0.2, 0.6]])
    g, H = basis @ np.array([-0.6, 0.0]), basis @ np.array([[4.0, -2.0], [-2.0, 2.0]]) @ basis.T
    step = minimize_in_ball(g, *np.linalg.eigh(H), 1.0)

    assert center + step @ basis == pytest.approx([1.2, 0.8])
    assert restrict_step_to_cube(step, g, H, center, basis) == pytest.approx([1.0, 0.6])


def test_linear_model_reaches_corner():
    g, center, basis = np.array([1.0, -1.0, 2.0]), np.array([0.1, 0.9, 0.1]), np.eye(3)
    point = restrict_step_to_cube(-g / np.linalg.norm(g), g, np.zeros((3, 3)), center, basis)
    assert point.tolist() == [0.0, 1.0, 0.0]
