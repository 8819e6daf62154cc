"""The selector within a run."""

import numpy as np
import pytest
from helpers import BOUNDS, evaluate_multimodal

from hybridopt import minimize
from hybridopt.api.recommendation import recommend
from hybridopt.scheduling.arms import get_default_weights
from hybridopt.selectors import Table, learn


def create_selector(arm, dimensions=(1, 50)):
    """A selector that always prefers this arm."""
    arms = ["cma", "de", "mlsl"]
    costs = [[5.0 * (name != arm) for name in arms]] * 20
    return learn(Table(np.linspace(*dimensions, 20)[:, None], costs, ["dimension"], arms)).selector()


def test_result_reports_selector_choice_and_landscape():
    result = minimize(evaluate_multimodal, BOUNDS, 2000, rng=0)
    assert "the selector" in result.reason
    assert {"ela_meta.lin_simple.adj_r2", "nbc.nn_nb.cor"} <= set(result.features)
    assert result.landscape


@pytest.mark.parametrize("arm", ["de", "mlsl"])
def test_loaded_selector_determines_solver(arm, tmp_path):
    create_selector(arm).save(tmp_path / "mine.npz")
    result = minimize(evaluate_multimodal, BOUNDS, 2000, rng=0, selector=tmp_path / "mine.npz")
    assert result.solver == arm
    phases = list(result.history.phase)
    assert set(phases[phases.index("design") + 50 * len(BOUNDS) + 200 :]) - {"verify"} == {arm}


def test_default_weights_apply_outside_training_range():
    selector = create_selector("de", dimensions=(20, 30))
    result = minimize(evaluate_multimodal, BOUNDS, 4000, rng=0, selector=selector)
    assert "training range" in result.reason
    assert len(set(result.history.phase) & set(get_default_weights())) > 2


def test_recommendation_is_invariant_to_units_of_x_and_y():
    X = np.random.default_rng(0).uniform(-5, 5, (150, 3))
    y = np.array([evaluate_multimodal(x) for x in X])
    assert recommend(X, y, budget=3000) == recommend(X * [1, 1024, 2**-20], 2.0**40 * (y - 7), budget=3000)
