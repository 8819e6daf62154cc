import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint

from hybridopt import minimize

VIOLATION_MEASURES = {
    "sum": lambda g, active_count: np.maximum(g, 0).sum(),
    "norm": lambda g, active_count: np.linalg.norm(np.maximum(g, 0)),
    "absolute error": lambda g, active_count: np.abs(g[:active_count]).sum(),
}


@pytest.mark.parametrize(("measure", "d"), [("sum", 4), ("norm", 8), ("absolute error", 8)])
def test_unsigned_constraint_gives_the_minimum(measure, d):
    """The minimum is 1, by construction from its multipliers."""
    rng, active_count = np.random.default_rng([d, 1, 5]), d // 2 + 1
    solution = rng.uniform(-2, 2, d)
    A = np.linalg.qr(rng.normal(size=(d, d)))[0] * np.geomspace(1, 5, d)
    normals = rng.normal(size=(2 * d, d))
    slacks = np.append(np.zeros(active_count), rng.uniform(0.5, 2, 2 * d - active_count))
    gradient = -rng.uniform(1, 5, active_count) @ normals[:active_count]

    def compute_cost(x):
        return 1 + np.sum(((x - solution) @ A) ** 2) + gradient @ (x - solution)

    def compute_violation(x):
        z = x - solution
        return VIOLATION_MEASURES[measure](normals @ z + 0.05 * z @ z - slacks, active_count)

    constraint = NonlinearConstraint(compute_violation, -np.inf, 0)
    x0 = np.random.default_rng(1).uniform(-2, 2, d)
    result = minimize(compute_cost, [(-5, 5)] * d, x0=x0, local=True, constraints=constraint, rng=1)
    assert result.success
    assert result.fun == pytest.approx(1, abs=2e-4)
