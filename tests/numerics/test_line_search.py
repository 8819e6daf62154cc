"""The local line search and the global one."""

import math

import numpy as np
import pytest

from hybridopt.numerics.line_search import LineSearch, fit_parabola, propose_global_step


def run_line_search(fun, slope):
    search = LineSearch(fun(0.0), slope)
    while (t := search.propose_step(min_relative_reduction=1e-6)) is not None:
        search.add_point(t, fun(t))
    return search.t[np.argmin(search.f)], len(search.t) - 1


def test_parabola_matches_polyfit():
    t, f = np.array([0.1, 0.4, 1.3]), np.array([2.0, -1.0, 0.5])
    assert fit_parabola(t, f, 1) == pytest.approx(np.polyfit(t - t[1], f, 2)[:2])


@pytest.mark.parametrize(
    ("minimizer", "expected_count"), [(1e-3, 3), (0.3, 2), (1.0, 1), (3.0, 2), (20.0, 3)]
)
def test_quadratic_is_minimized_exactly(minimizer, expected_count):
    t, evaluation_count = run_line_search(lambda t: (t - minimizer) ** 2, -2 * minimizer)
    assert (t, evaluation_count) == (pytest.approx(minimizer), expected_count)


def test_failed_step_is_shortened():
    assert run_line_search(lambda t: (t - 0.05) ** 2 if t < 0.2 else math.inf, -0.1)[0] == pytest.approx(0.05)


def test_global_step_is_parabola_vertex_or_interval_midpoint():
    t = np.array([0.0, 0.2, 0.3, 1.0])
    f = (t - 0.23) ** 2 - 0.03**2
    f -= f.min()
    assert propose_global_step(t, f, 1e-12, 1e-13, 0.01, True) == pytest.approx((0.23, 0.03**2))
    assert propose_global_step(t, np.array([1.0, 0.0, 1.0, 1.0]), 1e-12, 1e-13, 0.01, False) == (0.65, 0.0)


def test_global_step_divides_wide_interval_beside_large_value():
    t, f = np.array([0.0, 0.1, 0.2, 0.3, 0.31, 0.32, 1.0]), np.array([1.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1e6])
    assert propose_global_step(t, f, 1e-12, 1e-13, 1e-4, False)[0] == pytest.approx(0.66)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([np.inf, np.inf], np.inf),
        ([-0.1, np.inf], np.inf),
        ([1000.0, 1100.0], 1000.0),
        ([1000.0, 16000.0], 0.0),
        ([1.0, 1.1], 0.0),
        ([0.1, np.inf], 0.0),
    ],
    ids=["failed", "failed beyond best", "plateau", "parabola", "low plateau", "failed beyond minimum"],
)
def test_jump_height_distinguishes_edge_from_curvature(values, expected):
    search = LineSearch(0.0, -1.0)
    for step, value in zip([0.25, 1.0], values, strict=True):
        search.add_point(step, value)
    assert search.jump_height == expected
