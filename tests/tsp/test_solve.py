import _thread
import itertools
import signal
import threading

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hybridopt.tsp import Instance, compute_tour_length, generate_instance, solve_tsp
from hybridopt.tsp.selection import SOLVERS
from hybridopt.tsp.solve import load_kernels


def compute_optimal_length(matrix):
    """Held and Karp's dynamic program, as an independent reference."""
    n = len(matrix) - 1
    lengths = np.full((1 << n, n), np.inf)
    lengths[1 << np.arange(n), np.arange(n)] = matrix[n, :n]
    for subset in range(1, 1 << n):
        others = np.flatnonzero(~subset >> np.arange(n) & 1)
        lengths[subset | 1 << others, others] = (lengths[subset, :, None] + matrix[:n, others]).min(axis=0)
    return (lengths[-1] + matrix[:n, n]).min()


def create_grid(width, height):
    return np.random.default_rng(0).permutation(list(itertools.product(range(width), range(height))))


def create_tick_clock():
    """Return a clock that advances by one second per reading."""
    return itertools.count().__next__


@pytest.mark.parametrize("solver", SOLVERS)
def test_solver_finds_optimum_of_small_instances(solver):
    for seed in range(4):
        points = np.random.default_rng(seed).random((9 + seed, 2))
        expected = compute_optimal_length(cdist(points, points))
        result = solve_tsp(points, solver=solver, rng=seed)
        assert result.length == pytest.approx(expected, rel=1e-12)
        assert result.lower_bound <= expected * (1 + 1e-12)


@pytest.mark.parametrize(("low", "high"), [(1, 1000), (0, 3), (-50, 50)])
@pytest.mark.parametrize("seed", range(4))
def test_non_metric_matrix_is_solved(seed, low, high):
    upper = np.triu(np.random.default_rng(seed).integers(low, high, (12, 12)), 1)
    result = solve_tsp(upper + upper.T, rng=0)
    assert result.lower_bound <= result.length == compute_optimal_length(upper + upper.T)


@pytest.mark.parametrize("solver", SOLVERS)
def test_solver_is_reproducible_and_agrees_with_lin_kernighan(solver):
    instance = generate_instance("uniform", 150, rng=1)
    first, second = (solve_tsp(instance, solver=solver, rng=3) for _ in range(2))
    assert first.tour.tolist() == second.tour.tolist()
    assert first.tour[0] == 0
    assert first.length == compute_tour_length(instance, first.tour) == first.history[-1, 1]
    assert first.length == solve_tsp(instance, solver="lk", rng=0).length
    assert first.lower_bound <= first.length < 1.03 * first.lower_bound
    assert (first.feature_time > 0) == (solver == "selector")


def test_coordinates_and_their_matrix_give_equal_lengths():
    points = generate_instance("clustered", 200, rng=0).coordinates
    assert solve_tsp(cdist(points, points), rng=0).length == pytest.approx(solve_tsp(points, rng=0).length)


def test_grid_tour_is_proved_optimal():
    result = solve_tsp(create_grid(20, 30), rng=0)
    assert (result.length, result.lower_bound, result.reason) == (600, 600, "optimal")


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e60])
def test_float_distances_are_not_rounded(scale):
    angles = np.random.default_rng(0).permutation(100) * 2 * np.pi / 100
    result = solve_tsp(scale * np.column_stack([np.cos(angles), np.sin(angles)]), rng=0)
    assert result.length / scale == pytest.approx(200 * np.sin(np.pi / 100), rel=1e-12)


@pytest.mark.parametrize(
    ("points", "expected_length"),
    [
        ([(5, 5)], 0),
        ([(0, 0), (3, 4)], 10),
        ([(0, 0), (3, 0), (3, 4)], 12),
        ([(1, 1)] * 50, 0),
        (np.zeros((20, 20)), 0),
        (np.ones((300, 300)), 300),
        ([(0, 0), (1, 1), (0, 1), (1, 0)] * 30, 4),
        (create_grid(300, 1), 598),
        (np.tile(create_grid(6, 6), (20, 1)), 36),
    ],
)
def test_degenerate_instance_is_solved(points, expected_length):
    result = solve_tsp(points, rng=0)
    assert sorted(result.tour) == list(range(len(points)))
    assert result.length == expected_length


def test_duplicates_count_towards_geo_target():
    instance = Instance.from_coordinates(np.tile(create_grid(4, 4), (2, 1)), "GEO")
    result = solve_tsp(instance, rng=0)
    assert result.history[-1, 1] == result.length
    assert result.lower_bound is None


@pytest.mark.parametrize("penalty", [1e6, 1e18])
def test_large_matrix_entries_forbid_edges(penalty):
    rng = np.random.default_rng(0)
    points = rng.random((120, 2))
    matrix = cdist(points, points)
    expected = solve_tsp(matrix, rng=0)
    is_forbidden = np.triu(rng.random(matrix.shape) < 0.8, 1)
    is_forbidden |= is_forbidden.T
    successors = np.roll(expected.tour, 1)
    is_forbidden[expected.tour, successors] = is_forbidden[successors, expected.tour] = False
    assert solve_tsp(np.where(is_forbidden, penalty, matrix), rng=0).length == pytest.approx(expected.length)


def test_haversine_tour_crosses_antimeridian():
    longitudes = np.random.default_rng(0).permutation(np.arange(-180, 180, 10))
    instance = Instance.from_coordinates(np.column_stack([0 * longitudes, longitudes]), "haversine")
    assert solve_tsp(instance, rng=0).length == pytest.approx(2 * np.pi * 6371.0088)


def test_search_stops_at_target():
    instance = generate_instance("uniform", 300, rng=0)
    final_length = solve_tsp(instance, rng=0).length
    result = solve_tsp(instance, target_length=1.1 * final_length, rng=0)
    assert result.reason == "target"
    assert final_length < result.length <= 1.1 * final_length


def test_unreachable_target_ends_without_timeout():
    assert solve_tsp(generate_instance("uniform", 100, rng=0), target_length=1, rng=0).reason == "converged"


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("timeout", [0, 5, 150])
def test_timeout_returns_best_tour_so_far(solver, timeout):
    instance = generate_instance("uniform", 1000, rng=0)
    result = solve_tsp(instance, timeout=timeout, solver=solver, rng=0, clock=create_tick_clock())
    assert result.reason == "timeout"
    assert timeout <= result.solver_time + result.feature_time <= timeout + 8
    assert result.length == compute_tour_length(instance, result.tour) == result.history[-1, 1]


@pytest.mark.parametrize("solver", ["lk", "eax-restart"])
def test_interrupt_returns_best_tour_so_far(solver):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    load_kernels()
    instance, readings = generate_instance("uniform", 1000, rng=0), itertools.count()

    def read_clock():
        if next(readings) == 130:
            threading.Timer(0.001, _thread.interrupt_main).start()
        return 0.0

    result = solve_tsp(instance, solver=solver, timeout=1, target_length=0, rng=0, clock=read_clock)
    assert result.reason == "interrupted"
    assert result.length == compute_tour_length(instance, result.tour) < 1.1 * result.lower_bound


@pytest.mark.parametrize("timeout", [None, 60])
def test_progress_shows_best_length(capsys, timeout):
    solve_tsp(create_grid(4, 5), progress=True, timeout=timeout, rng=0)
    assert "length 20" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "lkh"}, "solver must be one of auto"),
        ({"timeout": -1}, "timeout must be"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"target_length": "5"}, "target_length must be"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        solve_tsp(create_grid(3, 3), **options)
