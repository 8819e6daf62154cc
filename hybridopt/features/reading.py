"""Reading of an evaluated sample from a text table."""

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.text_table import (
    DETECTION_ROW_COUNT,
    MISSING_VALUE,
    NUMBER_PATTERNS,
    TextTable,
    is_number,
    read_text_table,
)

NUMBER_WITH_UNIT = re.compile(r"\W*\d+[.,]\d+\D*")
INDEX_NAME = re.compile(r"|unnamed: \d+|(\w+[ _])?(id|index|idx)|no\.?|nr\.?|row|run|trial", re.IGNORECASE)
VARIABLE_NAME = re.compile(r"x\W?_?\d*\W?", re.IGNORECASE)
Y_NAME = re.compile(r"y(\s*[(\[].*[)\]])?", re.IGNORECASE)  # with an optional unit
OBJECTIVE_NAME = re.compile(r"f|f\(.*\)|f_?xy|fun|fval|cost|loss|objective|fitness|value", re.IGNORECASE)
HISTORY_COLUMNS = re.compile(r"fun_*,phase_*")
AMBIGUOUS_NAME = re.compile(r"f|value", re.IGNORECASE)  # also common for a variable
STATISTIC_LABEL = re.compile(
    r"((grand|sub|overall|column)[ -]?)?(totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|count"
    r"|var(iance)?|range|sd|sem|std?[ ._]*(dev|err)?(\.[sp])?|standard (deviation|error)|(25|50|75)%"
    r"|summe|gesamt|mittelwert|standardabweichung|somme|moyenne|écart[ -]type)( value)?\.?:?",
    re.IGNORECASE,
)
DECIMAL_TRANSLATIONS = {".": str.maketrans("", "", ", "), ",": str.maketrans(",", ".", ". ")}

# Detection of summary rows that have no label.
MAX_SUMMARY_ROW_COUNT = 8  # as many as pandas.DataFrame.describe writes
MIN_SUMMARIZED_ROW_COUNT = 3
MAX_ROUNDING_ERROR = 0.02  # relative to the column's standard deviation

type Columns = Mapping[int, Sequence[str]]  # the cells, by column index


class LoadedSample(NamedTuple):
    X: FloatArray
    y: FloatArray  # (n,), or (n, objective_count) for several objectives
    summary: str  # which rows and columns were used


def read_sample(
    path: str | PathLike[str],
    y: Sequence[str] = (),
    x: Sequence[str] = (),
    *,
    decimal: str | None = None,
    drop_invalid: bool = False,
) -> LoadedSample:
    """Read points and their objective values from a text table.

    Parameters
    ----------
    path : str or path-like
        A file of up to 200 MB, separated by commas, semicolons, tabs, bars or spaces.
    y : sequence of str, optional
        The objective columns, by name or by number from 1. Default: the column named y, or one named
        like cost or loss, or else the last.
    x : sequence of str, optional
        The variable columns. Default: the other columns, except a leading index and trailing remarks.
    decimal : {".", ","}, optional
        The decimal mark, for a file in which 1,234 is ambiguous.
    drop_invalid : bool, default False
        Whether to drop summary rows and rows with a missing or infinite value, instead of raising.

    Returns
    -------
    X : ndarray of shape (n, d)
    y : ndarray of shape (n,), or (n, objective_count) for several objectives
    summary : str
        The columns that were used, and the lines that were not.

    Raises
    ------
    ValueError
        If the file is invalid or ambiguous. The message names the line or the columns.
    """
    if decimal not in (None, *NUMBER_PATTERNS):
        raise ValueError(f"decimal is {decimal!r}, but must be '.' or ','")
    table = read_text_table(Path(path))
    header, rows = table.header, table.rows
    columns, names = extract_columns(table)
    variables, objectives = select_columns(columns, names, header, y, x)
    used = variables + objectives
    unused = [index for index in columns if index not in used]
    used_columns = [columns[index] for index in used]
    decimal = decimal or detect_decimal_mark(used_columns, table.separator)
    values = parse_numbers(used_columns, decimal)

    label_columns = [*unused, used[0]] if np.isnan(values[:, 0]).any() else unused
    summary_rows = _find_labelled_summary_rows([columns[index] for index in label_columns])
    summary_rows = _find_unlabelled_summary_rows(values, used_columns, decimal) | summary_rows
    if summary_rows and not drop_invalid:
        row_index = min(summary_rows)
        raise ValueError(
            f"line {rows[row_index].line_number} is a summary row, not a point: {summary_rows[row_index]}. "
            "Remove it, or leave out such rows with --drop-invalid."
        )
    is_valid = np.isfinite(values).all(axis=1)
    is_valid[list(summary_rows)] = False
    for row_index, column_index in np.argwhere(~np.isfinite(values)).tolist():
        if row_index in summary_rows:
            continue
        cell = used_columns[column_index][row_index]
        location = f"line {rows[row_index].line_number} has {cell[:40]!r} for {names[used[column_index]]}"
        if not MISSING_VALUE.fullmatch(cell):
            raise ValueError(
                f"{location}, which is not a finite number in the notation of the others. "
                "Correct it, or choose the columns with --x and --y."
            )
        if not drop_invalid:
            remedy = "Widen the column and export again" if set(cell) == {"#"} else "Fill it in"
            raise ValueError(f"{location}. {remedy}, or leave out such rows with --drop-invalid.")
    if not is_valid.any():
        raise ValueError("the file has no row with a finite number in every selected column")

    column_roles = {"variables": variables, "objective": objectives, "left out": unused}
    summary = _format_summary(table, is_valid.tolist(), names, column_roles)
    X, Y = np.hsplit(values[is_valid], [len(variables)])
    return LoadedSample(X, Y if len(objectives) > 1 else Y[:, 0], summary)


