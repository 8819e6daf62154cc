"""Detection of the separator, header and data rows of a text table."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

SEPARATORS = "\t;,| "  # in order of precedence, for equal scores
DETECTION_ROW_COUNT = 200  # the layout is detected from this many leading rows
MAX_FILE_BYTES = 200 * 2**20

# The pattern of a number, by decimal mark. The other mark may group thousands.
NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group_mark} ]\d{{3}})+)(?:[{mark}]\d+|\.)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, group_mark in (".,", ",.")
}
ANY_NUMBER = re.compile("|".join(pattern.pattern for pattern in NUMBER_PATTERNS.values()))
# Spreadsheets write ##### for a number wider than its column, and #DIV/0!, #N/A or Err:502 for an error.
MISSING_VALUE = re.compile(
    r"|[+-]?(nan|inf|infinity)|n/?a|null|none|[-?]|#+|#\S+[!?]|#n[/.]?[abdv]|err:\d+", re.IGNORECASE
)
CHARACTER_REPLACEMENTS = str.maketrans("−–\xa0\u202f", "--  ", "\ufeff\u200b\x1a")


class TextRow(NamedTuple):
    line_number: int
    cells: list[str]
    is_comment: bool
    line_count: int  # more than 1 if a quoted cell contains a line break


class TextTable(NamedTuple):
    header: list[str]  # empty if the file has none
    rows: list[TextRow]  # all of one width
    separator: str
    header_line_number: int | None
    skipped_line_numbers: list[int]  # of titles, units, comments, repeated headers and notes


def read_text_table(path: Path) -> TextTable:
    """Read a file in which each row that is not blank is the header, a data row or a skipped line."""
    lines = _read_lines(path)
    try:
        separator = max(SEPARATORS, key=lambda candidate: _score_separator(lines, candidate))
        all_rows = list(_parse_rows(lines, separator))
    except csv.Error as error:
        raise ValueError(f"the file is not a table: {error}") from None
    _check_quotes(all_rows, lines, separator)
    header_row, rows = _split_header_and_data(_remove_comments(all_rows))
    header_line_number = header_row.line_number if header_row else None
    used_line_numbers = {header_line_number, *(row.line_number for row in rows)}
    skipped = [row.line_number for row in all_rows if row.line_number not in used_line_numbers]
    header = header_row.cells if header_row else []
    return TextTable(header, rows, separator, header_line_number, skipped)


def is_number(cell: str) -> bool:
    """Return whether the cell is a number with either decimal mark."""
    return ANY_NUMBER.fullmatch(cell) is not None


def _is_value(cell: str) -> bool:
    """Return whether the cell is a number or an explicit marker of a missing one."""
    return bool(cell) and bool(is_number(cell) or MISSING_VALUE.fullmatch(cell))


def _read_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MB")
    text = data.decode(json.detect_encoding(data), errors="replace")  # only a name can be outside ASCII
    if "\0" in text:
        raise ValueError("the file is not text. Save a spreadsheet as CSV first.")
    return io.StringIO(text.translate(CHARACTER_REPLACEMENTS), newline="").readlines()


def _is_comment(line: str, separator: str) -> bool:
    """Return whether the line is a comment. A data row can also begin with #, as in ##### or #N/A."""
    if not line.lstrip().startswith("#"):
        return False
    first_cell, *other_cells = (cell.strip() for cell in line.split(separator.strip(" ") or None))
    if first_cell == "#" and separator.isspace():
        return True
    if not MISSING_VALUE.fullmatch(first_cell):
        return True
    return not any(map(_is_value, other_cells)) or (separator == " " and not all(map(_is_value, other_cells)))


def _parse_rows(lines: list[str], separator: str) -> Iterator[TextRow]:
    """Yield the rows that are not blank. A comment is yielded without its # prefix."""
    comment_indices = {
        index for index, line in enumerate(lines) if "#" in line and _is_comment(line, separator)
    }
    texts = (
        line.lstrip().lstrip("# ").replace('"', "") if index in comment_indices else line
        for index, line in enumerate(lines)
    )
    if separator == " ":
        texts = (" ".join(text.split()) for text in texts)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    line_index = 0
    for raw_cells in reader:
        cells = [cell.strip(" \t\r\n'") for cell in raw_cells]
        if any(cells):
            yield TextRow(line_index + 1, cells, line_index in comment_indices, reader.line_num - line_index)
        line_index = reader.line_num


def _check_quotes(rows: list[TextRow], lines: list[str], separator: str) -> None:
    """Raise if a quoted cell encloses lines that are data rows, which means that its quote is unmatched."""
    for row in rows:
        for line in lines[row.line_number : row.line_number + row.line_count - 1]:
            if sum(is_number(cell.strip()) for cell in line.partition('"')[0].split(separator)) > 1:
                raise ValueError(
                    f"line {row.line_number} opens a quotation mark that encloses later rows. "
                    "Close or remove it."
                )


def _remove_comments(rows: list[TextRow]) -> list[TextRow]:
    """Remove the comments, except those above the data that may be a header, as numpy.savetxt writes it."""
    kept_rows, is_in_data = [], False
    for row in rows:
        if not row.is_comment or (not is_in_data and _has_only_position_numbers(row.cells)):
            kept_rows.append(row)
            is_in_data = is_in_data or (not row.is_comment and sum(map(is_number, row.cells)) > 1)
    return kept_rows


