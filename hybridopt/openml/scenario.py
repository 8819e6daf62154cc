"""An algorithm selection scenario from the evaluations that OpenML stores."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import batched

import numpy as np
import openml
import pandas as pd
from openml.exceptions import OpenMLServerException
from tqdm import tqdm

from hybridopt.openml.client import translate_client_errors, validate_id
from hybridopt.openml.measures import MEASURES
from hybridopt.selectors.aslib import MAX_RUN_COUNT
from hybridopt.selectors.scenario import DEFAULT_FOLD_COUNT, FeatureStep, Scenario
from hybridopt.selectors.table import Table

REQUIRED_COLUMNS = ("task_id", "data_id", "setup_id", "value")
MAX_IDS_PER_REQUEST = 100  # of tasks and of flows, which are listed in the URL
NO_QUALITIES_ERROR_CODE = 362


def build_scenario(
    task_ids: Iterable[int] | None = None,
    flow_ids: Iterable[int] | None = None,
    measure: str = "predictive_accuracy",
    *,
    evaluations: pd.DataFrame | None = None,
    qualities: pd.DataFrame | None = None,
    min_task_count: int = 1,
    maximize: bool | None = None,
) -> Scenario:
    """Build a scenario with tasks as instances, flow setups as algorithms and data set qualities as features.

    Parameters
    ----------
    task_ids, flow_ids : iterable of int
        The tasks and flows whose evaluations are downloaded. With `evaluations`, they are optional filters.
    measure : str, default "predictive_accuracy"
        The name of an OpenML evaluation measure.
    evaluations : DataFrame, optional
        Used instead of a download. It has the columns task_id, data_id, setup_id and value, and optionally
        flow_id, flow_name and function, as in the result of ``openml.evaluations.list_evaluations``.
    qualities : DataFrame, optional
        Used instead of a download. It has a row per data set, indexed by its ID, and a column per feature.
    min_task_count : int, default 1
        Setups that were evaluated on fewer tasks are omitted.
    maximize : bool, optional
        Whether higher values are better. Required for a measure that `tune_on_task` does not support.

    Returns
    -------
    Scenario
        Repeated runs are averaged. A missing run has the value NaN and the status "not_applicable".
        Tasks on the same data set are in the same fold.

    Warns
    -----
    UserWarning
        If a requested task or flow has no evaluation in the scenario.
    """
    if maximize is None:
        if measure not in MEASURES:
            raise ValueError(
                f"measure {measure!r} is not one of {', '.join(MEASURES)}, so maximize must be set"
            )
        maximize = MEASURES[measure].maximize
    filters = {
        column: sorted({validate_id(value, f"each of {column}s") for value in ids})
        for column, ids in (("task_id", task_ids), ("flow_id", flow_ids))
        if ids is not None
    }
    if evaluations is None:
        if not (filters.get("task_id") and filters.get("flow_id")):
            raise ValueError("task_ids and flow_ids must both be non-empty, unless evaluations is given")
        evaluations = _download_evaluations(filters["task_id"], filters["flow_id"], measure)
    evaluations = _filter_evaluations(evaluations, measure, filters, min_task_count)
    shape = evaluations["task_id"].nunique(), evaluations["setup_id"].nunique()
    if np.prod(shape) > MAX_RUN_COUNT:
        raise ValueError(
            f"tasks x setups is {shape}, above the limit of {MAX_RUN_COUNT:,}. Raise min_task_count."
        )
    values = evaluations.pivot_table("value", "task_id", "setup_id", aggfunc="mean")
    data_ids = evaluations.groupby("task_id")["data_id"].first()
    algorithms = values.columns.astype(str)
    if "flow_name" in evaluations:  # without its components, which can take thousands of characters
        flow_names = evaluations.groupby("setup_id")["flow_name"].first()
        algorithms = algorithms + "_" + flow_names.fillna("").str.split("(").str[0].to_numpy()
    scenario = Scenario(
        name=f"OPENML-{measure}",
        instances=tuple(values.index.astype(str)),
        algorithms=tuple(algorithms),
        measure=measure,
        values=values.to_numpy(float)[..., None],
        status=np.where(values.isna(), "not_applicable", "ok")[..., None],
        maximize=maximize,
    )
    if data_ids.nunique() > 1:
        groups = Table(np.zeros((len(values), 1)), values.to_numpy(float), groups=data_ids)
        scenario = replace(scenario, folds=groups.assign_folds(DEFAULT_FOLD_COUNT) + 1)
    if qualities is None:
        qualities = _download_qualities(data_ids.unique().tolist())
    elif absent_ids := sorted(set(data_ids) - set(qualities.index)):
        raise ValueError(f"qualities must be indexed by data set ID, but has no row for {absent_ids[0]}")
    return _add_features(scenario, qualities.loc[data_ids].astype(float))


def _download_evaluations(task_ids: list[int], flow_ids: list[int], measure: str) -> pd.DataFrame:
    with translate_client_errors():
        pages = [
            # The default size would truncate the listing at 10,000 rows.
            openml.evaluations.list_evaluations(
                measure, size=None, tasks=list(tasks), flows=list(flows), output_format="dataframe"
            )
            for tasks in batched(task_ids, MAX_IDS_PER_REQUEST, strict=False)
            for flows in batched(flow_ids, MAX_IDS_PER_REQUEST, strict=False)
        ]
    if not (pages := [page for page in pages if len(page)]):
        raise ValueError(f"OpenML has no evaluation of {measure} for these tasks and flows")
    return pd.concat(pages, ignore_index=True)


def _filter_evaluations(
    evaluations: pd.DataFrame, measure: str, filters: dict[str, list[int]], min_task_count: int
) -> pd.DataFrame:
    if absent_columns := [name for name in (*REQUIRED_COLUMNS, *filters) if name not in evaluations]:
        raise ValueError(f"evaluations has no column {absent_columns[0]!r}")
    if "function" in evaluations:
        evaluations = evaluations[evaluations["function"] == measure]
    for column in dict.fromkeys([*REQUIRED_COLUMNS, *filters]):
        try:
            evaluations = evaluations.astype({column: float if column == "value" else int})
        except (ValueError, TypeError) as error:
            raise ValueError(f"evaluations has an invalid {column}: {error}") from None
    evaluations = evaluations[np.isfinite(evaluations["value"])]
    for column, ids in filters.items():
        evaluations = evaluations[evaluations[column].isin(ids)]
    evaluations = evaluations[
        evaluations.groupby("setup_id")["task_id"].transform("nunique") >= min_task_count
    ]
    if evaluations.empty:
        raise ValueError(f"no setup has a value of {measure} on at least {min_task_count} of the tasks")
    for column, ids in filters.items():
        if omitted_ids := sorted(set(ids) - set(evaluations[column])):
            warnings.warn(
                f"the {column}s {omitted_ids} have no usable evaluation, and are omitted", stacklevel=3
            )
    return evaluations


def _download_qualities(data_ids: list[int]) -> pd.DataFrame:
    rows = []
    with translate_client_errors():
        for data_id in tqdm(data_ids, unit="data set", leave=False, disable=None):
            try:
                rows.append(openml.datasets.get_dataset(data_id).qualities or {})
            except OpenMLServerException as error:
                if error.code != NO_QUALITIES_ERROR_CODE:
                    raise
                rows.append({})
    return pd.DataFrame(rows, index=data_ids)


def _add_features(scenario: Scenario, qualities: pd.DataFrame) -> Scenario:
    """Add the qualities (a row per instance) that have at least one value, as one feature step."""
    qualities = qualities.dropna(axis="columns", how="all")
    if qualities.empty:
        return scenario
    names = tuple(map(str, qualities.columns))
    return replace(
        scenario,
        steps={"qualities": FeatureStep(names)},
        default_steps=("qualities",),
        feature_names=names,
        features=qualities.to_numpy(),
        step_status=np.where(qualities.isna().all(axis="columns"), "other", "ok")[:, None],
    )
