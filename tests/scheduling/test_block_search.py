import numpy as np
import pytest

from hybridopt import Optimizer, Real, Status, minimize

GROUPS = ([0, 3], [1, 5], [2, 4])
BOUNDS = [(-5.0, 5.0)] * 6


def evaluate_ripples(z):
    """Its minimum is 0, at z = (2, -3), among about 50 local ones."""
    u, v = z[0] + 0.5 * z[1] - 0.5, z[1] - 0.3 * z[0] + 3.6
    return 0.3 * (u * u + v * v) + 2 - np.cos(4 * u) - np.cos(4 * v)


def evaluate_sum(x):
    return float(sum(evaluate_ripples(x[group]) for group in GROUPS))


def count_changed_groups(history):
    """For each evaluation of the phase, the fewest groups in which it differs from an earlier one."""
    x = np.array(history.x)
    return [
        sum((x[:i, group] != x[i, group]).any(axis=1) for group in GROUPS).min()
        for i in np.flatnonzero(np.array(history.phase) == "blocks")
    ]


@pytest.mark.parametrize("seed", range(2))
def test_sum_over_groups_is_solved_by_group(seed):
    result = minimize(evaluate_sum, BOUNDS, 3000, target=1e-8, rng=seed)

    assert (result.status, result.solver) == (Status.TARGET, "blocks")
    assert np.mean(np.equal(count_changed_groups(result.history), 1)) > 0.95


def test_large_term_does_not_limit_precision():
    def evaluate(x):
        return 1e9 * (x[0] + x[1] - 1) ** 2 + (x[0] - x[1]) ** 2 + (x[2] * x[3] - 2) ** 2 + (x[2] - 1) ** 4

    result = minimize(evaluate, BOUNDS[:4], 2000, target=1e-12, rng=0)
    assert (result.status, result.solver) == (Status.TARGET, "blocks")


def test_basin_beyond_the_separable_region_is_found():
    def evaluate(x):
        return min(1 + (x[0] + x[1]) ** 2 + x @ x, 4 * np.sum((x - 4) ** 2))

    result = minimize(evaluate, BOUNDS[:3], 3000, target=1e-8, rng=1)
    assert "blocks" in result.history.phase and result.status is Status.TARGET


def test_interaction_near_the_minimum_ends_the_search_by_groups():
    def evaluate(x):
        return (x[0] + x[1] - 8) ** 2 + np.sum((x - 4) ** 2) + 50 * max(x.sum() - 10.5, 0) ** 2

    result = minimize(evaluate, BOUNDS[:3], 1000, rng=0)

    assert "blocks" in result.history.phase and result.solver != "blocks"
    assert result.fun == pytest.approx(1.5**2 / (1 + 2 / 3 + 1 / 50))


def test_nested_runs_keep_named_logarithmic_and_fixed_parameters():
    def evaluate(p):
        return -((p["a"] + np.log10(p["rate"])) ** 2) - (p["a"] - 4) ** 2 - (p["b"] - p["fixed"]) ** 2

    space = {"a": (-5.0, 5.0), "fixed": (2.0, 2.0), "rate": Real(1e-8, 1, log=True), "b": (-5.0, 5.0)}
    result = minimize(evaluate, space, 600, maximize=True, rng=0)

    assert result.solver == "blocks" and result.nfev == 600
    assert result.x == pytest.approx({"a": 4, "fixed": 2, "rate": 1e-4, "b": 2}, rel=1e-5)


def test_concurrent_trials_during_the_search_by_groups_spend_the_budget():
    optimizer = Optimizer(BOUNDS, 900, rng=0)
    for batch_size in [1] * 100 + [4] * 200:
        for x in optimizer.ask(batch_size):
            optimizer.tell(x, evaluate_sum(x))

    assert optimizer.result().nfev == 900 and "blocks" in optimizer.result().history.phase
