"""The checkpoint file: a JSON line that describes the problem, then one line per evaluation."""

import codecs
import contextlib
import hashlib
import json
import math
import os
import stat
import sys
import time
import weakref
from io import BufferedReader, FileIO
from typing import Any, NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.checkpoint.fingerprint import HEADER_FIELDS, CodeHashes, find_difference
from hybridopt.checkpoint.records import (
    AskRecord,
    LogRecord,
    Sign,
    format_ask,
    format_record,
    parse_ask,
    parse_record,
)
from hybridopt.core.evaluation import Evaluation
from hybridopt.core.objective_set import compute_signs, find_objective_count_error
from hybridopt.core.residual_cache import find_count_error
from hybridopt.core.search_space import SearchSpace

FORMAT_NAME, FORMAT_VERSION = "hybridopt checkpoint", 1
MAX_LINE_SIZE = 2**26  # bytes
HASH_BLOCK_SIZE = 2**20  # bytes
SYNC_INTERVAL = 1.0  # seconds of evaluations that a power failure can lose; a killed process loses none
FOREIGN_FILE_REASON = (
    "does not begin as a hybridopt checkpoint does, with a line of JSON in UTF-8 that names the format"
)
INVALID_JSON_REASON = "is damaged: line {} is not JSON. Repair or delete that line to resume"

_open_files: weakref.WeakSet[FileIO] = weakref.WeakSet()


class LogPosition(NamedTuple):
    """The end of a line, and what a reader needs of the lines before it."""

    size: int  # bytes
    digest: str
    budget: int
    code_hashes: CodeHashes
    residual_count: int
    objective_count: int


