import numpy as np
import pytest
from solver_helpers import BOUNDS_4D, ROTATION, evaluate_ellipsoid, run_one_search

from hybridopt import Status, minimize
from hybridopt.portfolio import MEMBERS

DEEP_CENTER, WIDE_CENTER = np.array([2.2, -1.4, 1.7, 2.4]), np.array([-1.5, 0.8, -1.9, -1.1])


def evaluate_two_funnels(x):
    """The wide funnel ends near 3, and the narrow one at 0. Ripples 0.3 apart and 40 high cover both."""
    trend = min(2 * np.sum((x - DEEP_CENTER) ** 2), 3 + np.sum((x - WIDE_CENTER) ** 2))
    return float(trend + 5 * np.sum(1 - np.cos(20 * ROTATION @ (x - DEEP_CENTER))))


@pytest.mark.parametrize("seed", range(3))
def test_bottom_of_narrow_funnel_is_found(seed):
    result = minimize(evaluate_two_funnels, BOUNDS_4D, 2500, target=1e-8, solver="funnel", rng=seed)
    assert result.status is Status.TARGET


def test_search_ends_after_one_descent_without_ripples():
    _, evaluation_count = run_one_search(MEMBERS["funnel"], evaluate_ellipsoid)
    assert evaluation_count < 600  # with its refinement; a whole round has nine descents


def test_default_run_starts_it_late():
    result = minimize(evaluate_two_funnels, BOUNDS_4D, 8000, target=1e-8, rng=0)

    assert (result.status, result.history.phase[-1]) == (Status.TARGET, "funnel")
    assert result.history.phase.index("funnel") >= 400 * len(BOUNDS_4D)


def test_named_solver_keeps_all_evaluations():
    assert "funnel" not in minimize(evaluate_two_funnels, BOUNDS_4D, 3000, solver="cma", rng=0).history.phase
