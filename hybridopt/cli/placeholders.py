"""The substitution of parameter values for `{name}` in a command or a template."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from hybridopt.core.parameters import Choice, Integer, Parameter

# A subset of Python's format specification. The type is required, so that JSON and YAML braces do not match.
FORMAT_SPEC = r"[<>^]?\+?#?(?P<width>\d{1,3})?(?:\.\d\d?)?[defgsEG]"
OPTION = re.compile(r"--?\w[\w.-]*")


class Placeholders:
    """Substitutes in one pass, so that a value is never searched for placeholders or escapes.

    With `allow_format`, a placeholder may have a format specification, as in `{name:10.4f}`.
    An inactive parameter gets its lower bound or its first option, so that the text stays valid.
    """

    def __init__(self, parameters: Mapping[str, Parameter], allow_format: bool = False) -> None:
        self._defaults = {name: _get_default(parameter) for name, parameter in parameters.items()}
        suffix = rf"(?::(?P<format>{FORMAT_SPEC}))?" if allow_format else "(?P<format>)"
        self.pattern = re.compile(rf"\{{(?P<name>{'|'.join(map(re.escape, parameters))}){suffix}\}}")

    def find_names(self, text: str) -> set[str]:
        return {match["name"] for match in self.pattern.finditer(text)}

    def substitute_values(self, text: str, point: Mapping[str, object]) -> str:
        values = self._defaults | dict(point)
        return self.pattern.sub(lambda match: format_value(values[match["name"]], match["format"]), text)

    def substitute_command(self, command: Sequence[str], point: Mapping[str, object]) -> list[str]:
        """Omit an inactive parameter's `--option={name}` and `--name {name}`, but no positional argument."""
        omitted_indices = set()
        for index, argument in enumerate(command):
            option, separator, value = argument.rpartition("=")
            if not (match := self.pattern.fullmatch(value)) or match["name"] in point:
                continue
            if separator and OPTION.fullmatch(option):
                omitted_indices.add(index)
            elif not separator and index and _is_option_of(command[index - 1], match["name"]):
                omitted_indices.update((index - 1, index))
        return [
            self.substitute_values(text, point) for i, text in enumerate(command) if i not in omitted_indices
        ]


def _is_option_of(argument: str, name: str) -> bool:
    return argument.startswith("-") and argument.lstrip("-").replace("-", "_") == name.replace("-", "_")


def _get_default(parameter: Parameter) -> object:
    if isinstance(parameter, Choice):
        return parameter.options[0]
    return math.ceil(parameter.low) if isinstance(parameter, Integer) else parameter.low


def format_value(value: object, format_spec: str | None = None) -> str:
    """By default, avoid an exponent where that is short enough: many parsers take -1e-05 for an option."""
    if format_spec:
        return format(value, format_spec)
    if isinstance(value, float) and 1e-20 < abs(value) < 1e20:
        return np.format_float_positional(value, trim="0")
    return str(value)
