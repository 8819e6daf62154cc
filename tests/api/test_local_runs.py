from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, rosen

import hybridopt.scipy
from hybridopt import Optimizer, Status, minimize


def evaluate_rastrigin(x):
    return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)))


@pytest.mark.parametrize(
    "options",
    [{}, {"bounds": [(-1e6, 1e6)] * 2, "budget": 5000}, {"constraints": LinearConstraint([[1, 1]], ub=5)}],
)
def test_local_run_ends_at_the_minimum_of_the_start(options):
    result = minimize(evaluate_rastrigin, x0=[2.1, -0.9], local=True, rng=0, **options)
    assert result.status is Status.CONVERGED
    np.testing.assert_allclose(result.x, [1.98991, -0.99496], atol=1e-5)
    assert np.abs(result.history.x - result.x).max() < 1
    assert result.nfev < 150
    assert "verify" in result.history.phase


def test_local_run_follows_the_descent_beyond_the_first_region():
    result = minimize(lambda x: np.sum((x - 300) ** 2), x0=[0, 0], local=True, rng=0)
    np.testing.assert_allclose(result.x, 300, rtol=1e-7)


def test_local_run_starts_no_global_search_for_idle_workers():
    with ThreadPoolExecutor(6) as executor:
        result = minimize(evaluate_rastrigin, [(-5, 5)] * 2, x0=[2.1, -0.9], local=True, workers=executor)
    assert set(result.history.phase) <= {"x0", "probe", "verify"}
    assert len(Optimizer(x0=[1, 2], local=True).ask(5)) == 1


def test_local_run_with_noise():
    rng = np.random.default_rng(0)
    result = minimize(
        lambda x: np.sum((x - 1) ** 2) + rng.normal(0, 1e-3), None, 300, x0=[2, 2], local=True, rng=0
    )
    assert result.noisy
    np.testing.assert_allclose(result.x, 1, atol=0.05)


def test_local_run_without_a_finite_value_ends():
    result = minimize(lambda x: np.nan, x0=[1, 2], local=True, rng=0)
    assert (result.status, result.nfev) == (Status.NO_FINITE_VALUE, 21)


@pytest.mark.parametrize("options", [{"x0": None}, {"solver": "cma"}, {"evaluated": ([[0, 0]], [1])}])
def test_options_that_contradict_local_are_refused(options):
    with pytest.raises(ValueError, match="local=True"):
        minimize(rosen, [(-5, 5)] * 2, local=True, **{"x0": [0, 0]} | options)


def test_single_basin_ends_the_run_before_the_design():
    result = minimize(lambda x: 1 + np.sum((x - 1) ** 2) + x[0] * x[1], [(-5, 5)] * 4, rng=0)
    assert result.status is Status.CONVERGED
    assert result.nfev < 50 * 4 + 20


def test_further_basins_prolong_the_run():
    for seed in range(3):
        assert minimize(evaluate_rastrigin, [(-4, 6)] * 2, x0=[2.1, -0.9], rng=seed).fun < 1e-9


def test_distant_minimum_is_followed_by_a_search_at_its_magnitude():
    def evaluate_two_wells(x):
        return min((x[0] - 1e5) ** 2 + 1e9, (x[0] - 3e5) ** 2)

    assert minimize(evaluate_two_wells, x0=[1.0], rng=0).x == pytest.approx(3e5)


@pytest.mark.parametrize("shift", [2e4, -3e6])
def test_local_run_follows_a_kink_that_no_axis_follows(shift):
    def evaluate_kink(x):
        return abs(x[0] - shift - 1) + 3 * abs(x[0] - shift + x[1] - 2)

    assert minimize(evaluate_kink, x0=[shift + 3, -2], local=True, rng=0).fun < 1e-5


def test_flat_direction_does_not_lead_to_an_underflow():
    def evaluate_entropy_dual(x):
        return np.log(np.exp(x[0] + np.array([0, x[1], 2 * x[1]])).sum()) - x[0] - 0.5 * x[1]

    for seed in range(4):
        result = minimize(evaluate_entropy_dual, x0=[0, 0], rng=seed)
        assert result.status is Status.CONVERGED
        assert abs(result.x[0]) < 100


@pytest.mark.parametrize(
    "run",
    [
        lambda fun, x0, seed: minimize(fun, x0=x0, rng=seed),
        lambda fun, x0, seed: minimize(fun, budget=700, x0=x0, rng=seed),
        lambda fun, x0, seed: hybridopt.scipy.minimize(fun, x0, options={"rng": seed}),
    ],
    ids=["no_budget", "budget", "adapter"],
)
@pytest.mark.parametrize("offset", [0.0, np.log(2)])
def test_flat_direction_is_not_lengthened_beyond_the_region(run, offset):
    for seed in range(2):
        result = run(lambda x: np.log(np.exp(x).sum()) - x.mean() - offset, [0.5, 2.0], seed)
        assert result.success and result.fun == pytest.approx(np.log(2) - offset)
        assert np.abs(result.history.x).max() < 100
