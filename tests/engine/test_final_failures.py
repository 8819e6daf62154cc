"""Runs whose function fails from some evaluation on, as after the loss of a server."""

import itertools
import math

import pytest
from scipy.optimize import rosen

from hybridopt import Integer, minimize, minimize_multiobjective

BOUNDS = [(-2, 2)] * 2


def create_failing_function(fun, success_count):
    call_indices = itertools.count()
    return lambda x: fun(x) if next(call_indices) < success_count else math.nan


@pytest.mark.parametrize("options", [{"budget": 600}, {"x0": [-1, 1], "local": True}])
def test_failed_evaluations_verify_no_minimum(options):
    result = minimize(create_failing_function(rosen, 10), BOUNDS, rng=0, **options)
    assert not result.success and result.verdict is None and not result.local_minima
    assert f"The last {result.nfev - 10} evaluations all failed." in result.message
    assert "Converged" not in result.message


def test_front_of_mostly_failed_run_is_no_success():
    result = minimize_multiobjective(create_failing_function(list, 10), BOUNDS, 40, rng=0)
    assert not result.success and "The last 30 evaluations all failed." in result.message


def test_only_valid_point_of_finite_space_is_global_minimum():
    result = minimize(create_failing_function(sum, 1), [Integer(0, 30)], rng=0)
    assert result.success and result.verdict.is_global


def test_message_of_exhausted_space_mentions_pruning():
    result = minimize(lambda x: iter([x[0]] * 4), [Integer(1, 9)], 20, rng=0)
    assert result.history.pruned.any() and result.message.endswith("evaluated or pruned.")


def test_checkpoint_of_failures_is_refused_once_the_function_succeeds(tmp_path):
    path = tmp_path / "run.jsonl"
    minimize(lambda x: math.nan, BOUNDS, 3, checkpoint=path)
    assert minimize(lambda x: math.inf, BOUNDS, 4, checkpoint=path).nfail == 4
    with pytest.raises(ValueError, match="holds only failed evaluations"):
        minimize(lambda x: x @ x, BOUNDS, 4, checkpoint=path)
