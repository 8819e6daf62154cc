import numpy as np
import pytest
from solver_helpers import BOUNDS_4D, MINIMIZER, ROTATION, evaluate_ellipsoid, evaluate_l1_norm

from hybridopt import Status, minimize


def evaluate_rippled_bowl(x):
    """Its ripples are 0.16 apart, so a descent from the center ends at a value near 13."""
    z = ROTATION @ (x - MINIMIZER)
    return float(np.sum(z**2 + 0.3 * (1 - np.cos(40 * z))))


def count_evaluations(fun, target, bounds=BOUNDS_4D, seed_count=5):
    results = [minimize(fun, bounds, 4000, target=target, rng=seed) for seed in range(seed_count)]
    assert {result.status for result in results} == {Status.TARGET}
    return np.median([result.nfev for result in results])


def test_ill_conditioned_quadratic_takes_few_times_its_coefficient_count():
    assert count_evaluations(evaluate_ellipsoid, 1e-8) < 5 * 15


def test_sphere_takes_one_evaluation_per_coefficient():
    assert count_evaluations(lambda x: np.sum((x - MINIMIZER) ** 2), 1e-12) == 4 + 3


def test_trend_is_followed_across_ripples():
    assert count_evaluations(evaluate_rippled_bowl, 1.0) < 50


def test_minimum_on_bounds_is_exact():
    result = minimize(lambda x: evaluate_ellipsoid(x, 10.0), [(-5, 1)] + [(-5, 5)] * 3, 400, rng=0)
    gradient = np.geomspace(1, 10, 4) * (ROTATION @ (result.x - MINIMIZER)) @ ROTATION

    assert result.x[0] == 1
    assert gradient[1:] == pytest.approx(0, abs=1e-6)


def test_search_changes_to_logarithmic_transform():
    def evaluate_log_quadratic(x):
        return evaluate_ellipsoid(MINIMIZER + np.log((x + 0.01) / [0.9, 0.03, 0.6, 0.5]), 100.0)

    result = minimize(evaluate_log_quadratic, [(0, 1)] * 4, 600, rng=0)
    assert (result.features["probe.low_start"], result.features["smoothing.logarithmic"]) == (0, 1)
    assert result.fun < 1e-12


def test_kink_is_passed_to_descent():
    assert count_evaluations(evaluate_l1_norm, 1e-7, seed_count=3) < 600


def test_roughness_separates_ripples_from_smooth_function():
    smooth, rough = (
        minimize(fun, BOUNDS_4D, 800, rng=0).features["smoothing.rough_fraction"]
        for fun in (evaluate_ellipsoid, evaluate_rippled_bowl)
    )
    assert smooth < 0.1 < rough


@pytest.mark.parametrize("factor", [2.0**-900, 2.0**900])
def test_points_do_not_depend_on_scale_of_values(factor):
    expected, actual = (
        minimize(lambda x, a=a: a * evaluate_rippled_bowl(x), BOUNDS_4D, 600, rng=0).history.x[:60]
        for a in (1.0, factor)
    )
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("invalid_value", [np.nan, 1e308])
def test_minimum_beside_invalid_region_is_found(invalid_value):
    def evaluate_partially(x):
        return invalid_value if x[0] > 1.4 or x[2] < -0.6 else evaluate_ellipsoid(x, 100.0)

    assert count_evaluations(evaluate_partially, 1e-8, seed_count=3) < 400


def test_start_of_user_is_followed_by_finite_differences():
    points = minimize(evaluate_ellipsoid, BOUNDS_4D, 600, x0=np.ones(4), rng=0).history.x
    assert np.abs(points[:5] - 1).max() < 1e-3


def test_probe_ends_soon_at_minimum_of_zero(monkeypatch):
    monkeypatch.setattr("hybridopt.scheduling.probe.allows_direction_search", lambda state: False)

    def evaluate_himmelblau(x):
        return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2

    runs = [minimize(evaluate_himmelblau, [(-5, 5)] * 2, 600, rng=seed) for seed in range(5)]
    assert max(run.history.phase.count("probe") for run in runs) < 100
