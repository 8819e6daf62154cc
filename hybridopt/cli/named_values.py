"""Parsing of named values in a program's output: JSON, `name = value` pairs, and tables with a header."""

import csv
import functools
import itertools
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from hybridopt.cli.cost import ANSI_ESCAPE, VALUE
from hybridopt.cli.specs import normalize_text, parse_number

BRACKETED_UNIT = r"[ \t]*(?:\([^()\n]{0,20}\)|\[[^\[\]\n]{0,20}\])"
# What follows a name: a unit and closing quotes, then an assignment operator or a delimiter.
SEPARATOR = re.compile(
    rf"""(?:{BRACKETED_UNIT})?["']?(?:(?P<operator>[ \t.]*(?:=>?|:=?|->|<-)|>)|[ \t]*(?P<delimiter>[,;|])"""
    r"""|[ \t]+(?:\.{2,}|is\b|was\b)|(?=[ \t]))[ \t]*"""
)
# The word before a name that makes it part of a longer name, as in `initial drag`.
QUALIFIER = re.compile(r"(?<![\w.])([^\W\d]\w*\.?) \Z")
PRECEDING_VALUE = re.compile(r"(?:[\d=:] ?)\Z")  # so the word after it is a unit or another name's value
LEADING_VALUE = re.compile(rf"""(?:[\w.]+\()?["'\[ ]*(?P<number>{VALUE})(?P<rest>.*)""", re.IGNORECASE)
# The continuation of a number in another notation, such as 1,5, 1 234, 1/3, 0.1-100, 5-, 2×10³ or 1.2k;
# a duration such as 1m30s, a detached exponent, or an expression such as 0.5 -> 0.25.
CONTINUATION = re.compile(
    r"""[-+.,'’_/⁄:^]\d|-(?![-\w])|["']?[\s,;|]+["']?[-+]?\.?\d(?!/)|\s*[×x*·]\s*10"""
    r"""|(?:[fpnuμmkKMGT]|(?i:meg))\b"""
    r"""|\s*(?i:d|days?|h|hrs?|hours?|m|mins?|minutes?),?\s*\d[\d.,]*\s*(?i:[hms]\b|[hm]\d|hr|hour|min|sec)"""
    r"""|\s*[eE]\s*[-+]\s*\d|\s*(?:[-=]+>|→|[*^])\s*[-+]?\.?\d|\s+(?:thousand|[mb]illion)\b"""
)
UNIT = re.compile(r"\s*[\[(]?([^\W\d]+)")
NUMERIC_CELL = re.compile(
    rf"{VALUE}%?|[-+]?[\d.,' ]*\d(?:[eEdD]?[-+]?\d+)?|\*+|n/?a|null|none", re.IGNORECASE
)
DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}\Z)[-+]?\d*,\d+(?:[eEdD][-+]?\d+)?")
NUMERIC_LINE = re.compile(r"[\s\"]*[-+.]*\d[-+\d\s.,;|eEdD\"]*")
MAX_CONTEXT_LENGTH = 200  # characters before and after a name that are parsed, and shown in an error


class AmbiguousOutputError(ValueError):
    """The output has the name, but more than one reading of its value."""


class NamedValue(NamedTuple):
    value: float | None  # None if the name has a value that is not a number
    unit: str = ""


class Occurrence(NamedTuple):
    """A name in the text, followed by what may be its value."""

    line_index: int
    name: str  # as the text spells it, with any qualifier
    text: str  # from the value on
    allows_decimal_comma: bool = False


