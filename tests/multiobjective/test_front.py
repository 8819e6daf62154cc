"""The front's kernels against moocore."""

import moocore
import numpy as np
import pytest

from hybridopt.multiobjective import front as front_module
from hybridopt.multiobjective.front import Front


def create_front(values):
    front = Front(values.shape[1], np.ones(values.shape[1]))
    front.reference = np.ones(values.shape[1])
    front.insert_points(values, np.arange(len(values)))
    return front


def compute_exact_gain(front_values, point):
    volume = moocore.hypervolume(front_values, ref=1.0)
    return moocore.hypervolume(np.vstack([front_values, point]), ref=1.0) - volume


@pytest.mark.parametrize("objective_count", [2, 3, 5])
def test_insertion_keeps_the_first_of_the_nondominated_rows_in_order(objective_count):
    values = np.random.default_rng(0).integers(8, size=(300, objective_count)).astype(float)  # with ties
    values = values[values.sum(axis=1) >= 3 * objective_count]
    front = create_front(values)
    indices = front.indices[: front.count]
    assert sorted(indices) == np.flatnonzero(moocore.is_nondominated(values)).tolist()
    assert np.array_equal(front.values[: front.count], values[indices])
    assert (np.diff(values[indices, 0]) >= 0).all()


@pytest.mark.parametrize("objective_count", [2, 3, 5])
def test_gain_is_exact_up_to_three_objectives_and_a_lower_bound_for_more(objective_count):
    rng = np.random.default_rng(1)
    values, points = rng.uniform(0.2, 1.2, (30, objective_count)), rng.uniform(0, 1.2, (200, objective_count))
    gains = create_front(values).compute_gains(points)
    expected = np.array([compute_exact_gain(values, point) for point in points])
    assert np.array_equal(gains > 0, expected > 1e-14)
    assert (gains <= expected + 1e-14).all()
    if objective_count <= 3:
        assert np.maximum(gains, 0) == pytest.approx(expected)


def test_gain_of_a_dominated_point_is_minus_its_distance_from_the_front():
    front = create_front(np.array([[0.1, 0.6], [0.5, 0.2]]))
    assert front.compute_gains(np.array([[0.6, 0.7], [0.9, 0.3], [0.0, 1.5]])) == pytest.approx(
        [-0.1, -0.1, -0.5]
    )


def test_contributions_equal_those_of_moocore():
    front = create_front(np.random.default_rng(2).dirichlet([1, 1], 20))
    expected = moocore.hv_contributions(front.values[: front.count], ref=1.0)
    assert front.compute_contributions(np.arange(20)) == pytest.approx(expected)


def test_selection_accounts_for_pending_and_selected_points():
    values = np.array([[0.1, 0.8], [0.11, 0.79], [0.5, 0.4], [0.51, 0.39], [0.8, 0.1], [0.0, 0.0]])
    penalties = np.array([0, 0, 0, 0, 0, 1.0])
    rows = create_front(np.array([[0.9, 0.9]])).select_points(values, penalties, values, 0.0, 1, 2, 0.0)
    assert rows.tolist() == [3, 4]


def test_thinning_keeps_nearly_all_the_hypervolume(monkeypatch):
    monkeypatch.setattr(front_module, "MAX_SIZE_2D", 200)
    rng = np.random.default_rng(3)
    front = create_front(rng.dirichlet([1, 1], 1000))
    front.limit_size(rng)
    assert front.count <= 200
    assert moocore.hypervolume(front.values[: front.count], ref=1.0) > 0.495


def test_scales_ignore_a_point_of_negligible_trade_off():
    front = Front(2, None)
    front.update_scales(np.ones(2), np.array([[-1e-9, 50.0], [0.0, 1.0], [0.5, 0.4], [2.0, 0.0]]))
    assert front.scales == pytest.approx([2.0, 1.0])
