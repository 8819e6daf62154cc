import numpy as np
import pytest

from hybridopt.numerics.active_set import find_active_set


def find_rows(gradient, normals, error=1e-12):
    J = np.array([gradient, *normals], dtype=float)
    return find_active_set(J, np.zeros(len(J)), np.full(len(J), error))


def test_multipliers_cancel_the_gradient_and_tangents_keep_the_constraints():
    normals = np.array([[-1.0, -2.0, 0.0], [0.0, -1.0, -1.0]])
    active_set = find_rows(-np.array([3.0, 0.5]) @ normals, normals)
    assert active_set.multipliers == pytest.approx([3.0, 0.5])
    assert active_set.tangents.shape == (1, 3) and active_set.tangents @ normals.T == pytest.approx(0)
    assert normals[active_set.rows] @ active_set.inverse == pytest.approx(np.eye(2))


@pytest.mark.parametrize("slope", [-1.0, 0.0, 1e-7])
def test_inequality_without_a_significant_positive_multiplier_is_inactive(slope):
    assert find_rows([1.0, slope], -np.eye(2), error=1e-6).rows.tolist() == [0]


def test_equality_has_a_multiplier_of_either_sign():
    assert find_rows([2.0, 0.0], [[1, 0], [-1, 0]]).multipliers == pytest.approx([-2.0, 0.0])
