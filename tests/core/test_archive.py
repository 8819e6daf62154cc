"""The append-only record of evaluations."""

import math

import numpy as np
import pytest

from hybridopt.core.archive import INITIAL_CAPACITY, Archive
from hybridopt.core.evaluation import Evaluation


def create_archive(*evaluations):
    archive = Archive(1)
    for index, evaluation in enumerate(evaluations):
        assert archive.append(np.array([float(index)]), evaluation, "test") == index
    return archive


def test_growth_preserves_all_columns():
    count = 4 * INITIAL_CAPACITY + 1
    archive = create_archive(*(Evaluation(2.0 * i, np.array([-i, i])) for i in range(count)))
    expected = np.arange(count)
    assert np.array_equal(archive.x[:count, 0], expected)
    assert np.array_equal(archive.values[:count], 2 * expected)
    assert np.array_equal(archive.raw_values[:count], 2 * expected)
    assert np.array_equal(archive.compute_violations(expected), np.column_stack([0 * expected, expected]))


def test_find_index_returns_first_exact_match():
    archive = create_archive(Evaluation(0.0), Evaluation(1.0))
    archive.append(np.array([1.0]), Evaluation(-1.0), "test")
    assert archive.find_index(np.array([1.0]).tobytes()) == 1
    assert archive.find_index(np.nextafter([1.0], 2).tobytes()) is None


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_failed_value_ranks_last_and_keeps_raw_value_and_details(value):
    archive = create_archive(Evaluation(1.0), Evaluation(value, failure={"timeout": 2.0}))
    assert archive.values[1] == math.inf and np.array_equal(archive.raw_values[1], value, equal_nan=True)
    assert (archive.failure_count, archive.failure_details) == (1, {1: {"timeout": 2.0}})


def test_extreme_values_have_finite_difference():
    archive = create_archive(Evaluation(1.7e308), Evaluation(-math.inf))
    assert 0 < archive.values[0] - archive.values[1] < math.inf and archive.failure_count == 0
    assert archive.raw_values[:2].tolist() == [1.7e308, -math.inf]


@pytest.mark.parametrize(
    "constraints", [None, np.array([0.0, math.nan]), np.array([math.inf, 0.0]), np.zeros(3)]
)
def test_invalid_constraint_values_fail_point(constraints):
    archive = create_archive(Evaluation(1.0, np.zeros(2)), Evaluation(0.0, constraints))
    assert archive.values[:2].tolist() == [1.0, math.inf] and archive.failure_count == 1


def test_first_constraint_values_can_follow_failed_points():
    archive = create_archive(Evaluation(math.nan), Evaluation(1.0, np.array([-1.0, 2.0])))
    assert np.isnan(archive.constraints[0]).all() and archive.compute_violations(1).tolist() == [0, 2]
