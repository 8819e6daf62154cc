"""The validation of `active_if`, and the canonical points of a conditional space."""

import itertools
import math
import pickle

import numpy as np
import pytest

from hybridopt import Choice, Integer, Real
from hybridopt.core.search_space import SearchSpace

PARENTS = {"kind": Choice(["a", "b", (1, 2)]), "count": Integer(1, 5), "rate": (0, 1)}


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"knid": ["a"]}, "names 'knid', which is not among the parameters"),
        ({"kind": ["a", "c"]}, "lists 'c', which is not among the options"),
        ({"kind": "ab"}, "lists 'ab'"),
        ({"kind": []}, "must list 1 to"),
        ({"count": [6]}, "lists 6, which is not an integer from 1 to 5"),
        ({"count": [2.5]}, "lists 2.5"),
        ({"count": ["2"]}, "lists '2'"),
        ({"count": [math.nan]}, "lists nan"),
        ({"count": (2, 4)}, "ambiguous"),
        ({"count": range(10**12)}, "must list 1 to 100,000 values"),
        ({"rate": [0.5]}, "must be a Choice or an Integer"),
        ({"child": [1]}, "cycle: 'child' -> 'child'"),
    ],
)
def test_invalid_condition_is_refused(condition, message):
    with pytest.raises(ValueError, match=message):
        SearchSpace(PARENTS | {"child": Integer(0, 1, active_if=condition)})


def test_cycle_is_named():
    bounds = {name: Integer(0, 1, active_if={parent: [1]}) for name, parent in ("ab", "bc", "ca")}

    with pytest.raises(ValueError, match="cycle: 'a' -> 'b' -> 'c' -> 'a'"):
        SearchSpace(bounds)


def test_contradictory_conditions_are_refused():
    bounds = PARENTS | {
        "child": Choice([0, 1], active_if={"kind": ["a"]}),
        "grandchild": Real(0, 1, active_if={"child": [1], "kind": ["b"]}),
    }

    with pytest.raises(ValueError, match=r"'grandchild'.* can never be active.* 'kind'"):
        SearchSpace(bounds)


def test_condition_requires_names_and_a_dict():
    with pytest.raises(ValueError, match="give bounds as a dict"):
        SearchSpace([Integer(0, 1), Real(0, 1, active_if={0: [1]})])
    with pytest.raises(TypeError, match="active_if must be a dict"):
        Real(0, 1, active_if="kind")


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"kind": "b"}, {1: {1}}),
        ({"kind": (1, 2)}, {1: {2}}),
        ({"kind": ("a", "b")}, {1: {0, 1}}),
        ({"kind": iter("ab")}, {1: {0, 1}}),
        ({"kind": np.array(["b"]), "count": 3}, {1: {1}, 2: {3}}),
        ({"count": range(4, 6)}, {2: {4, 5}}),
        ({"count": {np.int64(1), 2.0}}, {2: {1, 2}}),
    ],
)
def test_condition_accepts_one_value_or_any_collection(condition, expected):
    bounds = pickle.loads(pickle.dumps({"child": Real(0, 1, active_if=condition)} | PARENTS))

    assert SearchSpace(bounds).condition_graph.conditions == {0: expected}


def test_repr_without_condition_is_that_of_the_first_release():
    assert repr(Real(0, 1)) == "Real(low=0, high=1, log=False)"
    assert repr(Choice([1], active_if={"a": [2]})) == "Choice(options=(1,), active_if={'a': [2]})"


@pytest.mark.parametrize("seed", range(20))
def test_count_and_enumeration_match_brute_force(seed):
    rng, bounds = np.random.default_rng(seed), {}
    for index in range(5):
        parents = rng.permutation(index)[: rng.integers(index > 3, 3)]
        bounds[f"p{index}"] = Integer(
            0, 2, active_if={f"p{i}": [0, *rng.integers(3, size=1)] for i in parents}
        )
    expected = set()
    for values in itertools.product(range(3), repeat=5):
        point = {}
        for (name, parameter), value in zip(bounds.items(), values, strict=True):
            if all(point.get(parent) in required for parent, required in (parameter.active_if or {}).items()):
                point[name] = value
        expected.add(frozenset(point.items()))
    space = SearchSpace(dict(reversed(bounds.items())))
    grid = np.array(list(itertools.product([0.0, 1.0, 2.0], repeat=5)))
    points = [
        frozenset(space.to_user_point(x).items()) for x in space.condition_graph.iterate_points(space.low)
    ]

    assert space.point_count == len(points) == len(np.unique(space.canonicalize_points(grid), axis=0))
    assert set(points) == expected and len(points) == len(expected)
