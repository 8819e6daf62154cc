import numpy as np
import pytest

from hybridopt.features import SOLVER_SETS, compute, compute_surrogate_features, draw

pytestmark = pytest.mark.filterwarnings("error")
BOUNDS = [(-4, 6), (-300, 500)]
X = draw(BOUNDS, 20, rng=0)


def evaluate_quadratic(X):
    return 7 + (X[:, 0] - 1) ** 2 + 3 * (X[:, 1] / 100) ** 2


def drop_costs(features):
    return {name: value for name, value in features.items() if ".costs_" not in name}


def test_surrogate_matches_features_of_large_sample():
    reference_X = draw(BOUNDS, 400, rng=1)
    expected = compute(reference_X, evaluate_quadratic(reference_X), sets=SOLVER_SETS, rng=0)
    estimated = compute_surrogate_features(
        X, evaluate_quadratic(X), 400, sets=SOLVER_SETS, bounds=BOUNDS, rng=0
    )

    for name in ("nbc.nn_nb.mean_ratio", "disp.ratio_mean_10", "ic.h.max"):
        assert estimated[name] == pytest.approx(expected[name], rel=0.1), name
    assert estimated["ela_meta.quad_simple.cond"] == pytest.approx(1e4 / 3, rel=0.01)
    assert estimated["ela_meta.lin_simple.intercept"] == pytest.approx(
        expected["ela_meta.lin_simple.intercept"], rel=0.1
    )


def test_surrogate_preserves_ruggedness():
    points = draw(BOUNDS, 60, rng=0)
    y = points[:, 0] + 3 * np.random.default_rng(0).normal(size=60)
    features = compute_surrogate_features(points, y, sets="ela_meta", rng=0)

    assert 0.3 < features["ela_meta.lin_simple.adj_r2"] < 0.7  # 0.48 for the function, 1 for its mean


def test_seed_determines_features():
    first, second, third = (
        drop_costs(compute_surrogate_features(X, np.sin(X[:, 0]), sets="nbc", rng=seed)) for seed in (1, 1, 2)
    )

    assert first == second != third


def test_degenerate_samples_return_every_feature():
    constant = compute_surrogate_features(X, np.full(20, 3.0), blocks=3, rng=0)
    duplicated = compute_surrogate_features([[0, 5], [0, 5], [1, 5]], [1, 2, 3], blocks=3, rng=0)

    assert constant["basic.objective_min"] == constant["basic.objective_max"] == 3
    assert duplicated.keys() == constant.keys() == compute(X, X[:, 0], blocks=3).keys()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"X": X[:1], "y": [1]}, "1 points in 2 variables"),
        ({"X": np.zeros((20, 51))}, "at most 50 variables"),
        ({"n": 2501}, "n is 2,501"),
        ({"replications": 0}, "replications is 0"),
        ({"sets": "ela_conv"}, "needs the function"),
        ({"bounds": (0, 1)}, "outside the bounds"),
    ],
)
def test_invalid_input_raises(overrides, message):
    with pytest.raises(ValueError, match=message):
        compute_surrogate_features(**{"X": X, "y": X[:, 0]} | overrides)
