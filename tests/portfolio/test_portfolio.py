"""The solvers together, with the probe and the local search."""

import numpy as np
import pytest
from scipy.optimize import linprog, rosen
from solver_helpers import (
    BOUNDS_4D,
    MINIMIZER,
    ROTATION,
    evaluate_ellipsoid,
    evaluate_l1_norm,
    evaluate_rotated_rastrigin,
    evaluate_separable_rastrigin,
)

from hybridopt import Status, minimize


@pytest.mark.parametrize(
    ("solver", "fun", "evaluation_limit"),
    [
        ("auto", evaluate_ellipsoid, 290),
        ("auto", rosen, 260),
        ("auto", evaluate_l1_norm, 370),
        ("auto", evaluate_separable_rastrigin, 210),
        ("auto", evaluate_rotated_rastrigin, 4400),
        ("bfgs", evaluate_ellipsoid, 390),
        ("mlsl", evaluate_ellipsoid, 390),
        ("de", evaluate_ellipsoid, 2200),
        ("rsm", evaluate_rotated_rastrigin, 1100),
    ],
)
def test_evaluation_count_has_not_regressed(solver, fun, evaluation_limit):
    """The limits are about 1.5 times the measured medians, and twice those on a multimodal function."""
    results = [minimize(fun, BOUNDS_4D, 6000, target=1e-8, solver=solver, rng=seed) for seed in range(5)]
    assert np.median([result.nfev for result in results]) <= evaluation_limit


def test_probe_solves_unimodal_problem_without_design():
    result = minimize(rosen, [(-2, 2)] * 4, 4000, target=1e-8, rng=0)
    assert result.status is Status.TARGET
    assert set(result.history.phase) == {"probe"}


def test_separable_function_is_solved_by_line_searches():
    result = minimize(evaluate_separable_rastrigin, BOUNDS_4D, 4000, target=1e-8, rng=0)
    assert (result.status, result.solver) == (Status.TARGET, "step")


def test_minimax_fit_matches_linear_program():
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(15, 4)), rng.normal(size=15)
    inequalities = np.block([[A, -np.ones((15, 1))], [-A, -np.ones((15, 1))]])
    expected = linprog([0, 0, 0, 0, 1], inequalities, np.concatenate([b, -b]), bounds=(None, None)).fun
    for seed, x0 in enumerate([np.zeros(4), *[None] * 6]):
        result = minimize(
            lambda x: np.abs(A @ x - b).max(), BOUNDS_4D, 600, x0=x0, target=expected + 1e-8, rng=seed
        )
        assert result.fun == pytest.approx(expected, abs=1e-8)


def test_wide_positive_range_is_searched_logarithmically():
    expected = np.array([0.3, 2.0, 0.05, 11.0])
    result = minimize(
        lambda x: np.sum((ROTATION @ np.log((x + 1e-9) / expected)) ** 2), [(0, 1000)] * 4, 300, rng=0
    )
    assert result.x == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("fun", "target"),
    [(lambda x: float(np.float32(10 + rosen(x))), 10.001), (lambda x: round(rosen(x), 2), 0.05)],
    ids=["float32", "rounded"],
)
def test_quantized_values_do_not_end_run_early(fun, target):
    assert minimize(fun, [(-2, 2)] * 3, rng=0).fun <= target


@pytest.mark.parametrize("kind", ["additive", "multiplicative"])
def test_noisy_function_gives_accurate_point_and_unbiased_value(kind):
    rng = np.random.default_rng(0)

    def evaluate_mean(x):
        return 1 + float(np.sum((x - MINIMIZER) ** 2))

    def evaluate_with_noise(x):
        return evaluate_mean(x) + 0.2 * rng.normal() * (1 if kind == "additive" else evaluate_mean(x))

    result = minimize(evaluate_with_noise, BOUNDS_4D, 3000, rng=0)
    assert result.noisy and "estimate" in result.message
    assert evaluate_mean(result.x) < 1.02
    assert abs(result.fun - evaluate_mean(result.x)) < 4 * result.fun_error
    assert result.history.fun.min() < 0.7  # the lowest single value is not returned
