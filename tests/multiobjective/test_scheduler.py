"""The quality of the front within a budget, on problems whose front is known."""

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint

from hybridopt import Choice, Integer, Optimizer, Real, Status, minimize_multiobjective
from hybridopt.core.search_space import SearchSpace

SPHERES_VOLUME = 5 / 6  # of two spheres whose centers lie 1 apart, up to (1, 1)


def evaluate_spheres(x):
    return x @ x, (x[0] - 1) ** 2 + x[1:] @ x[1:]


@pytest.mark.parametrize(("dimension", "radius"), [(1, 3), (5, 3), (5, 300)])
def test_front_of_two_spheres_is_covered(dimension, radius):
    result = minimize_multiobjective(evaluate_spheres, [(-radius, 2 * radius)] * dimension, 200, rng=0)
    assert result.compute_hypervolume([1, 1]) > SPHERES_VOLUME - 0.015
    assert result.fun.min(axis=0).max() < 0.01


def test_concave_front_of_three_objectives_is_covered():
    def evaluate(x):
        direction = np.array([x[0] * x[1], x[0] * (1 - x[1]), 1 - x[0]])
        return np.sqrt(direction) * (1 + ((x[2:] - 0.3) ** 2).sum())

    result = minimize_multiobjective(evaluate, [(0, 1)] * 6, 400, rng=0)
    assert result.compute_hypervolume([1, 1, 1]) > 0.8 * (1 - np.pi / 6)


def test_separable_local_fronts_are_left():
    def evaluate(x):
        z = x[1:] - [0.2, 0.7, 0.4, 0.9, 0.6]
        return np.array([x[0], 1 - x[0]]) * (1 + (20 * z**2 + 1 - np.cos(50 * z)).sum())

    result = minimize_multiobjective(evaluate, [(0, 1)] * 6, 900, rng=0)
    assert result.compute_hypervolume([1, 1]) > 0.45  # of 0.5; the best local front has 0.27


def test_reference_point_concentrates_the_search():
    reference, bounds = [0.05, 0.8], [(-3, 4)] * 3
    free, focused = (
        minimize_multiobjective(evaluate_spheres, bounds, 120, rng=0, reference_point=point)
        for point in (None, reference)
    )
    assert (focused.fun < reference).all(axis=1).sum() > 2 * (free.fun < reference).all(axis=1).sum()


@pytest.mark.parametrize("upper_limit", [np.inf, 0.5])
def test_front_follows_a_curved_constraint(upper_limit):
    constraint = NonlinearConstraint(lambda x: x[1] + x[2] ** 2 / 4, 0.5, upper_limit)
    result = minimize_multiobjective(evaluate_spheres, [(-3, 4)] * 3, 300, rng=0, constraints=constraint)
    assert result.maxcv.max() <= 1e-8
    assert result.compute_hypervolume([1.25, 1.25]) > SPHERES_VOLUME - 0.04


def test_front_spans_the_branches_of_a_conditional_space():
    space = {
        "kind": Choice(["bad", "small", "large"]),
        "size": Integer(1, 50, active_if={"kind": ["large"]}),
        "shift": Real(0, 1, active_if={"kind": ["small"]}),
        "rate": Real(1e-4, 1, log=True),
    }

    def evaluate(p):
        loss = (np.log10(p["rate"]) + 3) ** 2
        if p["kind"] == "large":
            return 0.5 + p["size"] / 100, 0.5 - p["size"] / 100 + loss
        return (p["shift"] / 2, 1 - p["shift"] / 2 + loss) if p["kind"] == "small" else (1, 1 + loss)

    result = minimize_multiobjective(evaluate, space, 150, rng=0)
    assert result.compute_hypervolume([1, 1]) > 0.46
    assert len({tuple(point.items()) for point in result.history.x}) == 149  # and the test for noise


def test_points_asked_together_complement_each_other():
    optimizer = Optimizer([(-3, 4)] * 4, 256, rng=0, multiobjective=True)
    while not optimizer.done:
        points = optimizer.ask(32)
        optimizer.tell(points, [evaluate_spheres(x) for x in points])
    assert optimizer.result().compute_hypervolume([1, 1]) > SPHERES_VOLUME - 0.015


def test_run_without_a_budget_ends_when_the_hypervolume_stagnates():
    result = minimize_multiobjective(evaluate_spheres, [(-3, 4)] * 2, rng=0)
    assert (result.status, result.success) == (Status.CONVERGED, True)
    assert result.nfev < 2000
    assert result.compute_hypervolume([1, 1]) > SPHERES_VOLUME - 0.005


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "fun",
    [
        lambda x: (1.0, 2.0),
        lambda x: (x @ x, 0.0),
        lambda x: (x @ x, x @ x),
        lambda x: (round(x @ x), round(x[0])),
        lambda x: (1e308 * np.tanh(x[0]), -1e308 * np.tanh(x[0]) * (x[1] > 0)),
        lambda x: (1e-320 * (x @ x), 1e-320 * x[0]),
        lambda x: evaluate_spheres(x) if x @ x < 4 else (1e300, 1e300),
    ],
)
def test_degenerate_objectives_spend_the_budget_on_distinct_points(fun):
    result = minimize_multiobjective(fun, [(-3, 4)] * 2, 90, rng=0)
    assert len(np.unique(result.history.x, axis=0)) == 89  # and the test for noise
    assert np.array_equal(result.fun.min(axis=0), result.history.fun.min(axis=0))


def test_front_is_covered_although_its_variable_acts_only_near_a_bound():
    def evaluate(x):
        position, distance = x[0] ** 200, (x[1:] - 0.3) @ (x[1:] - 0.3)
        return position + distance * position, 1 - position + distance

    result = minimize_multiobjective(evaluate, [(0, 1)] * 4, 300, rng=0)
    assert result.compute_hypervolume([1, 1]) > 0.45  # of 0.5


def create_random_parameter(rng):
    kinds = [Real(-1, 2), Real(1e-3, 9, log=True), Real(1, 1), Integer(0, 3), Integer(1, 900, log=True)]
    return rng.choice([*kinds, Choice(range(2)), Choice(range(12))])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(8))
def test_random_space_with_failures_and_batches_gives_distinct_points(seed):
    rng = np.random.default_rng(seed)
    space = {f"x{i}": create_random_parameter(rng) for i in range(rng.integers(1, 5))}
    A, offset, has_constraint = rng.normal(size=(rng.integers(3, 7), len(space))), rng.normal(), seed % 2 == 1

    def evaluate(point):
        constraint, *values = np.sin(A @ np.log(2 + np.array(list(point.values()))))
        values[0] = np.nan if values[0] > 0.9 else values[0]
        return (values, [constraint + offset]) if has_constraint else values

    optimizer = Optimizer(space, 130, rng=seed, multiobjective=True, constraints=has_constraint)
    while not optimizer.done:
        points = optimizer.ask(1 + seed % 3 * 4)[::-1]
        optimizer.tell(points, [evaluate(point) for point in points])
    result = optimizer.result()
    repeat_count = result.history.phase.count("confirm")
    assert len({tuple(point.values()) for point in result.history.x}) == result.nfev - repeat_count
    assert repeat_count <= 1
    assert result.nfev == min(130, SearchSpace(space).point_count)
