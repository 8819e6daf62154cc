"""The verdict and the local minima of a result."""

import ioh
import numpy as np
import pytest

from hybridopt import Choice, Integer, Optimizer, minimize, minimize_residuals

HIMMELBLAU_MINIMA = [(-3.779310, -3.283186), (-2.805118, 3.131312), (3.0, 2.0), (3.584428, -1.848126)]


def compute_himmelblau_residuals(x):
    return np.array([x[0] ** 2 + x[1] - 11, x[0] + x[1] ** 2 - 7])


def evaluate_himmelblau(x):
    return np.sum(compute_himmelblau_residuals(x) ** 2)


def evaluate_rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def evaluate_rastrigin(x):
    return np.sum(x**2 - 10 * np.cos(2 * np.pi * x) + 10)


def test_each_minimum_is_listed_once():
    result = minimize(evaluate_himmelblau, [(-5, 5)] * 2, 1500, rng=0, solver="mlsl")
    points = sorted(tuple(minimum.x) for minimum in result.local_minima)
    np.testing.assert_allclose(points, HIMMELBLAU_MINIMA, atol=1e-4)
    assert result.verdict.is_verified and result.verdict.search_count >= 4


def test_run_without_a_budget_lists_the_minima_of_its_restarts():
    result = minimize(evaluate_himmelblau, [(-5, 5)] * 2, rng=0)
    distances = np.abs([minimum.x for minimum in result.local_minima] - np.array(HIMMELBLAU_MINIMA)[:, None])
    is_match = distances.max(axis=2) < 1e-4
    assert is_match.any(axis=1).sum() == len(result.local_minima) >= 2


def test_minima_are_stationary_and_sorted_in_the_direction_of_the_run():
    result = minimize(
        lambda x: -evaluate_rastrigin(x), [(-5, 5)] * 2, 2000, rng=0, maximize=True, solver="mlsl"
    )
    points, values = map(np.array, zip(*result.local_minima, strict=True))
    assert len(values) >= 4 and (np.diff(values) <= 0).all() and values[0] == result.fun
    assert values.tolist() == [-evaluate_rastrigin(x) for x in points]
    newton_steps = (2 * points + 20 * np.pi * np.sin(2 * np.pi * points)) / (40 * np.pi**2)
    assert np.abs(newton_steps).max() < 2e-3 and np.abs(points - points.round()).max() < 0.03
    assert len(np.unique(points.round(), axis=0)) == len(points)
    assert "verified local maximum" in str(result)


@pytest.mark.parametrize(
    "fun", [lambda x: (x[0] - 1) ** 2 + (x[1] - x[0]) ** 2, lambda x: np.sum((x - 1) ** 6 + (x - x[0]) ** 6)]
)
def test_flat_minimum_is_listed_once(fun):
    assert len(minimize(fun, [(-5, 5)] * 3, 1500, rng=0).local_minima) == 1


@pytest.mark.parametrize(("function", "dimension"), [(10, 2), (11, 3)])
def test_floor_of_a_narrow_valley_is_no_minimum(function, dimension):
    problem = ioh.get_problem(function, 1, dimension)
    assert len(minimize(problem, [(-5, 5)] * dimension, 400 * dimension, rng=1).local_minima) == 1


@pytest.mark.parametrize("seed", range(4))
def test_end_short_of_a_failing_region_is_no_minimum(seed):
    result = minimize(lambda x: np.nan if x[0] < 0.3 else x @ x, [(0, 1)] * 2, 1000, rng=seed)
    assert all(minimum.x[0] < 0.301 for minimum in result.local_minima)


def test_constrained_minima_are_feasible():
    constraint = {"type": "ineq", "fun": lambda x: x[0] - 3.2}
    result = minimize(evaluate_himmelblau, [(-5, 5)] * 2, 800, rng=0, constraints=constraint)
    points = [minimum.x for minimum in result.local_minima]
    np.testing.assert_allclose(points, [HIMMELBLAU_MINIMA[3], (3.2, 1.8678)], atol=1e-2)


def test_fit_has_minima_and_a_verdict():
    result = minimize_residuals(lambda x: [*compute_himmelblau_residuals(x), 1.0], [(-5, 5)] * 2, 800, rng=0)
    assert len(result.local_minima) >= 2 and result.verdict.is_verified and result.verdict.search_count >= 3


def test_unfinished_descent_is_no_minimum():
    result = minimize(evaluate_rosenbrock, [(-5, 5)] * 10, 300, rng=0)
    assert result.fun > 0.1 and result.local_minima == []
    assert result.verdict.is_improving and not (result.verdict.is_converged or result.verdict.is_verified)
    assert "not verified" in str(result) and "still improving" in str(result)


def test_run_that_ends_within_its_first_gradient_is_still_improving():
    assert minimize(evaluate_rosenbrock, [(-5, 5)] * 10, 8, rng=0).verdict.is_improving


def test_finished_descent_is_verified():
    result = minimize(evaluate_rosenbrock, [(-5, 5)] * 3, 1500, rng=0)
    assert result.verdict.is_verified and not result.verdict.is_improving
    first_count = np.argmax(result.history.fun < 1e-4)  # gains below about 1e-5 are not significant here
    assert first_count <= result.nfev - result.verdict.stagnant_count < first_count + 100


@pytest.mark.parametrize("solver", ["bfgs", "step"])
def test_searches_from_the_best_point_are_not_independent(solver):
    result = minimize(lambda x: np.sum((x - 1) ** 2), [(-5, 5)] * 2, 800, rng=0, solver=solver)
    assert result.verdict.search_count == 1


def test_exhausted_space_is_verified():
    result = minimize(
        lambda p: p["n"] + len(p["kind"]), {"n": Integer(1, 3), "kind": Choice(["a", "bb"])}, 20
    )
    assert result.verdict.is_verified and result.local_minima == [({"n": 1, "kind": "a"}, 2.0)]
    assert result.verdict.is_global and "global minimum" in str(result.verdict)


def test_space_with_pruned_trials_has_no_global_verdict():
    result = minimize(
        lambda x: (x @ x + 1 / step for step in range(1, 9)), [(-2, 2)] * 2, 99, integrality=True, rng=0
    )
    assert result.nfev == 25 and result.history.pruned.any() and not result.verdict.is_global


def test_noisy_run_claims_nothing():
    rng = np.random.default_rng(0)
    result = minimize(lambda x: x @ x + rng.normal(), [(-5, 5)] * 2, 600, rng=0)
    assert (
        result.local_minima == [] and not result.verdict.is_verified and result.verdict.is_improving is None
    )


def test_run_without_a_solution_has_no_verdict():
    results = [minimize(lambda x, v=value: v, [(0, 1)], 20) for value in (np.nan, 1.0, -np.inf)]
    for result in [*results, Optimizer([(0, 1)], 5).result()]:
        assert result.verdict is None and result.local_minima == [] and "verdict" not in str(result)
