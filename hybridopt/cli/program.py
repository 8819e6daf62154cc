"""An external program as an objective: parameters become arguments and files, and its output gives values."""

import contextlib
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hybridopt.cli.command_files import expand_placeholders
from hybridopt.cli.cost import find_earlier_cost_line, get_last_line, has_final_number, read_cost
from hybridopt.cli.evaluation_directories import EvaluationDirectories
from hybridopt.cli.intermediate_costs import FileFollower, create_step_parser
from hybridopt.cli.named_values import AmbiguousOutputError
from hybridopt.cli.outputs import MissingValueError, OutputReader
from hybridopt.cli.placeholders import Placeholders
from hybridopt.cli.warning_output import print_warning
from hybridopt.core.evaluation import Failure
from hybridopt.core.parameters import Parameter
from hybridopt.execution.supervisor import Process, ProcessSupervisor

OUTPUT_TAIL_BYTES = 4096  # of each output stream, for an unnamed cost and for the details of a failure
MAX_OUTPUT_BYTES = 2**28  # of an output that is searched for names
POLL_INTERVAL = 0.02  # seconds between reads of a running program's output
UNBUFFERED_ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "GFORTRAN_UNBUFFERED_PRECONNECTED": "y"}
LATE_STEP_WARNING = (
    "a run had already ended when it was pruned, so no time was saved. "
    "If the program buffers its output, flush it after each line."
)
MISSING_STEP_WARNING = (
    "--prune found fewer than 2 intermediate costs in a run's output. "
    "Write one line per step, and give the cost's full name with --objective."
)

type Outcome = float | list[float] | tuple[float | list[float], list[float]] | Failure


@dataclass
class Invocation:
    """One execution of the program."""

    command: list[str]
    directory: Path | None
    stdout: IO[bytes]
    stderr: IO[bytes]
    is_timed_out: bool = False
    has_failed: bool = False

    def format_location(self) -> str:
        return format_command(self.command) + (f" in {self.directory}" if self.directory else "")


