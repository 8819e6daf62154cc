import subprocess
import sys

import numpy as np
import pytest
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from hybridopt._models import model_file
from hybridopt._models.tree_ensemble import Forest

FEATURE_NAMES = ["a", "b", "c", "d"]


def generate_sample(seed, n=200):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    y = np.column_stack([3 * x[:, 0], x[:, 1] ** 2])
    x[:, 1:3][rng.random((n, 2)) < 0.2] = np.nan
    return x, y


@pytest.fixture(scope="module")
def forest():
    return Forest.from_sklearn(ExtraTreesRegressor(5, random_state=0).fit(*generate_sample(0)), FEATURE_NAMES)


@pytest.mark.parametrize("max_leaf_nodes", [None, 12])
@pytest.mark.parametrize(
    "estimator_class",
    [RandomForestClassifier, ExtraTreesClassifier, RandomForestRegressor, ExtraTreesRegressor],
)
def test_loaded_forest_matches_sklearn_predictions(estimator_class, max_leaf_nodes, tmp_path):
    x, y = generate_sample(0)
    model = estimator_class(6, max_leaf_nodes=max_leaf_nodes, random_state=0)
    is_classifier = hasattr(model, "predict_proba")
    model.fit(x, np.digitize(y.sum(axis=1), [0, 2]) if is_classifier else y)
    Forest.from_sklearn(model, FEATURE_NAMES).save(tmp_path / "model")
    loaded = Forest.load(tmp_path / "model")
    thresholds = model.estimators_[0].tree_.threshold
    threshold_rows = np.repeat(thresholds[np.isfinite(thresholds), None], 4, axis=1)
    test_rows = np.vstack([generate_sample(1)[0], threshold_rows, np.full(4, np.nan)])

    expected = model.predict_proba(test_rows) if is_classifier else model.predict(test_rows)

    assert loaded.features == tuple(FEATURE_NAMES)
    np.testing.assert_allclose(loaded.predict(test_rows), expected, atol=1e-5)
    np.testing.assert_allclose(loaded.predict(test_rows[3]), expected[3], atol=1e-5)


def test_contributions_sum_to_prediction_and_rank_the_relevant_feature(forest):
    row = forest.build_row({"a": 1.5, "b": 0.2, "d": 0.0})

    contributions = forest.compute_contributions(row)

    np.testing.assert_allclose(
        contributions.sum(axis=0) + generate_sample(0)[1].mean(axis=0), forest.predict(row), atol=1e-5
    )
    assert np.argmax(contributions[:, 0]) == 0


def test_predict_rejects_wrong_row_length(forest):
    with pytest.raises(ValueError, match="rows of 4 features"):
        forest.predict([1.0, 2.0])


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("children", lambda a: a * 0, "do not form trees"),
        ("children", lambda a: a + 10**6, "do not form trees"),
        ("roots", lambda a: a * 0, "do not form trees"),
        ("feature", lambda a: np.where(a >= 0, a + 4, a), "has no name"),
        ("values", lambda a: a[:-1], "wrong type or shape"),
        ("values", lambda a: a * np.nan, "no finite value"),
        ("features", lambda a: a.astype(object), "Object arrays"),
        ("version", lambda a: a + 1, "format version 2"),
        ("kind", lambda a: "selector", "its kind is 'selector'"),
    ],
)
def test_load_rejects_invalid_arrays(forest, tmp_path, name, change, cause):
    path = tmp_path / "model.npz"
    forest.save(path)
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {name: change(arrays[name])})

    with pytest.raises(ValueError, match=f"model.npz is not a usable forest file.*{cause}"):
        Forest.load(path)


def test_load_and_save_reject_file_descriptors(forest):
    for call in Forest.load, forest.save:
        with pytest.raises(TypeError, match="PathLike"):
            call(987)


def test_load_rejects_truncated_or_oversized_file(forest, tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    forest.save(path)
    content = path.read_bytes()
    for damaged in b"", content[: len(content) // 2], content[:900] + bytes(900) + content[1800:]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="not a usable forest file"):
            Forest.load(path)
    path.write_bytes(content)
    monkeypatch.setattr(model_file, "MAX_UNCOMPRESSED_BYTES", 1000)
    with pytest.raises(ValueError, match="uncompressed size exceeds"):
        Forest.load(path)


def test_import_does_not_load_training_libraries():
    code = (
        "import sys, hybridopt._models.tree_ensemble; print({'sklearn', 'pandas', 'arff'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
