"""HybridSearchCV, through the interface of RandomizedSearchCV."""

import numpy as np
import pytest
from joblib import parallel_config
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.callback import FitCallback
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from hybridopt import Choice, Integer, Real
from hybridopt.sklearn import HybridSearchCV

X, y = load_iris(return_X_y=True)


class QuadraticEstimator(BaseEstimator):
    """The maximum score is 0, at a = 0.7 and b = 3. `fit` raises if a < `limit`."""

    def __init__(self, a=0.7, b=3, limit=-np.inf, other=None):
        self.a, self.b, self.limit, self.other = a, b, limit, other

    def fit(self, X, y):
        if self.a < self.limit:
            raise ValueError("a is too small")
        return self

    def score(self, X, y):
        return -((self.a - 0.7) ** 2) - 0.1 * (self.b - 3) ** 2


def fit_search(space, estimator=None, **options):
    options = {"n_iter": 25, "cv": 2, "random_state": 0} | options
    return HybridSearchCV(QuadraticEstimator() if estimator is None else estimator, space, **options).fit(
        X, y
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "space"),
    [(Ridge(), {"alpha": Real(0.1, 1)}), (DecisionTreeClassifier(random_state=0), {"max_depth": [3, 4]})],
)
def test_passes_every_estimator_check_that_randomized_search_passes(estimator, space):
    def find_failed_checks(search_class, space):
        checks = check_estimator(
            search_class(estimator, space, n_iter=2, cv=2, error_score="raise"), on_fail=None
        )
        assert len(checks) > 40
        return {check["check_name"] for check in checks if check["status"] == "failed"}

    failed_checks = find_failed_checks(HybridSearchCV, space)

    assert not failed_checks or failed_checks <= find_failed_checks(
        RandomizedSearchCV, {name: [1, 2] for name in space}
    )


def test_cv_results_match_cross_val_score_for_pipeline():
    pipeline = Pipeline([("scale", StandardScaler()), ("svc", SVC())])
    space = {
        "scale": [StandardScaler(), MinMaxScaler(), "passthrough"],
        "svc__C": stats.loguniform(1e-4, 1e2),
    }
    search = fit_search(space, pipeline, n_iter=12, return_train_score=True)
    cv_results = search.cv_results_
    expected = RandomizedSearchCV(pipeline, space, n_iter=1, cv=2, return_train_score=True).fit(X, y)

    assert cv_results.keys() == expected.cv_results_.keys()
    assert cv_results["mean_test_score"] == pytest.approx(
        [cross_val_score(clone(pipeline).set_params(**p), X, y, cv=2).mean() for p in cv_results["params"]]
    )
    assert search.best_score_ == cv_results["mean_test_score"].max() > 0.9
    assert search.best_params_["svc__C"] == search.best_estimator_["svc"].C
    assert search.score(X, y) > 0.9


@pytest.mark.parametrize(
    "space",
    [
        {"a": Real(-5, 5), "b": Integer(-10, 10), "other": Choice([None, "x"])},
        {"a": stats.uniform(-5, 10), "b": stats.randint(-10, 11)},
        {"a": stats.expon(), "b": stats.poisson(6)},
        {"a": np.linspace(5, -5, 101), "b": range(-10, 11)},
    ],
)
def test_each_distribution_type_reaches_maximum(space):
    search = fit_search(space, n_iter=40)

    assert search.best_score_ > -1e-3
    assert type(search.best_params_["b"]) is int
    assert len(search.cv_results_["params"]) == 40


def test_continuous_support_endpoint_is_excluded():
    assert (
        fit_search({"other": [0], "a": stats.uniform(0, 1)}, scoring=lambda m, X, y: -m.a).best_params_["a"]
        > 0
    )


