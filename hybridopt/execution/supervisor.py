"""Child processes that can be killed individually, each with all its descendants."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

from hybridopt.execution import watchdog

type Process = subprocess.Popen[bytes]
type Stream = int | IO[bytes] | None


class ProcessSupervisor:
    """Starts and kills child processes. On POSIX each child leads its own session. Thread-safe.

    Parameters
    ----------
    use_watchdog : bool, default False
        Whether to start, with the first child, a process that kills the children if this process is killed.
    """

    def __init__(self, use_watchdog: bool = False) -> None:
        self.is_closed = False
        self._processes: set[Process] = set()
        self._lock = threading.Lock()
        self._watchdog_id = os.urandom(8).hex() if use_watchdog else None
        self._watchdog: Process | None = None

    def start_process(
        self,
        command: Sequence[str],
        stdin: Stream = None,
        stdout: Stream = None,
        stderr: Stream = None,
        environment: Mapping[str, str] | None = None,
        directory: os.PathLike[str] | None = None,
    ) -> Process:
        """Start `command` as `subprocess.Popen` does. Raise InterruptedError after `close`."""
        with self._lock:
            if self.is_closed:
                raise InterruptedError("the run has ended, so no process can be started")
            if self._watchdog_id:
                self._watchdog = self._watchdog or _start_watchdog(self._watchdog_id)
                environment = {
                    **(environment or os.environ),
                    watchdog.WATCHDOG_ID_VARIABLE: self._watchdog_id,
                }
            self._notify_watchdog("start")
            process = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=directory,
                env=environment,
                start_new_session=True,
            )
            self._notify_watchdog(f"add {process.pid}")
            self._processes.add(process)
        return process

    def kill_process(self, process: Process) -> None:
        """Kill a child and its descendants. If the child has exited, kill the rest of its process group."""
        with self._lock:
            if process not in self._processes:
                return
            self._processes.remove(process)
            if process.poll() is None:
                watchdog.kill_process_tree(process.pid)
            else:  # listing all processes would take longer than a fast program's evaluation
                watchdog.signal_process_group(process.pid)
            self._notify_watchdog(f"remove {process.pid}")
        process.wait()

    @contextlib.contextmanager
    def enforce_timeout(self, process: Process, timeout: float | None) -> Iterator[threading.Event]:
        """Kill the child if the block takes more than `timeout` seconds, and then set the yielded event."""
        timed_out = threading.Event()
        if timeout is None:
            yield timed_out
            return

        def handle_timeout() -> None:
            timed_out.set()
            self.kill_process(process)

        timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), handle_timeout)
        timer.start()
        try:
            yield timed_out
        finally:
            timer.cancel()
            timer.join()

    def close(self) -> None:
        """Kill all children, and end the watchdog."""
        with self._lock:
            self.is_closed = True
        for process in list(self._processes):
            self.kill_process(process)
        with self._lock:
            if self._watchdog:
                self._watchdog.communicate()  # closes its standard input
                self._watchdog = None

    def _notify_watchdog(self, message: str) -> None:
        if self._watchdog and self._watchdog.stdin:
            with contextlib.suppress(OSError):  # the run continues if the watchdog itself was killed
                self._watchdog.stdin.write(f"{message}\n".encode())


def _start_watchdog(watchdog_id: str) -> Process:
    """Start it outside this process group, so that a signal to the whole group does not reach it."""
    return subprocess.Popen(
        [sys.executable, "-P", watchdog.__file__, watchdog_id],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
