"""Process trees end on a timeout, and when the supervising process is killed."""

import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from hybridopt.execution import watchdog
from hybridopt.execution.subprocess_pool import SubprocessPool
from hybridopt.execution.supervisor import ProcessSupervisor

# Prints the PID of a child in another session, which a signal to the process group does not reach.
PARENT_SOURCE = """
import subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], start_new_session=True)
print(child.pid, flush=True)
child.wait()
"""


@pytest.mark.parametrize("platform", [sys.platform, "win32"])
def test_timeout_kills_descendants_outside_the_process_group(platform, monkeypatch):
    monkeypatch.setattr(watchdog, "sys", SimpleNamespace(platform=platform))
    supervisor = ProcessSupervisor()
    process = supervisor.start_process([sys.executable, "-c", PARENT_SOURCE], stdout=subprocess.PIPE)
    descendant = psutil.Process(int(process.stdout.readline()))

    with supervisor.enforce_timeout(process, 0.01) as timed_out:
        process.communicate(timeout=30)  # the descendant holds the pipe open until it ends

    assert timed_out.is_set() and process.returncode != 0
    assert not descendant.is_running() or descendant.status() != psutil.STATUS_SLEEPING


def test_watchdog_kills_a_child_whose_pid_was_not_yet_sent():
    watchdog_id = os.urandom(8).hex()
    environment = os.environ | {watchdog.WATCHDOG_ID_VARIABLE: watchdog_id}
    child = subprocess.Popen(["sleep", "60"], env=environment, start_new_session=True)

    watchdog.run_watchdog(["start\n"], watchdog_id)

    assert child.wait(30) < 0


def test_watchdog_ignores_a_removed_pid():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as child:
        watchdog.run_watchdog(["start\n", f"add {child.pid}\n", f"remove {child.pid}\n"], "id")

    assert child.returncode == 0


def test_workers_limit_the_threads_of_accelerate(monkeypatch):
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    pool = SubprocessPool((lambda name: os.environ[name], (), (), False), 3, None)
    try:
        assert [reply.content for reply in pool.evaluate_chunk(["VECLIB_MAXIMUM_THREADS"])] == ["3"]
    finally:
        pool.close()