def extract_columns(table: TextTable) -> tuple[Columns, dict[int, str]]:
    """Return the cells and the name of each column that has either, by column index."""
    header = dict(enumerate(table.header))
    all_columns = enumerate(zip(*(row.cells for row in table.rows), strict=True))
    columns = {index: cells for index, cells in all_columns if any(cells) or header.get(index)}
    return columns, {index: header.get(index) or f"column {index + 1}" for index in columns}


def select_columns(
    columns: Columns, names: dict[int, str], header: list[str], y: Sequence[str], x: Sequence[str]
) -> tuple[list[int], list[int]]:
    """Return the indices of the variable columns and of the objective columns."""
    candidates = list(columns)
    # In a run's history, the phase and further results follow the objective.
    fun_columns = [i for i in candidates[1:] if HISTORY_COLUMNS.fullmatch(f"{names[i]},{names.get(i + 1)}")]
    if fun_columns:
        candidates = [index for index in candidates if index < fun_columns[0]]
    while len(candidates) > 2 and _is_remark_column(columns[candidates[-1]]):
        if Y_NAME.fullmatch(names[candidates[-1]]):
            break
        candidates.pop()
    if any(Y_NAME.fullmatch(names[index]) for index in candidates[:-1]) and not any(columns[candidates[-1]]):
        candidates.pop()  # an empty column for remarks; without a column y it could be the objective
    variables = find_columns(x, names)
    objectives = (
        find_columns(y, names) or fun_columns[:1] or [_detect_objective(candidates, names, variables)]
    )
    if set(variables) & set(objectives):
        raise ValueError("a column cannot be both a variable and the objective (by default the last column)")
    if not variables:
        variables = [index for index in candidates if index not in objectives]
        while len(variables) > 1 and is_index_column(
            header[variables[0]] if header else None, columns[variables[0]]
        ):
            del variables[0]
        # In x1, x2, y, seconds, the columns after y are further results, not variables.
        x_columns = [index for index in variables if VARIABLE_NAME.fullmatch(names[index])]
        is_y_next = Y_NAME.fullmatch(names[objectives[0]]) and len(objectives) == 1
        if is_y_next and x_columns and x_columns == [index for index in variables if index < objectives[0]]:
            variables = x_columns
    if not variables:
        raise ValueError("the file needs a column for each variable and one for y")
    return variables, objectives


