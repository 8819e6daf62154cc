import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import check_estimator

from hybridopt.selectors.mars import KNOT_QUANTILES, MarsClassifier, MarsRegressor


def test_regressor_recovers_hinge_and_prunes_other_terms():
    rng = np.random.default_rng(0)
    X = rng.random((400, 5))
    knot = np.median(X[:, 2])

    model = MarsRegressor().fit(X, 1 + 3 * np.maximum(0, X[:, 2] - knot) + rng.normal(0, 0.01, 400))

    assert model.terms_ == [(), ((2, pytest.approx(knot), 1),)]
    np.testing.assert_allclose(model.coef_[:, 0], [1, 3], atol=0.01)


def test_forward_step_matches_exhaustive_least_squares():
    rng = np.random.default_rng(1)
    X = rng.random((80, 3))
    y = np.abs(X - [0.3, 0.5, 0.8]) @ rng.random((3, 2))
    residual_sums = []
    for x in X.T:
        for knot in np.quantile(x, KNOT_QUANTILES):
            basis = np.column_stack([np.ones(80), np.maximum(0, x - knot), np.maximum(0, knot - x)])
            residual_sums.append(np.linalg.lstsq(basis, y)[1].sum())

    model = MarsRegressor(max_terms=3, penalty=0).fit(X, y)

    assert np.sum((model.predict(X) - y) ** 2) == pytest.approx(min(residual_sums))


def test_max_degree_enables_interactions():
    training, test = make_friedman1(300, noise=1, random_state=0), make_friedman1(1000, random_state=1)

    assert 0.85 < MarsRegressor().fit(*training).score(*test) < 0.93
    assert MarsRegressor(max_degree=2, penalty=3).fit(*training).score(*test) > 0.97


def test_classifier_follows_sample_weights():
    X, labels = np.ones((10, 1)), ["a"] * 8 + ["b"] * 2

    assert MarsClassifier().fit(X, labels).predict([[1]]) == "a"
    assert MarsClassifier().fit(X, labels, sample_weight=[1] * 8 + [5] * 2).predict([[1]]) == "b"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [MarsRegressor(), MarsClassifier()])
def test_estimator_follows_sklearn_conventions(estimator):
    reason = "the knots and the GCV criterion count rows, not weights"
    check_estimator(
        estimator, expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason}
    )