def test_active_if_refers_to_the_values_of_lists():
    space = {
        "other": ["x", "y"],
        "b": Choice([5, 3], active_if={"other": ["y"]}),
        "limit": [-2, -3],
        "a": Integer(0, 1, active_if={"b": [3], "limit": [-2]}),
    }
    candidates = fit_search(space).cv_results_["params"]

    assert len(candidates) == 7
    assert [p | {"a": 0} for p in candidates if "a" in p] == [{"other": "y", "b": 3, "limit": -2, "a": 0}] * 2
    with pytest.raises(ValueError, match="lists 4, which is not among the options"):
        fit_search({"b": [1, 2], "a": Real(0, 1, active_if={"b": [4]})})
    with pytest.raises(ValueError, match="requires 'b' to be a list"):
        fit_search({"b": stats.randint(5, 10**6), "a": Real(0, 1, active_if={"b": [7]})})


def test_better_dict_receives_more_candidates():
    spaces = [{"a": Real(0, 1), "b": [b]} for b in (9, 3, 7)]
    search = fit_search(spaces, n_iter=30)
    values = list(search.cv_results_["param_b"])

    assert len(values) == 30 and set(values) == {3, 7, 9} and values.count(3) > 15
    assert search.best_score_ > -1e-4


def test_dict_list_shares_n_iter_without_repeating_grid_points():
    candidates = fit_search([{"a": Real(0, 1)}, {"b": [1, 2, 4]}, {}], n_iter=15).cv_results_["params"]

    assert len(candidates) == 15
    assert sorted(p["b"] for p in candidates if "b" in p) == [1, 2, 4]
    assert candidates.count({}) == 1


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize(
    "scoring", [None, {"own": QuadraticEstimator.score, "again": QuadraticEstimator.score}]
)
def test_failed_candidates_remain_in_cv_results(scoring):
    with pytest.warns(FitFailedWarning, match="a is too small"):
        search = fit_search(
            {"a": Real(-1, 1)},
            QuadraticEstimator(limit=0.5),
            scoring=scoring,
            refit="own" if scoring else True,
        )
    a, scores = (
        search.cv_results_["param_a"],
        search.cv_results_[f"mean_test_{'own' if scoring else 'score'}"],
    )

    assert len(a) == 25
    np.testing.assert_allclose(scores, np.where(a < 0.5, np.nan, -((a - 0.7) ** 2)))
    assert search.best_score_ > -1e-2


@pytest.mark.parametrize("error_score", [np.nan, "raise"])
def test_estimator_error_is_raised_if_all_fits_fail(error_score):
    with pytest.raises(ValueError, match="a is too small"):
        fit_search({"a": Real(-1, 1)}, QuadraticEstimator(limit=2), n_iter=3, error_score=error_score)


@pytest.mark.parametrize(("refit", "optimum"), [("second", -0.5), (False, 0.7)])
def test_search_maximizes_refit_metric_or_first_metric(refit, optimum):
    scoring = {"first": QuadraticEstimator.score, "second": lambda model, X, y: -((model.a + 0.5) ** 2)}
    values = fit_search({"a": Real(-5, 5)}, scoring=scoring, refit=refit).cv_results_["param_a"]

    assert np.abs(values - optimum).min() < 1e-3


def test_unseeded_splitter_gives_all_candidates_equal_folds():
    cv_results = fit_search(
        {"a": Real(0, 1)}, cv=KFold(2, shuffle=True), scoring=lambda m, X, y: X.sum()
    ).cv_results_

    assert np.ptp(cv_results["split0_test_score"]) == 0


def test_groups_are_passed_to_splitter():
    space, options = {"alpha": [0.1, 10.0]}, {"cv": GroupKFold(3)}
    actual = HybridSearchCV(Ridge(), space, **options).fit(X, y, groups=np.arange(150) % 7)
    expected = GridSearchCV(Ridge(), space, **options).fit(X, y, groups=np.arange(150) % 7)

    assert (actual.best_params_, actual.best_score_) == (expected.best_params_, expected.best_score_)


