"""The adapter for `shgo`."""

import math

import numpy as np
import pytest
from scipy_problems import (
    evaluate_himmelblau,
)

import hybridopt.scipy as adapters


def test_xl_lists_local_minima():
    result = adapters.shgo(evaluate_himmelblau, [(-5, 5)] * 2)
    assert np.sort(result.xl[:, 0]) == pytest.approx([-3.779310, -2.805118, 3.0, 3.584428], abs=1e-5)
    assert (
        result.funl.tolist() == sorted(map(evaluate_himmelblau, result.xl))
        and (result.xl[0] == result.x).all()
    )


def test_xl_has_every_minimum_that_sample_resolves():
    result = adapters.shgo(lambda x: x[0] / 10 + math.cos(x[0]), [(0, 100)], n=500)
    assert result.xl[:, 0] == pytest.approx(np.pi * np.arange(1, 32, 2) - math.asin(0.1), abs=1e-4)
