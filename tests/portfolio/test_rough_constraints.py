"""Constrained problems whose outputs have few digits or jitter, as those of a simulation do."""

import numpy as np
import pytest

from hybridopt import minimize

CENTER = np.array([2.0, -1.0, 3.0, 1.0])
MINIMUM = 1 + (np.linalg.norm(CENTER) - 1) ** 2

DISTORTIONS = {
    "single precision": lambda values, x: values.astype(np.float32).astype(float),
    "five digits": lambda values, x: np.array([float(f"{value:.4e}") for value in values]),
    "jitter": lambda values, x: values * (1 + 1e-5 * np.sin(1e12 * x.sum() + np.arange(2))),
    "jitter of the constraint": lambda values, x: values * [1, 1 + 1e-5 * np.sin(1e12 * x.sum())],
}


@pytest.mark.parametrize("name", DISTORTIONS)
@pytest.mark.parametrize("options", [{"budget": 150}, {"local": True, "x0": [0.1, 0.2, -0.3, -0.4]}])
def test_minimum_is_reached_to_resolution_of_outputs(name, options):
    def simulate(x):
        cost, load = DISTORTIONS[name](np.array([1 + np.sum((x - CENTER) ** 2), x @ x]), x)
        return cost, [load - 1]

    result = minimize(simulate, [(-5, 5)] * 4, constraints=True, rng=0, **options)
    assert result.maxcv <= 1e-8 and result.fun == pytest.approx(MINIMUM, rel=2e-4)
