"""The detection of noise, and the point that a noisy run returns."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hybridopt import Optimizer, minimize


def create_noisy_sphere(deviation, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: compute_sphere(x) + deviation * rng.normal()


def compute_sphere(x):
    return float(np.sum((x - 3) ** 2))


@pytest.mark.parametrize("budget", [10, 30, 100])
@pytest.mark.parametrize("deviation", [1e-6, 1e-2])
def test_result_is_as_good_as_best_evaluation(budget, deviation):
    result = minimize(create_noisy_sphere(deviation), [(-5, 5)] * 2, budget, rng=0)
    assert result.noisy
    assert compute_sphere(result.x) < result.history.fun.min() + 10 * deviation


@pytest.mark.parametrize("batch_size", [1, 4])
def test_result_is_current_after_every_tell(batch_size):
    fun, optimizer = create_noisy_sphere(1e-6), Optimizer([(-5, 5)] * 4, 100, rng=0)
    while not optimizer.done:
        points = optimizer.ask(batch_size)
        optimizer.tell(points, [fun(x) for x in points])
        result = optimizer.result()
        assert result.fun < result.history.fun.min() + 1e-4


def test_result_is_current_with_workers_and_callback_stop():
    with ThreadPoolExecutor(4) as executor:
        result = minimize(
            create_noisy_sphere(1e-6),
            [(-5, 5)] * 3,
            1000,
            workers=executor,
            callback=lambda best: best.nfev > 80,
            rng=0,
        )
    assert result.fun < result.history.fun.min() + 1e-4


@pytest.mark.parametrize("distribution", ["normal", "standard_cauchy"])
def test_lowest_noise_sample_is_not_returned(distribution):
    draw_noise = getattr(np.random.default_rng(0), distribution)
    result = minimize(lambda x: compute_sphere(x) + 0.1 * draw_noise(), [(-5, 5)] * 2, 800, rng=0)
    assert "mean of repeated evaluations" in result.message
    assert abs(result.fun - compute_sphere(result.x)) < abs(result.history.fun.min()) / 2


@pytest.mark.parametrize("seed", range(3))
def test_large_noise_at_earlier_points_does_not_hide_a_better_one(seed):
    rng = np.random.default_rng(seed)
    result = minimize(lambda x: compute_sphere(x) * np.exp(0.1 * rng.normal()), [(-5, 5)] * 3, 900, rng=seed)
    assert compute_sphere(result.x) < 100 * result.history.fun.min() + 1e-25


def test_noise_is_detected_on_integers_and_estimate_is_unbiased():
    rng, errors = np.random.default_rng(0), []
    for seed in range(8):
        result = minimize(
            lambda x: 0.01 * abs(x - 20).sum() + rng.normal(),
            [(1, 50)] * 2,
            200,
            integrality=True,
            solver="cma",
            rng=seed,
        )
        assert result.noisy
        errors.append(result.fun - 0.01 * abs(result.x - 20).sum())
    assert abs(np.mean(errors)) < 0.7  # the lowest of 200 samples is about -2.7


@pytest.mark.parametrize("integrality", [False, True])
@pytest.mark.parametrize("digit_count", [3, 6])
def test_rounded_prior_values_are_not_noise(integrality, digit_count):
    def evaluate_loss(x):
        return compute_sphere(x) / 7 + 1

    points = np.random.default_rng(1).uniform(-50, 50, (10, 2)).round(0 if integrality else 3)
    values = [float(f"{evaluate_loss(x):.{digit_count}g}") for x in points]
    result = minimize(
        evaluate_loss, [(-50, 50)] * 2, 150, evaluated=(points, values), integrality=integrality, rng=1
    )
    assert not result.noisy and result.fun == pytest.approx(1, abs=1e-9)
