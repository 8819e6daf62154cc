"""Multi-objective runs through each option of the public interface."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import RecordingObjective, read_records
from scipy.optimize import NonlinearConstraint

from hybridopt import Choice, Integer, Optimizer, Real, Status, minimize, minimize_multiobjective

BOUNDS = [(-4.0, 4.0)] * 2


def evaluate_spheres(x):
    """The Pareto set is the segment from 0 to (1, 1)."""
    return float(x @ x), float((x - 1) @ (x - 1))


def evaluate_with_constraint(x):
    return evaluate_spheres(x), [0.5 - x[0]]


def find_nondominated(values):
    return [
        i
        for i, row in enumerate(values)
        if not any((other <= row).all() and ((other < row).any() or j < i) for j, other in enumerate(values))
    ]


@pytest.mark.parametrize("budget", [1, 7, 80])
@pytest.mark.parametrize("objective_count", [2, 3, 5])
def test_result_holds_exactly_the_nondominated_evaluations(budget, objective_count):
    centers = np.random.default_rng(0).normal(size=(objective_count, 2))
    fun = RecordingObjective(lambda x: ((x - centers) ** 2).sum(axis=1))
    result = minimize_multiobjective(fun, BOUNDS, budget, rng=0)
    assert result.nfev == len(fun.points) == budget
    assert result.success
    assert np.array_equal(result.history.fun, fun.values)
    assert sorted(result.indices) == find_nondominated(np.array(fun.values))
    assert np.array_equal(result.x, np.array(fun.points)[result.indices])
    assert np.array_equal(result.fun, np.array(fun.values)[result.indices])
    assert (np.diff(result.fun[:, 0]) >= 0).all()


def test_hypervolume_is_the_dominated_area_in_the_users_signs():
    values = [(1.0, 1.0), (2.0, 3.0), (3.0, 2.0), (5.0, 4.0)]
    result = minimize_multiobjective(
        lambda x: values[int(x[0])],
        [(0, 3)],
        10,
        integrality=True,
        maximize=[False, True],
        reference_point=[4, 0],
    )
    assert result.status is Status.CONVERGED
    assert result.fun.tolist() == [[1, 1], [2, 3], [5, 4]]
    assert result.hypervolume == 1 * 1 + 2 * 3
    assert result.compute_hypervolume([6, 0]) == 1 * 1 + 3 * 3 + 1 * 4


def test_run_is_independent_of_units_and_directions():
    factors = np.array([2.0**-70, -(2.0**90)])
    plain = minimize_multiobjective(evaluate_spheres, BOUNDS, 60, rng=1)
    scaled = minimize_multiobjective(
        lambda x: factors * evaluate_spheres(x), BOUNDS, 60, rng=1, maximize=[False, True]
    )
    assert np.array_equal(scaled.history.x, plain.history.x)
    assert np.array_equal(scaled.fun, factors * plain.fun)
    assert scaled.hypervolume == pytest.approx(2.0**20 * plain.hypervolume)


@pytest.mark.parametrize("output", [math.nan, (1.0, math.nan), (-math.inf, 0.0), [math.inf, math.inf]])
def test_point_with_a_nonfinite_value_is_failed(output):
    result = minimize_multiobjective(
        lambda x: output if x[0] < 0.5 else evaluate_spheres(x), BOUNDS, 60, rng=0
    )
    assert result.nfail == (result.history.x[:, 0] < 0.5).sum() > 0
    assert (result.x[:, 0] >= 0.5).all()


def test_front_is_empty_if_every_evaluation_fails():
    result = minimize_multiobjective(lambda x: 1 // 0, BOUNDS, 20, catch=ZeroDivisionError)
    assert (result.status, result.x.shape, result.hypervolume) == (Status.NO_FINITE_VALUE, (0, 2), 0.0)
    assert "0 points" in repr(result)


def test_front_is_feasible_with_either_form_of_constraints():
    returned = minimize_multiobjective(evaluate_with_constraint, BOUNDS, 60, rng=0, constraints=True)
    constraint = NonlinearConstraint(lambda x: 0.5 - x[0], -np.inf, 0)
    separate = minimize_multiobjective(evaluate_spheres, BOUNDS, 60, rng=0, constraints=constraint)
    assert np.array_equal(returned.x, separate.x)
    assert (returned.x[:, 0] >= 0.5 - 1e-8).all()


def test_least_violation_is_returned_if_no_point_is_feasible():
    result = minimize_multiobjective(lambda x: (evaluate_spheres(x), 1 + x @ x), BOUNDS, 30, constraints=True)
    assert (result.status, result.success, result.hypervolume) == (Status.INFEASIBLE, False, 0.0)
    assert result.maxcv.tolist() == [result.history.maxcv.min()]


def test_named_space_gives_dicts_and_a_dataframe():
    space = {"rate": Real(1e-3, 1, log=True), "depth": Integer(1, 9), "kind": Choice(["a", "b", None])}
    result = minimize_multiobjective(lambda p: (p["depth"], p["rate"] + 1 / p["depth"]), space, 40, rng=0)
    table = result.to_dataframe()
    assert list(table.columns) == ["rate", "depth", "kind", "fun0", "fun1", "phase"]
    assert table[list(space)].to_dict("records") == result.x
    assert np.array_equal(table[["fun0", "fun1"]], result.fun)


def test_callback_gets_the_front_and_can_stop_the_run():
    fronts = []
    result = minimize_multiobjective(
        evaluate_spheres, BOUNDS, 100, rng=0, callback=lambda r: fronts.append(r.fun) or r.nfev == 30
    )
    assert (result.status, result.nfev) == (Status.CALLBACK, 30)
    assert np.array_equal(fronts[-1], result.fun)
    unobserved = minimize_multiobjective(evaluate_spheres, BOUNDS, 100, rng=0)
    assert np.array_equal(unobserved.history.x[:30], result.history.x)


def test_ask_and_tell_make_the_same_run():
    optimizer = Optimizer(BOUNDS, 50, rng=0, multiobjective=True)
    while not optimizer.done:
        (x,) = optimizer.ask()
        optimizer.tell(x, evaluate_spheres(x))
    expected = minimize_multiobjective(evaluate_spheres, BOUNDS, 50, rng=0)
    assert np.array_equal(optimizer.result().x, expected.x)


def test_tell_with_another_objective_count_takes_no_value():
    optimizer = Optimizer(BOUNDS, 50, rng=0, multiobjective=True)
    points = optimizer.ask(2)
    with pytest.raises(ValueError, match="got 3 objective values, but 2 before"):
        optimizer.tell(points, [(1, 2), (1, 2, 3)])
    optimizer.tell(points, np.eye(2, 3))
    assert optimizer.result().fun.shape == (2, 3)


@pytest.mark.parametrize("kind", ["processes", "threads", "rows", "columns"])
def test_concurrent_evaluation_matches_values_to_points(kind):
    with ThreadPoolExecutor(4) as executor:
        fun, options = {
            "processes": (lambda x: (x[0], x[1] - x[0]), {"workers": 2}),
            "threads": (lambda x: (x[0], x[1] - x[0]), {"workers": executor}),
            "rows": (lambda X: np.column_stack([X[:, 0], X[:, 1] - X[:, 0]]), {"vectorized": True}),
            "columns": (lambda X: (X[:, 0], X[:, 1] - X[:, 0]), {"vectorized": 16}),
        }[kind]
        history = minimize_multiobjective(fun, BOUNDS, 60, rng=0, **options).history
    assert len(np.unique(history.x, axis=0)) == 59  # and the test for noise
    assert np.array_equal(history.fun, np.column_stack([history.x[:, 0], history.x[:, 1] - history.x[:, 0]]))


@pytest.mark.parametrize("form", ["result", "dataframe", "pair"])
def test_earlier_evaluations_join_the_front(form):
    options = {"constraints": True, "maximize": [False, True], "rng": 0}
    earlier = minimize_multiobjective(evaluate_with_constraint, BOUNDS, 30, **options)
    pair = earlier.history.x, list(map(evaluate_with_constraint, earlier.history.x))
    evaluated = {"result": earlier, "dataframe": earlier.history.to_dataframe(), "pair": pair}[form]
    result = minimize_multiobjective(evaluate_with_constraint, BOUNDS, 5, evaluated=evaluated, **options)
    assert (result.nfev, len(result.history)) == (5, 35)
    assert np.array_equal(result.history.fun[:30], earlier.history.fun)
    assert np.array_equal(result.history.feasible[:30], earlier.history.feasible)


def test_interrupted_run_resumes_as_if_uninterrupted(tmp_path):
    path, options = tmp_path / "run.jsonl", {"rng": 0, "maximize": [False, True]}

    def evaluate(x):
        return (math.nan, 1.0) if x[0] > 2 else math.nan if x[0] < -2 else (x @ x, -((x - 1) @ (x - 1)))

    with pytest.raises(RuntimeError) as raised:
        minimize_multiobjective(
            RecordingObjective(evaluate, 31, RuntimeError()), BOUNDS, 60, checkpoint=path, **options
        )
    assert raised.value.hybridopt_result.status is Status.UNFINISHED
    fun = RecordingObjective(evaluate)
    resumed = minimize_multiobjective(fun, BOUNDS, 60, checkpoint=path, **options)
    expected = minimize_multiobjective(evaluate, BOUNDS, 60, **options)
    assert len(fun.points) == 30
    assert np.array_equal(resumed.history.fun, expected.history.fun, equal_nan=True)
    assert read_records(path)[resumed.indices[0]]["fun"] == resumed.fun[0].tolist()


def test_checkpoint_of_another_problem_is_refused(tmp_path):
    path = tmp_path / "run.jsonl"
    minimize_multiobjective(lambda x: (x[0], x[1]), BOUNDS, 10, checkpoint=path)
    with pytest.raises(ValueError, match="it has several objectives, and this run has scalar values"):
        minimize(lambda x: x[0], BOUNDS, 20, checkpoint=path)
    with pytest.raises(ValueError, match="at its best point, where it stores"):
        minimize_multiobjective(lambda x: (x[0], x[1] + 1), BOUNDS, 20, checkpoint=path)
    with pytest.raises(ValueError, match=r"maximize=\[False, True\]"):
        minimize_multiobjective(lambda x: (x[0], x[1]), BOUNDS, 20, checkpoint=path, maximize=[False, True])
    with pytest.raises(ValueError, match="it has 2 objectives, and this run has 3"):
        Optimizer(BOUNDS, 20, checkpoint=path, multiobjective=True, maximize=[False] * 3)
    assert minimize_multiobjective(lambda x: [x[0], x[1]], BOUNDS, 20, checkpoint=path).nfev == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maximize": ["min", "max"]}, "maximize must be True, False"),
        ({"maximize": [True] * 6}, "2 to 5 objectives, but has 6"),
        ({"reference_point": [1, math.inf]}, "reference_point must hold a finite number"),
        ({"reference_point": [1, 1], "maximize": [True] * 3}, "maximize has 3 entries"),
        ({"target": 0}, "target does not apply"),
        ({"solver": "cma"}, "solver does not apply"),
        ({"jac": True}, "jac does not apply"),
        ({"bounds": [(0, None)], "x0": [1]}, "need finite bounds"),
    ],
)
def test_invalid_argument_is_refused_before_any_evaluation(options, message):
    fun = RecordingObjective(evaluate_spheres)
    with pytest.raises(ValueError, match=message):
        minimize_multiobjective(fun, **{"bounds": BOUNDS, "budget": 10} | options)
    assert not fun.points


@pytest.mark.parametrize(
    ("fun", "message"),
    [
        (lambda x: 1.0, "returned 1. For one objective, use minimize"),
        (lambda x: np.ones(6), "2 to 5 objective values, but returned 6"),
        (lambda x: {"cost": 1, "mass": 2}, "a sequence of objective values"),
        (lambda x: ((1, 2), (3, 4)), "one real number per objective"),
        (lambda x: np.ones(2 + (x[0] > 0)), "objective values, but . before"),
    ],
)
def test_invalid_output_names_its_cause(fun, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize_multiobjective(fun, BOUNDS, 30, rng=0)


@pytest.mark.parametrize(("objective_count", "axes_count"), [(2, 1), (4, 6)])
def test_plot_has_axes_for_each_pair_of_objectives(objective_count, axes_count):
    from matplotlib.figure import Figure

    result = minimize_multiobjective(lambda x: (x[0] - np.arange(objective_count)) ** 2, BOUNDS, 20, rng=0)
    figure = result.plot(Figure(layout="constrained"))
    assert len(figure.axes) == axes_count
    assert np.array_equal(figure.axes[0].lines[-1].get_xydata(), result.fun[:, :2])
