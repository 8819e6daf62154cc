"""Random sequences of ask, tell and resume, checked against a list of the told evaluations."""

import math
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import evaluate_multimodal
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from hybridopt import Optimizer

PROBLEMS = {
    "continuous": {"bounds": [(-5, 5)] * 2},
    "mixed": {"bounds": [(-5, 5)] * 2, "integrality": [1, 0]},
    "grid": {"bounds": [(-2, 2)] * 2, "integrality": True},
    "unbounded": {"bounds": [(-5, None)] * 2, "x0": [0, 0]},
    "constrained": {"bounds": [(-5, 5)] * 2, "constraints": True},
}
GRID_POINT_COUNT = 25


@pytest.fixture(autouse=True)
def skip_fsync(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


class OptimizerMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory, self.optimizer = tempfile.TemporaryDirectory(), None
        self.pending_points, self.told_points, self.told_values = [], [], []

    @initialize(
        kind=st.sampled_from(list(PROBLEMS)),
        solver=st.sampled_from(["auto", "cma", "bfgs", "de"]),
        budget=st.sampled_from([60, 7, 150]),
        seed=st.integers(0, 3),
    )
    def create_optimizer(self, kind, solver, budget, seed):
        checkpoint = Path(self.directory.name) / "run.jsonl"
        self.kind, self.budget = kind, budget
        self.options = PROBLEMS[kind] | {"solver": solver, "rng": seed, "checkpoint": checkpoint}
        self.optimizer = Optimizer(budget=budget, **self.options)

    def teardown(self):
        if self.optimizer:
            self.optimizer.close()
        self.directory.cleanup()

    def tell_point(self, x, has_failed=False):
        value = math.nan if has_failed else evaluate_multimodal(x)
        self.optimizer.tell([x], [(value, [x.sum() - 1]) if self.kind == "constrained" else value])
        self.told_points.append(x.tolist())
        self.told_values.append(value)

    @rule(count=st.integers(1, 9))
    def ask_points(self, count):
        remaining_budget = max(self.budget - len(self.told_points) - len(self.pending_points), 0)
        points = self.optimizer.ask(count)
        self.pending_points.extend(points)
        assert (points >= -5).all() and np.isfinite(points).all()
        if len(points) != min(count, remaining_budget):
            assert self.kind == "grid" and len(points) < min(count, remaining_budget)
            assert len(set(map(tuple, self.told_points + self.pending_points))) == GRID_POINT_COUNT

    @precondition(lambda self: self.pending_points)
    @rule(index=st.integers(0, 20), has_failed=st.booleans())
    def tell_pending_point(self, index, has_failed):
        self.tell_point(self.pending_points.pop(index % len(self.pending_points)), has_failed)

    @rule(round_count=st.integers(1, 12), batch_size=st.integers(1, 4))
    def run_rounds(self, round_count, batch_size):
        for _ in range(round_count):
            self.ask_points(batch_size)
            while self.pending_points:
                self.tell_point(self.pending_points.pop())

    @precondition(lambda self: not self.pending_points)
    @rule(point=st.tuples(st.integers(-2, 2), st.integers(-2, 2)))
    def tell_unrequested_point(self, point):
        self.tell_point(np.array(point, dtype=float))

    @precondition(lambda self: self.pending_points)
    @rule()
    def tell_invalid_value(self):
        with pytest.raises(TypeError):
            self.optimizer.tell(self.pending_points[:1], ["text"])

    @rule(budget_increase=st.sampled_from([0, 0, 30]), is_reseeded=st.booleans())
    def resume_from_checkpoint(self, budget_increase, is_reseeded):
        self.optimizer.close()
        self.budget += budget_increase
        self.options["rng"] += is_reseeded
        self.optimizer, self.pending_points = Optimizer(budget=self.budget, **self.options), []

    @rule()
    def check_done(self):
        if self.pending_points:
            assert not self.optimizer.done
        elif self.kind != "grid":
            assert self.optimizer.done == (len(self.told_points) >= self.budget)

    @invariant()
    def check_history_and_result(self):
        result = self.optimizer.result()
        assert (result.nfev, self.optimizer.pending) == (len(self.told_points), len(self.pending_points))
        assert result.history.x.tolist() == self.told_points
        assert np.array_equal(result.history.fun, self.told_values, equal_nan=True)
        assert result.nfail == np.isnan(self.told_values).sum()
        feasible_values = [
            value
            for x, value in zip(self.told_points, self.told_values, strict=True)
            if not math.isnan(value) and (self.kind != "constrained" or sum(x) <= 1)
        ]
        if feasible_values:
            assert result.fun == evaluate_multimodal(result.x) <= min(feasible_values) + 1e-6


TestOptimizerMachine = OptimizerMachine.TestCase
TestOptimizerMachine.settings = settings(
    max_examples=40,
    stateful_step_count=20,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
