"""Objective functions and process utilities that the tests share."""

import json
import math
import subprocess
import sys
import textwrap
import time

import numpy as np

from hybridopt import Choice, Real
from hybridopt.core.evaluation import Evaluation
from hybridopt.core.options import RunOptions
from hybridopt.core.problem import Problem
from hybridopt.core.search_space import SearchSpace
from hybridopt.engine.factory import create_engine
from hybridopt.portfolio import MEMBERS

SOLVERS = ["auto", *MEMBERS]
BOUNDS = [(-5.0, 5.0)] * 3


def evaluate_multimodal(x):
    """A non-separable function with many local minima. Its global minimum is 0, at x = 1."""
    z = np.asarray(x) - 1.0
    return float(z @ z + 0.3 * z.sum() ** 2 + np.sum(1 - np.cos(3 * z)))


def evaluate_quadratic(x):
    """A non-separable convex quadratic. Its minimum is 0, at x = 1."""
    z = np.asarray(x) - 1.0
    return float(z @ z + 0.3 * z.sum() ** 2)


class RecordingObjective:
    """Records every call, and raises `error` on call number `failing_call` (counted from 1)."""

    def __init__(self, fun=evaluate_multimodal, failing_call=None, error=None):
        self.fun, self.failing_call, self.error = fun, failing_call, error
        self.points, self.values = [], []
        self.timeout = None

    def get_identity(self):
        """A checkpoint then ignores the recorded calls."""
        return self.fun

    def __call__(self, x):
        self.points.append(x.copy())
        if len(self.points) == self.failing_call:
            raise self.error
        self.values.append(self.fun(x))
        return self.values[-1]


def start_engine(bounds=BOUNDS, budget=100, solver="auto", x0=None, **options):
    """Return a seeded engine of an unconstrained problem. `options` are fields of `RunOptions`."""
    problem = Problem(SearchSpace(bounds, x0))
    return create_engine(problem, RunOptions(budget, **options), rng=0, solver=solver)


def run_engine(engine, fun=evaluate_multimodal):
    while trial := engine.ask():
        engine.tell(trial, Evaluation(fun(trial.x)))


def run_sampler(sampler, function):
    try:
        points = next(sampler)
        while True:
            points = sampler.send(np.array([function(point) for point in points]))
    except StopIteration as stop:
        return stop.value


def start_script(directory, source, *arguments, **options):
    path = directory / "script.py"
    path.write_text(textwrap.dedent(source))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, str(path), *arguments], cwd=directory, **pipes, **options)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} seconds"
        time.sleep(0.01)


def read_lines(path):
    return path.read_text().splitlines() if path.exists() else []


def read_records(path):
    """Return the evaluation records of a checkpoint file."""
    return [entry for entry in map(json.loads, read_lines(path)) if "x" in entry]


STEP_COUNT = 16
PRUNING_SPACE = {
    "rate": Real(1e-3, 1, log=True),
    "optimizer": Choice(["sgd", "adam"]),
    "momentum": Real(0, 1, active_if={"optimizer": ["sgd"]}),
}


def compute_final_loss(point):
    return math.log10(point["rate"] / 0.1) ** 2 + (point.get("momentum", 0.3) - 0.8) ** 2


def train_model(point):
    """Yield a learning curve on PRUNING_SPACE."""
    for step in range(1, STEP_COUNT + 1):
        yield compute_final_loss(point) + (1 / step - 1 / STEP_COUNT)
