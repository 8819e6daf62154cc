import arff
import numpy as np
import pytest
from openml_server import ROW_COUNT
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import cohen_kappa_score, f1_score, mean_absolute_error, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale
from sklearn.svm import SVC

from hybridopt import Choice, Integer, Real
from hybridopt.openml import tune_on_task
from hybridopt.openml.flows import convert_space

LABELS = ["small", "large", "absent"]  # not in sorted order
SPACE = {"logisticregression__alpha": Real(1e-4, 0.1, log=True)}
OPTIONS = {"budget": 3, "inner_folds": 2}


def create_pipeline(model):
    return make_pipeline(ColumnTransformer([("x", FunctionTransformer(), [0])]), model)


def read_arff(path):
    content = arff.loads(path.read_text())
    return dict(
        zip(dict(content["attributes"]), map(np.array, zip(*content["data"], strict=True)), strict=True)
    )


@pytest.fixture
def fitted_rows(monkeypatch):
    """The set of row indices of each call to `fit`. It raises KeyboardInterrupt at `interrupt_at` calls."""

    class Calls(list):
        interrupt_at = None

    calls, fit_transform = Calls(), ColumnTransformer.fit_transform

    def record_rows(self, X, *arguments, **options):
        if len(calls) == calls.interrupt_at:
            raise KeyboardInterrupt
        calls.append(set(X["row"]))
        return fit_transform(self, X, *arguments, **options)

    monkeypatch.setattr(ColumnTransformer, "fit_transform", record_rows)
    return calls


@pytest.mark.parametrize("labels", [LABELS, ["TRUE", "FALSE"], ["2", "1"]])
def test_predictions_cover_each_test_row_with_matching_confidences(server, tmp_path, labels):
    target = server.add_task(1, labels)

    run = tune_on_task(1, create_pipeline(LogisticRegression()), SPACE, output_directory=tmp_path, **OPTIONS)

    columns = read_arff(tmp_path / "predictions.arff")
    row_ids = columns["row_id"].astype(int)
    confidences = np.column_stack([columns[f"confidence.{label}"] for label in labels])
    is_correct = columns["prediction"] == columns["correct"]
    assert sorted(row_ids) == list(range(ROW_COUNT))
    np.testing.assert_array_equal(columns["fold"], row_ids % 2)
    np.testing.assert_array_equal(columns["correct"], np.array(target)[row_ids])
    np.testing.assert_array_equal(np.array(labels)[confidences.argmax(axis=1)], columns["prediction"])
    assert run.fold_evaluations["predictive_accuracy"][0][1] == is_correct[row_ids % 2 == 1].mean() > 0.85
    assert server.post_count == 0


def test_search_sees_only_training_rows(server, fitted_rows):
    server.add_task(1, LABELS)

    tune_on_task(1, create_pipeline(LogisticRegression()), SPACE, **OPTIONS)

    # Per split: 3 configurations on 2 inner folds, and the refit. Fold 0 tests the even rows.
    assert [{row % 2 for row in rows} for rows in fitted_rows] == [{1}] * 7 + [{0}] * 7


@pytest.mark.parametrize(
    ("measure", "compute_expected"),
    [
        ("area_under_roc_curve", lambda c: roc_auc_score(c["correct"] == "large", c["confidence.large"])),
        ("kappa", lambda c: cohen_kappa_score(c["correct"], c["prediction"])),
        ("f_measure", lambda c: f1_score(c["correct"], c["prediction"], average="weighted")),
    ],
)
def test_task_measure_is_reported(server, tmp_path, measure, compute_expected):
    server.add_task(1, LABELS, measure)

    run = tune_on_task(1, create_pipeline(SVC()), {"svc__C": [1e-3]}, output_directory=tmp_path, **OPTIONS)

    columns = read_arff(tmp_path / "predictions.arff")
    expected = compute_expected({name: values[columns["fold"] == 0] for name, values in columns.items()})
    assert run.fold_evaluations[measure][0][0] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*(fits failed|non-finite)")
