"""Runs Python programs in forks of one process, which has imported their libraries.

Importing and finalizing these libraries takes longer than most examples.
A request is a line of JSON with the interpreter's arguments, the working directory and a path for standard
error. The reply is a line with the exit status.
"""

import gc
import importlib
import json
import os
import runpy
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

PRELOADED_MODULES = (
    "hybridopt.engine.factory",
    "hybridopt.engine.result_builder",
    "matplotlib.backends.backend_agg",
    "matplotlib.figure",
    "numba",
    "pandas",
    "scipy.optimize",
    "sklearn.datasets",
    "sklearn.ensemble",
    "sklearn.model_selection",
)


@contextmanager
def start_fork_server(environment):
    """Yield a function that runs `python *arguments` in a directory, and returns its status and stderr."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__], env=environment, **pipes) as server:

        def run_in_fork(arguments, directory):
            with tempfile.NamedTemporaryFile("r") as stderr:
                request = json.dumps([arguments, directory, stderr.name], default=os.fspath)
                print(request, file=server.stdin, flush=True)
                return int(server.stdout.readline()), stderr.read()

        yield run_in_fork


def run_program(arguments, directory, stderr_path):
    """Run a script, or a module after "-m", as the interpreter would."""
    os.chdir(directory)
    for descriptor, path in enumerate([os.devnull, os.devnull, stderr_path]):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    if arguments[0] == "-m":
        sys.argv, sys.path[0] = arguments[1:], directory
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        script = Path(arguments[0]).resolve()
        sys.argv, sys.path[0] = arguments, str(script.parent)
        runpy.run_path(str(script), run_name="__main__")


def serve_requests():
    for name in PRELOADED_MODULES:
        importlib.import_module(name)
    sys.modules["numba"].njit(lambda: None)()  # the first compilation builds numba's type registries
    gc.freeze()  # the collections of a fork, including those at its exit, skip the preloaded objects
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            run_program(*json.loads(line))
            return
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    serve_requests()
