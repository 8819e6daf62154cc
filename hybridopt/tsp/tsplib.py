"""Instance and tour files in the TSPLIB format (Reinelt 1991)."""

import io
import json
import re
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.tsp.instance import (
    MAX_CITY_COUNT,
    MAX_MAGNITUDE,
    MAX_MATRIX_CITY_COUNT,
    AsymmetricMatrixError,
    Instance,
    validate_tour,
)

MAX_FILE_BYTES = 500 * 2**20
EDGE_WEIGHT_TYPES = ("EUC_2D", "CEIL_2D", "ATT", "GEO", "EXPLICIT")
# The columns of row i of n. In a symmetric matrix, a triangle by columns is the other triangle by rows.
MATRIX_FORMATS = {
    "FULL_MATRIX": lambda i, n: range(n),
    **dict.fromkeys(["UPPER_ROW", "LOWER_COL"], lambda i, n: range(i + 1, n)),
    **dict.fromkeys(["LOWER_ROW", "UPPER_COL"], lambda i, n: range(i)),
    **dict.fromkeys(["UPPER_DIAG_ROW", "LOWER_DIAG_COL"], lambda i, n: range(i, n)),
    **dict.fromkeys(["LOWER_DIAG_ROW", "UPPER_DIAG_COL"], lambda i, n: range(i + 1)),
}
SECTIONS = ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION", "TOUR_SECTION")
KEYWORD_LINE = re.compile(
    r"(NAME|TYPE|COMMENT|DIMENSION|CAPACITY|EOF|\w+_(?:SECTION|TYPE|FORMAT))\b[\s:=]*(.*)", re.IGNORECASE
)


@dataclass
class Entry:
    """A keyword with its value or, for a section, its data lines."""

    line_number: int
    value: str
    lines: list[str] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)

    def parse_numbers(self) -> tuple[FloatArray, IntArray]:
        """Return the numbers of the section, and how many of them each line has."""
        numbers, counts = [np.empty(0)], []
        for line_number, line in zip(self.line_numbers, self.lines, strict=True):
            try:
                numbers.append(np.array(line.split(), dtype=np.float64))
            except ValueError:
                raise ValueError(
                    f"line {line_number}: expected numbers with a decimal point, separated by spaces, "
                    f"got {line[:60]!r}"
                ) from None
            counts.append(len(numbers[-1]))
        values = np.concatenate(numbers)
        if (indices := np.flatnonzero(~(np.abs(values) <= MAX_MAGNITUDE))).size:
            raise ValueError(
                f"line {np.repeat(self.line_numbers, counts)[indices[0]]}: {values[indices[0]]} must be "
                f"finite and at most {MAX_MAGNITUDE} in magnitude"
            )
        return values, np.array(counts, np.int64)


def decode_text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")  # only names can be outside ASCII