def test_regression_minimizes_error_and_omits_failed_candidates(server, tmp_path):
    server.add_task(1, measure="mean_absolute_error")
    space = {"ridge__alpha": [-1, 0.01, 100]}

    run = tune_on_task(1, create_pipeline(Ridge()), space, output_directory=tmp_path, **OPTIONS)

    trace, columns = read_arff(tmp_path / "trace.arff"), read_arff(tmp_path / "predictions.arff")
    assert sorted(trace["parameter_ridge__alpha"]) == ["0.01", "0.01", "100", "100"]
    np.testing.assert_array_equal(trace["selected"] == "true", trace["parameter_ridge__alpha"] == "0.01")
    errors = list(run.fold_evaluations["mean_absolute_error"][0].values())
    assert np.mean(errors) == pytest.approx(mean_absolute_error(columns["truth"], columns["prediction"]))


def test_trace_stores_function_and_numpy_values(server):
    server.add_task(1)
    space = {"columntransformer__x__func": [scale], "ridge__alpha": np.array([2], dtype=np.int32)}

    run = tune_on_task(1, create_pipeline(Ridge()), space, **OPTIONS)

    parameters = run.trace.trace_iterations[0, 0, 0].get_parameters()
    assert parameters["ridge__alpha"] == "2"
    assert "sklearn.preprocessing._data.scale" in parameters["columntransformer__x__func"]


def test_interrupted_run_resumes_after_finished_splits(server, tmp_path, fitted_rows):
    server.add_task(1, LABELS)
    arguments, options = (
        (1, create_pipeline(LogisticRegression()), SPACE),
        OPTIONS | {"output_directory": tmp_path},
    )
    expected = tune_on_task(*arguments, **OPTIONS).data_content
    fitted_rows.clear()
    fitted_rows.interrupt_at = 9
    with pytest.raises(KeyboardInterrupt):
        tune_on_task(*arguments, **options)
    fitted_rows.interrupt_at = None

    assert tune_on_task(*arguments, **options).data_content == expected
    assert len(fitted_rows) == 9 + 7
    with pytest.raises(ValueError, match="choose another directory"):
        tune_on_task(*arguments, rng=1, **options)


def test_parameter_types_convert_to_equivalent_distributions():
    space = convert_space(
        {
            "a": Real(2, 5),
            "b": Real(1, 100, log=True),
            "c": Integer(3, 7),
            "d": Integer(1, 10**6, log=True),
            "e": Choice(["x", None]),
        }
    )

    assert [space[name].support() for name in "abc"] == [(2, 5), (1, 100), (3, 7)]
    assert space["b"].median() == pytest.approx(10)
    assert (space["d"][0], space["d"][-1], space["e"]) == (1, 10**6, ["x", None])
    assert 500 < np.median(space["d"]) < 5000
    assert np.median(convert_space({"d": Integer(1, 50, log=True)})["d"]) < 12


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "one"}, "task must be an OpenML ID"),
        ({"task": 2}, "is Supervised Regression, but the estimator is"),
        ({"task": 3}, "must be classification or regression"),
        ({"budget": 0}, "budget must be an integer"),
        ({"measure": "root_mean_squared_error"}, "Set measure to one of predictive_accuracy"),
        ({"space": {"C": [1]}}, "'C', which is not a parameter"),
        ({"space": {"logisticregression__alpha": Real(2, 1)}}, "logisticregression__alpha"),
        ({"space": {"logisticregression__alpha": Real(1, np.inf)}}, "not finite"),
        ({"space": {"logisticregression__C": Real(1, 2, active_if={"a": [1]})}}, "has active_if"),
        ({"space": {"logisticregression__alpha": [object()]}}, "cannot be stored as an OpenML flow"),
    ],
)
def test_invalid_input_is_rejected_before_any_fit(server, fitted_rows, changes, message):
    server.add_task(1, LABELS), server.add_task(2), server.add_task(3, LABELS, type_id=3)
    arguments = {"task": 1, "estimator": create_pipeline(LogisticRegression()), "space": SPACE} | OPTIONS

    with pytest.raises(ValueError, match=message):
        tune_on_task(**arguments | changes)

    assert not fitted_rows


def test_directory_with_other_files_is_rejected(server, tmp_path):
    server.add_task(1, LABELS)
    (tmp_path / "description.xml").write_text("other")

    with pytest.raises(FileExistsError, match="not empty"):
        tune_on_task(1, create_pipeline(LogisticRegression()), SPACE, output_directory=tmp_path, **OPTIONS)
