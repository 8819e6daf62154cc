"""A larger budget or timeout continues a finished run without losing its progress."""

import numpy as np
import pytest
from helpers import RecordingObjective
from scipy.optimize import rosen

from hybridopt import Integer, minimize
from hybridopt.core.evaluation import Failure

BOUNDS = [(-5, 10)] * 10


def count_evaluations_to_target(result, target=1e-8):
    assert result.fun < target
    return int(np.argmax(result.history.fun < target)) + 1


@pytest.mark.parametrize("budgets", [(300,), (400,), (280, 350, 450)])
def test_extension_needs_few_more_evaluations_than_one_run(budgets, tmp_path):
    fun = RecordingObjective(rosen)
    for budget in (*budgets, 1000):
        result = minimize(fun, BOUNDS, budget, rng=0, checkpoint=tmp_path / "run.jsonl")
    expected_count = count_evaluations_to_target(minimize(rosen, BOUNDS, 1000, rng=0))
    assert len(fun.points) == 1000
    assert count_evaluations_to_target(result) <= 1.2 * expected_count


@pytest.mark.parametrize("seed", range(4))
def test_extension_resumes_descent_that_budget_interrupted(seed, tmp_path, monkeypatch):
    # Only the larger budget would include the test for groups, so the two descents would differ.
    monkeypatch.setattr("hybridopt.scheduling.budget_policy.MAX_BLOCK_DIMENSION", 0)

    def evaluate_ridge(x):
        return (x[0] - 1) ** 2 + 100 * np.linalg.norm(x[1:] - x[0])

    expected_count = count_evaluations_to_target(minimize(evaluate_ridge, BOUNDS[:4], 1000, rng=seed), 1e-5)
    for budget in (max(int(0.8 * expected_count), 101), 1000):
        result = minimize(evaluate_ridge, BOUNDS[:4], budget, rng=seed, checkpoint=tmp_path / "run.jsonl")
    assert count_evaluations_to_target(result, 1e-5) <= 1.2 * expected_count


def test_extension_keeps_state_of_population_search(tmp_path):
    options = {"solver": "cma", "rng": 0, "checkpoint": tmp_path / "run.jsonl"}
    minimize(rosen, BOUNDS[:4], 500, **options)
    continued = minimize(rosen, BOUNDS[:4], 2000, **options)
    single = minimize(rosen, BOUNDS[:4], 2000, solver="cma", rng=0)
    assert count_evaluations_to_target(continued) <= 1.2 * count_evaluations_to_target(single)


class SlowProgram:
    def __init__(self, timeout):
        self.timeout, self.calls = timeout, []

    def get_identity(self):
        return "slow program"

    def __call__(self, point):
        self.calls.append(point["n"])
        return Failure({"timeout": self.timeout}) if point["n"] > self.timeout else -point["n"]


def test_timeouts_are_retried_once_under_larger_timeout(tmp_path):
    for timeout, expected_calls in [(2, [1, 2, 3, 4]), (2, []), (3, [3, 4]), (9, [4]), (9, [])]:
        program = SlowProgram(timeout)
        result = minimize(program, {"n": Integer(1, 4)}, 4, checkpoint=tmp_path / "run.jsonl", rng=0)
        assert (sorted(program.calls), result.nfev, result.fun) == (expected_calls, 4, -min(timeout, 4))
