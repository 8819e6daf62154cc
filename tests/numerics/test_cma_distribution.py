"""The CMA-ES update, against the cma package."""

import cma
import numpy as np
import pytest
from solver_helpers import evaluate_ellipsoid

from hybridopt.numerics import cma_distribution
from hybridopt.numerics.cma_distribution import CmaConstants, CmaDistribution, compute_hessian_map


def create_reference(seed, **options):
    rng = np.random.default_rng(seed)
    options |= {"verbose": -9, "seed": np.nan, "randn": lambda *shape: rng.standard_normal(shape)}
    return cma.CMAEvolutionStrategy(np.zeros(4), 2.0, options)


def count_generations(fun, d, seed):
    distribution, rng = CmaDistribution(np.zeros(d), 2.0, np.eye(d)), np.random.default_rng(seed)
    while True:
        points = distribution.sample_population(rng)
        values = [fun(x) for x in points]
        distribution.update(points[np.argsort(values)])
        if min(values) < 1e-9 or distribution.generation > 1000:
            return distribution.generation


def test_one_update_with_standard_rates_matches_cma_package(monkeypatch):
    monkeypatch.setattr(cma_distribution, "CONSTANTS", CmaConstants(1.0, 1.0, 1.0, diagonal_factor=0.0))
    reference, distribution = create_reference(0), CmaDistribution(np.zeros(4), 2.0, np.eye(4))
    points = reference.ask()
    values = [evaluate_ellipsoid(x) for x in points]
    distribution.update(np.array(points)[np.argsort(values)])
    reference.tell(points, values)
    assert distribution.weights == pytest.approx(np.array(reference.sp.weights), rel=1e-6)
    assert distribution.mean == pytest.approx(reference.mean, rel=1e-12)
    np.testing.assert_allclose(distribution.C, reference.sm.C, atol=1e-3)
    assert distribution.sigma == pytest.approx(reference.sigma, rel=1e-3)


def test_fewer_generations_than_cma_package():
    references = [create_reference(seed, ftarget=1e-9).optimize(evaluate_ellipsoid) for seed in range(5)]
    counts = [count_generations(evaluate_ellipsoid, 4, seed) for seed in range(5)]
    assert np.mean(counts) < 0.9 * np.mean([reference.countiter for reference in references])


def test_scales_of_axes_are_learned_in_few_generations():
    """Without their own learning rate, it takes about 900."""
    weights = np.geomspace(1, 1e6, 20)
    assert count_generations(lambda x: weights @ (x - 1) ** 2, 20, seed=0) < 400


def test_samples_are_mirrored_along_orthogonal_directions_and_have_the_covariance():
    C, rng = np.array([[2.0, 1.0, 0.0], [1.0, 2.0, 0.5], [0.0, 0.5, 1.0]]), np.random.default_rng(0)
    distribution = CmaDistribution(np.ones(3), 0.5, C, population_size=20_001)
    points = distribution.sample_population(rng)
    z = distribution.whiten_points(points)

    assert len(points) == 20_001
    np.testing.assert_allclose(z[:10_000], -z[10_001:], atol=1e-12)
    np.testing.assert_allclose(np.triu(z[3:6] @ z[3:6].T, k=1), 0, atol=1e-9)
    np.testing.assert_allclose(np.cov(points.T), 0.25 * C, atol=0.02)


def test_full_adaptation_to_hessian_gives_its_inverse():
    distribution, H = (
        CmaDistribution(np.zeros(2), 1.0, np.eye(2)),
        np.array([[5.0, 2.0], [2.0, 1.0]]),
    )  # det 1
    distribution.transform_covariance(compute_hessian_map(np.eye(2), np.eye(2), *np.linalg.eigh(H), rate=1.0))
    np.testing.assert_allclose(distribution.C, np.linalg.inv(H))


@pytest.mark.parametrize("entry", [np.nan, np.inf, 0.0])
def test_degenerate_covariance_is_reset(entry):
    distribution = CmaDistribution(np.zeros(3), 1.0, np.full((3, 3), entry))
    assert np.array_equal(distribution.C, np.eye(3))
    assert np.isfinite(distribution.sample_population(np.random.default_rng(0))).all()
