import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hybridopt.tsp import FEATURE_SETS, compute_features, generate_instance
from hybridopt.tsp.selection import compute_selector_features, load_selector
from hybridopt.tsp.solvers import PORTFOLIO

GRID = np.array(list(itertools.product(range(3), range(3))))
# Two groups of five cities on a line, one unit apart within a group and 96 units between the groups.
LINE = np.array([(x, 0) for x in [0, 1, 2, 3, 4, 100, 101, 102, 103, 104]])


def assert_features(points, sets, expected):
    values = compute_features(points, sets).values
    assert {name: values[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "count"),
    [("ubc_cheap", 13), ("ubc_all", 38), ("tspmeta", 68), ("pihera", 287), ("eax_probing", 8)],
)
def test_set_has_expected_size_and_cost_per_group(name, count):
    values, costs = compute_features(generate_instance("clustered", 200, rng=0), name)
    assert len(values) == count
    assert np.isfinite(list(values.values())).all()
    assert tuple(costs) == FEATURE_SETS[name]


@pytest.mark.parametrize("instance", [LINE, cdist(LINE, LINE)])
def test_ubc_features_match_hand_computed_values(instance):
    expected = {
        "num_nodes": 10,
        "cost_matrix_avg": (2 * 20 + 25 * 100) / 45,
        "mst_length": 104,
        "mst_degree_avg": 1.8,
        "mst_degree_skew": -1.5,
        "cluster_distance_avg": (20 + 25 * 96) / 45,
        "ls_bestsol_avg": 208,
        "ls_bestsol_std": 0,
    }
    assert_features(instance, "ubc_all", expected)


def test_autocorrelation_coefficient_matches_theory():
    # For 2-opt on a symmetric instance, 1 / (1 - ρ) is about n / 2.
    values = compute_features(generate_instance("uniform", 200, rng=0), "ubc_autocorrelation").values
    assert values["acc"] == pytest.approx(100, rel=0.3)


def test_tspmeta_features_match_hand_computed_values():
    expected = {
        "fraction_of_nodes_outside_near_bounding_box_0.1": 8 / 9,
        "centroid_x": 0.5,
        "centroid_max": np.sqrt(0.5),
        "chull_area": 1,
        "chull_points_on_hull": 4 / 9,
        "fraction_of_distinct_distances": 5 / 36,
        "mode_frequency": 12 / 36,
        "mode_mean": 0.5,
        "sum_of_lowest_edge_values": 4.5,
        "distance_max": np.sqrt(2),
        "mst_dists_mean": 0.5,
        "nearest_neighbour_max": 0.5,
        "angle_min": np.pi / 2,
    }
    assert_features(7 * GRID + 3, "tspmeta", expected)


def test_separated_clusters_are_counted():
    points = np.random.default_rng(0).random((100, 2)) + np.repeat([[0], [20]], 50, axis=0)
    assert_features(points, "tspmeta", {"modes_number": 2, "cluster_10pct_number_of_clusters": 2})


def test_pihera_features_match_hand_computed_values():
    expected = {"nn3.avg": 3, "nn3.wc": 2, "nn3.wc.max.n": 0.5, "nn5.wc": 1, "nn5.sc": 1, "nn5.maxdeg": 9}
    assert_features(LINE, "pihera", expected | {"nn2angle.avg": 0.6 * np.pi, "hullarea": 0})
    assert_features(
        GRID, "pihera", {"hullarea": 4, "hullpoints": 4, "hulledge.avg": 2, "hulldist.avg": 1 / 9}
    )


def test_probing_features_are_lengths_of_optimal_population():
    assert_features(LINE, "eax_probing", {"popbestmin": 208, "popavgmax": 208})


@pytest.mark.filterwarnings("error")
def test_identical_cities_give_all_features():
    values = compute_features(np.ones((12, 2)), FEATURE_SETS).values
    assert len(values) == 38 + 68 + 287 + 8
    assert values["mst_length"] == values["hullarea"] == 0


@pytest.mark.parametrize(
    ("instance", "sets", "message"),
    [
        (GRID, "ubc", "sets must be among"),
        (GRID[:5], "pihera", "got 5"),
        (cdist(GRID, GRID), "pihera", "needs coord"),
    ],
)
def test_invalid_request_is_rejected(instance, sets, message):
    with pytest.raises(ValueError, match=message):
        compute_features(instance, sets)


def test_pretrained_selector_matches_portfolio_and_features():
    selector, values = (
        load_selector(),
        compute_selector_features(generate_instance("uniform", 500, rng=0)).values,
    )
    assert selector.algorithms == tuple(PORTFOLIO)
    assert set(selector.features) == set(values)
    assert selector.novelty(values) < 0.1