class NamedValues:
    """The values in one output. Of a repeated name and of a table's rows, the last counts."""

    def __init__(self, text: str) -> None:
        try:
            self._document = json.loads(text)
        except ValueError, RecursionError:
            self._document = None
        text = normalize_text(ANSI_ESCAPE.sub("", text))
        self._lines = [] if isinstance(self._document, dict | list) else _drop_inner_rows(text.splitlines())

    def find_value(self, name: str, allow_longer_name: bool = True) -> NamedValue | None:
        """Return None if the name is absent. Raise AmbiguousOutputError if it has several readings."""
        if isinstance(self._document, dict | list):
            return _find_json_value(self._document, name)
        occurrences = list(self._find_occurrences(name := normalize_text(name)))
        for is_match in (
            name.__eq__,
            lambda other: _normalize_name(other) == _normalize_name(name),
            lambda other: allow_longer_name,
        ):
            if matches := [occurrence for occurrence in occurrences if is_match(occurrence.name)]:
                _check_single_name(name, [match.name for match in matches])
                return _parse_value(matches[-1], self._lines[matches[-1].line_index])
        return None

    def _find_occurrences(self, name: str) -> Iterator[Occurrence]:
        pattern = compile_name_pattern(name)
        for index, line in enumerate(self._lines):
            if not pattern.search(line):
                continue
            pairs = [pair for match in pattern.finditer(line) if (pair := _read_pair(index, line, match))]
            yield from pairs or _read_column(self._lines, index, pattern)


@functools.cache
def compile_name_pattern(name: str) -> re.Pattern[str]:
    """Match the name in any letter case, with any separator between its words."""
    words = r"[ _-]+".join(map(re.escape, re.split(r"[ _-]+", name)))
    return re.compile(rf"(?<![\w./-]){words}(?!\w)", re.IGNORECASE)


def _normalize_name(name: str) -> str:
    return re.sub(r"[ _-]+", " ", name.casefold())


def _check_single_name(name: str, spellings: list[str]) -> None:
    if len(distinct := list(dict.fromkeys(spellings))) > 1:
        raise AmbiguousOutputError(f"{name} may be {distinct[0]!r} or {distinct[1]!r}. Give the full name.")


def _drop_inner_rows(lines: list[str]) -> list[str]:
    """Of consecutive lines of numbers only the last two are needed, so a long table is parsed quickly."""
    kept_lines: list[str] = []
    for is_numeric, group in itertools.groupby(lines, lambda line: bool(NUMERIC_LINE.fullmatch(line))):
        group_lines = [line for line in group if line.strip()]
        kept_lines += group_lines[-2:] if is_numeric else group_lines
    return kept_lines


def _find_json_value(document: object, name: str) -> NamedValue | None:
    """A name is a key at any depth, or a path such as `results.drag`. A list's last record counts."""
    leaves = dict(_list_leaves(document, ""))
    for convert in (str, _normalize_name):
        for is_match in (str.__eq__, str.endswith):
            if paths := [path for path in leaves if is_match(convert(path), convert(f".{name}"))]:
                _check_single_name(name, [path[1:] for path in paths])
                text = normalize_text(str(leaves[paths[0]])).strip()
                return _parse_value(Occurrence(0, name, text), f"{paths[0][1:]}: {text}")
    return None