def _detect_objective(candidates: list[int], names: dict[int, str], variables: list[int]) -> int:
    """Return the index of the default objective column. `variables` are those that the caller selected."""
    last_index = candidates[-1]
    y_columns = [index for index in candidates if Y_NAME.fullmatch(names[index]) and index not in variables]
    if len(y_columns) > 1:
        raise ValueError(f"the file has {len(y_columns)} columns named y. Choose one by number with --y.")
    if y_columns:
        y_index = y_columns[0]
        if y_index == last_index or variables or names.get(y_index - 1, "")[:2].strip().lower() != "x":
            return y_index
        if OBJECTIVE_NAME.fullmatch(names[last_index]):  # as in x, y, f
            return last_index
        raise ValueError(
            f"the column {names[y_index]} may be the objective, or a coordinate like {names[y_index - 1]} "
            f"with {names[last_index]} as the objective. Choose the objective with --y."
        )
    other_columns = [
        index
        for index in candidates
        if not VARIABLE_NAME.fullmatch(names[index]) and not INDEX_NAME.fullmatch(names[index])
    ]
    if len(other_columns) == 1 and VARIABLE_NAME.fullmatch(names[last_index]):  # as in cost, x1, x2
        return other_columns[0]
    named_columns = [i for i in candidates if OBJECTIVE_NAME.fullmatch(names[i]) and i not in variables]
    if len(named_columns) == 1 and not AMBIGUOUS_NAME.fullmatch(names[named_columns[0]]):
        return named_columns[0]  # as in cost, angle, speed
    return last_index


def _is_remark_column(cells: Sequence[str]) -> bool:
    cells = cells[:DETECTION_ROW_COUNT]
    has_text = any(not MISSING_VALUE.fullmatch(cell) for cell in cells)
    return has_text and not any(is_number(cell) or NUMBER_WITH_UNIT.fullmatch(cell) for cell in cells)


def is_index_column(name: str | None, cells: Sequence[str]) -> bool:
    """Return whether a leading column numbers or labels the rows. `name` is None without a header."""
    if is_number(cells[0]) and not cells[0].removesuffix(".0").isdecimal():
        return False
    labels = [cell.removesuffix(".0") for cell in cells if not STATISTIC_LABEL.fullmatch(cell)]
    if not labels:
        return False
    if not any(map(is_number, labels[:DETECTION_ROW_COUNT])):
        return len(set(labels)) == len(labels) and not NUMBER_WITH_UNIT.fullmatch(labels[0])
    if not all(map(str.isdecimal, labels)) or (name is not None and VARIABLE_NAME.fullmatch(name)):
        return False
    if name is not None and INDEX_NAME.fullmatch(name):
        return True
    return len(labels) > 2 and any(
        labels == list(map(str, range(start, start + len(labels)))) for start in (0, 1)
    )


def find_columns(selectors: Sequence[str], names: dict[int, str]) -> list[int]:
    """Return the indices of the columns given by name or by number from 1."""
    indices = []
    for selector in [selectors] if isinstance(selectors, str) else selectors:
        matches = (
            [index for index, name in names.items() if name == selector]
            or [index for index, name in names.items() if name.casefold() == selector.strip().casefold()]
            or [index for index in names if str(index + 1) == selector.strip()]
        )
        if len(matches) != 1:
            raise ValueError(
                f"{len(matches) or 'no'} columns are named {selector!r}. "
                f"Give a number from 1, or one of: {_format_list(list(names.values()))}"
            )
        indices += matches
    return list(dict.fromkeys(indices))


def detect_decimal_mark(columns: Sequence[Sequence[str]], separator: str) -> str:
    if not any("," in "".join(column) for column in columns):
        return "."
    cells = [cell for column in columns for cell in column]
    comma_cell = next((cell for cell in cells if "," in cell and is_number(cell)), None)
    if comma_cell is None:
        return "."
    match_counts = {
        mark: sum(1 for cell in cells if pattern.fullmatch(cell)) for mark, pattern in NUMBER_PATTERNS.items()
    }
    if not match_counts["."] == match_counts[","] == sum(map(is_number, cells)):
        return max(match_counts, key=match_counts.__getitem__)
    if separator == ";":  # spreadsheets use this separator in the locales that have a decimal comma
        return ","
    raise ValueError(
        f"the comma in {comma_cell!r} may mark decimals or thousands. "
        "Give the decimal mark: --decimal , or --decimal ."
    )


def parse_numbers(columns: Sequence[Sequence[str]], decimal: str) -> FloatArray:
    """Return an array of shape (row_count, column_count), with NaN for each cell that is not a number."""
    return np.array([_parse_column(cells, decimal) for cells in columns]).T


