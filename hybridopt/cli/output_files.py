"""The checks that keep a subcommand's output from replacing another file."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from hybridopt._utils.optional_imports import import_optional

MAX_INSPECTED_BYTES = 2**24  # of an existing file
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def parse_output_path(text: str) -> Path:
    """Expand ~, which a shell leaves in --option=~/file."""
    return Path(os.path.expanduser(text))


def check_output_file(
    path: Path, option: str, is_own_output: Callable[[str], bool], protected_paths: Iterable[Path] = ()
) -> None:
    """Raise unless `path` can be written without destroying a file that the option did not write.

    Parameters
    ----------
    path : Path
        The output path. A new file, an empty file, a pipe and a device are always accepted.
    option : str
        The name of the option, for the error message.
    is_own_output : callable
        Given the leading text of an existing file, returns whether this option wrote it.
    protected_paths : iterable of Path
        Files that the command reads or writes otherwise. They are refused whatever they contain.

    Raises
    ------
    ValueError
        If the path is refused.
    OSError
        If the file cannot be opened for writing.
    """
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{option} must name a file in a directory that exists, but is {path}")
    exists = path.exists()
    if exists and not path.is_file():
        return
    for other in protected_paths:
        if path.resolve() == other.resolve() or (exists and other.exists() and path.samefile(other)):
            raise ValueError(f"{option} would overwrite {other}, which the command also uses")
    if exists:
        with path.open("rb") as file:
            text = file.read(MAX_INSPECTED_BYTES).decode(errors="replace")
        if text and not is_own_output(text):
            raise ValueError(
                f"{option} would overwrite {path}, which is not its own earlier output. "
                "Choose another path, or delete the file."
            )
    path.open("a").close()
    if not exists:
        path.resolve().unlink()


def check_plot_file(
    path: Path, is_own_output: Callable[[str], bool], protected_paths: Iterable[Path]
) -> None:
    """As `check_output_file` for --plot, which also requires an image format and matplotlib."""
    check_output_file(path, "--plot", is_own_output, protected_paths)
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"--plot must end in one of {', '.join(PLOT_SUFFIXES)}, but is {path}")
    import_optional("matplotlib", "plot")


def select_writable_path(path: Path, check_path: Callable[[Path], None]) -> Path:
    """Return `path`, or an unused one beside it if `check_path` refuses a file that has appeared there."""
    try:
        check_path(path)
    except ValueError:
        candidates = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
        alternative = next(candidate for candidate in candidates if not candidate.exists())
        print(f"{path} changed during the run, so the output goes to {alternative}.", file=sys.stderr)
        return alternative
    return path
