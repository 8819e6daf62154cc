"""The test for noise in several objectives."""

import numpy as np
import pytest

from hybridopt import Optimizer, Status, minimize_multiobjective

BOUNDS = [(-4.0, 4.0)] * 2


def create_function(deviations):
    rng = np.random.default_rng(0)
    return lambda x: np.array([x @ x, (x - 1) @ (x - 1)]) + rng.normal(0, deviations)


@pytest.mark.parametrize("options", [{}, {"integrality": True}, {"maximize": True}])
def test_noisy_objective_is_reported(options):
    result = minimize_multiobjective(create_function([0, 0.1]), BOUNDS, 30, rng=0, **options)
    assert result.noisy and "noisy" in result.message and "noise of standard deviation" in str(result)
    assert result.fun_error[0] == 0 and 0.03 < result.fun_error[1] < 0.3
    assert len(np.unique(result.x, axis=0)) == len(result.x)


@pytest.mark.parametrize("deviation", [0, 1e-14])
def test_deterministic_function_costs_one_repeat(deviation):
    result = minimize_multiobjective(create_function([deviation] * 2), BOUNDS, 30, rng=0)
    assert not result.noisy and result.fun_error.tolist() == [0, 0]
    assert result.history.phase.count("confirm") == 1


def test_rounded_earlier_values_are_not_noise():
    evaluate = create_function([0, 0])
    earlier = minimize_multiobjective(evaluate, BOUNDS, 40, rng=0)
    evaluated = earlier.history.x, earlier.history.fun.round(2)
    assert not minimize_multiobjective(evaluate, BOUNDS, 20, evaluated=evaluated, rng=0).noisy


def test_concurrent_run_and_its_checkpoint_report_noise(tmp_path):
    evaluate, path = create_function([0.1, 0.1]), tmp_path / "run.jsonl"
    with Optimizer(BOUNDS, 40, multiobjective=True, checkpoint=path, rng=0) as optimizer:
        while not optimizer.done:
            points = optimizer.ask(4)
            optimizer.tell(points, list(map(evaluate, points)))
    assert optimizer.result().noisy
    with Optimizer(BOUNDS, 40, multiobjective=True, checkpoint=path, rng=1) as resumed:
        assert np.allclose(resumed.result().fun_error, optimizer.result().fun_error)


def test_noisy_run_without_a_budget_converges():
    result = minimize_multiobjective(create_function([0.3, 0.3]), BOUNDS, rng=0)
    assert result.status is Status.CONVERGED and result.nfev < 2000
