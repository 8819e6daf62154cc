"""Points that return through a table, a CSV file, JSON or a person's rounding."""

import io
import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import NonlinearConstraint

from hybridopt import Choice, Optimizer, Real, minimize, minimize_multiobjective


@pytest.mark.parametrize(
    "options",
    [
        [(64,), (64, 64)],
        ["1", "2"],
        ["sqrt", 0.5, None],
        ["None", "l2"],
        list(np.logspace(-4, 0, 7)),
        [min, max],
    ],
)
def test_history_with_choices_is_read_from_csv(options):
    space = {"option": Choice(options)}
    history = minimize(lambda point: options.index(point["option"]), space, 10, rng=0).history
    table = pd.read_csv(io.StringIO(history.to_dataframe().to_csv()))
    assert Optimizer(space, 1, evaluated=table).result().history.x == history.x


def test_tell_takes_tuple_option_from_json():
    optimizer = Optimizer({"layers": Choice([(64,), (64, 64)])}, 2, rng=0)
    points = optimizer.ask(2)
    optimizer.tell(json.loads(json.dumps(points)), [1, 2])
    assert optimizer.done and optimizer.result().history.x == points


def test_text_of_two_options_is_refused():
    with pytest.raises(ValueError, match="not among its options"):
        Optimizer({"option": Choice(["1", "1.0"])}, 2).tell({"option": 1}, 0.0)


def test_table_may_have_further_columns():
    space = {"rate": Real(1e-3, 1, log=True), "kind": Choice(["a", "b"])}
    optimizer = Optimizer(space, 3, rng=0)
    table = pd.DataFrame(points := optimizer.ask(3)).assign(loss=[3, 1, 2])
    optimizer.tell(table, table["loss"])
    assert optimizer.done and optimizer.result().x == points[1]
    assert Optimizer(space, 1, evaluated=(table, table["loss"])).result().x == points[1]
    assert Optimizer(space, 1, x0=table.loc[1, list(space)]).ask() == [points[1]]


@pytest.mark.parametrize("digit_count", [2, 3, 4])
def test_points_rounded_to_few_decimals_answer_the_pending_ones(digit_count):
    optimizer = Optimizer([(-2, 2.3)] * 2, 30, rng=0)
    for _ in range(10):
        points = optimizer.ask(3).round(digit_count)
        optimizer.tell(points, (points**2).sum(axis=1))
    assert optimizer.done and optimizer.result().nfev == 30


def test_nearby_point_with_many_decimals_answers_no_pending_one():
    optimizer = Optimizer([(0, 1)], 10, rng=0)
    optimizer.tell(optimizer.ask() + 1e-3, [1.0])
    assert optimizer.pending == 1


def test_evaluated_point_may_be_rounded_across_a_bound():
    assert Optimizer([(0, math.pi)], 1, evaluated=([[3.141593]], [1.0])).result().x == [math.pi]
    with pytest.raises(ValueError, match="outside its bounds"):
        Optimizer([(1e9, 1e9 + 100)], 1, evaluated=([[1e9 + 200]], [1.0]))


def test_evaluated_with_another_objective_count_is_refused():
    with pytest.raises(ValueError, match="evaluated has one objective"):
        minimize_multiobjective(list, [(0, 1)] * 2, 3, evaluated=minimize(sum, [(0, 1)] * 2, 3))


def test_text_as_maximize_is_refused():
    with pytest.raises(ValueError, match="maximize must be True or False"):
        Optimizer([(0, 1)], 1, maximize="false")


def test_history_with_other_constraint_limits_is_refused():
    def run_with_limit(limit, evaluated=None):
        constraint = NonlinearConstraint(None, -np.inf, limit)
        return minimize(lambda x: (-x[0], [x[0]]), [(0, 1)], 5, constraints=constraint, evaluated=evaluated)

    result = run_with_limit(0.9)
    for evaluated in (result, result.history.to_dataframe()[1:]):
        assert run_with_limit(0.9, evaluated).x <= 0.9 + 1e-8
        with pytest.raises(ValueError, match="constraint limits"):
            run_with_limit(0.1, evaluated)


def test_columns_and_gradient_entries_are_read_by_name():
    table = pd.DataFrame({"x1": [0.75], "x0": [0.25]})
    assert Optimizer([(0, 1)] * 2, 1, evaluated=(table, [1.0])).result().x.tolist() == [0.25, 0.75]
    result = minimize(
        lambda point: (point["a"] - 1) ** 2 + point["b"] ** 2,
        {"a": (-2, 2), "b": (-2, 2)},
        30,
        jac=lambda point: pd.Series({"b": 2 * point["b"], "a": 2 * (point["a"] - 1)}),
        rng=0,
    )
    assert result.fun < 1e-12


@pytest.mark.parametrize("values", [{0: 5.0, 1: 7.0}, {7.0, 5.0}])
def test_unordered_values_are_refused(values):
    optimizer = Optimizer([(0, 1)], 2)
    with pytest.raises(TypeError, match="in the order of the points"):
        optimizer.tell(optimizer.ask(2), values)
