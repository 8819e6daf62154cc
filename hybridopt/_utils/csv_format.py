"""CSV output in which text stays text when a spreadsheet opens the file."""

import csv
import io
import re
from collections.abc import Iterable

# A spreadsheet evaluates a cell that begins with one of these characters, unless it is a plain number.
FORMULA = re.compile(r"(?![-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def escape_formula(value: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate. Return other values unchanged."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def format_csv_rows(rows: Iterable[Iterable[object]]) -> str:
    """Return the rows as comma-separated text, with `escape_formula` applied to each cell."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(escape_formula, row) for row in rows)
    return text.getvalue()
