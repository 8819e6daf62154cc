"""Reading and writing scenario directories in the ASlib format (Bischl et al. 2016)."""

import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.selectors.arff_files import ArffFile, Attribute, write_arff
from hybridopt.selectors.aslib_description import Description, read_description, write_description
from hybridopt.selectors.scenario import RUN_STATUSES, STEP_STATUSES, Scenario, StatusArray

MAX_RUN_COUNT = 20_000_000  # instances x algorithms x repetitions
DESCRIPTION_FILE = "description.txt"
RUNS_FILE = "algorithm_runs.arff"
KEY_ATTRIBUTES: list[Attribute] = [("instance_id", "STRING"), ("repetition", "NUMERIC")]


def read_scenario(directory: str | PathLike[str], measure: str | None = None) -> Scenario:
    """Read one performance measure of an ASlib scenario.

    Parameters
    ----------
    directory : str or path
        Must contain `description.txt` and `algorithm_runs.arff`. The other files are optional.
    measure : str, optional
        The name of the measure. By default, the first one in the description.

    Returns
    -------
    Scenario
        Instances and algorithms are sorted by name. Features are averaged over their repetitions.

    Raises
    ------
    ValueError
        If a file is missing or malformed. The message names the file.

    Warns
    -----
    UserWarning
        If the description lists other algorithms or features than the data files, which take precedence.
    """
    directory = Path(directory)
    for name in DESCRIPTION_FILE, RUNS_FILE:
        if not (directory / name).is_file():
            raise ValueError(f"{directory / name} does not exist; a scenario is a directory with this file")
    description = read_description(directory / DESCRIPTION_FILE, measure)
    scenario = _read_runs(ArffFile(directory / RUNS_FILE), description)
    for name, read_file in (
        ("feature_values.arff", _read_features),
        ("feature_runstatus.arff", _read_step_status),
        ("feature_costs.arff", _read_step_costs),
        ("cv.arff", _read_folds),
    ):
        if (directory / name).exists() and (scenario.steps or name == "cv.arff"):
            file = ArffFile(directory / name)
            instance_indices = file.get_indices("instance_id", scenario.instances, RUNS_FILE)
            _index_repetitions(file, instance_indices)  # rejects duplicate rows
            scenario = read_file(scenario, file, instance_indices)
    return scenario


def _index_repetitions(file: ArffFile, group_indices: IntArray) -> IntArray:
    """Number the rows of each group from 0, in the order of their `repetition` attribute."""
    repetitions = file.get_numbers("repetition")
    order = np.lexsort((repetitions, group_indices))
    sorted_groups = group_indices[order]
    if (duplicates := order[1:][(np.diff(sorted_groups) == 0) & ~(np.diff(repetitions[order]) > 0)]).size:
        instance = file.get_strings("instance_id")[duplicates[0]]
        file.raise_error(
            f"data row {duplicates[0] + 1} repeats an earlier row's repetition of instance {instance!r}"
        )
    indices = np.empty_like(group_indices)
    indices[order] = np.arange(order.size) - np.searchsorted(sorted_groups, sorted_groups)
    return indices


