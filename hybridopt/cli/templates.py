"""The input templates of `hybridopt run --template`."""

import re
import stat
from collections.abc import Mapping
from pathlib import Path

from hybridopt.cli.placeholders import Placeholders, format_value
from hybridopt.core.parameters import Choice, Integer, Parameter

TEMPLATE_SUFFIXES = (".template", ".tmpl", ".tpl")
MAX_TEMPLATE_BYTES = 2**28


class Template:
    """A text file with placeholders, read once. All its other bytes are kept, line endings included.

    Attributes
    ----------
    source : Path
    names : set of str
        The parameters that have a placeholder in it.
    """

    def __init__(self, source: Path, parameters: Mapping[str, Parameter]) -> None:
        if not source.is_file():
            raise ValueError(f"--template must name a file, but is {source}")
        if source.stat().st_size > MAX_TEMPLATE_BYTES:
            raise ValueError(
                f"--template {source} exceeds {MAX_TEMPLATE_BYTES >> 20} MiB. "
                "Move its constant data to a file for --copy."
            )
        self.source, self._placeholders = source, Placeholders(parameters, allow_format=True)
        self._mode = source.stat().st_mode | stat.S_IWUSR  # a template may be an executable script
        self._text = source.read_bytes().decode(errors="surrogateescape")
        if "\0" in self._text:
            raise ValueError(f"--template {source} is binary or UTF-16. Save it as UTF-8 text.")
        self.names = self._placeholders.find_names(self._text)
        self._check_spelling(parameters)
        if not self.names:
            raise ValueError(
                f"--template {source} has no placeholder such as {{{next(iter(parameters))}}}. "
                "Use --copy for a constant file."
            )
        for match in {match[0]: match for match in self._placeholders.pattern.finditer(self._text)}.values():
            if match["format"]:
                self._check_format(match, parameters[match["name"]])

    def write_filled(self, path: Path, point: Mapping[str, object]) -> None:
        path.write_bytes(
            self._placeholders.substitute_values(self._text, point).encode(errors="surrogateescape")
        )
        path.chmod(self._mode)

    def _check_spelling(self, parameters: Mapping[str, Parameter]) -> None:
        """Refuse `{ Name }` or `{name:10.4}` as a parameter's only placeholder, where `{name}` was meant."""
        for name in parameters.keys() - self.names:
            pattern = rf"\{{[^\S\n]*{re.escape(name)}[^\S\n]*(?::[\d.]+[a-z]?)?\}}"
            for match in re.finditer(pattern, self._text, re.IGNORECASE):
                if not self._placeholders.pattern.fullmatch(match[0]):
                    raise ValueError(
                        f"{self._format_location(match)} is not a placeholder. "
                        f"Write {{{name}}}, or with a format {{{name}:10.4f}}."
                    )

    def _check_format(self, match: re.Match[str], parameter: Parameter) -> None:
        """A value that exceeds its width would shift the later columns of a fixed-width record."""
        convert = int if isinstance(parameter, Integer) else float
        values = parameter.options if isinstance(parameter, Choice) else list(map(convert, parameter.limits))
        if match["format"][-1] in "gG" and not isinstance(parameter, Choice):  # it drops trailing zeros
            low, high = parameter.limits
            values = [low + fraction * (high - low) for fraction in (0, 1e-5 / 3, 1 / 3, 1 - 1e-5 / 3, 1)]
        for value in values:
            try:
                text = format_value(value, match["format"])
            except ValueError:
                raise ValueError(
                    f"{self._format_location(match)} cannot format the value {value!r}"
                ) from None
            if match["width"] and len(text) > int(match["width"]):
                raise ValueError(f"{self._format_location(match)} is too narrow for the value {text}")

    def _format_location(self, match: re.Match[str]) -> str:
        return f"--template {self.source}, line {self._text.count('\n', 0, match.start()) + 1}: {match[0]}"
