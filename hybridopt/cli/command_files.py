"""Discovery of the files that a command names."""

import itertools
import math
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hybridopt.core.parameters import Choice, Integer, Parameter

# The delimiters of a path inside an argument, as in --config=a.ini, @flags, a,b or sh -c './sim <input'.
PATH_DELIMITERS = re.compile(r"""[\s=,;:|&<>()@'"`]+""")
QUOTED_TEXT = re.compile(r"""(?<=')[^']+(?=')|(?<=")[^"]+(?=")""")
MODULE_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
MODULE_SUFFIXES = (".py", ".class", ".m")  # python -m NAME, java NAME and matlab -batch NAME omit them
SCRIPT_SUFFIXES = (".py", ".sh", ".r", ".jl", ".m", ".js", ".ts", ".pl", ".rb", ".lua", ".ps1", ".bat")
PER_PROCESS_PREFIXES = ("/dev/std", "/dev/fd/", "/proc/")  # these refer to another file in each process
MAX_EXPANSION_COUNT = 10_000  # paths into which the placeholders of one token are expanded


def find_command_paths(command: Sequence[str], parameters: Mapping[str, Parameter]) -> list[str]:
    """Return every path that the command may refer to, whether or not a file exists there.

    These are the arguments and their parts, for each value of a choice or an integer parameter in them,
    the programs of those names on PATH, and the source files of the modules of those names.
    """
    arguments = [*command, *_list_options(parameters)]
    templates = {token for argument in arguments for token in _split_argument(argument)}
    tokens = {token for template in templates for token in expand_placeholders(template, parameters)}
    directories = [token for token in tokens if os.path.isdir(token)]  # as in cd build && ./simulate
    paths = set(tokens)
    for token in tokens:
        paths.update(os.path.join(directory, token) for directory in directories if token in templates)
        paths.update(_find_module_paths(token))
        if executable := shutil.which(token):
            paths.add(executable)
    return sorted({os.path.normpath(path) for path in paths if not path.startswith(PER_PROCESS_PREFIXES)})


def find_argument_paths(command: Sequence[str], parameters: Mapping[str, Parameter]) -> set[str]:
    """Return the paths that are a whole argument, the value of an `--option=`, or an option of a choice."""
    templates = {*command, *(argument.partition("=")[2] for argument in command), *_list_options(parameters)}
    return {
        os.path.normpath(token)
        for template in filter(None, templates)
        for token in expand_placeholders(template, parameters)
    }


def is_program(path: str) -> bool:
    return path.lower().endswith(SCRIPT_SUFFIXES) or shutil.which(os.path.abspath(path)) is not None


def _list_options(parameters: Mapping[str, Parameter]) -> list[str]:
    return [str(option) for p in parameters.values() if isinstance(p, Choice) for option in p.options]


def _split_argument(argument: str) -> set[str]:
    tokens = {argument, argument.partition("=")[2]}
    tokens.update(PATH_DELIMITERS.split(argument), QUOTED_TEXT.findall(argument))
    tokens |= {token[2:] for token in tokens if re.match(r"-\w", token)}  # as in -fmodel.ini
    return {os.path.expanduser(os.path.expandvars(token)) for token in tokens if token and token[0] != "-"}


def expand_placeholders(template: str, parameters: Mapping[str, Parameter]) -> Iterator[str]:
    """Yield the template for each combination of values. Yield nothing if there are too many."""
    values: dict[str, Sequence[object]] = {}
    for name, parameter in parameters.items():
        if (placeholder := f"{{{name}}}") not in template:
            continue
        if isinstance(parameter, Choice):
            values[placeholder] = parameter.options
        elif isinstance(parameter, Integer) and re.search(r"[./\\]", template):
            values[placeholder] = range(int(parameter.low), int(parameter.high) + 1)[
                : MAX_EXPANSION_COUNT + 1
            ]
        else:
            return
    if math.prod(map(len, values.values())) <= MAX_EXPANSION_COUNT:
        for combination in itertools.product(*values.values()):
            token = template
            for placeholder, value in zip(values, combination, strict=True):
                token = token.replace(placeholder, str(value))
            yield token


def _find_module_paths(token: str) -> list[str]:
    module_path = token.replace(".", os.sep) if MODULE_NAME.fullmatch(token) else token
    if os.path.isfile(os.path.join(module_path, "__main__.py")):
        return list(map(str, Path(module_path).rglob("*.py")))
    return [module_path + suffix for suffix in MODULE_SUFFIXES if os.path.isfile(module_path + suffix)]