class CheckpointFile:
    """Opens, locks and reads the file. It changes an existing one only when there is an evaluation to add."""

    def __init__(
        self, path: object, problem: dict[str, Any], space: SearchSpace, seed: int, budget: int
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, got {path!r}")
        self.path = os.path.expanduser(path)
        self.header: dict[str, Any] = {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "seed": seed,
        } | problem
        self.code_hashes: CodeHashes = problem["code_hashes"]  # the latest in the file
        self.records: list[LogRecord] = []
        self.final_asks: tuple[AskRecord, ...] = ()  # those after the last record
        self.replay_start = 0  # the first record since the last restart
        signs = compute_signs(problem["maximize"])
        self.appended_count = 0  # records
        self._problem, self._space, self._budget = problem, space, budget
        self._stored_budget: int | None = None  # of the last record that was read or skipped
        self._prefix_hash, self._hashed_size = hashlib.sha256(), 0
        self._sign: Sign = signs if "multiobjective" in problem else float(signs)
        self._residual_count = self._objective_count = 0
        self._valid_size = 0  # up to the end of the last complete line
        self._must_truncate = True  # whether bytes may lie beyond that
        self._next_prefix = ""  # precedes the next line
        self._next_fields: dict[str, object] = {}  # join the next record
        self._last_sync_time = -math.inf
        if os.path.exists(self.path) and not stat.S_ISREG(os.stat(self.path).st_mode):
            raise self.create_refusal("is not a regular file")
        self._file = FileIO(self.path, "a+")
        try:
            self._lock_file()
        except BaseException:
            self._file.close()
            raise

    @property
    def seed(self) -> int:
        return self.header["seed"]

    def read_records(self, start: LogPosition | None = None) -> None:
        """Read the header, and the records after `start`. An empty file gets its header."""
        self.records, self.final_asks, self.replay_start, self._stored_budget = [], (), 0, None
        self._valid_size = self._residual_count = self._objective_count = 0
        self._read_lines(start)
        if not self._valid_size:
            self._write_line(json.dumps(self.header))
        self._next_fields = {} if self._stored_budget == self._budget else {"budget": self._budget}
        if self._hashed_size > self._valid_size:  # those bytes are overwritten
            self._prefix_hash, self._hashed_size = hashlib.sha256(), 0

    def get_position(self) -> LogPosition:
        """Return the position after the record that was appended last."""
        size, counts = self._valid_size, (self._residual_count, self._objective_count)
        return LogPosition(size, self.hash_prefix(size), self._budget, self.code_hashes, *counts)

    def hash_prefix(self, size: int) -> str:
        """Return the digest of the first `size` bytes. `size` must not decrease between calls."""
        self._file.seek(self._hashed_size)
        while block := self._file.read(min(size - self._hashed_size, HASH_BLOCK_SIZE)):
            self._prefix_hash.update(block)
            self._hashed_size += len(block)
        return self._prefix_hash.hexdigest()

    def get_file_status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def append_ask(self, ask: AskRecord) -> None:
        self._write_line(format_ask(ask))

    def append_record(
        self,
        x: FloatArray,
        evaluation: Evaluation,
        phase: str,
        is_grouped: bool = False,
        asked_x: FloatArray | None = None,
    ) -> None:
        if evaluation.residuals is not None:
            if find_count_error(evaluation.residuals, self._residual_count):
                return  # the engine refuses it
            self._residual_count = evaluation.residuals.size
        if evaluation.objectives is not None:
            if find_objective_count_error(evaluation, self._objective_count):
                return
            self._objective_count = evaluation.objectives.size
        record = LogRecord(x, evaluation, phase, is_grouped, asked_x=asked_x)
        self._write_line(format_record(record, self._sign, self._next_fields))
        self._next_fields = {}
        self.appended_count += 1

    def load_evaluation(self, record: LogRecord) -> Evaluation:
        """Return a record's evaluation with its residuals."""
        if record.file_offset is None:
            return record.evaluation
        self._file.seek(record.file_offset)
        reader = BufferedReader(self._file)
        entry = json.loads(reader.readline())
        reader.detach()
        return parse_record(entry, self._sign, record.x.size, None).evaluation

    def update_code_hashes(self, code_hashes: CodeHashes) -> None:
        """Store the hashes of code that gives the stored values. Files that a run created are ignored."""
        known_paths = self.code_hashes["files"] if "files" in self.code_hashes else code_hashes["files"]
        files = {path: digest for path, digest in code_hashes["files"].items() if path in known_paths}
        if (updated := self.code_hashes | code_hashes | {"files": files}) != self.code_hashes:
            self._next_fields["code_hashes"] = self.code_hashes = updated

    def mark_restart(self) -> None:
        """The records to come will not follow from a replay of those so far."""
        self.replay_start = len(self.records)
        self._next_prefix += '{"restart": true}\n'

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                if self._last_sync_time > -math.inf:
                    self._sync_file()

    def create_refusal(self, reason: str) -> ValueError:
        return ValueError(f"the checkpoint {self.path!r} {reason}. It was left as it is.")

    def _lock_file(self) -> None:
        """The system releases the lock when the process ends, however it ends."""
        try:
            if sys.platform == "win32":
                import msvcrt

                self._file.seek(0)
                msvcrt.locking(self._file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError, PermissionError:
            raise self.create_refusal("is in use by another run") from None
        _open_files.add(self._file)

    def _sync_file(self) -> None:
        os.fsync(self._file.fileno())
        if sys.platform == "darwin":  # its fsync leaves the data in the drive's cache
            import fcntl

            with contextlib.suppress(OSError):  # network file systems do not support it
                fcntl.fcntl(self._file.fileno(), fcntl.F_FULLFSYNC)
        self._last_sync_time = time.monotonic()

    def _write_line(self, line: str) -> None:
        data = f"{self._next_prefix}{line}\n".encode()
        if self._must_truncate:
            self._file.truncate(self._valid_size)
        self._must_truncate, written_size = True, 0
        while written_size < len(data):  # a full disk takes a part, and raises at the next attempt
            written_size += self._file.write(data[written_size:])
        self._must_truncate, self._next_prefix = False, ""
        self._valid_size += written_size
        if time.monotonic() > self._last_sync_time + SYNC_INTERVAL:
            self._sync_file()

    def _read_lines(self, start: LogPosition | None) -> None:
        with open(self._file.fileno(), "rb", closefd=False) as reader:
            reader.seek(0)
            self._parse_lines(reader, start)

    def _parse_lines(self, reader: BufferedReader, start: LogPosition | None) -> None:
        """With a `start`, the line numbers in errors omit the skipped lines."""
        position, truncated_line_number, line_numbers = 0, 0, []
        for line_number, line in enumerate(iter(lambda: reader.readline(MAX_LINE_SIZE), b""), 1):
            position += len(line)
            if line.isspace():
                continue
            if truncated_line_number:  # only the last line can be truncated
                raise self.create_refusal(INVALID_JSON_REASON.format(truncated_line_number))
            try:
                entry = json.loads(line.removeprefix(codecs.BOM_UTF8).decode())
            except ValueError, RecursionError:
                self._check_truncated_line(line, line_number)
                truncated_line_number = line_number
                continue
            if not self._valid_size:
                self._read_header(entry, self._problem)
                if start:
                    position = reader.seek(start.size)
                    self._stored_budget, self.code_hashes = start.budget, start.code_hashes
                    self._residual_count, self._objective_count = start.residual_count, start.objective_count
            elif entry == {"restart": True}:
                self.replay_start, self.final_asks = len(self.records), ()
            elif ask := parse_ask(entry):
                self.final_asks += (ask,)
            else:
                line_numbers.append(line_number)
                self._read_record(entry, line_number, position - len(line), self._space.variable_count)
            self._valid_size, self._next_prefix = position, "" if line.endswith(b"\n") else "\n"
        if position and not (self._valid_size or truncated_line_number):
            raise self.create_refusal(FOREIGN_FILE_REASON)
        self._check_records(line_numbers, self._space)

    def _check_truncated_line(self, line: bytes, line_number: int) -> None:
        """Refuse an invalid line unless it is the start of one that a run was writing when it ended."""
        if self._valid_size:
            if line.rstrip().endswith(b"}") and b'"phase"' in line:  # the last field of a record
                raise self.create_refusal(INVALID_JSON_REASON.format(line_number))
            return
        header_start = json.dumps({"format": FORMAT_NAME}).encode()[:-1]
        is_complete = line.endswith(b"\n") or b"\r" in line
        if is_complete or not header_start.startswith(line[: len(header_start)]):
            raise self.create_refusal(FOREIGN_FILE_REASON)

    def _read_header(self, header: Any, problem: dict[str, Any]) -> None:
        if not isinstance(header, dict) or header.get("format") != FORMAT_NAME:
            raise self.create_refusal(FOREIGN_FILE_REASON)
        version, seed = header.get("version"), header.get("seed")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise self.create_refusal(
                f"has the newer format {version}, and this release reads format {FORMAT_VERSION}"
            )
        self.header, self.code_hashes = header, header.get("code_hashes", {})
        if not (
            version == FORMAT_VERSION
            and isinstance(seed, int)
            and seed >= 0
            and all(field in header for field in HEADER_FIELDS)
            and all(isinstance(header[field], list) for field in ("parameters", "constraints"))
            and isinstance(header.get("data_hashes", {}), dict)
            and _is_code_hashes(self.code_hashes)
        ):
            raise self.create_refusal("is damaged: its first line lacks a field, or has a wrong one")
        if reason := find_difference(header, problem):
            raise self.create_refusal(f"is from another problem: {reason}")

    def _read_record(self, entry: Any, line_number: int, offset: int, variable_count: int) -> None:
        try:
            record = parse_record(entry, self._sign, variable_count, self._stored_budget)
            self._stored_budget = record.budget
            if (residuals := record.evaluation.residuals) is not None:
                if find_count_error(residuals, self._residual_count):
                    raise ValueError(f"it has {residuals.size} residuals, not {self._residual_count}")
                evaluation = record.evaluation._replace(residuals=None, residual_jacobian=None)
                record, self._residual_count = (
                    record._replace(evaluation=evaluation, file_offset=offset),
                    residuals.size,
                )
            if (objectives := record.evaluation.objectives) is not None:
                if find_objective_count_error(record.evaluation, self._objective_count):
                    raise ValueError(
                        f"it has {objectives.size} objective values, not {self._objective_count}"
                    )
                self._objective_count = objectives.size
            self.records.append(record._replace(asks=self.final_asks) if self.final_asks else record)
            self.final_asks = ()
            if "code_hashes" in entry:
                self.code_hashes = entry["code_hashes"]
                if not _is_code_hashes(self.code_hashes):
                    raise ValueError("code_hashes must be an object")
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise self.create_refusal(f"is damaged: line {line_number} is no evaluation ({cause})") from None

    def _check_records(self, line_numbers: list[int], space: SearchSpace) -> None:
        points = np.array([record.x for record in self.records]).reshape(-1, space.variable_count)
        is_inside = np.isfinite(points) & (space.low <= points) & (points <= space.high)
        is_inside = (is_inside & (~space.is_integer | (points == np.rint(points)))).all(axis=1)
        if not is_inside.all():
            line_number = line_numbers[is_inside.argmin()]
            raise self.create_refusal(
                f"is damaged: the point on line {line_number} is not in the search space"
            )
        first_size = None
        for line_number, record in zip(line_numbers, self.records, strict=True):
            if (entries := record.evaluation.constraints) is not None:
                first_size = first_size or entries.size
                if not (self.header["constraints"] and 0 < entries.size == first_size):
                    raise self.create_refusal(
                        f"is damaged: line {line_number} has {entries.size} constraint values"
                    )


def _is_code_hashes(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("files", {}), dict)


def _close_inherited_files() -> None:
    """A forked worker that outlives a killed run must not keep its lock."""
    for file in list(_open_files):
        file.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited_files)
