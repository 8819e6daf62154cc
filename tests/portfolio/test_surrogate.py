"""The quadratic surrogate of CMA-ES."""

import numpy as np
import pytest
from scipy.stats import kendalltau
from solver_helpers import MINIMIZER, evaluate_ellipsoid

from hybridopt.numerics.cma_distribution import CmaDistribution
from hybridopt.portfolio.surrogate import Surrogate, compute_kendall_tau


@pytest.fixture
def surrogate():
    points = np.random.default_rng(0).normal(size=(30, 4))
    values = np.array([evaluate_ellipsoid(x, 100) for x in points])
    return Surrogate(CmaDistribution(np.zeros(4), 1.0, np.eye(4)), points, values, max_full_dimension=20)


def test_minimizer_of_quadratic_is_exact(surrogate):
    assert surrogate.compute_minimizer() == pytest.approx(MINIMIZER, abs=1e-5)


def test_quadratic_population_is_ranked_with_one_evaluation(surrogate):
    points = np.random.default_rng(1).normal(size=(8, 4))
    values = np.array([evaluate_ellipsoid(x, 100) for x in points])
    search = surrogate.score_population(points, worker_count=1)
    assert np.array_equal(next(search), points[[values.argmin()]])
    with pytest.raises(StopIteration) as stop:
        search.send(values[[values.argmin()]])
    assert np.array_equal(stop.value.value[0].argsort(), values.argsort())


@pytest.mark.parametrize("worker_count", [5, 7, 8, 20])
def test_points_that_fill_the_workers_do_not_count_against_the_model(surrogate, worker_count):
    points, initial_fraction = np.random.default_rng(1).normal(size=(8, 4)), surrogate.evaluated_fraction
    search = surrogate.score_population(points, worker_count)
    batch = next(search)
    assert len(batch) == min(worker_count, 8)
    with pytest.raises(StopIteration):
        search.send(np.array([evaluate_ellipsoid(x, 100) for x in batch]))
    assert surrogate.evaluated_fraction < initial_fraction


def test_kendall_tau_matches_scipy():
    a, b = np.random.default_rng(0).normal(size=(2, 40))
    assert compute_kendall_tau(a, a + b) == pytest.approx(kendalltau(a, a + b).statistic)


def test_whole_population_is_evaluated_after_failed_point(surrogate):
    points = np.random.default_rng(1).random((8, surrogate.distribution.d))
    search = surrogate.score_population(points, 1)
    next(search)
    assert len(search.send(np.array([np.inf]))) == 7
    with pytest.raises(StopIteration):
        search.send(np.arange(7.0))
    assert len(next(surrogate.score_population(points, 1))) == 8