def _read_runs(file: ArffFile, description: Description) -> Scenario:
    # Sorting makes the scenario independent of the row order.
    instances = tuple(sorted(set(file.get_strings("instance_id"))))
    algorithms = tuple(sorted(set(file.get_strings("algorithm"))))
    rows = file.get_indices("instance_id", instances, RUNS_FILE)
    columns = file.get_indices("algorithm", algorithms, RUNS_FILE)
    repetitions = _index_repetitions(file, rows * len(algorithms) + columns)
    shape = len(instances), len(algorithms), int(repetitions.max()) + 1
    if np.prod(shape) > MAX_RUN_COUNT:
        file.raise_error(
            f"instances x algorithms x repetitions is {shape}, above the limit of {MAX_RUN_COUNT:,} runs"
        )
    measure = description.measure
    if measure not in file and len(description.measures) == 1 and len(file.attribute_types) == 5:
        measure = list(file.attribute_types)[3]  # the format fixes the index of the only measure
    run_values, run_statuses = file.get_numbers(measure), file.get_statuses("runstatus", RUN_STATUSES)
    is_invalid = ~np.isfinite(run_values) | (description.is_runtime & (run_values < 0))
    if (invalid_rows := np.flatnonzero(is_invalid & (run_statuses == "ok"))).size:
        row = invalid_rows[0]
        file.raise_error(f"data row {row + 1} has the status ok, but its {measure} is {run_values[row]}")
    values, status = np.full(shape, np.nan), np.full(shape, "", dtype=run_statuses.dtype)
    values[rows, columns, repetitions] = np.where(is_invalid, np.nan, run_values)
    status[rows, columns, repetitions] = run_statuses
    if (missing_runs := np.argwhere(status[..., 0] == "")).size:
        row, column = missing_runs[0]
        file.raise_error(f"it has no run of {algorithms[column]!r} on instance {instances[row]!r}")
    if not description.is_runtime and (empty_rows := np.flatnonzero(np.isnan(values).all(axis=(1, 2)))).size:
        file.raise_error(f"no run on instance {instances[empty_rows[0]]!r} has a {measure}")
    if description.algorithms:
        _warn_of_mismatch(file, "algorithms", description.algorithms, algorithms)
    return Scenario(
        name=description.name,
        instances=instances,
        algorithms=algorithms,
        measure=description.measure,
        values=values,
        status=status,
        is_runtime=description.is_runtime,
        maximize=description.maximize,
        cutoff=description.cutoff,
        steps=description.steps,
        default_steps=description.default_steps,
    )


def _warn_of_mismatch(file: ArffFile, kind: str, described: Collection[str], actual: Collection[str]) -> None:
    """Warn if the description and a data file list different names."""
    differences = []
    if unlisted := sorted(set(actual) - set(described)):
        differences.append(f"the {kind} {unlisted} are not in {DESCRIPTION_FILE}, and are used")
    if absent := sorted(set(described) - set(actual)):
        differences.append(f"the {kind} {absent} of {DESCRIPTION_FILE} have no data, and are omitted")
    if differences:
        warnings.warn(f"{file.path}: {'; '.join(differences)}", stacklevel=4)


def _average_repetitions(instance_indices: IntArray, columns: list[FloatArray]) -> FloatArray:
    """Return the mean (instances, columns) over each instance's rows, ignoring NaN."""
    means = []
    with np.errstate(invalid="ignore"):
        for column in columns:
            is_present = ~np.isnan(column)
            sums = np.bincount(instance_indices, np.where(is_present, column, 0))
            means.append(sums / np.bincount(instance_indices, is_present))
    return np.column_stack(means)


def _read_features(scenario: Scenario, file: ArffFile, instance_indices: IntArray) -> Scenario:
    described_names = dict.fromkeys(name for step in scenario.steps.values() for name in step.provides)
    names = tuple(name for name in described_names if name in file)
    if not names:
        file.raise_error(f"no feature step in {DESCRIPTION_FILE} provides any of its features")
    _warn_of_mismatch(file, "features", described_names, names)
    steps = {
        step_name: replace(step, provides=tuple(name for name in step.provides if name in file))
        for step_name, step in scenario.steps.items()
    }
    columns = [file.get_numbers(name, allow_nominal=True) for name in names]
    features = _average_repetitions(instance_indices, columns)
    return replace(scenario, steps=steps, feature_names=names, features=features)


def _read_step_status(scenario: Scenario, file: ArffFile, instance_indices: IntArray) -> Scenario:
    """Read each step's most frequent status. "presolved" is last in `allowed`, so it never wins a tie."""
    allowed = [*(status for status in STEP_STATUSES if status != "presolved"), "not_applicable", "presolved"]
    columns = []
    for step in scenario.steps:
        statuses = file.get_statuses(step, allowed, default="unknown")
        counts = [np.bincount(instance_indices, statuses == status) for status in allowed]
        columns.append(np.array(allowed)[np.argmax(counts, axis=0)])
    step_status: StatusArray = np.column_stack(columns)
    return replace(scenario, step_status=np.where(step_status == "not_applicable", "unknown", step_status))


