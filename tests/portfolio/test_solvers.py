"""Each solver without the shared local search. Evaluation limits are about 1.5 times the measured counts."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import rosen
from solver_helpers import (
    BOUNDS_4D,
    MINIMIZER,
    count_evaluations_to_target,
    evaluate_ellipsoid,
    evaluate_l1_norm,
    evaluate_rotated_rastrigin,
    evaluate_separable_rastrigin,
    run_one_search,
)

from hybridopt import minimize
from hybridopt.portfolio import MEMBERS, bfgs, de, mlsl, rsm


@pytest.fixture(autouse=True)
def local_search_starts(monkeypatch):
    """Replace the local search by one that only records its start."""
    starts = []

    def record_start(context, index, max_initial_step=None):
        starts.append(context.archive.x[index].copy())
        context.mark_descents(index)
        yield from ()

    for module in (bfgs, de, mlsl, rsm):
        monkeypatch.setattr(module, "descend", record_start)
    return starts


@pytest.mark.parametrize(
    ("solver", "fun", "target", "evaluation_limit"),
    [
        pytest.param("cma", evaluate_ellipsoid, 1e-8, 20, id="cma-ellipsoid"),
        pytest.param("cma", lambda x: rosen(x / 2), 1e-8, 550, id="cma-rosenbrock"),
        pytest.param("de", partial(evaluate_ellipsoid, condition_number=10), 1e-6, 1650, id="de-ellipsoid"),
        pytest.param("de", evaluate_l1_norm, 1e-2, 1400, id="de-l1-norm"),
        pytest.param("step", evaluate_separable_rastrigin, 1e-10, 180, id="step-rastrigin"),
        pytest.param("tr", evaluate_ellipsoid, 1e-8, 80, id="tr-ellipsoid"),
        pytest.param("tr", lambda x: rosen(x / 2), 1e-8, 250, id="tr-rosenbrock"),
        pytest.param("rsm", evaluate_rotated_rastrigin, 1.0, 3000, id="rsm-rastrigin"),
        pytest.param("rsm", partial(evaluate_ellipsoid, condition_number=100), 1e-8, 470, id="rsm-ellipsoid"),
    ],
)
def test_solver_reaches_target_within_evaluation_limit(solver, fun, target, evaluation_limit):
    assert count_evaluations_to_target(MEMBERS[solver], fun, target) <= evaluation_limit


def test_gp_solves_quadratic_within_evaluation_limit():
    fun = partial(evaluate_ellipsoid, condition_number=10)
    assert count_evaluations_to_target(MEMBERS["gp"], fun, 1e-4, budget=120) <= 42


def test_basin_hopping_improves_separable_function_by_perturbations(local_search_starts):
    assert count_evaluations_to_target(MEMBERS["bfgs"], evaluate_separable_rastrigin, 0.5) <= 1800


def test_basin_hopping_starts_at_best_point(local_search_starts):
    result, _ = run_one_search(MEMBERS["bfgs"], evaluate_ellipsoid)
    assert np.array_equal(local_search_starts, [result.x])


def test_basin_hopping_prefers_other_basin_to_lower_candidate_nearby(local_search_starts, monkeypatch):
    candidates = np.array([[0.22, 0.2], [0.8, 0.8]])  # in the unit cube, with values of 0.04 and 2
    monkeypatch.setattr(bfgs, "_sample_perturbations", lambda context: candidates)

    def evaluate_two_basins(x):
        return min(np.sum((x + 3) ** 2), np.sum((x - 3) ** 2) + 2)

    def run_searches(context):
        for _ in range(2):
            yield from MEMBERS["bfgs"](context)

    run_one_search(run_searches, evaluate_two_basins, BOUNDS_4D[:2], x0=[-3, -3])
    assert np.allclose(local_search_starts, [[-3, -3], [3, 3]])


def test_basin_hopping_does_not_descend_again_after_negligible_gain(local_search_starts):
    def run_searches(context):
        yield from MEMBERS["bfgs"](context)
        yield np.array([[0.75, 0.75]])
        yield from MEMBERS["bfgs"](context)

    run_one_search(run_searches, lambda x: np.sum((x - 2.5) ** 2), BOUNDS_4D[:2], x0=[2.500001] * 2)
    first_distance, second_distance = np.linalg.norm(np.subtract(local_search_starts, 2.5), axis=1)
    assert 0 < first_distance < 1e-5 < second_distance


def test_mlsl_starts_in_second_basin_before_second_best_point(local_search_starts):
    centers = np.array([[-3.0, -3.0], [3.0, 3.0]])

    def evaluate_two_basins(x):
        return float((((x - centers) ** 2).sum(axis=1) + np.array([0.0, 2.0])).min())

    def run_searches(context):
        for _ in range(6):
            yield from MEMBERS["mlsl"](context)

    result, evaluation_count = run_one_search(run_searches, evaluate_two_basins, BOUNDS_4D[:2])
    second_basin_start = next(x for x in local_search_starts if x[0] > 0)
    better_points = result.history.x[result.history.fun < evaluate_two_basins(second_basin_start)]
    position = [x[0] > 0 for x in local_search_starts].index(True)
    assert local_search_starts[0] == pytest.approx(centers[0], abs=1)
    assert second_basin_start == pytest.approx(centers[1], abs=1)
    assert position < len(better_points)
    assert len(np.unique(local_search_starts, axis=0)) == 6 and evaluation_count == 5 * 2


@pytest.mark.parametrize("solver", MEMBERS)
def test_solver_uses_prior_evaluations(solver, monkeypatch):
    """f is constant outside a small basin, which only the supplied points show."""
    monkeypatch.undo()
    rng = np.random.default_rng(0)

    def evaluate_basin(x):
        return min(float(np.sum((x - MINIMIZER) ** 2)), 1.0)

    X = MINIMIZER + rng.uniform(-0.5, 0.5, (60, 4))
    evaluated = X, [evaluate_basin(x) for x in X]
    result = minimize(evaluate_basin, BOUNDS_4D, 40, evaluated=evaluated, solver=solver, rng=0)
    points = result.history.x[np.array(result.history.phase) == solver]
    random_distances = np.linalg.norm(rng.uniform(-5, 5, (1000, 4)) - MINIMIZER, axis=1)
    assert len(points) > 25
    assert np.median(np.linalg.norm(points - MINIMIZER, axis=1)) < 0.6 * np.median(random_distances)


def test_cma_is_not_paused_while_it_improves():
    """The run converges only after several time slices."""
    result, _ = run_one_search(MEMBERS["cma"], lambda x: np.abs(x - MINIMIZER).max())
    assert result.fun < 1e-9
