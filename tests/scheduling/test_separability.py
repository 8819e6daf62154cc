import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridopt.core.evaluation import Evaluation
from hybridopt.core.options import parse_run_options
from hybridopt.core.problem import Problem
from hybridopt.core.search_space import SearchSpace
from hybridopt.engine.factory import create_engine
from hybridopt.portfolio.context import SolverContext, run_solver
from hybridopt.scheduling.separability import InteractionTest


def find_groups(fun, known_points, max_leading_count=np.inf):
    """Return the groups, and the number of further evaluations."""
    d, groups = len(known_points[0]), []
    problem = Problem(SearchSpace([(0.0, 1.0)] * d))
    evaluations = [(x, Evaluation(fun(x)), "given") for x in known_points]
    engine = create_engine(problem, parse_run_options(problem, 1000), 0, prior_evaluations=evaluations)
    context = SolverContext(engine.state, "test")

    def run_test():
        test = InteractionTest(context, range(len(known_points)))
        search = test.merge_groups([(axis,) for axis in range(d)], max_leading_count)
        groups.extend((yield from run_solver(context, search)))

    engine.resume_with_task(run_test())
    while trial := engine.ask():
        engine.tell(trial, Evaluation(fun(trial.x)))
    return groups, engine.counters.evaluation_count


def create_axis_walk(d):
    """Steps along the axes, of which every second is accepted."""
    points, center = [np.full(d, 0.5)], np.full(d, 0.5)
    for axis in range(d):
        points.append(center + (0.17 + 0.01 * np.sqrt(axis)) * np.eye(d)[axis])
        center = points[-1] if axis % 2 else center
    return points


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=2, max_size=12), st.booleans(), st.sampled_from([0, 1e6]))
def test_groups_are_recovered(labels, has_walk, offset):
    expected = sorted(tuple(np.flatnonzero(np.equal(labels, label)).tolist()) for label in set(labels))

    def evaluate(x):  # a chain within each group
        return offset + sum(np.exp(x[list(g)][1:] * x[list(g)][:-1]).sum() + x[g[0]] ** 3 for g in expected)

    points = create_axis_walk(len(labels))
    assert find_groups(evaluate, points if has_walk else points[:1])[0] == expected


def test_dense_function_takes_three_evaluations_after_an_axis_walk():
    assert find_groups(lambda x: np.exp(x.sum()), create_axis_walk(10), 4) == ([tuple(range(10))], 3)


def test_failed_evaluation_counts_as_an_interaction():
    groups, _ = find_groups(lambda x: x @ x if np.ptp(x) == 0 else np.nan, [np.full(3, 0.5)])
    assert groups == [(0, 1, 2)]
