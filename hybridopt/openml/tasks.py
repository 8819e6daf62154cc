"""Loading a supervised OpenML task with its data."""

from typing import NamedTuple

import numpy as np
import openml
import pandas as pd
from numpy.typing import NDArray
from openml import OpenMLClassificationTask, OpenMLRegressionTask, OpenMLTask

from hybridopt.openml.client import translate_client_errors, validate_id
from hybridopt.openml.measures import MEASURES

type SupervisedTask = OpenMLClassificationTask | OpenMLRegressionTask


class Split(NamedTuple):
    repeat: int
    fold: int
    train_indices: NDArray[np.integer]
    test_indices: NDArray[np.integer]


class TaskData(NamedTuple):
    task: SupervisedTask
    X: pd.DataFrame
    y: NDArray[np.generic]  # floats, or the strings of `labels`
    labels: list[str] | None  # None for regression
    splits: list[Split]


def load_task(task: int | OpenMLTask) -> TaskData:
    """Download a task with its data set and splits, or read them from the client's cache."""
    with translate_client_errors():
        if not isinstance(task, OpenMLTask):
            task = openml.tasks.get_task(validate_id(task, "task"))
        if type(task) is not OpenMLClassificationTask and type(task) is not OpenMLRegressionTask:
            raise ValueError(
                f"task {task.task_id} is {task.task_type}, but must be classification or regression"
            )
        X, target = task.get_X_and_y(dataset_format="dataframe")
        repeat_count, fold_count, _ = task.get_split_dimensions()
        splits = [
            Split(repeat, fold, *task.get_train_test_split_indices(fold=fold, repeat=repeat))
            for repeat, fold in np.ndindex(repeat_count, fold_count)
        ]
    if isinstance(task, OpenMLRegressionTask):
        return TaskData(task, X, np.asarray(target, dtype=float), None, splits)
    labels = list(task.class_labels or ())
    # The client converts the classes "true" and "false", in any letter case, to booleans.
    label_by_text = {label.capitalize(): label for label in labels} | {label: label for label in labels}
    y = np.array([label_by_text.get(str(value)) for value in np.asarray(target)], dtype=np.object_)
    return TaskData(task, X, y, labels, splits)


def resolve_measure(data: TaskData, measure: str | None) -> str:
    """Return `measure`, else the task's measure, else the first in `MEASURES` for this kind of task."""
    supported = [name for name, spec in MEASURES.items() if spec.is_regression == (data.labels is None)]
    measure = measure or data.task.evaluation_measure or supported[0]
    if measure not in supported:
        raise ValueError(
            f"the measure {measure!r} is not supported on task {data.task.task_id}. "
            f"Set measure to one of {', '.join(supported)}."
        )
    return measure
