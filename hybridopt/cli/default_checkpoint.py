"""The default checkpoint of `hybridopt run`, which is resumed only while the command's files are unchanged.

A manifest beside the checkpoint holds a digest of each file. A command also names files that its program
writes, such as a log. Those are recognized by their changes during evaluations.
"""

import contextlib
import hashlib
import itertools
import json
import os
import stat
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from hybridopt.cli.command_files import is_program

MANIFEST_FORMAT, MANIFEST_VERSION = "hybridopt file manifest", 1
MAX_HASHED_BYTES = 2**26  # a larger file is identified by its size and modification time
MODIFIED_DURING_RUN = "modified during the run"  # replaces the digest, so that no file matches it


@dataclass
class FileRecord:
    """A file's entry in the manifest.

    Attributes
    ----------
    role : str
        "input": it existed before the first evaluation. "created": the program wrote it once.
        "rewritten": it existed, and the program rewrites it. "output": the program created and rewrites it.
    digest : str or None
        What the file must match for the checkpoint to be resumed. None matches anything.
    """

    role: Literal["input", "created", "rewritten", "output"]
    digest: str | None


class FileStatus(NamedTuple):
    size: int
    modification_time_ns: int
    inode: int


class DefaultCheckpoint:
    """Selects the checkpoint for a command and its files' contents, and maintains its manifest. Thread-safe.

    Parameters
    ----------
    problem : tuple
        The parameters, the command and the options that define the values. Its hash is part of the file name.
    file_paths : sequence of str
        The paths that the command may refer to.
    input_paths : sequence of str
        Those of them that the program cannot write, since it gets a copy.

    Attributes
    ----------
    path : Path
        The first checkpoint of this problem whose manifest matches the files, or else an unused path.
    outdated : tuple of Path and list of str, or None
        The last checkpoint that was passed over, and the files that differ from its manifest.
    """

    def __init__(
        self, problem: tuple[object, ...], file_paths: Sequence[str], input_paths: Sequence[str] = ()
    ) -> None:
        self._statuses = {path: _get_file_status(path) for path in file_paths}
        digests = {path: digest for path in file_paths if (digest := _compute_digest(path))}
        self._records = {path: FileRecord("input", digest) for path, digest in digests.items()}
        self._used_paths = set(input_paths)  # and those named by an evaluation that has ended
        self._changed_on_first_use: set[str] = set()
        self._saved_text: str | None = None
        self._lock = threading.Lock()
        self.outdated: tuple[Path, list[str]] | None = None

        problem_hash = hashlib.sha256(repr(problem).encode()).hexdigest()[:8]
        for number in itertools.count(1):
            self.path = Path(f"hybridopt-{problem_hash}{f'-{number}' if number > 1 else ''}.jsonl")
            if not self.path.exists():
                break
            records = _read_manifest(self.manifest_path)
            if records is None:  # release 0.1.0 wrote no manifest
                changed_paths = find_newer_files(file_paths, self.path)
            else:
                changed_paths = _find_changed_files(records, digests)
            if not changed_paths:
                self._records = records or self._records
                break
            self.outdated = self.path, changed_paths

    @property
    def manifest_path(self) -> Path:
        return self.path.with_suffix(".files.json")

    def record_evaluation(self, command: Sequence[str]) -> None:
        """Update the manifest after an evaluation of `command`, before its result enters the checkpoint."""
        command_text = "\0".join(command)
        with self._lock:
            self._detect_changes()
            self._used_paths.update(path for path in self._records if os.path.basename(path) in command_text)
            for record in self._records.values():
                if record.role == "rewritten":  # a killed run cannot record the final contents
                    record.digest = None
            self._save_manifest()

    def close(self) -> None:
        """Record the final state of the files, and warn if an input was modified during the run."""
        if self._saved_text is None:  # nothing was evaluated, and another run may hold the checkpoint
            return
        self._detect_changes()
        for path, record in self._records.items():
            if record.role == "rewritten":
                record.digest = _compute_digest(path)
            elif record.digest == MODIFIED_DURING_RUN:
                print(
                    f"hybridopt run: warning: {path} was modified during the run, so the costs may not be "
                    "comparable. The same command will start a new run.",
                    file=sys.stderr,
                )
        self._save_manifest()

    def _detect_changes(self) -> None:
        for path, previous_status in self._statuses.items():
            if (status := _get_file_status(path)) != previous_status:
                self._statuses[path] = status
                self._record_change(path)

    def _record_change(self, path: str) -> None:
        record = self._records.get(path)
        if record is None:
            self._records[path] = FileRecord("created", _compute_digest(path))
        elif record.role == "created":
            self._records[path] = FileRecord("output", None)
        elif record.role == "input" and path in self._changed_on_first_use:
            self._records[path] = FileRecord("rewritten", None)
        elif record.role == "input":
            if _compute_digest(path) != record.digest:
                record.digest = MODIFIED_DURING_RUN
            if path not in self._used_paths and not is_program(path):
                self._changed_on_first_use.add(path)

    def _save_manifest(self) -> None:
        files = {path: asdict(record) for path, record in self._records.items()}
        text = json.dumps({"format": MANIFEST_FORMAT, "version": MANIFEST_VERSION, "files": files})
        if text != self._saved_text:
            temporary_path = self.manifest_path.with_suffix(".part")
            temporary_path.write_text(text + "\n")
            temporary_path.replace(self.manifest_path)
            self._saved_text = text


def find_newer_files(file_paths: Sequence[str], checkpoint_path: Path) -> list[str]:
    """Return the files that were modified or replaced after the last write to the checkpoint."""
    checkpoint_time = checkpoint_path.stat().st_mtime
    return [
        path
        for path in file_paths
        if os.path.isfile(path) and max(os.path.getmtime(path), os.path.getctime(path)) > checkpoint_time
    ]


def _find_changed_files(records: Mapping[str, FileRecord], digests: Mapping[str, str]) -> list[str]:
    """Return the files that are new or modified, and the inputs that were deleted."""
    return [path for path in digests if path not in records] + [
        path
        for path, record in records.items()
        if record.digest not in (None, digests.get(path)) and (path in digests or record.role == "input")
    ]


def _read_manifest(path: Path) -> dict[str, FileRecord] | None:
    try:
        return {name: FileRecord(**fields) for name, fields in json.loads(path.read_bytes())["files"].items()}
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"the manifest {path} is damaged ({error!r}). Delete it and run again.") from None


def _get_file_status(path: str) -> FileStatus | None:
    """Return None unless the path is a regular file."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    return (
        FileStatus(status.st_size, status.st_mtime_ns, status.st_ino)
        if stat.S_ISREG(status.st_mode)
        else None
    )


def _compute_digest(path: str) -> str | None:
    """Return None unless the path is a regular file."""
    if (status := _get_file_status(path)) is None:
        return None
    if status.size <= MAX_HASHED_BYTES:
        with contextlib.suppress(OSError), open(path, "rb") as file:  # a program may be executable only
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    return f"size:{status.size},mtime:{status.modification_time_ns}"
