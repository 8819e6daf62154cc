from dataclasses import replace

import numpy as np
import pytest
from scenario_helpers import SMALL_LEARNER, create_runtime_scenario, create_two_class_scenario

from hybridopt.selectors import (
    Scenario,
    Table,
    evaluate,
    read_scenario,
)
from hybridopt.selectors.backups import BackupScheduler
from hybridopt.selectors.performance import FeaturePipeline, Performance
from hybridopt.selectors.policy import Policy


@pytest.mark.parametrize(
    ("presolvers", "expected"),
    [
        ((), [7 + 40, 3]),  # y is solved by its first step, so no later step is charged
        (((8, 0),), [8 + 7 + 40, 8 + 3]),
        (((8, 1), (12, 0)), [8 + 10, 20 + 3]),
        (((5, 0), (9, 0), (39.5, 1)), [1000, 53.5 + 3]),  # too little time is left for x
    ],
)
def test_policy_charges_presolvers_and_features(directory, presolvers, expected):
    scenario = read_scenario(directory)
    policy = Policy(0, np.array([True, True]), presolvers=presolvers)

    costs, _ = policy.simulate_choices(
        Performance.from_scenario(scenario),
        FeaturePipeline.from_scenario(scenario),
        np.array([1, 1]),
        np.zeros((2, 2)),
    )

    np.testing.assert_allclose(costs, expected)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([60, 1, 1], 5 + 60),
        ([70, 8, 1], 70 + 8),  # stopped at 65, as the features took 5 and the backups reserve 30
        ([500, 11, 20], 80 + 20),
        ([70, 11, 21], 1000),  # solved without backups, unsolved with them
    ],
)
def test_backups_shorten_time_limit_of_selected_algorithm(times, expected):
    scenario = create_runtime_scenario(np.array([times] * 2, float), np.ones((2, 1)), feature_cost=5)
    backups = np.array([[0, 10, 20.0]] * 2)

    costs, _ = Policy(0, np.array([True])).simulate_choices(
        Performance.from_scenario(scenario),
        FeaturePipeline.from_scenario(scenario),
        np.array([0, 0]),
        backups,
    )

    np.testing.assert_allclose(costs, expected)


def test_backups_follow_proximities_and_require_a_gain():
    never = np.inf
    times = np.repeat([[never, 20, never], [never, never, 20], [90, never, never]], 10, axis=0)
    scheduler = BackupScheduler(
        Performance.from_scenario(create_runtime_scenario(times, np.ones((30, 1)))), np.arange(3)
    )

    limits = scheduler.compute_time_limits(np.zeros(3, int), np.repeat(np.eye(3), 10, axis=1) / 10)

    assert limits.tolist() == [[0, 25, 0], [0, 0, 25], [0, 0, 0]]


def test_fold_decisions_are_independent_of_test_runs():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 3))
    times = np.exp(4.5 + 2 * features + rng.normal(size=(80, 3)))
    altered = times.copy()
    altered[::2] = times[::2, ::-1]

    first, second = (
        evaluate(create_runtime_scenario(t, features, 1.0), SMALL_LEARNER).selection for t in (times, altered)
    )

    assert first.backups[::2].any()
    np.testing.assert_array_equal(first.backups[::2], second.backups[::2])
    np.testing.assert_array_equal(first.choices[::2], second.choices[::2])
    assert first.folds[0].presolvers == second.folds[0].presolvers
    assert not np.array_equal(first.choices[1::2], second.choices[1::2])


def test_policy_skips_features_whose_cost_exceeds_gain():
    study = evaluate(create_two_class_scenario(runtime=60, feature_cost=50), SMALL_LEARNER)

    assert [fold.steps for fold in study.selection.folds] == [[], []]
    assert set(study.selection.values) == {60, 1000}


def test_presolvers_and_backups_reduce_cost_with_uninformative_features():
    scenario = create_two_class_scenario(runtime=3, feature_cost=1, informative=False)

    assert evaluate(scenario, SMALL_LEARNER).summary()["selector"] < 7
    assert 7 < evaluate(scenario, SMALL_LEARNER, presolve=False).summary()["selector"] < 100
    assert evaluate(scenario, SMALL_LEARNER, presolve=False, backups=False).summary()["selector"] > 300


def test_policy_keeps_single_best_with_uninformative_features():
    rng = np.random.default_rng(0)
    table = Table(rng.random((120, 4)), rng.normal([0, 0.7, 0.7, 0.7], size=(120, 4)))
    scenario = replace(Scenario.from_table(table, "noise"), folds=np.arange(120) % 2)

    assert np.mean(evaluate(scenario, SMALL_LEARNER).selection.choices == 0) > 0.9
