from dataclasses import replace

import numpy as np
import pytest
from scenario_helpers import FILES, SMALL_LEARNER, create_runtime_scenario, create_two_class_scenario

from hybridopt.selectors import (
    as_table,
    evaluate,
    read_scenario,
)
from hybridopt.selectors.performance import FeaturePipeline
from hybridopt.selectors.scenario import FeatureStep


@pytest.mark.parametrize(
    ("measure", "options", "expected"),
    [
        (None, {}, [[10, 40], [1000, 1000]]),
        (None, {"repetitions": "mean"}, [[10, 1060 / 3], [1000, 515]]),
        (None, {"metric": "relative-ert"}, [[1, 3.05], [30.5, 1]]),
        ("score", {}, [[0.9, 0.3], [0.2, 0.35]]),
    ],
)
def test_evaluate_aggregates_repetitions(directory, measure, options, expected):
    study = evaluate(read_scenario(directory, measure), baselines=True, **options)

    best = np.max if measure else np.min
    np.testing.assert_allclose(study.values, expected)
    assert study.summary()["sbs"] == pytest.approx(best(np.mean(expected, axis=0)))
    assert study.summary()["vbs"] == pytest.approx(np.mean(best(expected, axis=1)))


def test_feature_requires_cheapest_step_and_its_dependencies(directory):
    scenario = read_scenario(directory)
    steps = {"basic": FeatureStep(("size", "kind")), "probe": FeatureStep(("depth", "size"), ("basic",))}

    assert as_table(replace(scenario, steps=steps)).required_steps.tolist() == [[1, 0], [1, 0], [1, 1]]


def test_missing_step_cost_is_imputed(directory):
    scenario = replace(read_scenario(directory), step_costs=np.array([[2, 5], [np.nan, np.nan]]))

    assert FeaturePipeline.from_scenario(scenario).costs.tolist() == [[2, 5], [2, 0]]


def test_evaluate_includes_feature_costs():
    assert evaluate(create_two_class_scenario(runtime=60, feature_cost=7), SMALL_LEARNER).summary()[
        "selector"
    ] == pytest.approx(67)


def test_recorded_penalty_counts_as_failure(directory):
    (directory / "algorithm_runs.arff").write_text(
        FILES["algorithm_runs.arff"].replace("007,10,", "007,1000,")
    )

    assert evaluate(read_scenario(directory), baselines=True).solved[:, 0].tolist() == [0, 0]


def test_misclassification_penalty_counts_timeout_as_one_cutoff():
    scenario = create_runtime_scenario(np.array([[10, 30], [500, 40], [5, 500.0], [1, 500]]), np.ones((4, 1)))

    study = evaluate(scenario, baselines=True)

    assert study.misclassification_penalties.tolist() == [[0, 20], [60, 0], [0, 95], [0, 99]]
    assert study.summary()["misclassification_penalty"] == {"sbs": 15, "selector": None}


def test_misclassification_penalty_of_maximized_quality_is_positive(directory):
    study = evaluate(read_scenario(directory, "score"), baselines=True)

    np.testing.assert_allclose(study.misclassification_penalties, [[0, 0.6], [0.15, 0]])
