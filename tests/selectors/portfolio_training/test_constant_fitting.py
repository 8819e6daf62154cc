import math
from pathlib import Path

import numpy as np
import pytest

from hybridopt.portfolio import cma
from hybridopt.portfolio.local import smoothing_search
from hybridopt.selectors.portfolio_training.constant_fitting import (
    compare_constants,
    estimate_effects,
    fit_constants,
    measure_log_cost,
    read_constants,
    scale_constants,
)
from hybridopt.selectors.portfolio_training.pretraining import PretrainingData


def test_only_constants_with_an_effect_are_moved():
    rng, initial = np.random.default_rng(1), {"count": 10, "offset": -1.0, "unused": 2.0}

    def measure_cost(constants):
        return 0.3 * math.log(constants["offset"] / -constants["count"]) + 0.2 * rng.standard_normal()

    signs = rng.choice([-1.0, 1.0], (400, 3))
    log_ratios = [
        compare_constants(measure_cost, scale_constants(initial, row), scale_constants(initial, -row))
        for row in signs
    ]
    effects = estimate_effects(signs, np.array(log_ratios))

    assert effects.standard_error == pytest.approx(0.2 * math.sqrt(2 / 400), rel=0.1)
    assert effects.log_ratios == pytest.approx(np.array([-0.6, 0.6, 0]) * math.log(1.4), abs=0.04)
    assert fit_constants(initial, effects) == pytest.approx({"count": 14, "offset": -1 / 1.4, "unused": 2.0})


def test_constants_are_read_by_module_and_field():
    assert read_constants(["portfolio.cma:time_slice,small_step_size"]) == {
        "portfolio.cma:time_slice": cma.CONSTANTS.time_slice,
        "portfolio.cma:small_step_size": cma.CONSTANTS.small_step_size,
    }
    with pytest.raises(ValueError, match="'slice' is no numeric field of portfolio"):
        read_constants(["portfolio.cma:slice"])


def test_constants_apply_to_one_run_only():
    data = PretrainingData.load(Path(__file__).parents[3] / "portfolio" / "measured.npz")
    original = smoothing_search.CONSTANTS
    costs = [
        [measure_log_cost(seed, data.compute_targets(seed), 40, constants) for seed in range(4)]
        for constants in ({}, {"portfolio.local.smoothing_search:initial_radius": 0.01}, {})
    ]

    assert costs[0] == costs[2] != costs[1]
    assert smoothing_search.CONSTANTS is original