def _read_step_costs(scenario: Scenario, file: ArffFile, instance_indices: IntArray) -> Scenario:
    columns = [file.get_numbers(step) for step in scenario.steps]
    for step, costs in zip(scenario.steps, columns, strict=True):
        if (invalid_rows := np.flatnonzero((costs < 0) | np.isinf(costs))).size:
            row = invalid_rows[0]
            file.raise_error(f"data row {row + 1} gives step {step!r} the cost {costs[row]}")
    return replace(scenario, step_costs=_average_repetitions(instance_indices, columns))


def _read_folds(scenario: Scenario, file: ArffFile, instance_indices: IntArray) -> Scenario:
    """Read the folds of the first repetition."""
    labels = file.get_numbers("fold")
    if (invalid_rows := np.flatnonzero(~(np.abs(labels) < 2**31) | (labels != np.round(labels)))).size:
        row = invalid_rows[0]
        file.raise_error(f"data row {row + 1} has the fold {labels[row]}, which is not an integer")
    is_first_repetition = _index_repetitions(file, instance_indices) == 0
    folds = np.empty(len(scenario.instances), dtype=np.int64)
    folds[instance_indices[is_first_repetition]] = labels[is_first_repetition]
    if np.ptp(folds) == 0:
        file.raise_error("all instances are in one fold")
    return replace(scenario, folds=folds)


def write_scenario(scenario: Scenario, directory: str | PathLike[str]) -> None:
    """Write a scenario in the ASlib format.

    Parameters
    ----------
    scenario : Scenario
    directory : str or path
        A new or empty directory.

    Raises
    ------
    ValueError
        If a name in `scenario` cannot be represented in ARFF.
    FileExistsError
        If `directory` is not empty.
    """
    _validate_names(scenario)
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.iterdir()):
        raise FileExistsError(f"{directory} is not empty, and its files would mix with the new scenario's")
    write_description(scenario, directory / DESCRIPTION_FILE)
    readme = (
        f"{scenario.name}, written by hybridopt.\n"
        "A missing feature value was not computed, or is undefined, on that instance.\n"
    )
    (directory / "readme.txt").write_text(readme, encoding="utf-8")

    def write_table(stem: str, attributes: list[Attribute], rows: Iterable[Sequence[object]]) -> None:
        relation = f"{stem.upper()}_{scenario.name}"
        write_arff(directory / f"{stem}.arff", relation, KEY_ATTRIBUTES + attributes, rows)

    write_table(
        "algorithm_runs",
        [("algorithm", "STRING"), (scenario.measure, "NUMERIC"), ("runstatus", RUN_STATUSES)],
        (
            (scenario.instances[i], r + 1, scenario.algorithms[j], scenario.values[i, j, r], status)
            for (i, j, r), status in np.ndenumerate(scenario.status)
            if status
        ),
    )
    for stem, array, names, attribute_type in (
        ("feature_values", scenario.features, scenario.feature_names, "NUMERIC"),
        ("feature_runstatus", scenario.step_status, tuple(scenario.steps), STEP_STATUSES),
        ("feature_costs", scenario.step_costs, tuple(scenario.steps), "NUMERIC"),
        ("cv", None if scenario.folds is None else scenario.folds[:, None], ("fold",), "NUMERIC"),
    ):
        if array is not None:
            rows = ([name, 1, *row] for name, row in zip(scenario.instances, array.tolist(), strict=True))
            write_table(stem, [(name, attribute_type) for name in names], rows)


def _validate_names(scenario: Scenario) -> None:
    """Reject the names that liac-arff would write but not read back unchanged."""
    for name in scenario.measure, *scenario.feature_names, *scenario.steps:
        if name in ("instance_id", "repetition", "algorithm", "runstatus") or re.search("[\"'\t\n\r]", name):
            raise ValueError(f"{name!r} cannot name an ARFF attribute: it is reserved, or contains a quote")
    for name in *scenario.instances, *scenario.algorithms:
        if name in ("", "?") or "{" in name or "}" in name:
            raise ValueError(
                f"{name!r} cannot name an instance or algorithm: it is empty, or contains a brace"
            )