def read_entries(path: Path) -> dict[str, Entry]:
    """Return the entries by keyword. Blank lines, # comments and text above the first keyword are skipped."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MB")
    entries: dict[str, Entry] = {}
    keyword = ""
    for line_number, raw_line in enumerate(io.StringIO(decode_text(path.read_bytes()), newline=None), 1):
        if not (line := raw_line.strip().strip("\x1a")) or line.startswith("#"):
            continue
        if line[0].isalpha() and (match := KEYWORD_LINE.fullmatch(line)):
            keyword, line = match[1].upper(), match[2]
            if keyword in entries and keyword not in ("COMMENT", "EOF"):
                raise ValueError(f"line {line_number}: {keyword} repeats line {entries[keyword].line_number}")
            if keyword.endswith("_SECTION") and keyword not in SECTIONS:
                raise ValueError(f"line {line_number}: {keyword} is not supported")
            entries[keyword] = Entry(line_number, line)
            if keyword == "TYPE" and not re.match(r"(TSP|TOUR)\b", line, re.IGNORECASE):
                raise ValueError(
                    f"line {line_number}: TYPE is {line!r}, but only the symmetric TSP is supported"
                )
        elif keyword not in ("", "COMMENT", "EOF", *SECTIONS):
            raise ValueError(
                f"line {line_number}: expected a keyword such as DIMENSION or NODE_COORD_SECTION, "
                f"got {line[:60]!r}"
            )
        if keyword in SECTIONS and line:
            entries[keyword].lines.append(line)
            entries[keyword].line_numbers.append(line_number)
    return entries


def get_entry(entries: dict[str, Entry], keyword: str) -> Entry:
    if keyword not in entries:
        raise ValueError(f"the file has no {keyword}")
    return entries[keyword]


def parse_choice(entries: dict[str, Entry], keyword: str, choices: tuple[str, ...]) -> str:
    entry = get_entry(entries, keyword)
    if entry.value.upper() not in choices:
        raise ValueError(
            f"line {entry.line_number}: {keyword} must be one of {', '.join(choices)}, got {entry.value!r}"
        )
    return entry.value.upper()


def parse_dimension(entries: dict[str, Entry], limit: int) -> int:
    entry = get_entry(entries, "DIMENSION")
    if not re.fullmatch(r"\d{1,18}", entry.value) or not 1 <= int(entry.value) <= limit:
        raise ValueError(
            f"line {entry.line_number}: DIMENSION must be an integer from 1 to {limit:,}, "
            f"got {entry.value[:60]!r}"
        )
    return int(entry.value)


def validate_count(section: Entry, count: int, expected_count: int, noun: str) -> None:
    if count != expected_count:
        raise ValueError(
            f"line {(section.line_numbers or [section.line_number])[-1]}: the section that begins on line "
            f"{section.line_number} ends after {count:,} {noun}, but DIMENSION implies {expected_count:,}"
        )


def convert_city_numbers(numbers: FloatArray, line_numbers: ArrayLike, city_count: int) -> IntArray:
    """Return the distinct city numbers, which start at 1, as indices."""
    is_repeated = np.ones(len(numbers), bool)
    is_repeated[np.unique(numbers, return_index=True)[1]] = False
    is_invalid = (numbers != np.rint(numbers)) | (numbers < 1) | (numbers > city_count)
    if (indices := np.flatnonzero(is_invalid | is_repeated)).size:
        i = indices[0]
        cause = f"is not an integer from 1 to {city_count}" if is_invalid[i] else "is repeated"
        raise ValueError(f"line {np.asarray(line_numbers)[i]}: the city number {numbers[i]:.10g} {cause}")
    return numbers.astype(np.int64) - 1


def parse_coordinates(section: Entry, city_count: int) -> FloatArray:
    values, counts = section.parse_numbers()
    if (indices := np.flatnonzero(counts != 3)).size:
        raise ValueError(
            f"line {section.line_numbers[indices[0]]}: expected a city number and two coordinates, "
            f"got {section.lines[indices[0]][:60]!r}"
        )
    validate_count(section, len(counts), city_count, "cities")
    rows = values.reshape(-1, 3)
    return rows[np.argsort(convert_city_numbers(rows[:, 0], section.line_numbers, city_count)), 1:]


def parse_matrix_instance(entries: dict[str, Entry], name: str) -> Instance:
    n = parse_dimension(entries, MAX_MATRIX_CITY_COUNT)
    matrix_format = parse_choice(entries, "EDGE_WEIGHT_FORMAT", tuple(MATRIX_FORMATS))
    section = get_entry(entries, "EDGE_WEIGHT_SECTION")
    values, counts = section.parse_numbers()
    column_ranges = [MATRIX_FORMATS[matrix_format](i, n) for i in range(n)]
    validate_count(section, len(values), sum(map(len, column_ranges)), "distances")
    matrix, start = np.zeros((n, n)), 0
    for row, columns in zip(matrix, column_ranges, strict=True):
        row[columns.start : columns.stop] = values[start : start + len(columns)]
        start += len(columns)
    try:
        instance = Instance.from_matrix(
            matrix if matrix_format == "FULL_MATRIX" else matrix + matrix.T, name=name
        )
    except AsymmetricMatrixError as error:
        line_index = np.searchsorted(counts.cumsum(), error.row * n + error.column, side="right")
        raise ValueError(f"line {section.line_numbers[line_index]}: {error}") from None
    if display_section := entries.get("DISPLAY_DATA_SECTION") or entries.get("NODE_COORD_SECTION"):
        return replace(instance, coordinates=parse_coordinates(display_section, n))
    return instance


def read_tsplib(path: str | PathLike[str]) -> Instance:
    """Read a symmetric TSPLIB instance.

    Parameters
    ----------
    path : str or path-like
        A file whose EDGE_WEIGHT_TYPE is EUC_2D, CEIL_2D, ATT, GEO or EXPLICIT.

    Returns
    -------
    Instance
        The city with the number k in the file has the index k - 1.

    Raises
    ------
    ValueError
        If the file is malformed. The message names the line.
    """
    entries = read_entries(Path(path))
    name = entries["NAME"].value if "NAME" in entries else Path(path).stem
    metric = parse_choice(entries, "EDGE_WEIGHT_TYPE", EDGE_WEIGHT_TYPES)
    if metric == "EXPLICIT":
        return parse_matrix_instance(entries, name)
    city_count = parse_dimension(entries, MAX_CITY_COUNT)
    coordinates = parse_coordinates(get_entry(entries, "NODE_COORD_SECTION"), city_count)
    return Instance.from_coordinates(coordinates, metric, name=name)


def read_tour(path: str | PathLike[str]) -> IntArray:
    """Read the first tour of a TSPLIB tour file, as city indices from 0."""
    entries = read_entries(Path(path))
    section = get_entry(entries, "TOUR_SECTION")
    values, counts = section.parse_numbers()
    values = values[: np.append(values, -1).tolist().index(-1)]
    city_count = parse_dimension(entries, MAX_CITY_COUNT) if "DIMENSION" in entries else len(values)
    validate_count(section, len(values), city_count, "cities")
    return convert_city_numbers(values, np.repeat(section.line_numbers, counts), city_count)


def write_tour(path: str | PathLike[str], tour: ArrayLike, *, comment: str = "") -> None:
    """Write `tour`, a permutation of 0 to n - 1, as a TSPLIB tour file, whose city numbers start at 1."""
    numbers = validate_tour(tour, np.size(tour)) + 1
    header = {"NAME": Path(path).name, "COMMENT": comment, "TYPE": "TOUR", "DIMENSION": str(len(numbers))}
    lines = [f"{keyword} : {' '.join(value.split())}" for keyword, value in header.items() if value]
    lines += ["TOUR_SECTION", *map(str, numbers), "-1", "EOF", ""]
    Path(path).write_text("\n".join(lines), encoding="utf-8")
