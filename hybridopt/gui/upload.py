"""Read an uploaded sample, with the columns and options that the user selects on the page."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.reading import extract_columns, read_sample, select_columns
from hybridopt.features.text_table import TextTable, is_number, read_text_table
from hybridopt.gui.deadline import Deadline
from hybridopt.gui.fields import MAX_BOUND
from hybridopt.gui.problems import MAX_VARIABLES

MAX_POINTS, MAX_COLUMNS, MAX_UPLOAD_BYTES = 5000, 500, 10 * 2**20
COMMAND_HINT = "The command hybridopt features reads larger files."
# The reader's messages name command-line options. These are the page's equivalents.
OPTION_LABELS = {
    r"--decimal\b.*": 'select it in "Decimal mark".',
    r"--drop-invalid": 'the option "Drop invalid rows"',
    r"the columns with --x and --y": 'other "Variable columns"',
    r"--x\b": '"Variable columns"',
    r"--y\b": '"Objective column"',
}


class UploadedFile(NamedTuple):
    name: str
    path: Path


class UploadColumns(NamedTuple):
    names: dict[int, str]  # by column index
    default_variables: list[int]
    default_objective: int | None  # None if it is ambiguous


class UploadSource(NamedTuple):
    """An uploaded file and the fields that say how to read it."""

    file: UploadedFile
    variable_indices: tuple[int, ...] = ()
    objective_index: int | None = None
    decimal: str = ""  # empty for detection
    drop_invalid: bool = False


def inspect_upload(file: UploadedFile, deadline: Deadline) -> UploadColumns:
    """Return the columns, and the default selection of `read_sample` without text or constant columns."""
    table = _read_table(file)
    columns, names = extract_columns(table)
    variables, objective = list(columns), None
    with suppress(ValueError):  # the objective is ambiguous, so the user must select it
        variables, (objective,) = select_columns(columns, names, table.header, (), ())
    numbers = {index: set(filter(is_number, columns[index])) for index in variables}
    varying = [index for index in variables if len(numbers[index]) > 1]
    return UploadColumns(names, varying or [index for index in variables if numbers[index]], objective)


def read_upload(source: UploadSource) -> tuple[str, str, FloatArray, FloatArray, list[str], str]:
    """Return the file's name, a summary of how it was read, X, y, and the names of the selected columns."""
    table = _read_table(source.file)
    names = extract_columns(table)[1]
    if len(names) < 2:
        raise ValueError("the file has 1 column, but requires one per variable and one for the objective")
    if (objective := source.objective_index) is None:
        raise ValueError('the objective of this file is ambiguous. Select it in "Objective column".')
    variables = [index for index in source.variable_indices if index != objective]
    if not 1 <= len(variables) <= MAX_VARIABLES:
        raise ValueError(
            f'"Variable columns" must have 1 to {MAX_VARIABLES} columns other than the objective, '
            f"got {len(variables)}"
        )
    # read_sample matches names before numbers, and pandas names its columns 0, 1, 2.
    has_unique_names = len(set(names.values())) == len(names)
    selectors = names if has_unique_names else {index: str(index + 1) for index in names}
    cleared_indices = [*variables, objective] if source.drop_invalid else []
    try:
        with _clear_text_cells(source.file.path, table, cleared_indices) as path:
            X, y, summary = read_sample(
                path,
                [selectors[objective]],
                [selectors[index] for index in variables],
                decimal=source.decimal or None,
                drop_invalid=source.drop_invalid,
            )
    except ValueError as error:
        message = str(error)
        for pattern, label in OPTION_LABELS.items():
            message = re.sub(pattern, label, message)
        if "--x and --y" in str(error) and not source.drop_invalid:
            message += ' "Drop invalid rows" leaves out the rows with text.'
        raise ValueError(message) from None
    variable_names = [" ".join(names[index].split()) for index in variables]
    _check_points(X, variable_names)
    return source.file.name, summary, X, y, variable_names, " ".join(names[objective].split())


def _read_table(file: UploadedFile) -> TextTable:
    if file.path.stat().st_size > MAX_UPLOAD_BYTES:
        raise ValueError(f"the file is over the page's limit of {MAX_UPLOAD_BYTES >> 20} MB. {COMMAND_HINT}")
    table = read_text_table(file.path)
    if (column_count := len(table.rows[0].cells)) > MAX_COLUMNS:
        raise ValueError(
            f"the file has {column_count:,} columns, over the page's limit of {MAX_COLUMNS}. {COMMAND_HINT}"
        )
    return table


@contextmanager
def _clear_text_cells(path: Path, table: TextTable, column_indices: Sequence[int]) -> Iterator[Path]:
    """Yield the path of a file with NaN for the text in these columns, and with the same line numbers.

    `read_sample` drops a row with a missing value, but never one with other text, such as "failed".
    """
    if all(is_number(row.cells[index]) for row in table.rows for index in column_indices):
        yield path
        return
    lines = {table.header_line_number: table.header}
    for row in table.rows:
        lines[row.line_number] = [
            "NaN" if index in column_indices and not is_number(cell) else cell
            for index, cell in enumerate(row.cells)
        ]
    with TemporaryDirectory() as directory:
        copy_path = Path(directory, "sample.csv")
        with copy_path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=table.separator.replace(" ", "\t")).writerows(
                [re.sub(r"[\r\n]", " ", cell) for cell in lines.get(line_number, [])]
                for line_number in range(1, table.rows[-1].line_number + 1)
            )
        yield copy_path


def _check_points(X: FloatArray, variable_names: list[str]) -> None:
    if len(X) > MAX_POINTS:
        raise ValueError(
            f"the file has {len(X):,} points, over the page's limit of {MAX_POINTS:,}. {COMMAND_HINT}"
        )
    if len(X) < 2:
        raise ValueError(
            "the file has only 1 point. A sample requires at least 2, and about 50 per variable."
        )
    for name, column in zip(variable_names, X.T, strict=True):
        if np.abs(column).max() > MAX_BOUND:
            raise ValueError(
                f"the variable {name} has a value outside the range from {-MAX_BOUND} to {MAX_BOUND}"
            )
        if np.ptp(column) == 0:
            raise ValueError(
                f'the variable {name} is {column[0]:g} in every row. Deselect it in "Variable columns".'
            )
