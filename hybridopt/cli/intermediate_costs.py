"""The intermediate costs of `hybridopt run --prune`, read from the output of a running program."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from hybridopt.cli.cost import ANY_VALUE, get_last_line, read_labelled_cost
from hybridopt.cli.named_values import AmbiguousOutputError, NamedValues, compile_name_pattern
from hybridopt.cli.outputs import OutputReader

BLOCK_SIZE = 2**16  # bytes that are read at once, and that are kept of the end of a line
COMPARED_BYTE_COUNT = 256  # of the text already read, by which a rewritten file is detected
TABLE_ROW = re.compile(r"^\W*\d|[,;|\t]")


class FileFollower:
    """Reads the lines that are appended to a file, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._last_bytes = self._incomplete_line = b""

    def read_lines(self, is_finished: bool) -> Iterator[str]:
        """Yield the new lines as a terminal would show them. An unterminated one waits for `is_finished`."""
        while block := self._read_block():
            *lines, remainder = (self._incomplete_line + block).split(b"\n")
            self._incomplete_line = remainder[-BLOCK_SIZE:]
            yield from map(_decode_line, lines)
        if is_finished:
            yield _decode_line(self._incomplete_line)

    def _read_block(self) -> bytes:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset - len(self._last_bytes))
                last_bytes, block = file.read(len(self._last_bytes)), file.read(BLOCK_SIZE)
        except FileNotFoundError, IsADirectoryError:
            return b""
        if not self._last_bytes.startswith(last_bytes):  # a rewrite that is in progress may still match
            raise AmbiguousOutputError("earlier lines were replaced. With --prune, append a line per step.")
        self._offset += len(block)
        self._last_bytes = (self._last_bytes + block)[-COMPARED_BYTE_COUNT:]
        return block


class UnnamedStepParser:
    """A step is a line that ends in a cost. All steps have the same text around their numbers."""

    def __init__(self) -> None:
        self._first_line: str | None = None
        self._other_line: str | None = None  # of another form, which only the final cost may have

    def parse_line(self, line: str) -> float | None:
        if (cost := read_labelled_cost(line)) is None:
            return None
        if self._other_line is not None:
            raise AmbiguousOutputError(
                f"the intermediate cost may be in either line:\n    {self._first_line}\n"
                f"    {self._other_line}\nName it with --objective."
            )
        self._first_line = self._first_line or line
        if _remove_numbers(line) == _remove_numbers(self._first_line):
            return cost
        self._other_line = line
        return None


class NamedStepParser:
    """A step is a line with a number for the objective's full name, or a row of a table with that column."""

    def __init__(self, name: str, reader: OutputReader) -> None:
        self._name, self._pattern, self._reader = name, compile_name_pattern(name), reader
        self._header: str | None = None

    def parse_line(self, line: str) -> float | None:
        if not self._pattern.search(line):
            is_row = self._header is not None and TABLE_ROW.search(line)
            return self._find_cost(f"{self._header}\n{line}") if is_row else None
        cost = self._find_cost(line)
        if cost is not None:
            self._header = None
        elif not re.search(r"(?<![\w.])\d", line):
            self._header = line
        return cost

    def _find_cost(self, text: str) -> float | None:
        found = None
        with contextlib.suppress(AmbiguousOutputError):  # it is reported if it concerns the final cost
            found = NamedValues(text).find_value(self._name, allow_longer_name=False)
        if found is None or found.value is None:
            return None
        self._reader.check_unit(self._name, found.unit)
        return found.value


def create_step_parser(reader: OutputReader) -> NamedStepParser | UnnamedStepParser:
    """Return the parser for one evaluation."""
    name = reader.objectives[0].name
    return UnnamedStepParser() if name is None else NamedStepParser(name, reader)


def _decode_line(line: bytes) -> str:
    return get_last_line(line.decode("utf-8-sig", errors="replace"))


def _remove_numbers(line: str) -> str:
    """Only the words remain, so the padding and the characters of a progress bar do not count."""
    return " ".join(re.findall(r"[^\W\d]{2,}", ANY_VALUE.sub(" ", line)))
