"""Reading of an instance from a TSPLIB file or a text table of coordinates."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from hybridopt.features.reading import (
    STATISTIC_LABEL,
    detect_decimal_mark,
    find_columns,
    is_index_column,
    parse_numbers,
)
from hybridopt.features.text_table import DETECTION_ROW_COUNT, is_number, read_text_table
from hybridopt.tsp.instance import SPHERICAL_METRICS, Instance
from hybridopt.tsp.tsplib import decode_text, read_tsplib

TSPLIB_KEYWORD = re.compile(r"(^|\r)\s*(NODE_COORD_SECTION|EDGE_WEIGHT_\w+)\b", re.IGNORECASE | re.MULTILINE)
DETECTION_BYTE_COUNT = 2**16


def compile_name_pattern(names: str) -> re.Pattern[str]:
    """Match one of `names` as a word of a column name, as in "x", "X (m)" or "pickup_lat"."""
    return re.compile(rf"(?<![^\W_])({names})(coord(inate)?)?(?![^\W_])", re.IGNORECASE)


PLANAR_NAMES = compile_name_pattern("x|easting"), compile_name_pattern("y|northing")
SPHERICAL_NAMES = compile_name_pattern("lat|latitude"), compile_name_pattern("lon|lng|long|longitude")
THIRD_AXIS_NAME = compile_name_pattern("z")


def detect_coordinate_columns(
    cells: dict[int, Sequence[str]], names: dict[int, str], has_header: bool
) -> list[int]:
    """Return the indices of the two columns with conventional names, or of the only two numeric columns."""
    numeric = [index for index in cells if any(map(is_number, cells[index][:DETECTION_ROW_COUNT]))]
    if not any(THIRD_AXIS_NAME.fullmatch(names[index]) for index in numeric):
        for patterns in (SPHERICAL_NAMES, PLANAR_NAMES):
            first, second = (
                [index for index in cells if pattern.search(names[index])] for pattern in patterns
            )
            if len(first) == len(second) == 1 and first != second:
                return first + second
    may_have_index = len(numeric) == 3 or (len(numeric) == 2 and has_header)
    if may_have_index and is_index_column(names[numeric[0]] if has_header else None, cells[numeric[0]]):
        del numeric[0]
    if len(numeric) != 2:
        raise ValueError(
            f"expected 2 columns of coordinates, but the file has {len(numeric)} numeric columns: "
            f"{', '.join(names[index] for index in numeric[:10])}. Select two with --columns."
        )
    return numeric


def read_coordinate_table(
    path: Path, columns: Sequence[str] | None, metric: str | None, decimal: str | None
) -> Instance:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
    table = read_text_table(path)
    header = table.header or [""] * len(table.rows[0].cells)
    cells: dict[int, Sequence[str]] = dict(enumerate(zip(*(row.cells for row in table.rows), strict=True)))
    cells = {index: column for index, column in cells.items() if any(column) or header[index]}
    names = {index: header[index] or f"column {index + 1}" for index in cells}
    if columns is None:
        indices = detect_coordinate_columns(cells, names, any(header))
        first, second = (names[index] for index in indices)
        if metric in SPHERICAL_METRICS and PLANAR_NAMES[0].fullmatch(first):
            raise ValueError(
                f"{first} may be the latitude or the longitude. Pass the latitude first, as in "
                f"--columns {second} {first}."
            )
    elif len(indices := find_columns(columns, names)) != 2:
        raise ValueError(f"columns must name 2 different columns, got {columns!r}")
    if metric in (None, *SPHERICAL_METRICS):
        for ordered in (indices, indices[::-1]):
            if all(pattern.search(names[i]) for pattern, i in zip(SPHERICAL_NAMES, ordered, strict=True)):
                indices, metric = ordered, metric or "haversine"

    coordinate_cells = [cells[index] for index in indices]
    coordinates = parse_numbers(
        coordinate_cells, decimal or detect_decimal_mark(coordinate_cells, table.separator)
    )
    is_invalid = ~np.isfinite(coordinates)
    if metric == "haversine":
        is_invalid[:, 0] |= np.abs(coordinates[:, 0]) > 90
    if is_invalid.any():
        row, axis = np.argwhere(is_invalid)[0]
        expected = "a latitude in [-90, 90]" if np.isfinite(coordinates[row, axis]) else "a finite number"
        raise ValueError(
            f"line {table.rows[row].line_number}: {names[indices[axis]]} must be {expected}, "
            f"got {coordinate_cells[axis][row][:40]!r}"
        )
    other_columns = [column for index, column in cells.items() if index not in indices]
    for column in other_columns:
        if STATISTIC_LABEL.fullmatch(column[-1]) and column.count(column[-1]) == 1:
            raise ValueError(
                f"line {table.rows[-1].line_number}: {column[-1]!r} is a summary row. Remove it."
            )
    labels = next((tuple(column) for column in other_columns if any(column)), None)
    return replace(
        Instance.from_coordinates(coordinates, metric or "euclidean", name=path.stem), labels=labels
    )


def read_instance(
    path: str | PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    metric: str | None = None,
    decimal: str | None = None,
) -> Instance:
    """Read a TSPLIB file, or a CSV file with one city per row.

    Parameters
    ----------
    path : str or path-like
    columns : pair of str, optional
        The coordinate columns of a CSV file, by name or by number from 1. Default: those named x and y, or
        latitude and longitude, or else the only two numeric columns apart from an index.
    metric : str, optional
        For a CSV file, as in `Instance.from_coordinates`. Default: "haversine" for columns named latitude
        and longitude, else "euclidean".
    decimal : {".", ","}, optional
        The decimal mark of a CSV file in which 1,234 is ambiguous.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous. The message names the file and the line.
    """
    path = Path(path)
    with path.open("rb") as file:
        is_tsplib = path.suffix.lower() == ".tsp" or TSPLIB_KEYWORD.search(
            decode_text(file.read(DETECTION_BYTE_COUNT))
        )
    try:
        if not is_tsplib:
            return read_coordinate_table(path, columns, metric, decimal)
        if columns or metric or decimal:
            raise ValueError("columns, metric and decimal apply to CSV files, but this is a TSPLIB file")
        return read_tsplib(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