class ExternalProgram:
    """Runs a command for each point, without a shell, so a value is never split or interpreted. Thread-safe.

    Parameters
    ----------
    command : list of str
        The program and its arguments, in which `{name}` is the placeholder of a parameter.
    parameters : mapping
        Each must have a placeholder in `command` or in a template.
    timeout : float or None
        Seconds after which an evaluation fails and its processes are killed.
    reader : OutputReader
    directories : EvaluationDirectories or None
        With None, the program runs in the current directory.
    yields_steps : bool, default False
        Whether a call returns a generator of the intermediate costs, for pruning.

    Attributes
    ----------
    last_failure : str
        The command, cause and output of the most recent failed evaluation.
    has_manifest : bool
        Whether a manifest already tracks the command's files. The checkpoint then does not, because it would
        spend an evaluation on each resume after the program has rewritten a log.
    on_exit : callable or None
        Called with the command after each evaluation.
    """

    def __init__(
        self,
        command: list[str],
        parameters: Mapping[str, Parameter],
        timeout: float | None,
        reader: OutputReader,
        directories: EvaluationDirectories | None,
        yields_steps: bool = False,
    ) -> None:
        if not command:
            raise ValueError(
                "give the program after --, as in: hybridopt run --param x=0:1 -- ./simulate {x}"
            )
        self._placeholders = Placeholders(parameters)
        templates = directories.templates.values() if directories else ()
        used_names = self._placeholders.find_names("\0".join(command)).union(*(t.names for t in templates))
        for name in parameters:
            if name not in used_names:
                subject = "the command and the templates have" if templates else "the command has"
                raise ValueError(f"{subject} no {{{name}}}, so the program would never get {name}")
        for executable in expand_placeholders(command[0], parameters):
            if not (directories and Path(executable) in directories.templates):
                _check_executable(executable)
        self.command, self.timeout, self.reader, self.directories = command, timeout, reader, directories
        self.__name__ = shlex.join(command)  # identifies the objective in a checkpoint, on every platform
        self.yields_steps, self.last_failure = yields_steps, ""
        self._printed_warnings: set[str] = set()
        self.has_manifest = False
        self.on_exit: Callable[[list[str]], None] | None = None
        self._supervisor = ProcessSupervisor(use_watchdog=True)

    def list_settings(self) -> list[str]:
        """Return the options that determine the values, beside the command."""
        return self.reader.list_settings() + (self.directories.list_settings() if self.directories else [])

    def get_identity(self) -> object:
        """Return the command and the settings. A checkpoint hashes each file that an item of a list names."""
        if self.has_manifest:
            return self.__name__
        paths = self.directories.file_paths if self.directories else []
        return [*self.command, *self.list_settings(), *filter(os.path.isfile, paths)]

    def __call__(self, point: Mapping[str, object]) -> Outcome | Generator[float, None, Outcome]:
        """Return the values, or the details of a failure. Raise ValueError if the output is ambiguous."""
        if self.yields_steps:
            return self._evaluate_stepwise(point)
        with self._prepare_invocation(point) as invocation:
            with self._run_process(invocation) as process:
                process.wait()
            return self._read_outcome(invocation, process.returncode)

    def build_command(self, point: Mapping[str, object]) -> list[str]:
        """Return the command with each placeholder replaced by its value in `point`."""
        command = self._placeholders.substitute_command(self.command, point)
        return self.directories.relocate_command(command) if self.directories else command

    def close(self) -> None:
        """Kill the evaluations that are still running."""
        self._supervisor.close()

    def _evaluate_stepwise(self, point: Mapping[str, object]) -> Generator[float, None, Outcome]:
        """Yield each intermediate cost, and return the outcome. Closing the generator kills the program."""
        parser, step_count = create_step_parser(self.reader), 0
        with self._prepare_invocation(point) as invocation:
            follower = FileFollower(self._get_output_path(invocation) or Path(invocation.stdout.name))
            with self._run_process(invocation, os.environ | UNBUFFERED_ENVIRONMENT) as process:
                for line in _follow_output(process, follower):
                    if (cost := parser.parse_line(line)) is None:
                        continue
                    step_count += 1
                    try:
                        yield cost
                    except GeneratorExit:
                        if process.poll() == 0:
                            self._print_warning(LATE_STEP_WARNING)
                        raise
            outcome = self._read_outcome(invocation, process.returncode)
        if step_count < 2 and not isinstance(outcome, Failure):
            self._print_warning(MISSING_STEP_WARNING)
        return outcome

    def _print_warning(self, message: str) -> None:
        if message not in self._printed_warnings:
            self._printed_warnings.add(message)
            print_warning("run", message)

    @contextlib.contextmanager
    def _prepare_invocation(self, point: Mapping[str, object]) -> Iterator[Invocation]:
        directory = self.directories.create_directory(point) if self.directories else None
        # Files rather than pipes: output of any size takes no memory, and a descendant cannot block the read.
        # A file that is read while the program writes it is opened again, so that their offsets are separate.
        with (
            tempfile.NamedTemporaryFile(delete_on_close=False)
            if self.yields_steps
            else tempfile.TemporaryFile() as stdout,
            tempfile.TemporaryFile() as stderr,
        ):
            invocation = Invocation(self.build_command(point), directory, stdout, stderr)
            try:
                yield invocation
            except AmbiguousOutputError as error:
                invocation.has_failed = True
                raise ValueError(f"in the output of {invocation.format_location()}, {error}") from None
            finally:
                if self.directories and directory:
                    is_failure = invocation.has_failed and not self._supervisor.is_closed
                    self.directories.release_directory(directory, stdout, stderr, is_failure)

    @contextlib.contextmanager
    def _run_process(
        self, invocation: Invocation, environment: Mapping[str, str] | None = None
    ) -> Iterator[Process]:
        """Start the program, and kill what remains of it at the end of the block."""
        process = self._supervisor.start_process(
            invocation.command,
            subprocess.DEVNULL,
            invocation.stdout,
            invocation.stderr,
            environment,
            invocation.directory,
        )
        try:
            with self._supervisor.enforce_timeout(process, self.timeout) as timed_out:
                yield process
            invocation.is_timed_out = timed_out.is_set()
        finally:
            self._supervisor.kill_process(process)
            if self.on_exit:
                self.on_exit(invocation.command)

    def _read_outcome(self, invocation: Invocation, exit_status: int) -> Outcome:
        details: dict[str, object] = {"exit_status": exit_status}
        if exit_status and invocation.is_timed_out:
            details["timeout"] = self.timeout
            cause = f"took more than {self.timeout:g} s"
        elif exit_status > 0:
            cause = f"exited with status {exit_status}"
        elif exit_status < 0:
            cause = f"was killed by signal {-exit_status}"
        else:
            try:
                text = self._read_output(invocation)
                if not self.reader.has_names:
                    return _read_final_cost(text)
                costs, constraints = self.reader.read_values(text)
            except MissingValueError as error:
                cause = str(error)
            else:
                cost = costs[0] if len(costs) == 1 else costs
                return (cost, constraints) if constraints else cost
        invocation.has_failed = True
        stdout, stderr = _read_tail(invocation.stdout), _read_tail(invocation.stderr)
        parts = [invocation.format_location(), cause, stdout, stderr and f"On standard error:\n{stderr}"]
        self.last_failure = "\n".join(filter(None, parts))
        if invocation.directory:
            details["directory"] = str(invocation.directory)
        return Failure({"cause": cause} | details | {"stderr": stderr})

    def _get_output_path(self, invocation: Invocation) -> Path | None:
        output_path = self.directories.output_path if self.directories else None
        return invocation.directory / output_path if output_path and invocation.directory else None

    def _read_output(self, invocation: Invocation) -> str:
        if (path := self._get_output_path(invocation)) is None:
            return self._read_stream(invocation.stdout)
        if not path.is_file():
            raise MissingValueError(f"did not write {path.relative_to(invocation.directory or '')}")
        with path.open("rb") as file:
            return self._read_stream(file)

    def _read_stream(self, file: IO[bytes]) -> str:
        if self.reader.has_names and file.seek(0, os.SEEK_END) > MAX_OUTPUT_BYTES:
            raise AmbiguousOutputError(
                f"the size exceeds {MAX_OUTPUT_BYTES >> 20} MiB. Write the values to a smaller file."
            )
        text = _read_tail(file, MAX_OUTPUT_BYTES if self.reader.has_names else OUTPUT_TAIL_BYTES)
        if text.count("\0") > len(text) / 3:
            raise AmbiguousOutputError("the encoding is UTF-16 or binary. Write UTF-8 text.")
        return text


