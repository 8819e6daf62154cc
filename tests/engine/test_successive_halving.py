"""The thresholds and estimates, on curves with known values."""

import math

import numpy as np
import pytest

from hybridopt.core.archive import Archive
from hybridopt.core.evaluation import Evaluation
from hybridopt.core.learning_curve import create_curve
from hybridopt.core.ranking import ScalarRanking
from hybridopt.engine.successive_halving import CONSTANTS, SuccessiveHalving


def add_curves(completed_curves, pruned_curves=()):
    archive = Archive(1)
    ranking = ScalarRanking(archive)
    halving = SuccessiveHalving(archive, ranking, 1.0, 1)
    for is_pruned, curves in enumerate([completed_curves, pruned_curves]):
        for values in curves:
            value = math.nan if is_pruned else values[-1]
            evaluation = Evaluation(value, curve=create_curve(values, bool(is_pruned)))
            ranking.add_evaluation(index := archive.append(np.array([archive.count]), evaluation, "gp"))
            halving.add_evaluation(index)
    return halving, archive.values[: archive.count]


def test_best_third_passes_each_rung_before_the_last_step():
    halving, _ = add_curves([[30 + i, 20 + i, 15, 10 + i] for i in range(9)])
    assert halving.get_rule("gp").thresholds == (32, 19, math.inf)  # 22 - 0.3 * 10 at the second rung
    assert halving.get_rule("bfgs").thresholds == ()


def test_trial_that_still_improves_outlasts_a_stagnant_one():
    rule = add_curves([[3, 2, 1, 0]])[0].get_rule("gp")
    assert rule.extend_curve(create_curve([2], False), 2).is_pruned
    assert not rule.extend_curve(create_curve([3], False), 2).is_pruned


def test_first_rung_in_use_grows_with_the_trial_length():
    halving, _ = add_curves([[1.0] * 100])
    assert halving.get_rule("gp").thresholds == (*[math.inf] * 4, 1, 1, 1)


def test_slow_start_of_the_best_trial_is_remembered_beyond_the_window():
    halving, _ = add_curves([[9, 0], *[[5, 4]] * (CONSTANTS.window_size + 10)])
    assert halving.get_rule("gp").thresholds[0] == 9


def test_nothing_is_pruned_before_a_trial_has_completed():
    halving, values = add_curves([], [[1.0], [2.0]])
    assert halving.get_rule("gp").thresholds == ()
    assert values.tolist() == [math.inf] * 2


def test_estimates_follow_the_completed_trials_and_exceed_the_best():
    _, values = add_curves([[10, 1], [20, 3]], [[15], [24], [0], [math.nan]])
    assert values[2:].tolist() == pytest.approx([2, 7, 1, math.inf])
    assert values[4] > 1
