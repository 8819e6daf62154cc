import numpy as np
import pytest
from scipy.stats import special_ortho_group

from hybridopt import Status, minimize
from hybridopt.scheduling.separable_directions import DIRECTION_CHOICE

BOUNDS, MINIMIZER = [(-5.0, 5.0)] * 6, np.array([2.3, -3.1, 0.4, 2.6, -1.7, 3.3])
MIXINGS = {
    "rotation": special_ortho_group.rvs(6, random_state=0),
    "differences": np.eye(6) - 0.6 * np.eye(6, k=1),
}


def evaluate_ripples(z):
    """Its minimum is 0, at z = 0. The trend is too weak to lead there."""
    return float(np.sum(0.03 * z * z + 1 - np.cos(3 * z + 0.2 * z * z)))


@pytest.mark.parametrize("offset", [0.0, 1e5])
@pytest.mark.parametrize("mixing", MIXINGS)
def test_sum_over_linear_forms_is_solved_by_line_searches(mixing, offset):
    def evaluate(x):
        return offset + evaluate_ripples(MIXINGS[mixing] @ (x - MINIMIZER))

    result = minimize(evaluate, BOUNDS, 6000, target=offset + 1e-7, rng=0)

    assert (result.status, result.reason) == (Status.TARGET, DIRECTION_CHOICE[1])
    assert result.nfev < 1200


def test_sum_over_more_forms_than_variables_is_left_to_the_solvers():
    mixing = np.vstack(list(MIXINGS.values()))
    result = minimize(lambda x: evaluate_ripples(mixing @ (x - MINIMIZER)), BOUNDS, 1500, rng=0)

    assert result.reason != DIRECTION_CHOICE[1] and "design" in result.history.phase


def test_failed_points_do_not_end_the_line_searches():
    def evaluate(x):
        return np.nan if x[0] < -3 else evaluate_ripples(MIXINGS["rotation"] @ (x - MINIMIZER))

    result = minimize(evaluate, BOUNDS, 6000, target=1e-7, rng=0)

    assert (result.status, result.reason) == (Status.TARGET, DIRECTION_CHOICE[1])
    assert not np.isfinite(result.history.fun).all()
