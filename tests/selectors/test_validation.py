import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

from hybridopt.selectors import Learner, Selector, Table, cross_validate, learn
from hybridopt.selectors.subsets import select_portfolio

APPROACHES = ["regression", "pairwise", "classification", "combined"]


def create_table(n=150, seed=0, missing_fraction=0.0):
    """'small' is best below size 1, 'large' above, and 'never' nowhere. The other features are noise."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    features = np.column_stack([np.exp(8 * z), rng.normal(size=(n, 3))])
    features[rng.random(n) < 0.2, 1] = np.nan
    costs = np.column_stack([np.sign(z), -np.sign(z), np.full(n, 3.0)]) + 5 * rng.normal(size=(n, 1))
    costs[:, 1:][rng.random((n, 2)) < missing_fraction] = np.nan
    return Table(features, costs, ["size", "a", "b", "c"], ["small", "large", "never"])


@pytest.mark.parametrize("approach", APPROACHES)
@pytest.mark.parametrize("estimator", ["extra-trees", "forest", "svm", "linear", "mars"])
def test_selector_learns_threshold_rule(approach, estimator):
    result = cross_validate(
        create_table(missing_fraction=0.1), Learner(approach, estimator, trees=12), folds=2
    )

    assert result.gap_closed > 0.7
    assert all(np.argmax(model.importance) == 0 for model in result.models)


@pytest.mark.parametrize(
    "learner", [Learner("classification", KNeighborsClassifier()), Learner("pairwise", LinearRegression())]
)
def test_custom_estimator_trains_but_cannot_be_exported(learner):
    assert cross_validate(create_table(), learner, folds=2).gap_closed > 0.6
    with pytest.raises(ValueError, match="can be stored"):
        learn(create_table(), learner).selector()


@pytest.mark.parametrize("approach", APPROACHES)
def test_loaded_selector_matches_fitted_scores(approach, tmp_path):
    fitted, test_rows = learn(create_table(), Learner(approach, trees=10)), create_table(seed=1).features
    test_rows[:3, 0] = np.inf, -1e300, np.nan
    fitted.selector().save(tmp_path / "s.npz")
    selector = Selector.load(tmp_path / "s.npz")

    scores = [selector.scores(dict(zip(selector.features, row, strict=True))) for row in test_rows]

    np.testing.assert_allclose(scores, fitted.predict_scores(test_rows), atol=0.01)


@pytest.mark.parametrize("approach", ["regression", "pairwise"])
def test_selector_reports_relative_costs_reasons_and_novelty(approach):
    selector = learn(
        create_table(missing_fraction=0.2), Learner(approach, trees=20, params={"max_features": 1.0})
    ).selector()
    typical = {"size": 1000.0, "b": 0.0, "c": 0.0}

    np.testing.assert_allclose(selector.scores(typical), [0, -2, 2], atol=0.35)
    assert selector.choose(typical) == "large"
    with pytest.raises(ValueError, match=r"\['sise'\], but the selector reads none"):
        selector.choose({"sise": 1000.0})
    with pytest.raises(TypeError, match="features must map names to values"):
        selector.choose([1000.0, 0.0, 0.0])
    assert selector.reasons(typical, "large")[0] == "size"
    assert selector.novelty(typical) == 0  # 'a' was sometimes missing in training
    assert selector.novelty({"size": 1.0, "b": 99.0}) == 0.5


@pytest.mark.parametrize("approach", APPROACHES)
def test_file_size_respects_max_bytes(approach, tmp_path):
    rng = np.random.default_rng(0)
    noise = Table(rng.random((1500, 6)), rng.random((1500, 5)))

    learn(noise, Learner(approach, trees=12, max_bytes=60_000)).selector().save(tmp_path / "s.npz")

    assert 30_000 < (tmp_path / "s.npz").stat().st_size < 66_000


def test_classification_weights_rows_by_regret():
    costs = np.array([[0, 1]] * 8 + [[100, 0]] * 2)

    assert (
        learn(Table(np.ones((10, 1)), costs), Learner("classification", trees=3))
        .predict_scores([[1]])
        .argmin()
        == 1
    )


def test_single_best_corrects_for_missing_runs():
    costs = np.array([[1, 2]] * 10 + [[100, np.nan]] * 10)

    result = cross_validate(Table(np.ones((20, 1)), costs), Learner(trees=2), folds=2)

    assert (result.single_best, result.sbs) == ("algorithm0", 50.5)


def test_groups_prevent_leakage_between_folds():
    rng = np.random.default_rng(0)
    family = np.repeat(np.arange(40), 8)
    features, costs = rng.random((40, 3))[family], rng.random((40, 3))[family]

    by_row = cross_validate(Table(features, costs), Learner(trees=10), folds=4)
    by_family = cross_validate(Table(features, costs, groups=family), Learner(trees=10), folds=4)

    assert by_row.gap_closed > 0.9
    assert by_family.gap_closed < 0.3


def test_fold_scores_are_independent_of_test_costs():
    learner = Learner(estimator="linear", portfolio=2, feature_selection="forward", tuning=4, inner_folds=2)
    data, altered, folds = create_table(60), create_table(60), np.arange(60) % 2
    altered.costs[folds == 0] = np.random.default_rng(1).normal(size=(30, 3)) * 100

    first, second = (cross_validate(t, learner, folds).scores for t in (data, altered))

    np.testing.assert_array_equal(first[folds == 0], second[folds == 0])
    assert not np.array_equal(first[folds == 1], second[folds == 1])


@pytest.mark.parametrize("method", ["forward", "backward", "genetic"])
def test_feature_selection_drops_costly_duplicate(method):
    data = create_table()
    features = np.column_stack([data.features[:, 0], data.features[:, :3]])
    required_steps = [[True], [False], [False], [False]]
    with_costs = Table(features, data.costs, step_costs=np.ones((150, 1)), required_steps=required_steps)

    feature_indices = learn(with_costs, Learner(estimator="linear", feature_selection=method)).feature_indices

    assert 1 in feature_indices
    assert 0 not in feature_indices


def test_cross_validation_includes_feature_costs():
    data = create_table()
    with_costs = Table(
        data.features, data.costs, step_costs=np.full((150, 1), 0.25), required_steps=np.ones((4, 1))
    )

    baseline, charged = (cross_validate(t, Learner(estimator="linear"), folds=2) for t in (data, with_costs))

    assert (charged.selector, charged.sbs) == pytest.approx((baseline.selector + 0.25, baseline.sbs))


def test_tuning_replaces_poor_hyperparameter():
    bad = {"params": {"min_samples_leaf": 100}, "trees": 4, "inner_folds": 2}

    fitted = learn(create_table(), Learner(**bad, tuning=6, space={"min_samples_leaf": (1, 100)}))

    assert fitted.learner.params["min_samples_leaf"] in range(1, 40)


def test_portfolio_can_exclude_single_best():
    costs = np.array([[4, 0, 10, 5], [4, 10, 0, 5]])

    assert select_portfolio(costs, 1).tolist() == [0]
    assert select_portfolio(costs, 2).tolist() == [1, 2]
    assert select_portfolio(costs[:, [0, 3]], 2).tolist() == [0]


@pytest.mark.parametrize(
    ("create", "cause"),
    [
        (lambda: Table([[1], [2]], [[1, 2]]), "costs has shape"),
        (lambda: Table([[1]], [[1, np.inf]]), "finite penalty"),
        (lambda: Table([[1]], [[np.nan]]), "row 0 has no cost"),
        (lambda: Table([[1, 2]], [[1]], ["a", "a"]), "distinct feature names"),
        (lambda: Learner("ranking"), "approach is 'ranking'"),
        (lambda: Learner(trees=0), "trees is 0"),
        (lambda: Learner(estimator=LinearRegression(), tuning=5), "needs space"),
        (lambda: learn(create_table(), Learner("classification", LinearRegression())), "needs a classifier"),
        (lambda: learn(create_table(), Learner(transform=np.log)), "transform has no finite value"),
    ],
)
def test_invalid_input_error_names_cause(create, cause):
    with pytest.raises(ValueError, match=cause):
        create()


def test_load_reads_format_version_1():
    selector = Selector.load(Path(__file__).parents[1] / "data" / "selector-1.npz")

    assert (selector.features, selector.algorithms) == (("size", "noise"), ("small", "large"))
    np.testing.assert_allclose(selector.scores({"size": 2, "noise": 0}), [-1, 1])
    np.testing.assert_allclose(selector.scores({"size": 900}), [1, -1])
    assert selector.reasons({"size": 900}, "large") == ["size"]
    assert selector.novelty({"size": 1e6}) == 0.5


def test_inference_does_not_import_training_libraries(tmp_path):
    learn(create_table(), Learner(trees=10)).selector().save(tmp_path / "s.npz")
    code = (
        "import sys; from hybridopt.selectors import Selector;"
        "print(Selector.load('s.npz').choose({'size': 1e-5}),"
        "{'sklearn', 'pandas', 'arff'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path) == "small set()\n"
