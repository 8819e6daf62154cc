"""Parsing of the --param options of `hybridopt run`."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from hybridopt.core.parameters import Choice, Integer, Parameter, Real
from hybridopt.core.search_space import SearchSpace

SYNTAX_HINT = "write NAME=LOW:HIGH, with :log or :int or both after it, or NAME=A,B,C for a choice"
NAME = r"[^\W\d][\w.-]*"
NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eEdD][-+]?\d+)?"  # Fortran writes its exponent with a D
CONDITION_HINT = "write 'SPEC if NAME=A,B', or for an integer NAME=LOW:HIGH, and join conditions with 'and'"
CONDITION_START = re.compile(rf"\s+if\s+(?={NAME}(?:\s*[=<>!]|\s+in\b))", re.IGNORECASE)
CONJUNCTION = re.compile(rf"\s+(?:and|if)\s+(?={NAME}\s*[=<>!])", re.IGNORECASE)
RANGE_FLAGS = {"log", "int"}


def parse_specs(specs: Iterable[str]) -> dict[str, Parameter]:
    """Return the parameters by name. Raise a ValueError that quotes the first invalid spec."""
    parameters: dict[str, Parameter] = {}
    conditions: dict[str, tuple[str, str]] = {}  # the spec and its condition
    for spec in specs:
        with _quote_spec(spec):
            definition, *condition = CONDITION_START.split(spec, maxsplit=1)
            name, parameter = _parse_spec(definition)
            if name in parameters:
                raise ValueError(f"{name} is given twice")
            SearchSpace({name: parameter})
        parameters[name] = parameter
        if condition:
            conditions[name] = spec, condition[0]
    for name, (spec, text) in conditions.items():
        with _quote_spec(spec):
            parameters[name] = replace(parameters[name], active_if=_parse_condition(text, parameters))
    SearchSpace(parameters)
    return parameters


def parse_number(text: str) -> float:
    """Convert text that matches NUMBER, or is inf or nan."""
    return float(text.lower().replace("d", "e"))


def normalize_text(text: str) -> str:
    """Replace typographic digits, spaces and minus signs."""
    return unicodedata.normalize("NFKC", text).replace("−", "-")


@contextlib.contextmanager
def _quote_spec(spec: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"--param {spec!r}: {error}") from None


def _parse_condition(text: str, parameters: Mapping[str, Parameter]) -> dict[str, Sequence[object]]:
    condition: dict[str, Sequence[object]] = {}
    for clause in CONJUNCTION.split(text):
        match = re.fullmatch(rf"({NAME})\s*==?(.+)", clause.strip())
        if not match or match[1] in condition:
            raise ValueError(f"{clause!r} is not a condition on a further parameter; {CONDITION_HINT}")
        name, values = match[1], [value.strip() for value in match[2].split(",")]
        if isinstance(parent := parameters.get(name), Choice):
            condition[name] = values
        elif not isinstance(parent, Integer):
            raise ValueError(f"{name} must be the name of a choice or an integer parameter")
        elif ends := re.fullmatch(r"\s*([-+]?\d+)\s*:\s*([-+]?\d+)", match[2]):
            condition[name] = range(int(ends[1]), int(ends[2]) + 1)
        elif all(re.fullmatch(r"[-+]?\d+", value) for value in values):
            condition[name] = list(map(int, values))
        else:
            raise ValueError(f"{match[2]!r} is neither a list of integers nor LOW:HIGH; {CONDITION_HINT}")
    return condition


def _parse_spec(spec: str) -> tuple[str, Parameter]:
    name, separator, text = (part.strip() for part in spec.partition("="))
    if not separator or not re.fullmatch(NAME, name):
        raise ValueError(f"it does not begin with a name and =; {SYNTAX_HINT}")
    normalized = normalize_text(text)
    fields = [field.strip() for field in normalized.split(":")]
    # A choice may contain colons, as in 4:3,16:9, but that could also be a range with decimal commas.
    if len(fields) > 1 and ("," not in text or all(re.fullmatch(r"[-+\d.,eE\s]*", f) for f in fields[:2])):
        return name, _parse_range(fields)
    options = [option.strip() for option in text.split(",")]
    is_malformed_range = re.fullmatch(
        rf"[\[({{].*[\])}}]|{NUMBER}\s*,\s*{NUMBER}(\s*[,:]\s*(log|int))+", normalized
    )
    if len(options) < 2 or is_malformed_range:
        raise ValueError(f"it is neither a range nor a choice; {SYNTAX_HINT}")
    if "" in options or len(set(options)) < len(options):
        raise ValueError("an option is empty or duplicated")
    return name, Choice(options)


def _parse_range(fields: list[str]) -> Parameter:
    for field in fields[:2]:
        if "," in field:
            raise ValueError(f"{field!r} has a comma; write numbers with a decimal point and no grouping")
        if not re.fullmatch(NUMBER, field) or not math.isfinite(parse_number(field)):
            raise ValueError(f"{field!r} is not a finite number; {SYNTAX_HINT}")
    flags = {flag.lower() for flag in fields[2:]}
    if unknown_flags := flags - RANGE_FLAGS:
        raise ValueError(f"{min(unknown_flags)!r} is neither log nor int; {SYNTAX_HINT}")
    low, high = map(parse_number, fields[:2])
    return (Integer if "int" in flags else Real)(low, high, "log" in flags)
