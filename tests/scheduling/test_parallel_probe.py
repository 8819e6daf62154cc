"""The asynchronous searches of a run with several workers, on a simulated clock."""

import heapq
import itertools

import numpy as np
import pytest
from helpers import start_engine
from solver_helpers import BOUNDS_4D, MINIMIZER, evaluate_ellipsoid, evaluate_separable_rastrigin

from hybridopt import Optimizer, Status
from hybridopt.core.evaluation import Evaluation
from hybridopt.scheduling.initial_design import InitialDesign
from hybridopt.scheduling.search_runner import PENDING_COST


def simulate_run(fun, worker_count=8, log_std=0.0, bounds=BOUNDS_4D, budget=4000, dtype=float, **options):
    """Return the result, and the time at which its best point finished. The median evaluation takes 1."""
    optimizer, rng = Optimizer(bounds, budget, **{"rng": 0} | options), np.random.default_rng(0)
    now, running, sequence_numbers, finished = 0.0, [], itertools.count(), []
    while True:
        for x in optimizer.ask(worker_count - len(running)):
            heapq.heappush(
                running, (now + rng.lognormal(0, log_std), next(sequence_numbers), x.astype(dtype))
            )
        if not running:
            return optimizer.result(), min(entry for entry in finished if entry[0] < np.inf)[1]
        now = running[0][0]
        while running and running[0][0] == now:
            x = heapq.heappop(running)[2]
            optimizer.tell(x, value := fun(x))
            finished.append((value, now))


def measure_time_to_target(fun, target, **options):
    runs = [simulate_run(fun, target=target, rng=seed, **options) for seed in range(3)]
    assert {result.status for result, _ in runs} == {Status.TARGET}
    return np.median([time for _, time in runs])


def test_sphere_takes_two_rounds():
    assert measure_time_to_target(lambda x: np.sum((x - MINIMIZER) ** 2), 1e-12) == 2


@pytest.mark.parametrize("log_std", [0.0, 0.5])
@pytest.mark.parametrize("fun", [evaluate_ellipsoid, evaluate_separable_rastrigin])
def test_eight_workers_are_three_times_as_fast_as_one(fun, log_std):
    serial_time = measure_time_to_target(fun, 1e-6, worker_count=1)
    assert measure_time_to_target(fun, 1e-6, log_std=log_std) < serial_time / 3


@pytest.mark.parametrize(
    ("fun", "solver"), [(evaluate_ellipsoid, "tr"), (evaluate_separable_rastrigin, "step")]
)
@pytest.mark.parametrize("bounds", [BOUNDS_4D, [(0, 5), (-5, 0), (0, 5), (0, 5)]])
def test_stencil_detects_separability(fun, solver, bounds):
    result, _ = simulate_run(fun, bounds=bounds, target=1e-6)
    assert (result.status, result.solver) == (Status.TARGET, solver)


def test_noise_is_detected_within_first_rounds():
    rng = np.random.default_rng(0)
    result, _ = simulate_run(lambda x: evaluate_ellipsoid(x, 10.0) + rng.normal(), budget=150)
    assert result.history.phase.index("confirm") < 5 * 8


def test_minimum_beside_invalid_region_is_found():
    def evaluate_partially(x):
        return np.nan if x[0] > 1.4 or x[2] < -0.6 else evaluate_ellipsoid(x, 100.0)

    assert measure_time_to_target(evaluate_partially, 1e-8, log_std=0.5) < 100


def test_rounded_points_are_matched_to_their_requests():
    assert measure_time_to_target(lambda x: evaluate_ellipsoid(x, 100.0), 1e-6, dtype=np.float32) < 30


def test_probe_ends_at_zero_minimum():
    def evaluate_himmelblau(x):
        return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2

    result, _ = simulate_run(evaluate_himmelblau, 4, bounds=[(-5, 5)] * 2, budget=600)
    assert result.fun < 1e-25
    assert result.history.phase.count("probe") < 150


def test_running_search_is_charged_apart_from_discounted_cost():
    engine = start_engine(BOUNDS_4D, budget=1000)
    engine.supply_evaluation(np.zeros(4), Evaluation(1.0))
    runner = engine.scheduler.runner
    next(runner.run_time_slice(runner.take_search("cma", InitialDesign(engine.state)), 100))

    assert runner.compute_allocation_costs() == {"cma": PENDING_COST}
    assert runner.discounted_costs["cma"] == 0  # an improvement halves it while the search runs
