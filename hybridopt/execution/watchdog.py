"""Termination of process trees, also after the process that started them was killed.

The watchdog process runs this file by path, so that it starts without importing the package. Its standard
input is a pipe from the supervising process, with one message per line: `start` before a child is created,
`add PID` after that, and `remove PID` once the child has ended. The operating system closes the pipe however
the supervising process ends, and the watchdog then kills every child that is still registered.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterable

#: Holds the watchdog's ID in each child's environment. It identifies a child whose PID was not yet sent.
WATCHDOG_ID_VARIABLE = "HYBRIDOPT_WATCHDOG_ID"


def signal_process_group(group_id: int, signal_name: str = "SIGKILL") -> None:
    """Send a signal to a process group if it still exists. Windows has no such groups."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group_id, getattr(signal, signal_name))


def kill_process_tree(pid: int) -> None:
    """Kill a process and its descendants, and on POSIX every other member of the session that it leads."""
    import psutil

    signal_process_group(pid, "SIGSTOP")  # a stopped process cannot fork while the tree is listed
    processes = []
    with contextlib.suppress(psutil.Error):
        processes.append(root := psutil.Process(pid))
        processes += root.children(recursive=True)
    if sys.platform != "win32":  # an orphan in another process group is found only by its session
        for other_pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getsid(other_pid) == pid:
                    processes.append(psutil.Process(other_pid))
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    signal_process_group(pid)


def _find_children(watchdog_id: str) -> set[int]:
    import psutil

    return {
        process.pid
        for process in psutil.process_iter(["environ"], ad_value={})
        if (process.info["environ"] or {}).get(WATCHDOG_ID_VARIABLE) == watchdog_id
    }


def run_watchdog(messages: Iterable[str], watchdog_id: str) -> None:
    """Track the registered children until `messages` ends, then kill those that remain."""
    pids: set[int] = set()
    is_start_pending = False
    for message in messages:
        action, _, pid = message.strip().partition(" ")
        is_start_pending = action == "start"
        if action == "add":
            pids.add(int(pid))
        elif action == "remove":
            pids.discard(int(pid))
    for child_pid in pids | (_find_children(watchdog_id) if is_start_pending else set()):
        kill_process_tree(child_pid)


if __name__ == "__main__":
    run_watchdog(sys.stdin, sys.argv[1])
