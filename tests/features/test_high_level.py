import math

import numpy as np
import pytest

from hybridopt.features import SOLVER_SETS, compute, describe, draw, funnel_probability, properties
from hybridopt.problems.mpm2 import generate_multiple_peaks


def test_funnel_detector_separates_mpm2_topologies():
    correct_count = 0
    for seed in range(40):
        d, topology = 2 + seed % 3, ("funnel", "random")[seed % 2]
        X = draw([(0, 1)] * d, rng=seed)
        correct_count += (
            funnel_probability(X, generate_multiple_peaks(d, 60, topology, rng=seed)(X)) > 0.5
        ) == (topology == "funnel")

    assert correct_count >= 37


def test_describe_reports_properties_and_degenerate_samples():
    X = draw([(-5, 5)] * 3, rng=0)

    assert describe(X, (X**2).sum(axis=1)) == "one basin as far as the sample shows, separable variables"
    assert "interacting" in describe(X, (X**2).sum(axis=1) + 3 * X.sum(axis=1) ** 2)
    assert describe(X, np.sin(9 * X).prod(axis=1)).startswith("several local minima, no single funnel")
    assert describe(X, np.ones(len(X))).startswith("flat")
    assert describe(X[:9], X[:9, 0]).startswith("unknown")
    assert math.isnan(funnel_probability(X[:9], X[:9, 0]))


def test_properties_are_unit_invariant_and_reuse_features():
    X = draw([(0, 1)] * 2, rng=0)
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    y = generate_multiple_peaks(2, 8, rng=0)(X)
    y = (y - y.min()) / np.ptp(y)
    expected = properties(X, y)

    assert properties(X * [1e-3, 50] + 4, 1e6 * y - 3) == pytest.approx(expected, abs=0.02)
    assert properties(X, y, compute(X, y, sets=SOLVER_SETS, rng=0)) == pytest.approx(expected)
    assert properties(X, y, compute(X, X[:, 0], sets=SOLVER_SETS, rng=0)) != pytest.approx(expected)