def _score_separator(lines: list[str], separator: str) -> int:
    """Count the digits that belong to numbers when the leading rows are split at `separator`."""
    data_lines = (line for line in lines if not _is_comment(line, separator))
    rows = _parse_rows(list(islice(data_lines, 10 * DETECTION_ROW_COUNT)), separator)
    leading_rows = islice((row.cells for row in rows if len(row.cells) > 1), DETECTION_ROW_COUNT)
    return sum(sum(map(str.isdigit, cell)) for cells in leading_rows for cell in cells if is_number(cell))


def _find_numeric_columns(row: TextRow) -> tuple[int, ...]:
    return tuple(index for index, cell in enumerate(row.cells) if is_number(cell))


def _has_only_position_numbers(cells: list[str]) -> bool:
    """Return whether the numbers among the cells are none, or 0, 1, 2 and so on, as pandas names columns."""
    numbers = list(filter(is_number, cells))
    return numbers == list(map(str, range(len(numbers))))


def _find_header(rows: list[TextRow], complete_index: int) -> tuple[TextRow | None, int]:
    """Return the header, if any, and the index of the first data row.

    `complete_index` is the index of the first row that has a number in every numeric column.
    """
    complete_row = rows[complete_index]
    width, numeric_count = len(complete_row.cells), len(_find_numeric_columns(complete_row))

    def is_header_candidate(row: TextRow) -> bool:
        names = [cell for cell in row.cells if not MISSING_VALUE.fullmatch(cell)]
        if all(map(is_number, names)) and len(names) < numeric_count and row.cells != ["", *names]:
            # A point with a missing value, as in 0,1,NA. pandas leaves only its index unnamed.
            return False
        return len(names) >= max(2, numeric_count - 1) and _has_only_position_numbers(row.cells)

    def is_data_candidate(row: TextRow) -> bool:
        if row.is_comment or 2 * sum(map(_is_value, row.cells)) < numeric_count:
            return False
        return len(row.cells) >= width or (len(row.cells) > 1 and all(map(_is_value, row.cells)))

    def is_partial_data_row(row: TextRow) -> bool:
        return is_data_candidate(row) and len(_find_numeric_columns(row)) >= max(2, numeric_count - 1)

    header_indices: list[int] = []
    for index, row in enumerate(rows[:complete_index]):
        if is_header_candidate(row):
            header_indices.append(index)
        elif header_indices and len(rows[header_indices[-1]].cells) >= width and is_partial_data_row(row):
            break  # text rows below this one are invalid data rows, not headers
    if header_indices:
        # A row of units below the names has fewer distinct cells.
        header_index = max(reversed(header_indices), key=lambda index: len(set(rows[index].cells[:width])))
        start_index = header_indices[-1] + 1
        while not (_find_numeric_columns(rows[start_index]) or _is_missing_row(rows[start_index])):
            start_index += 1
        return rows[header_index], start_index
    next_rows = rows[complete_index + 1 :][:DETECTION_ROW_COUNT]
    next_texts = ["".join(row.cells) for row in next_rows if _find_numeric_columns(row)]
    has_fractions = bool(next_texts) and all("." in text or "," in text for text in next_texts)
    if _has_only_position_numbers(complete_row.cells) and (has_fractions or complete_row.is_comment):
        if width == 2 and not complete_row.is_comment:
            raise ValueError(
                f"line {complete_row.line_number} may be a point or the column names. Add a header."
            )
        return complete_row, complete_index + 1
    return None, next(index for index, row in enumerate(rows) if is_data_candidate(row))


def _is_missing_row(row: TextRow) -> bool:
    """Return whether the row marks a missing value. Hyphens alone are a rule or the unit of a ratio."""
    return not row.is_comment and any(_is_value(cell) and cell != "-" for cell in row.cells)


def _is_note(row: TextRow) -> bool:
    return sum(map(bool, row.cells)) == 1 and not any(map(_is_value, row.cells))


def _split_header_and_data(rows: list[TextRow]) -> tuple[TextRow | None, list[TextRow]]:
    """Return the header and the data rows, padded to one width, without titles above and notes below."""
    leading_rows = islice((row for row in rows if not row.is_comment), DETECTION_ROW_COUNT)
    layout_counts = Counter(filter(None, map(_find_numeric_columns, leading_rows)))
    if not layout_counts:
        raise ValueError("the file holds no rows of numbers")
    numeric_columns = max(layout_counts, key=lambda columns: layout_counts[columns] * len(columns))
    complete_index = next(i for i, row in enumerate(rows) if _find_numeric_columns(row) == numeric_columns)
    header_row, start_index = _find_header(rows, complete_index)
    header = header_row.cells if header_row else []
    data_rows = [row for row in rows[start_index:] if not row.is_comment]
    if not all(map(is_number, filter(None, header))):  # concatenated files repeat their header
        data_rows = [row for row in data_rows if row.cells != header]
    while _is_note(data_rows[-1]):
        data_rows.pop()
    width = len(rows[complete_index].cells)
    if len(header) == width - 1:  # R does not name the column of row names
        header = ["", *header]
    width = max([width, *(index + 1 for index, name in enumerate(header) if name)])
    for line_number, cells, *_ in data_rows:
        if any(cells[width:]) or len(cells) <= numeric_columns[-1]:
            raise ValueError(f"line {line_number} has {len(cells)} fields, but the table has {width} columns")
        if len(cells) != width:
            cells[:] = (cells + [""] * width)[:width]
    return header_row and header_row._replace(cells=(header + [""] * width)[:width]), data_rows
