"""Column access to ARFF files, with errors that name the file."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import arff
import numpy as np
from numpy.typing import NDArray

from hybridopt._utils.typing import FloatArray, IntArray

#: A name and a type: "STRING", "NUMERIC", or the values of a nominal attribute.
type Attribute = tuple[str, str | Sequence[str]]

_PARSE_ERROR_MESSAGES = {
    arff.BadDataFormat: "the number of values is not the number of attributes",
    arff.BadNumericalValue: "a numeric attribute has a non-numeric value",
    arff.BadNominalValue: "a value is not among those that its attribute declares",
    arff.BadAttributeName: "an attribute is declared twice",
    arff.BadAttributeType: "an attribute has an unknown type",
    arff.BadLayout: "expected @RELATION, @ATTRIBUTE lines, @DATA, then comma-separated rows with text quoted",
}


class ArffFile:
    """The columns of one ARFF file. A name without an exact match is matched case-insensitively."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._line_number, self._line = 0, ""
        try:
            with path.open(encoding="utf-8-sig") as file:
                content = arff.load(self._track_lines(file))
        except UnicodeDecodeError:
            self.raise_error("it is not UTF-8 text")
        except (arff.ArffException, ValueError, OverflowError, IndexError) as error:
            if not self._line_number:
                self.raise_error("it is empty")
            cause = _PARSE_ERROR_MESSAGES.get(type(error), "it is not valid ARFF")
            self.raise_error(f"line {self._line_number}: {cause}: {self._line[:100]!r}")
        if not content["data"]:
            self.raise_error("it has no data rows")
        self.attribute_types = dict(content["attributes"])
        self._columns = dict(zip(self.attribute_types, zip(*content["data"], strict=True), strict=True))
        self._names_by_casefold = {name.casefold(): name for name in self.attribute_types}

    def _track_lines(self, file: Iterable[str]) -> Iterator[str]:
        """Yield the lines of `file`, and record the current one for error messages."""
        for self._line_number, line in enumerate(file, 1):
            self._line = line.strip()
            yield self._line.replace("\t", " ")  # ARFF allows tabs as whitespace; liac-arff does not

    def raise_error(self, cause: str) -> NoReturn:
        """Raise a ValueError that names the file and `cause`."""
        raise ValueError(f"{self.path}: {cause}") from None

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._names_by_casefold

    def _resolve_name(self, name: str) -> str:
        if name not in self:
            self.raise_error(f"it has no attribute {name!r}")
        return name if name in self.attribute_types else self._names_by_casefold[name.casefold()]

    def get_strings(self, name: str, default: str | None = None) -> list[str]:
        """Return an attribute as strings, even if declared numeric. `default` replaces missing values."""
        column = self._columns[self._resolve_name(name)]
        if default is None and None in column:
            self.raise_error(f"data row {column.index(None) + 1} has no {name}")
        return [
            str(default if v is None else int(v) if isinstance(v, float) and v.is_integer() else v)
            for v in column
        ]

    def get_numbers(self, name: str, *, allow_nominal: bool = False) -> FloatArray:
        """Return an attribute as floats, NaN where missing. A nominal value becomes its declaration index."""
        name = self._resolve_name(name)
        column, attribute_type = self._columns[name], self.attribute_types[name]
        try:
            return np.array(column, dtype=float)
        except (ValueError, OverflowError) as error:
            if not allow_nominal or isinstance(attribute_type, str):
                self.raise_error(f"attribute {name!r} must be numeric: {error}")
        codes = {value: i for i, value in enumerate(attribute_type)}
        return np.array([codes.get(value) for value in column], dtype=float)

    def get_statuses(self, name: str, allowed: Sequence[str], default: str | None = None) -> NDArray[np.str_]:
        """Return an attribute in lower case, after checking that each value is in `allowed`."""
        statuses = [status.lower() for status in self.get_strings(name, default)]
        if unknown := set(statuses) - set(allowed):
            self.raise_error(
                f"{name} has the status {min(unknown)!r}, but must be one of {', '.join(allowed)}"
            )
        return np.array(statuses)

    def get_indices(self, name: str, expected: Sequence[str], source: str) -> IntArray:
        """Return the index in `expected` of each row's value. `source` is the file that defines `expected`.

        Every expected value must occur, and no other.
        """
        values = self.get_strings(name)
        index_by_value = {value: i for i, value in enumerate(expected)}
        if unexpected := set(values) - set(expected):
            self.raise_error(f"{name} {min(unexpected)!r} is not in {source}")
        if absent := set(expected) - set(values):
            self.raise_error(f"it has no row for {name} {min(absent)!r}, which is in {source}")
        return np.array([index_by_value[value] for value in values])


def write_arff(
    path: Path, relation: str, attributes: Sequence[Attribute], rows: Iterable[Sequence[object]]
) -> None:
    """Write an ARFF file in UTF-8."""
    content = {"relation": relation, "attributes": attributes, "data": list(rows)}
    path.write_text(arff.dumps(content), encoding="utf-8")
