import numpy as np
import pytest
from scipy.spatial import KDTree

from hybridopt.tsp import Instance, compute_tour_length, generate_instance, solve_tsp


@pytest.mark.parametrize(
    ("metric", "points", "expected"),
    [
        ("euclidean", [(0, 0), (1.5, 2)], 2.5),
        ("EUC_2D", [(0, 0), (1.5, 2)], 3),
        ("EUC_2D", [(0, 0), (1, 1)], 1),
        ("CEIL_2D", [(0, 0), (1, 1)], 2),
        ("ATT", [(0, 0), (30, 10)], 10),
        ("ATT", [(0, 0), (30, 11)], 11),
        ("GEO", [(0, 0), (0, -1.30)], 167),  # 1.5 degrees of a circle of radius 6378.388, rounded up
        ("haversine", [(0, 25), (90, 0)], 6371.0088 * np.pi / 2),
    ],
)
def test_distance_matches_hand_computed_value(metric, points, expected):
    assert Instance.from_coordinates(points, metric).compute_distances(0, 1) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("instance", "message"),
    [
        ([(0, 0), (1, np.nan), (2, 2)], r"coordinates\[1, 1\] is nan"),
        ([[0, 1, np.inf], [1, 0, 1], [np.inf, 1, 0]], r"matrix\[0, 2\] is inf"),
        ([[0, 1, 2], [1, 0, 3], [2, 4, 0]], r"matrix\[1, 2\] is 3.0 and matrix\[2, 1\] is 4.0"),
        ([[0, 5], [5, 0]], "can be coordinates or a distance matrix"),
        (np.zeros((5, 3)), r"shape \(5, 3\)"),
        (np.zeros((0, 2)), "non-empty"),
        ([(0, 0), (1,)], "differ in length"),
        ([("a", "b")], "real numbers"),
        ([(1j, 0)], "real numbers"),
        (np.broadcast_to(0.0, (1_000_001, 2)), "limit is 1,000,000"),
    ],
)
def test_invalid_instance_is_rejected(instance, message):
    with pytest.raises(ValueError, match=message):
        solve_tsp(instance)


def test_swapped_latitude_and_longitude_are_rejected():
    with pytest.raises(ValueError, match="latitude must be in"):
        Instance.from_coordinates([(139.7, 35.7)], "haversine")


def test_matrix_diagonal_is_ignored_and_input_is_unchanged():
    matrix = np.array([[np.inf, 1, 2], [1, np.inf, 3], [2, 3, np.inf]])
    assert solve_tsp(matrix).length == 6
    assert np.isinf(matrix.diagonal()).all()


@pytest.mark.parametrize("tour", [[0, 1], [0, 1, 1], [1, 2, 3], [0.0, 1.0, 2.0]])
def test_invalid_tour_is_rejected(tour):
    with pytest.raises(ValueError, match="tour must be"):
        compute_tour_length([(0, 0), (3, 0), (3, 4)], tour)


def test_families_differ_in_concentration():
    spacings = []
    for family in ("clustered", "morphed", "uniform"):
        points = generate_instance(family, 300, cluster_count=2, rng=0).coordinates
        assert points.shape == (300, 2)
        assert np.array_equal(points, np.rint(points).clip(0, 1e6))
        spacings.append(KDTree(points).query(points, 2)[0][:, 1].mean())
    assert 1.2 * spacings[0] < spacings[1] < spacings[2] / 1.2


def test_morphed_instance_interpolates_between_other_families():
    for weight, family in ((1, "clustered"), (0, "uniform")):
        morphed = generate_instance("morphed", 50, weight=weight, rng=0).coordinates
        assert sorted(morphed.tolist()) == sorted(generate_instance(family, 50, rng=0).coordinates.tolist())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("grid", 10), "family must be"),
        (("uniform", 2.5), "city_count must be"),
        (("morphed", 10**5), "5,000"),
    ],
)
def test_invalid_generator_argument_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        generate_instance(*arguments)