def _list_leaves(node: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _list_leaves(child, f"{path}.{key}")
    elif isinstance(node, list) and node and isinstance(node[-1], dict):
        yield from _list_leaves(node[-1], path)
    else:
        yield path, node


def _read_pair(index: int, line: str, match: re.Match[str]) -> Occurrence | None:
    """Without an assignment operator, the name counts only if a number follows it."""
    before = line[max(0, match.start() - MAX_CONTEXT_LENGTH) : match.start()]
    after = line[match.end() : match.end() + MAX_CONTEXT_LENGTH]
    if not (separator := SEPARATOR.match(after)):
        return None
    text = after[separator.end() :]
    if not (separator["operator"] or LEADING_VALUE.match(text) or text.startswith("***")):
        return None
    qualifier = QUALIFIER.search(before)
    if qualifier and PRECEDING_VALUE.search(before[: qualifier.start()]) and re.search("[=:]", before):
        qualifier = qualifier if before[: qualifier.start()].rstrip()[-1] in "=:" else None
    name = f"{qualifier[1]} {match[0]}" if qualifier else match[0]
    return Occurrence(index, name, text, separator["delimiter"] == ";" or after.startswith("\t"))


def _read_column(lines: list[str], header_index: int, pattern: re.Pattern[str]) -> Iterator[Occurrence]:
    """Yield the cell in the last row, if this line is the header of a table with the name as a column."""
    header = re.sub(BRACKETED_UNIT, "", lines[header_index].lstrip("#%! "))
    delimiter = next((character for character in "\t;|," if character in header), None)
    names = _split_row(header, delimiter)
    if any(map(NUMERIC_CELL.fullmatch, names)):
        return
    rows = _find_rows(lines, header_index, delimiter, len(names))
    if delimiter is None and not (rows and len(rows[0][1]) == len(names)):  # a name may contain a space
        names = re.split(r"\s{2,}", header.strip()) if "  " in header.strip() else names
        rows = _find_rows(lines, header_index, delimiter, len(names))
    columns = [column for column, name in enumerate(names) if pattern.fullmatch(name)]
    if not (rows and columns):
        return
    (index, cells), (_, previous_cells) = rows[-1], rows[max(len(rows) - 2, 0)]
    has_label = cells[0] != previous_cells[0] and not (
        re.search(r"\d", cells[0]) or NUMERIC_CELL.fullmatch(cells[0])
    )
    is_truncated = len(cells) < len(previous_cells) == len(names) and not has_label
    if len({names[column] for column in columns}) < len(columns):
        raise AmbiguousOutputError(f"two columns have the same name:\n    {header[:MAX_CONTEXT_LENGTH]}")
    if not is_truncated and (len(cells) != len(names) or has_label):
        cause = (
            "may be a summary or another case"
            if has_label
            else f"has {len(cells)} fields, and its header {len(names)}"
        )
        raise AmbiguousOutputError(f"the last row {cause}:\n    {lines[index][:MAX_CONTEXT_LENGTH]}")
    for column in columns:
        yield Occurrence(index, names[column], "" if is_truncated else cells[column], delimiter != ",")


def _find_rows(
    lines: list[str], header_index: int, delimiter: str | None, column_count: int
) -> list[tuple[int, list[str]]]:
    """Return a table's rows by line index. Messages may interrupt it, and another header ends it."""
    rows: list[tuple[int, list[str]]] = []
    for index in range(header_index + 1, len(lines)):
        line = lines[index]
        if not any(map(str.isalnum, line)) and "***" not in line:
            continue  # a rule, or a row of empty cells
        cells = _split_row(line, delimiter)
        numeric_count = sum(bool(NUMERIC_CELL.fullmatch(cell)) for cell in cells)
        is_adjacent = index == (rows[-1][0] if rows else header_index) + 1
        if len(cells) == column_count and not numeric_count:
            if rows or index > header_index + 2:  # a row of units may precede the data
                break
        elif len(cells) == column_count:
            if delimiter or column_count - numeric_count <= max(1, column_count // 3):
                rows.append((index, cells))
        elif is_adjacent and (numeric_count == len(cells) or (not rows and 2 * numeric_count > len(cells))):
            rows.append((index, cells))
        elif not rows and index > header_index + 2:
            break
    return rows


def _split_row(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None or (delimiter == "\t" and "\t" not in line):
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _parse_value(occurrence: Occurrence, line: str) -> NamedValue:
    text = occurrence.text.lstrip('"')
    if occurrence.allows_decimal_comma and (decimal := DECIMAL_COMMA.match(re.split(r'[\s;"]', text)[0])):
        text = text.replace(decimal[0], decimal[0].replace(",", "."), 1)
    if not (match := LEADING_VALUE.match(text)):
        return NamedValue(None)
    if CONTINUATION.match(match["rest"]):
        raise AmbiguousOutputError(
            f"{occurrence.name} is not a single number with a decimal point and no digit grouping or "
            f"suffix:\n    {line.strip()[:MAX_CONTEXT_LENGTH]}"
        )
    unit = UNIT.match(match["rest"])
    return NamedValue(parse_number(match["number"]), unit[1] if unit else "")
