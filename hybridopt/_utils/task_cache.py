"""Parallel execution of tasks whose results are cached on disk, so that an interrupted batch resumes."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

FORMAT_VERSION = 1


def run_cached_tasks[Result](
    tasks: Mapping[str, Callable[[], Result]],
    output_directory: Path,
    settings: Mapping[str, object],
    jobs: int = 1,
) -> list[Result]:
    """Run each task that has no cached result, and return the results of all tasks in order.

    Parameters
    ----------
    tasks : mapping of str to callable
        Functions without arguments, by name. Each returns a JSON-serializable value, which is cached in
        ``output_directory/runs/NAME.json``.
    output_directory : Path
        The cache directory. It is created if necessary.
    settings : mapping
        JSON-serializable values that the results depend on. A directory is valid for one set of settings.
    jobs : int, default 1
        The number of processes, or -1 for one per core.

    Raises
    ------
    ValueError
        If `output_directory` was written with other settings, or a cached file is not valid JSON.
    """
    if jobs < 1 and jobs != -1:
        raise ValueError(f"jobs is {jobs}, but must be at least 1, or -1 for every core")
    _check_settings(output_directory / "settings.json", {"format": FORMAT_VERSION, **settings})
    paths = {name: output_directory / "runs" / f"{name}.json" for name in tasks}
    pending = [delayed(_run_task)(tasks[name], path) for name, path in paths.items() if not path.exists()]
    finished = Parallel(jobs, return_as="generator_unordered", batch_size=1)(pending)
    for _ in tqdm(finished, total=len(tasks), initial=len(tasks) - len(pending), unit="run", disable=None):
        pass
    return [_read_json(path) for path in paths.values()]


@contextmanager
def open_cache_directory(directory: str | PathLike[str] | None, argument_name: str) -> Iterator[Path]:
    """Yield `directory`, or a temporary one that is removed unless the block fails after caching a result.

    An exception gets a note on how to resume by passing the directory as `argument_name`.
    """
    path = Path(tempfile.mkdtemp(prefix="hybridopt-") if directory is None else directory)
    is_needed = False
    try:
        yield path
    except BaseException as error:
        if is_needed := any(path.glob("*/runs/*.json")):
            error.add_note(
                f"hybridopt: finished results are kept. To resume, pass {argument_name}={str(path)!r}"
            )
        raise
    finally:
        if directory is None and not is_needed:
            shutil.rmtree(path)


def _check_settings(path: Path, settings: dict[str, object]) -> None:
    """Store `settings` at `path`, or verify that they equal the stored ones."""
    if not path.exists():
        _write_json(path, settings)
    elif (stored_settings := _read_json(path)) != settings:
        raise ValueError(
            f"{path.parent} holds results for the settings {stored_settings}, not {settings}. "
            "Repeat those settings, or choose another directory."
        )


def _run_task(task: Callable[[], object], path: Path) -> None:
    with threadpool_limits(1):  # makes results and CPU times independent of the number of jobs
        _write_json(path, task())


def _write_json(path: Path, content: object) -> None:
    """Write atomically, so that an interrupted task leaves no result file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.part")
    temporary_path.write_text(json.dumps(content))
    temporary_path.replace(path)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}). Delete it and run again.") from error