def test_parallel_search_uses_batches_and_is_reproducible(capsys):
    with parallel_config("threading"):
        runs = [fit_search({"a": Real(-5, 5)}, n_jobs=6, verbose=1).cv_results_ for _ in range(2)]

    assert "for each of 3 candidates" in capsys.readouterr().out
    assert runs[0]["params"] == runs[1]["params"]
    assert runs[0]["mean_test_score"] == pytest.approx(
        [QuadraticEstimator(**p).score(X, y) for p in runs[0]["params"]]
    )


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"a": (1, 5)}, r"Write Real\(1, 5\)"),
        ({"a": "rbf"}, "must be a non-empty list"),
        ({"a": []}, "must be a non-empty list"),
        ({"a": 3}, "must be a non-empty list"),
        ([{"a": [1]}, {"b": Real(2, 1)}], "reversed"),
        ([], "empty list"),
        ({"a": stats.uniform(0, -1)}, "shape parameters are invalid"),
        (["a"], "a dict or a list of dicts"),
    ],
)
def test_invalid_space_is_rejected_before_any_fit(space, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_search(space, QuadraticEstimator(limit=np.inf), error_score="raise")


class EvenNumbers(stats.rv_discrete):
    def _pmf(self, k):
        return (k % 2 == 0) / 6


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (stats.rv_discrete(values=([128, 16, 32], [0.5, 0.25, 0.25])), [16, 32, 128]),
        (stats.rv_discrete(values=([0.1, 0.5, 2.5], [0.5, 0, 0.5])), [0.1, 2.5]),
        (stats.rv_discrete(values=([1, 4], [0.5, 0.5]))(loc=10), [11, 14]),
        (stats.randint(0, 3, loc=0.5), [0.5, 1.5, 2.5]),
        (stats.bernoulli(1), [1]),
        (EvenNumbers(a=0, b=10), [0, 2, 4, 6, 8, 10]),
    ],
)
def test_discrete_candidates_equal_support(distribution, expected):
    values = sorted(params["b"] for params in fit_search({"b": distribution}).cv_results_["params"])

    assert values == expected and type(values[0]) is type(expected[0])


@pytest.mark.parametrize("distribution", [stats.randint(0, 2**31), stats.binom(10**6, 0.5)])
def test_wide_discrete_candidates_have_positive_probability(distribution):
    values = [params["b"] for params in fit_search({"b": distribution}, n_iter=10).cv_results_["params"]]

    assert (distribution.pmf(values) > 0).all() and {type(value) for value in values} == {int}


def test_every_dict_can_be_drawn_when_n_iter_is_smaller():
    spaces = [{"b": [b]} for b in range(4)] + [{"b": [4], "a": Real(0, 1)}]
    searches = [fit_search(spaces, n_iter=2, random_state=seed) for seed in range(10)]

    assert {len(search.cv_results_["params"]) for search in searches} == {2}
    assert {b for search in searches for b in search.cv_results_["param_b"]} == set(range(5))


def test_callbacks_receive_every_candidate_and_split():
    task_names = []

    class RecordingCallback(FitCallback):
        def setup(self, estimator, context):
            pass

        teardown = on_fit_task_begin = setup

        def on_fit_task_end(self, estimator, context):
            task_names.append(context.task_name)

    search = HybridSearchCV(Ridge(), {"alpha": Real(0.1, 1)}, n_iter=3, cv=2)
    search.set_callbacks(RecordingCallback()).fit(X, y)

    assert task_names.count("candidate-split-evaluation") == 3 * 2


def test_condition_holds_for_each_copy_of_a_listed_value():
    search = fit_search({"b": [3, 3, 4], "a": Real(0, 1, active_if={"b": [3]})})
    assert all(("a" in params) == (params["b"] == 3) for params in search.cv_results_["params"])


def test_number_that_is_listed_twice_is_one_candidate():
    search = HybridSearchCV(Ridge(), {"alpha": [2, 1, 1, 2]}, cv=2).fit(*load_iris(return_X_y=True))
    assert sorted(search.cv_results_["param_alpha"]) == [1, 2]
