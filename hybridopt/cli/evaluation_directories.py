"""The working directories of `hybridopt run`, one per evaluation.

Concurrent evaluations share no relative path to a data file, and the output file never exists before the
program starts, so an evaluation cannot read the result of another.
"""

import contextlib
import itertools
import os
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from hybridopt.cli.command_files import find_argument_paths, find_command_paths, is_program
from hybridopt.cli.templates import TEMPLATE_SUFFIXES, Template
from hybridopt.core.parameters import Parameter

DEFAULT_ROOT = Path("hybridopt-runs")
BEST_PREFIX = "best-"  # of the directory with the best point's input files


class EvaluationDirectories:
    """Creates and removes the directories. Thread-safe.

    Parameters
    ----------
    root : Path
        Their parent, which is created with the first.
    templates : sequence of Template
    copied_paths : sequence of Path
        Files and directories to copy into each.
    output_path : Path or None
        The file that the program writes, relative to its directory.
    command, parameters
        The programs that the command names run from their own location, and its data files are copied.
    keep_all : bool
        Whether to keep the directories of successful evaluations too.

    Attributes
    ----------
    templates : dict
        The templates, by the relative path of the filled file.
    input_paths : list of str
        Every template and copied file.
    """

    def __init__(
        self,
        root: Path,
        templates: Sequence[Template],
        copied_paths: Sequence[Path],
        output_path: Path | None,
        command: Sequence[str],
        parameters: Mapping[str, Parameter],
        keep_all: bool,
    ) -> None:
        self._keep_all = keep_all
        self.root, self.output_path = root, output_path and Path(os.path.normpath(output_path))
        self.templates = {_get_filled_path(template.source): template for template in templates}
        self._copies = {_get_relative_path(path): path for path in copied_paths}
        self._links: list[Path] = []
        self._replacements: dict[str, str] = {}  # of the normalized paths in the command
        self._validate_paths(len(templates), copied_paths)
        self._command_paths = [
            path for path in find_command_paths(command, parameters) if self._adopt_template_path(path)
        ]
        self._adopt_command_paths(find_argument_paths(command, parameters))
        self.input_paths = [os.path.normpath(t.source) for t in templates] + list(self._list_copied_files())
        numbers = [
            int(name) for path in root.glob("*") if (name := path.name.removeprefix(BEST_PREFIX)).isdecimal()
        ]
        self._numbers = itertools.count(max(numbers, default=0) + 1)

    @property
    def file_paths(self) -> list[str]:
        """The paths that may determine the result of an evaluation."""
        return sorted({*self._command_paths, *self.input_paths})

    def list_settings(self) -> list[str]:
        """Return the options that determine the result of an evaluation."""
        paths = [*self.templates, *self._copies]
        return [f"output {self.output_path}", *sorted(f"input {path}" for path in paths)]

    def create_directory(self, point: Mapping[str, object], prefix: str = "") -> Path:
        """Return a new directory with the input files for this point."""
        while True:
            with contextlib.suppress(FileExistsError):  # another run may use the same root
                (directory := self.root / f"{prefix}{next(self._numbers):06}").mkdir(parents=True)
                break
        for path in filter(None, [*self._copies, *self._links, *self.templates, self.output_path]):
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
        for path, source in self._copies.items():
            if source.is_dir():
                shutil.copytree(source, directory / path, dirs_exist_ok=True, copy_function=_copy_file)
            else:
                _copy_file(source, directory / path)
        for path in self._links:
            (directory / path).symlink_to(path.absolute())
        if self.output_path:
            (directory / self.output_path).unlink(missing_ok=True)  # it may be part of a copied directory
        for path, template in self.templates.items():
            template.write_filled(directory / path, point)
        return directory

    def release_directory(
        self, directory: Path, stdout: IO[bytes], stderr: IO[bytes], is_failure: bool
    ) -> None:
        """Remove a directory, or keep it with the program's output streams."""
        if not (is_failure or self._keep_all):
            shutil.rmtree(directory, ignore_errors=True)
            return
        for name, stream in (("hybridopt.stdout", stdout), ("hybridopt.stderr", stderr)):
            stream.seek(0)
            with contextlib.suppress(FileNotFoundError), (directory / name).open("wb") as file:
                shutil.copyfileobj(stream, file)

    def relocate_command(self, command: Sequence[str]) -> list[str]:
        """Return the command with its paths as seen from an evaluation's directory."""
        program, *arguments = map(self._relocate_argument, command)
        is_on_path = not os.path.dirname(command[0])
        return [command[0] if is_on_path else program, *arguments]

    def _relocate_argument(self, argument: str) -> str:
        option, separator, value = argument.partition("=")
        for prefix, path in (("", argument), (option + separator, value)):
            if path and (replacement := self._replacements.get(os.path.normpath(path))):
                return prefix + replacement
        return argument

    def _validate_paths(self, template_count: int, copied_paths: Sequence[Path]) -> None:
        if len(self.templates) < template_count or len(self._copies) < len(set(copied_paths)):
            raise ValueError("two paths of --template or --copy would have the same name in the directory")
        if (path := self.output_path) and (not _is_inside(path) or not path.name):
            raise ValueError(f"--output must be a file inside the evaluation's directory, but is {path}")
        if self.output_path in self.templates:
            raise ValueError(f"--output {self.output_path} is also the name of a filled template")
        if self.root.exists() and not self.root.is_dir():
            raise ValueError(f"--directory must name a directory, but {self.root} is a file")
        for path in copied_paths:
            if not path.exists():
                raise ValueError(f"--copy {path} does not exist")
            for name, other in (("current directory", Path()), ("evaluations' directories", self.root)):
                if other.resolve().is_relative_to(path.resolve()):
                    raise ValueError(f"--copy {path} contains the {name}. Name the files in it instead.")

    def _adopt_template_path(self, path: str) -> bool:
        """Redirect a template's path to the filled file. Return whether the path is of any other input."""
        for filled_path, template in self.templates.items():
            if Path(path) == filled_path:
                return False
            if os.path.isfile(path) and template.source.samefile(path):
                self._replacements[path] = os.path.join(os.curdir, filled_path)
                return False
        if self.output_path and os.path.isabs(path) and Path(path).resolve() == self.output_path.resolve():
            self._replacements[path] = str(self.output_path)
        return not self.output_path or os.path.abspath(path) != os.path.abspath(self.output_path)

    def _adopt_command_paths(self, argument_paths: set[str]) -> None:
        """A file inside a longer argument may be left over from an earlier step, so it is never guessed."""
        existing_paths = [Path(path) for path in self._command_paths if os.path.exists(path)]
        paths = [
            path
            for path in existing_paths
            if not (path.is_absolute() or any(map(path.is_relative_to, self._copies)))
        ]
        for path in paths:
            is_argument = str(path) in argument_paths
            if path.is_file() and is_program(str(path)) and _is_inside(path):
                self._links.append(path)
            if is_argument and (path in self._links or not _is_inside(path)):
                self._replacements[str(path)] = str(path.absolute())
            elif is_argument and path.is_file():
                self._copies[path] = path
        provided_paths = [*filter(None, [*self._copies, *self._links, *self.templates, self.output_path])]
        for path in paths:
            is_provided = any(other.is_relative_to(path) for other in provided_paths)
            if not (is_provided or str(path) in self._replacements or not path.name):
                remedy = f"add --copy {path} or " if _is_inside(path) else ""
                raise ValueError(
                    f"the command names {path}, which is not in the evaluation's own directory. If the "
                    f"program reads it, {remedy}write its absolute path. If the program writes it, delete it."
                )

    def _list_copied_files(self) -> Iterator[str]:
        for path, source in self._copies.items():
            files = source.rglob("*", recurse_symlinks=True) if source.is_dir() else [source]
            for file in files:
                target = path / file.relative_to(source)
                if file.is_file() and target != self.output_path and target not in self.templates:
                    yield os.path.normpath(file)


def _is_inside(path: Path) -> bool:
    return not path.anchor and os.pardir not in path.parts


def _get_relative_path(source: Path) -> Path:
    """A path below the current directory keeps its position. Any other keeps its name only."""
    path = Path(os.path.abspath(source))
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else Path(path.name)


def _get_filled_path(source: Path) -> Path:
    path = _get_relative_path(source)
    return path.with_suffix("") if path.suffix.lower() in TEMPLATE_SUFFIXES else path


def _copy_file(source: str | Path, target: str | Path) -> None:
    """The copy is writable, so that a template can replace it and Windows can remove it."""
    shutil.copy2(source, target)
    os.chmod(target, os.stat(target).st_mode | stat.S_IWUSR)
