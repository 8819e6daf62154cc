"""The scoreboard in the top-level bench directory."""

import importlib
import math
from itertools import islice
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def scoreboard(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    return importlib.import_module("scoreboard")


def create_table(scoreboard, **hits_by_problem):
    """Create one 2-D run per problem, with a budget of 2,000 evaluations."""
    return {
        scoreboard.RunKey(problem, 2, 1): {
            "budget": 2000,
            **dict(zip(scoreboard.HIT_COLUMNS, hits, strict=True)),
        }
        for problem, hits in hits_by_problem.items()
    }


def test_cost_counts_a_miss_as_ten_budgets(scoreboard):
    table = create_table(scoreboard, a=[20] * 6 + [0])

    assert scoreboard.compute_cost(table) == pytest.approx((10**6 * 10_000) ** (1 / 7))


def test_lead_is_over_best_peer_on_common_runs(scoreboard):
    table = create_table(scoreboard, a=[10] * 7, b=[1000] * 7)
    peers = {
        "complete": create_table(scoreboard, a=[40] * 7, b=[4000] * 7),
        "partial": create_table(scoreboard, b=[2000] * 7),
        "disjoint": create_table(scoreboard, c=[1] * 7),
    }

    assert scoreboard.compute_lead(table, peers) == (pytest.approx(2), "partial")


def test_row_has_first_evaluation_that_reaches_each_target(scoreboard):
    def evaluate_descending_values(fun, bounds, budget, rng):
        for value in (9.0, math.nan, 5.5, 5.0):
            fun(np.array([value]))

    case = scoreboard.Case("line", "group", 1, np.sum, np.array([[0.0, 9.0]]), np.arange(7.0, 0, -1))
    row = dict(
        zip(scoreboard.COLUMNS, scoreboard.measure_case(evaluate_descending_values, case), strict=True)
    )

    assert row["evals"] == row["budget"] == 1000
    assert [row[column] for column in scoreboard.HIT_COLUMNS] == [3, 3, 4, 0, 0, 0, 0]


def test_resumed_run_reproduces_stored_peer_rows(scoreboard, tmp_path):
    cases = list(islice(scoreboard.create_cases("bbob", [1]), 2))
    scoreboard.record_runs("scipy-de", cases[:1], tmp_path / "runs.csv")

    actual = scoreboard.record_runs("scipy-de", cases, tmp_path / "runs.csv")

    expected = scoreboard.select_runs(scoreboard.read_peer_runs("bbob")["scipy-de"], actual)
    np.testing.assert_array_equal(scoreboard.compute_runtimes(actual), scoreboard.compute_runtimes(expected))
    assert len((tmp_path / "runs.csv").read_text().splitlines()) == 1 + len(cases)


def test_plot_uses_common_runs_and_omits_sparse_peers(scoreboard):
    hits = dict.fromkeys("abcd", (10,) * 7)
    peers = {
        "complete": create_table(scoreboard, **hits),
        "partial": create_table(scoreboard, a=[20] * 7, b=[40] * 7, c=[0] * 7),
        "sparse": create_table(scoreboard, a=[2] * 7),
    }

    runtimes = importlib.import_module("plot_peers").compute_common_runtimes(peers["complete"], peers)

    assert {name: values[:, 0].tolist() for name, values in runtimes.items()} == {
        "hybridopt": [5, 5, 5],
        "complete": [5, 5, 5],
        "partial": [10, 20, math.inf],
    }
