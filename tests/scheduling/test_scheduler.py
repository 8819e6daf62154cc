"""The allocation of searches to solvers, and pausing and resuming them."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from helpers import run_engine, start_engine

from hybridopt.portfolio import MEMBERS
from hybridopt.portfolio.context import SolverContext, SolverRun
from hybridopt.scheduling import budget_policy, termination
from hybridopt.scheduling.allocators import FALLBACK_ARM, AllocationInput, FixedWeightAllocator
from hybridopt.scheduling.arms import get_arm_spec


@pytest.fixture
def search_starts(monkeypatch):
    """Register a solver "endless" that never returns, and list the start of each of its searches."""
    starts = []

    def run_endless_search(state):
        starts.append(state)
        while True:
            yield state.rng.random((10, state.d))

    monkeypatch.setitem(MEMBERS, "endless", run_endless_search)
    return starts


def run_task(engine, requests):
    engine.resume_with_task(requests)
    run_engine(engine)


def test_allocator_divides_cost_in_proportion_to_weights():
    allocator, costs = FixedWeightAllocator({"a": 3.0, "b": 1.0, "excluded": 9.0}, ""), defaultdict(float)
    inputs = AllocationInput(None, costs, lambda arm: arm != "excluded", dict)
    for _ in range(400):
        costs[allocator.select_arm(inputs)] += 100
    assert costs == pytest.approx({"a": 30_000, "b": 10_000}, abs=100)
    assert allocator.select_arm(inputs._replace(is_applicable=lambda arm: False)) == FALLBACK_ARM


@pytest.mark.parametrize("solver", MEMBERS)
def test_paused_search_requests_same_points_as_uninterrupted_search(solver):
    histories = []
    for time_slice in (np.inf, 1):
        engine = start_engine(budget=30 if solver == "gp" else 200, solver=solver)
        run_task(engine, engine.scheduler.request_initial_points())
        context = SolverContext(engine.state, solver)
        solver_run, slice_count = SolverRun(context, get_arm_spec(solver).search(context)), 0
        while engine.counters.remaining_budget and not solver_run.is_finished:
            run_task(engine, solver_run.advance(time_slice))
            slice_count += 1
        histories.append(engine.archive.x[: engine.archive.count])
    assert slice_count > 1 and np.array_equal(*histories)


def test_scheduler_resumes_search_after_its_time_slice(search_starts):
    engine = start_engine([(-5, 5)], 10_000, "endless", stop_on_convergence=True)
    run_task(engine, engine.scheduler.request_initial_points())
    for _ in range(2):
        run_task(engine, engine.scheduler.run_search("endless"))
    assert len(search_starts) == engine.scheduler.runner.search_count == 1
    assert [record.evaluation_count for record in engine.scheduler.runner.records] == [
        termination.MIN_TIME_SLICE
    ] * 2


def test_search_is_paused_for_final_verification_and_resumed(search_starts):
    engine = start_engine(budget=1000, solver="endless")
    run_engine(engine)
    phases, reserve = engine.archive.phases, budget_policy.compute_verification_reserve(engine.state)
    assert phases.index("verify") == pytest.approx(1000 - reserve, abs=10)
    engine.set_budget(2000)
    run_engine(engine)
    assert "endless" in phases[1000:] and len(search_starts) == 1


def test_concurrent_task_skips_probe_and_shares_design():
    engine = start_engine(budget=1000)
    trials = [engine.ask() for _ in range(100)]
    phase_counts = Counter(trial.phase for trial in trials)
    assert trials[0].phase == "probe" and set(phase_counts) == {"probe", "design"}
    assert phase_counts["design"] > 90


def test_search_without_requests_cannot_stall_run(monkeypatch):
    def return_at_once(state):
        yield from ()

    monkeypatch.setitem(MEMBERS, "empty", return_at_once)
    engine = start_engine(budget=50, solver="empty")
    run_engine(engine)
    assert engine.archive.count == 50 and engine.archive.phases[-1] == "empty"
