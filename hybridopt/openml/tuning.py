"""Nested cross-validation of a hyperparameter search on an OpenML task.

The loop over the splits replaces the client's `run_model_on_task`, which cannot resume, and which in
version 0.15.2 assigns confidences to the wrong classes if the task's labels are not in sorted order.
"""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any, TypedDict

import joblib
import numpy as np
import openml
from openml import OpenMLFlow, OpenMLRun, OpenMLTask
from openml.runs import OpenMLRunTrace
from openml.runs.functions import format_prediction
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import KFold, StratifiedKFold

from hybridopt._utils.task_cache import open_cache_directory, run_cached_tasks
from hybridopt.openml.flows import convert_space, create_flow, serialize_value
from hybridopt.openml.measures import MEASURES, predict_confidences
from hybridopt.openml.runs import write_run
from hybridopt.openml.tasks import Split, TaskData, load_task, resolve_measure
from hybridopt.sklearn import HybridSearchCV

SPLITS_DIRECTORY = "splits"
TRACE_ATTRIBUTES = ("repeat", "fold", "iteration", "evaluation", "selected")


class _SplitResult(TypedDict):
    predictions: list[list[Any]]  # rows of predictions.arff
    trace: list[list[Any]]  # rows of trace.arff
    evaluations: dict[str, float]  # by OpenML's measure name


def tune_on_task(
    task: int | OpenMLTask,
    estimator: BaseEstimator,
    space: Mapping[str, object],
    *,
    budget: int,
    rng: int | np.random.Generator | None = 0,
    output_directory: str | PathLike[str] | None = None,
    measure: str | None = None,
    inner_folds: int = 5,
    workers: int = 1,
) -> OpenMLRun:
    """Tune an estimator on the training rows of each split of a task, and predict its test rows.

    Nothing is uploaded; see `publish_run`.

    Parameters
    ----------
    task : int or OpenMLTask
        A classification or regression task, or its ID.
    estimator : scikit-learn estimator
        It receives a DataFrame, which may have categorical columns and missing values.
    space : mapping
        The hyperparameters by name: lists, SciPy distributions, `Real`, `Integer` or `Choice`.
    budget : int
        The number of configurations to evaluate in each split.
    rng : int, numpy.random.Generator or None, default 0
        Seeds the search, the inner folds and each `random_state` of `estimator` that is None.
    output_directory : str or path, optional
        Receives each split's result as it finishes, so that the same call resumes, and finally the run's
        files. By default a temporary directory, which is kept and named in the exception if the call fails.
    measure : str, optional
        The OpenML measure to optimize. By default the task's, or else accuracy or root mean squared error.
    inner_folds : int, default 5
        The number of folds on which the search evaluates a configuration.
    workers : int, default 1
        The number of splits to run in parallel, or -1 for one per core.

    Returns
    -------
    openml.OpenMLRun
        ``fold_evaluations[measure][repeat][fold]`` is the measure on the test rows.
    """
    for name, value, minimum in ("budget", budget, 1), ("inner_folds", inner_folds, 2):
        if not isinstance(value, int | np.integer) or value < minimum:
            raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}")
    distributions = convert_space(space)
    if unknown_names := sorted(set(distributions) - set(estimator.get_params())):
        raise ValueError(f"space has {unknown_names[0]!r}, which is not a parameter of the estimator")
    data = load_task(task)
    if is_classifier(estimator) != (data.labels is not None):
        raise ValueError(
            f"task {data.task.task_id} is {data.task.task_type}, but the estimator is {estimator!r}"
        )
    measure = resolve_measure(data, measure)
    seed = int(np.random.default_rng(rng).integers(2**31))
    splitter = (KFold if data.labels is None else StratifiedKFold)(
        int(inner_folds), shuffle=True, random_state=seed
    )
    search = HybridSearchCV(
        clone(estimator), distributions, n_iter=int(budget), scoring=MEASURES[measure].scoring, cv=splitter
    )
    unseeded = [k for k, v in search.get_params().items() if k.endswith("random_state") and v is None]
    search.set_params(**dict.fromkeys(unseeded, seed))
    flow, settings = create_flow(search)
    tasks = {f"{s.repeat}-{s.fold}": partial(_run_split, search, data, s, measure) for s in data.splits}
    cache_settings = {
        "server": openml.config.server,
        "task": data.task.task_id,
        "budget": int(budget),
        "configuration": joblib.hash(json.dumps(settings, sort_keys=True))[:8],
    }
    with open_cache_directory(output_directory, "output_directory") as directory:
        if not (directory / SPLITS_DIRECTORY).is_dir() and directory.exists() and any(directory.iterdir()):
            raise FileExistsError(f"{directory} is not empty, and is not the output of an earlier tuning run")
        results = run_cached_tasks(tasks, directory / SPLITS_DIRECTORY, cache_settings, workers)
        run = _assemble_run(data, search, flow, results)
        write_run(run, settings, directory)
    return run


