"""The kernels for large samples, compared with the exhaustive search."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from hybridopt.features import compute, kd_tree


@pytest.mark.parametrize("tie_breaker", ["sample", "first", "last"])
@pytest.mark.parametrize(
    ("dimension", "decimals", "outlier"),
    [(1, 1, 0), (2, 1, 0), (3, 0, 0), (6, 15, 0), (3, 1, 1e7), (2, 15, 1e60)],
)
def test_large_sample_kernels_return_identical_features(
    monkeypatch, dimension, decimals, outlier, tie_breaker
):
    X = np.random.default_rng(0).normal(0, 3, (1100, dimension)).round(decimals)
    X[0] -= outlier  # float32 then does not resolve the other points
    y = np.sin(X).sum(axis=1).round(decimals)

    def compute_features():
        controls = {"nbc.dist_tie_breaker": tie_breaker}
        features = compute(X, y, sets=["nbc", "ic", "cm_grad"], blocks=1, controls=controls, rng=0)
        return {name: value for name, value in features.items() if ".costs_" not in name}

    expected = compute_features()
    monkeypatch.setattr(kd_tree, "MIN_POINTS", 1)

    assert kd_tree.is_tree_applicable(X, 2)
    with threadpool_limits(3, "blas"):
        np.testing.assert_equal(compute_features(), expected)
