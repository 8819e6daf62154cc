import numpy as np
import pytest
from scipy.optimize import approx_fprime

from hybridopt import Status, minimize

BOUNDS = [(-5.0, 5.0)] * 6


def evaluate_two_basins(x):
    """The center lies in a small basin of value 1. The global minimum is 0, at x = 3."""
    return float(min(1 + 8 * x @ x + x.sum() ** 2, np.sum((x - 3) ** 2) + (x.sum() - 18) ** 2 / 10))


@pytest.mark.parametrize("seed", range(3))
def test_second_basin_is_solved_before_design_is_complete(seed):
    result = minimize(evaluate_two_basins, BOUNDS, 6000, target=1e-8, rng=seed)

    assert (result.status, result.solver, result.history.phase[-1]) == (Status.TARGET, "tr", "tr")
    assert result.history.phase.count("design") < 5 * len(BOUNDS)


def test_design_is_completed_after_restarts():
    phases = list(minimize(evaluate_two_basins, BOUNDS, 3000, rng=0).history.phase)

    assert phases[: phases.index("tr")].count("design") < 5 * len(BOUNDS)
    assert phases.count("design") == 50 * len(BOUNDS)


def test_exact_gradient_excludes_trust_region_solver():
    def evaluate_with_gradient(x):
        return evaluate_two_basins(x), approx_fprime(x, evaluate_two_basins)

    phases = minimize(evaluate_with_gradient, BOUNDS, 1500, jac=True, rng=0).history.phase
    assert "design" in phases and "tr" not in phases


def test_long_run_starts_no_late_trust_region_search():
    phases = minimize(evaluate_two_basins, BOUNDS, 1000 * len(BOUNDS), rng=0).history.phase
    assert "tr" in phases and "tr" not in phases[750 * len(BOUNDS) :]


def test_named_solver_gets_no_restarts():
    assert "tr" not in minimize(evaluate_two_basins, BOUNDS, 1500, solver="de", rng=0).history.phase
