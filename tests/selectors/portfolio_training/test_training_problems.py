import numpy as np
import pytest
from helpers import evaluate_multimodal
from scipy.optimize import NonlinearConstraint

from hybridopt import minimize
from hybridopt.problems.variants import generate_constraints, generate_integer_grid
from hybridopt.selectors import Learner, Table, learn
from hybridopt.selectors.portfolio_training.forkable_run import ForkableRun, TrainingProblem

BOUNDS = np.array([(-5.0, 5.0), (0.0, 1e-3), (100.0, 200.0)])


@pytest.mark.parametrize("seed", range(5))
def test_generated_constraints_hold_at_their_anchor_but_not_everywhere(seed):
    constraints = generate_constraints(rng := np.random.default_rng(seed), BOUNDS)
    assert (constraints(constraints.anchor) < 0).all()
    assert max(constraints(x).max() for x in rng.uniform(*BOUNDS.T, (200, 3))) > 0


@pytest.mark.parametrize("seed", range(5))
def test_integer_grid_spans_the_original_bounds(seed):
    grid = generate_integer_grid(np.random.default_rng(seed), BOUNDS)
    assert grid.integrality.any()
    assert (grid.bounds[grid.integrality] % 1 == 0).all()
    np.testing.assert_allclose([grid(corner) for corner in grid.bounds.T], BOUNDS.T, rtol=1e-9)


def test_only_feasible_values_count_as_progress():
    constraint = NonlinearConstraint(np.sum, 2, np.inf)
    run = ForkableRun(TrainingProblem(lambda x: x @ x, [(-5, 5)] * 2, 100, constraints=constraint), seed=0)
    assert run.run_searches().best_value == pytest.approx(2)
    assert run.scheduler.state.archive.values[:100].min() < 1


def test_progress_under_noise_is_measured_without_it():
    rng = np.random.default_rng(0)
    problem = TrainingProblem(lambda x: x @ x + rng.normal(), [(-5, 5)] * 2, 300, true_fun=lambda x: x @ x)
    assert 0 < ForkableRun(problem, seed=0).run_searches().best_value < 0.1


def test_run_on_an_exhausted_grid_is_finished():
    run = ForkableRun(TrainingProblem(np.sum, [(0, 2)] * 2, 100, integrality=np.ones(2, dtype=bool)), seed=0)
    assert run.run_searches().is_finished


def test_only_a_selector_that_was_trained_with_constraints_chooses_under_them():
    rng = np.random.default_rng(0)
    table = Table(rng.uniform(1, 3, (20, 1)), rng.random((20, 2)), ["dimension"], ["cma", "de"])
    options = {"constraints": NonlinearConstraint(np.sum, 1, np.inf), "rng": 0}
    pretrained_run, custom_run = (
        minimize(evaluate_multimodal, [(-5, 5)] * 2, 800, selector=selector, **options)
        for selector in (None, learn(table, Learner(trees=3)).selector())
    )
    assert "the selector expects" in pretrained_run.reason or "the selector predicts" in pretrained_run.reason
    assert "default weights, since the selector was not trained with constraints" in custom_run.reason