def _run_split(search: HybridSearchCV, data: TaskData, split: Split, measure: str) -> _SplitResult:
    start_time = time.process_time()
    search = clone(search).fit(data.X.iloc[split.train_indices], data.y[split.train_indices])
    model, X_test, y_test = (
        search.best_estimator_,
        data.X.iloc[split.test_indices],
        data.y[split.test_indices],
    )
    predictions = model.predict(X_test).tolist()
    confidences = None if data.labels is None else predict_confidences(model, X_test, data.labels).tolist()
    cpu_milliseconds = 1000 * (time.process_time() - start_time)
    prediction_rows = []
    for i, (row_id, truth) in enumerate(zip(split.test_indices.tolist(), y_test.tolist(), strict=True)):
        by_label = (
            dict(zip(data.labels, confidences[i], strict=True)) if data.labels and confidences else None
        )
        prediction_rows.append(
            format_prediction(
                data.task, split.repeat, split.fold, row_id, predictions[i], truth, proba=by_label
            )
        )
    sign = 1 if MEASURES[measure].maximize else -1
    trace_rows = []
    scores, candidates = search.cv_results_["mean_test_score"].tolist(), search.cv_results_["params"]
    for i, (score, candidate) in enumerate(zip(scores, candidates, strict=True)):
        if np.isfinite(score):  # the client cannot read a trace with a missing evaluation
            values = [serialize_value(candidate[name]) for name in sorted(candidate)]
            is_selected = json.dumps(i == int(search.best_index_))
            trace_rows.append([split.repeat, split.fold, i, sign * score, is_selected, *values])
    test_value = sign * float(check_scoring(model, search.scoring)(model, X_test, y_test))
    evaluations = {measure: test_value, "usercpu_time_millis": cpu_milliseconds}
    return {"predictions": prediction_rows, "trace": trace_rows, "evaluations": evaluations}


def _assemble_run(
    data: TaskData, search: HybridSearchCV, flow: OpenMLFlow, results: list[_SplitResult]
) -> OpenMLRun:
    evaluations: dict[str, dict[int, dict[int, float]]] = defaultdict(dict)
    for split, result in zip(data.splits, results, strict=True):
        for measure, value in result["evaluations"].items():
            evaluations[measure].setdefault(split.repeat, {})[split.fold] = value
    trace_names = [*TRACE_ATTRIBUTES, *(f"parameter_{name}" for name in sorted(search.param_distributions))]
    trace_rows = [row for result in results for row in result["trace"]]
    assert data.task.task_id is not None
    return OpenMLRun(
        task_id=data.task.task_id,
        flow_id=None,
        dataset_id=data.task.dataset_id,
        setup_string=flow.extension.create_setup_string(search),
        tags=["hybridopt"],
        fold_evaluations=dict(evaluations),
        data_content=[row for result in results for row in result["predictions"]],
        trace=OpenMLRunTrace.generate([(name, "STRING") for name in trace_names], trace_rows),
        model=search,
        flow=flow,
        flow_name=flow.name,
        description_text="Created by hybridopt.openml.tune_on_task",
    )
