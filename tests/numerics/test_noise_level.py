import math

import numpy as np
import pytest
from helpers import run_sampler

from hybridopt.numerics.noise_level import measure_noise_level

POINT = np.array([0.3, 0.8])


def measure_level(fun, previous_level=0.0):
    return run_sampler(measure_noise_level(POINT, np.ones(2, dtype=bool), np.ones(2), previous_level), fun)


@pytest.mark.parametrize("decimal_count", [5, 7, 9])
def test_level_is_near_resolution_of_rounded_values(decimal_count):
    level = measure_level(lambda u: round(math.exp(u[0] - u[1]), decimal_count))
    assert 0.1 < level * 10**decimal_count < 1.5


@pytest.mark.parametrize(
    "fun",
    [
        lambda u: 1e6 * np.sum((u - POINT) ** 2),
        lambda u: np.abs(u - POINT).sum(),
        lambda u: abs(u[0] - POINT[0] - 2.7e-7),
        lambda u: 1e9 + u[0],
    ],
    ids=["minimum", "kink at the point", "kink in the window", "offset"],
)
def test_exact_function_has_no_noise(fun):
    assert measure_level(fun) == 0


@pytest.mark.parametrize("value", [1.0, math.inf])
def test_constant_or_failing_function_keeps_previous_level(value):
    assert measure_level(lambda u: value, previous_level=0.25) == 0.25