def format_command(command: Sequence[str]) -> str:
    """Quote a command for the platform's shell: cmd.exe on Windows, and a POSIX shell elsewhere."""
    if sys.platform == "win32":
        import mslex

        return mslex.join(list(command))
    return shlex.join(command)


def _follow_output(process: Process, follower: FileFollower) -> Iterator[str]:
    """Yield each line of the output, until the process has exited."""
    while process.poll() is None:
        yield from follower.read_lines(is_finished=False)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(POLL_INTERVAL)
    yield from follower.read_lines(is_finished=process.returncode == 0)


def _check_executable(program: str) -> None:
    if path := shutil.which(program):
        return _check_interpreter(path)
    if not os.path.isfile(program):
        cause = "was not found"
    elif os.access(program, os.X_OK):
        cause = f"is not on the PATH; write ./{program}"
    else:
        cause = "is not executable"
    hint = ". Give its arguments as separate words: no shell is involved" if " " in program else ""
    raise ValueError(f"the program {program!r} {cause}{hint}")


def _check_interpreter(path: str) -> None:
    """The system reports a script's missing interpreter as if the script itself were missing."""
    with contextlib.suppress(OSError), open(path, "rb") as file:  # a program may be executable only
        if (match := re.match(rb"#![ \t]*(/[^ \t\n]+)", file.read(256))) and not os.path.exists(match[1]):
            hint = ". Save it with Unix line endings" if match[1].endswith(b"\r") else ""
            raise ValueError(f"the interpreter {os.fsdecode(match[1])!r} of {path} was not found{hint}")


def _read_final_cost(text: str) -> float:
    if (cost := read_cost(text)) is not None:
        if earlier_line := find_earlier_cost_line(text):
            raise AmbiguousOutputError(
                f"the cost may be in either line:\n    {earlier_line}\n    {get_last_line(text)}\n"
                "Print the cost last, or name it with --objective."
            )
        if math.isfinite(cost):
            return cost
        raise MissingValueError(f"printed the cost {cost}")
    if has_final_number(text):
        raise AmbiguousOutputError(
            f"the cost is ambiguous in the last line:\n    {get_last_line(text)}\n"
            "Print the cost alone on the last line, with a decimal point and no digit grouping, "
            "or name it with --objective."
        )
    raise MissingValueError("did not end its output with a number")


def _read_tail(file: IO[bytes], max_size: int = OUTPUT_TAIL_BYTES) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - max_size))
    return file.read().decode("utf-8-sig", errors="replace").rstrip()
