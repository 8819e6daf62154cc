import math

import pytest

from hybridopt.bench import BenchmarkRun, compute_cost, expected_runtime
from hybridopt.bench.metrics import compute_ert_rows, compute_runtimes
from hybridopt.bench.report import plot_runtime_distributions


def create_run(solver, hit, evaluations=200):
    """Create a 2-D run that reached every target down to 1 at evaluation `hit`, or none."""
    return BenchmarkRun(solver, 1, 2, 1, 200, evaluations, 0.1, [hit] * 11 if hit else [])


def test_ert_counts_failed_runs_in_full_and_successful_runs_until_the_hit():
    runs = [create_run("a", 10), create_run("a", 30), create_run("a", None)]

    assert expected_runtime(runs, 1.0) == (10 + 30 + 200) / 2
    assert expected_runtime(runs, 0.1) == math.inf


def test_cost_is_geometric_mean_per_dimension_with_miss_penalty():
    assert compute_cost([create_run("a", 20)], [1.0, 0.1]) == pytest.approx(math.sqrt(10 * 1000))


def test_relative_ert_is_ratio_to_best_solver():
    rows = compute_ert_rows([create_run("a", 30), create_run("b", 10), create_run("c", None)], 1.0)

    assert [(row.solver, row.relative_ert) for row in rows] == [("a", 3), ("b", 1), ("c", math.inf)]


def test_runtime_distribution_steps_at_each_hit_and_excludes_misses():
    runtimes = compute_runtimes(
        [create_run("a", 10), create_run("a", 40), create_run("a", None), create_run("a", None)], [1.0]
    )

    (line,) = plot_runtime_distributions({"panel": {"a": runtimes}}, 100).axes[0].lines

    assert line.get_xydata()[1:].tolist() == [[5, 0.25], [20, 0.5], [100, 0.5]]
