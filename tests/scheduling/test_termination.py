"""The stagnation test, on constructed search records."""

import itertools
import math

import numpy as np
import pytest
from helpers import start_engine

from hybridopt.core.evaluation import Evaluation
from hybridopt.scheduling import termination
from hybridopt.scheduling.arms import SearchRecord

DIMENSION = 2
BEST_INDEX, OTHER_INDEX = 0, 5
WITHOUT_BUDGET = {"stop_on_convergence": True, "stops_at_single_basin": True}
SEARCH_IDS = itertools.count()


def create_state(slope=1.0, **options):
    engine = start_engine([(0, 10)] * DIMENSION, 10_000, **options)
    for i in range(10):
        engine.supply_evaluation(np.full(DIMENSION, float(i)), Evaluation(slope * i))
    return engine.state


def has_stagnated(state, records):
    return termination.compute_stagnation(state, records) >= 1


def create_records(count, best_index, evaluation_count=1, arm="mlsl", is_improvement=False):
    return [
        SearchRecord(arm, evaluation_count, best_index, is_improvement, next(SEARCH_IDS))
        for _ in range(count)
    ]


def test_improvement_resets_stagnation():
    state, stagnant = create_state(), create_records(10, OTHER_INDEX, 1000)
    improvement = create_records(1, BEST_INDEX, is_improvement=True)
    assert has_stagnated(state, stagnant)
    assert termination.compute_stagnation(state, stagnant + improvement) == 0
    assert termination.compute_stagnation(state, []) == 0


def test_best_minimum_must_repeat_twice_if_another_minimum_is_known():
    state, other = create_state(), create_records(1, OTHER_INDEX)
    assert has_stagnated(state, create_records(1, BEST_INDEX))
    assert not has_stagnated(state, other + create_records(1, BEST_INDEX))
    assert has_stagnated(state, other + create_records(2, BEST_INDEX))


def test_search_that_starts_at_best_point_does_not_confirm_it():
    assert not has_stagnated(create_state(), [SearchRecord("cma", 1, BEST_INDEX, False)] * 5)


def test_time_slices_of_one_search_confirm_best_point_once():
    state, other = create_state(), create_records(1, OTHER_INDEX)
    assert not has_stagnated(state, other + create_records(1, BEST_INDEX) * 2)
    (record,) = create_records(1, BEST_INDEX)
    assert not has_stagnated(
        state, [record._replace(is_improvement=True), record, *create_records(1, BEST_INDEX)]
    )


def test_one_long_search_does_not_end_run():
    assert not has_stagnated(create_state(), create_records(1, OTHER_INDEX, 10**6))


@pytest.mark.parametrize(
    ("arm", "options", "limit"),
    [
        ("cma", WITHOUT_BUDGET, termination.STAGNATION_LIMIT),
        ("mlsl", WITHOUT_BUDGET, 4 * termination.STAGNATION_LIMIT),
        ("cma", {"stop_on_convergence": True}, termination.GLOBAL_STAGNATION_LIMIT),
        (
            "cma",
            {"stop_on_convergence": True, "is_budget_implicit": True},
            termination.MIN_GLOBAL_STAGNATION_COUNT // DIMENSION,
        ),
        ("cma", WITHOUT_BUDGET | {"stagnation_limit_factor": 3.0}, 3 * termination.STAGNATION_LIMIT),
        ("cma", {"slope": 0.0}, termination.PLATEAU_STAGNATION_LIMIT),
    ],
    ids=["population", "local searches", "tolerance", "global method", "factor", "plateau"],
)
def test_run_ends_at_stagnation_limit(arm, options, limit):
    state, evaluation_count = create_state(**options), limit * DIMENSION // 4
    assert has_stagnated(state, create_records(4, OTHER_INDEX, evaluation_count, arm))
    assert not has_stagnated(state, create_records(4, OTHER_INDEX, evaluation_count - 1, arm))


def test_time_slice_is_finite_only_if_run_stops_on_convergence():
    assert termination.compute_time_slice(create_state()) == math.inf
    state = create_state(stop_on_convergence=True)
    assert termination.compute_time_slice(state) == termination.MIN_TIME_SLICE * DIMENSION