def _parse_column(cells: Sequence[str], decimal: str) -> list[float]:
    text = "\0".join(cells)
    if re.fullmatch(rf"[-+0-9eE\0{decimal}]*", text):  # no digit groups or words
        with contextlib.suppress(ValueError):
            return list(map(float, text.replace(decimal, ".").split("\0")))
    pattern, translation = NUMBER_PATTERNS[decimal], DECIMAL_TRANSLATIONS[decimal]
    return [float(cell.translate(translation)) if pattern.fullmatch(cell) else math.nan for cell in cells]


def _find_labelled_summary_rows(label_columns: Sequence[Sequence[str]]) -> dict[int, str]:
    """Return the reason by row index, for the rows with a label such as Mean or Std."""
    reasons: dict[int, str] = {}
    for cells in label_columns:
        labels = {index: cell for index, cell in enumerate(cells) if STATISTIC_LABEL.fullmatch(cell)}
        # A categorical column, such as a pooling method of max or mean, repeats its labels in many rows.
        if len(set(labels.values())) == len(labels) or 3 * len(labels) <= len(cells):
            reasons |= {index: f"it has the label {label!r}" for index, label in labels.items()}
    return reasons


def _find_unlabelled_summary_rows(
    values: FloatArray, columns: Sequence[Sequence[str]], decimal: str
) -> dict[int, str]:
    """Return the reason by row index, for the final rows that hold a statistic of the rows above them."""
    row_count = len(values)
    reasons: dict[int, str] = {}
    for start in range(max(MIN_SUMMARIZED_ROW_COUNT, row_count - MAX_SUMMARY_ROW_COUNT), row_count):
        is_finite = np.isfinite(points := values[:start].T)
        with np.errstate(all="ignore"):
            counts, total = is_finite.sum(axis=1), points.sum(axis=1, where=is_finite)
            squares = np.square(points - (total / counts)[:, None]).sum(axis=1, where=is_finite)
            deviation = np.sqrt(squares / (counts - 1))
            if not (deviation > 0).any():
                continue
            statistics = {
                "mean": total / counts,
                "sum": total,
                "standard deviation": deviation,
                "population standard deviation": np.sqrt(squares / counts),
            }
            for index in range(start, row_count):
                is_replicate = (values[:start] == values[index]).all(axis=1).any()
                if is_replicate or not np.isfinite(values[index]).all():
                    continue
                rounding_errors = [_compute_rounding_error(cells[index], decimal) for cells in columns]
                tolerance = np.minimum(rounding_errors, MAX_ROUNDING_ERROR * deviation)
                tolerance += 1e-12 * np.abs(values[index])
                for name, statistic in statistics.items():
                    # The summary block begins at `start`, so that row must match first.
                    if (index == start or reasons) and (np.abs(values[index] - statistic) <= tolerance).all():
                        reasons.setdefault(index, f"each value is the {name} of the rows above")
        if reasons:
            break
    return reasons


def _compute_rounding_error(cell: str, decimal: str) -> float:
    """Return half a unit of the cell's last digit."""
    exponent = Decimal(cell.translate(DECIMAL_TRANSLATIONS[decimal])).as_tuple().exponent
    return float(f"0.5e{exponent}")


def _format_summary(
    table: TextTable, is_valid: list[bool], names: dict[int, str], column_roles: dict[str, list[int]]
) -> str:
    dropped = [row.line_number for row, is_kept in zip(table.rows, is_valid, strict=True) if not is_kept]
    parts = [f"{sum(is_valid)} points from line {table.rows[0].line_number} on"]
    if dropped:
        parts[0] += f" ({len(dropped)} invalid rows dropped)"
    for role, indices in column_roles.items():
        if indices:
            parts.append(f"{role}: {_format_list([names[index] for index in indices])}")
    for role, line_numbers in (("dropped", dropped), ("skipped", table.skipped_line_numbers)):
        if line_numbers:
            parts.append(f"{role} lines: {_format_list(list(map(str, line_numbers)))}")
    if table.header_line_number:
        parts.append(f"header: line {table.header_line_number}")
    return "; ".join(parts)


def _format_list(items: list[str]) -> str:
    items = items if len(items) <= 12 else [*items[:10], "…", items[-1]]
    return ", ".join(" ".join(item.split()) for item in items)
