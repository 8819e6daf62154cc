"""Runs from an x0 that has an entry near zero."""

import numpy as np
import pytest

from hybridopt import minimize

MATRIX = np.array([[2.0, 1.0, 0.0], [0.5, 3.0, 1.0], [1.0, -1.0, 1.0]])
MINIMIZER = np.array([-1.2, 2.6, -1.8])
MODES = {"local": {"local": True}, "open": {}, "bounded": {"bounds": [(-5, 5)] * 3}}


def evaluate_quadratic(x):
    return float(np.sum(((x - MINIMIZER) @ MATRIX) ** 2))


@pytest.mark.parametrize("options", MODES.values(), ids=MODES)
@pytest.mark.parametrize("digit_count", [6, 17])
@pytest.mark.parametrize("entry", [6e-4, -1e-7, 1e-12, np.cos(np.pi / 2)])
def test_entry_near_zero_by_chance_is_no_unit(entry, digit_count, options):
    def fun(x):
        return float(f"{evaluate_quadratic(x):.{digit_count}g}")

    result = minimize(fun, **{"bounds": None} | options, x0=[0.7, -0.4, entry], rng=0)
    assert result.success and result.x == pytest.approx(MINIMIZER, abs=1e-5)
    assert np.argmax(result.history.fun < 1e-6) < 150


def test_entry_that_shows_unit_keeps_search_on_its_scale():
    units = np.array([1, 1, 1e-9])
    result = minimize(lambda x: evaluate_quadratic(x / units), None, x0=[0.7, -0.4, -1e-9], local=True, rng=0)
    assert result.x / units == pytest.approx(MINIMIZER) and np.abs(result.history.x[:, 2]).max() < 1e-8


def test_unused_variable_keeps_its_scale():
    def fun(x):
        return evaluate_quadratic(x[:3])

    result = minimize(fun, None, x0=[0.7, -0.4, 1, 1e-9], local=True, rng=0)
    assert result.x[:3] == pytest.approx(MINIMIZER) and abs(result.x[3]) < 1e-8


def test_small_budget_without_descent_is_not_spent_on_the_test():
    result = minimize(evaluate_quadratic, [(-5, 5)] * 3, 20, x0=[0.7, -0.4, 1e-12], rng=0)
    assert result.history.phase.count("probe") <= 1


def test_entry_is_tested_with_concurrent_evaluations():
    def fun(points):
        return [evaluate_quadratic(x) for x in points]

    result = minimize(fun, None, x0=[0.7, -0.4, 1e-17], vectorized=8, rng=0)
    assert result.success and result.x == pytest.approx(MINIMIZER, abs=1e-5)
