"""Invalid input is rejected with a specific message, before any evaluation is spent."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import BOUNDS, RecordingObjective, evaluate_quadratic
from scipy.optimize import Bounds

from hybridopt import Choice, Integer, Real, minimize

INVALID_OPTIONS = [
    ({"bounds": [(0, 1), (5, -5)]}, r"bounds\[1\].*reversed"),
    ({"bounds": Bounds([0, 1], [1, 0])}, r"bounds\[1\].*reversed"),
    ({"bounds": [(0, np.nan)]}, r"bounds\[0\].*NaN"),
    ({"bounds": [(0, np.inf)]}, r"bounds\[0\].*not finite"),
    ({"bounds": []}, "0 variables"),
    ({"bounds": (0, 1)}, "pair"),
    ({"bounds": [(0, 1, 2)]}, "pair"),
    ({"bounds": None}, "give bounds"),
    ({"bounds": [(0, 1)] * 100_000}, "100000 variables"),
    ({"bounds": {"C": Real(0, 1, log=True)}}, "'C'.*positive"),
    ({"bounds": {"n": Integer(0.2, 0.8)}}, "'n'.*no integer"),
    ({"bounds": [Choice(["a", "b"])]}, "needs a name"),
    ({"x0": [0, 0]}, "x0 has length 2.*3 variables"),
    ({"x0": [0, 0, 6]}, r"x0\[2\].*outside"),
    ({"x0": [0, np.nan, 0]}, r"x0\[1\] is nan"),
    *[({"budget": budget}, "budget") for budget in (0, -1, 0.5, np.nan, np.inf, "100", True, 1e12)],
    ({"budget": 1e19}, r"budget.*1e\+18"),
    ({"bounds": {"n": Integer(0, 2**63 - 1)}}, r"'n'.*below 2\*\*53"),
    ({"solver": "newton"}, "unknown solver 'newton'.*'cma'"),
    ({"target": np.nan}, "target"),
    ({"max_time": -1}, "max_time"),
    ({"rng": -1}, "rng"),
    ({"rng": "seed"}, "rng"),
    *[({"workers": workers}, "workers") for workers in (0, -2, 2.5, True, "4", 10**6)],
    ({"vectorized": "yes"}, "vectorized must"),
    ({"selector": __file__}, "not a usable selector"),
    ({"timeout": 0}, "timeout"),
    ({"vectorized": True, "workers": ThreadPoolExecutor(1)}, "vectorized"),
    ({"evaluated": [[0, 0, 0]]}, "pair"),
    ({"evaluated": ([[0, 0, 0]], [1, 2])}, "1 points but 2 values"),
    ({"evaluated": ([[0, 0, 0], [0, 9, 0]], [1, 2])}, r"evaluated\[0\]\[1\].*outside"),
]


@pytest.mark.parametrize(
    ("options", "message"), INVALID_OPTIONS, ids=[message for _, message in INVALID_OPTIONS]
)
def test_invalid_value_is_rejected_before_evaluation(options, message, tmp_path):
    fun = RecordingObjective()
    with pytest.raises(ValueError, match=message):
        minimize(fun, **{"bounds": BOUNDS, "budget": 10, "checkpoint": tmp_path / "run.jsonl"} | options)
    assert not fun.points
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["fun", "callback", "catch", "checkpoint"])
def test_invalid_type_is_rejected_before_evaluation(name):
    fun = RecordingObjective()
    with pytest.raises(TypeError, match=name):
        minimize(**{"fun": fun, "bounds": BOUNDS, "budget": 10} | {name: 3})
    assert not fun.points


@pytest.mark.parametrize(
    ("returned", "expected_text"),
    [(None, "None"), ("1.5", "'1.5'"), ([1.0, 2.0], r"\[1.0, 2.0\]"), (np.zeros(0), "array"), (1j, "1j")],
)
def test_non_scalar_output_is_shown_in_error(returned, expected_text):
    values = iter([3.0, 2.0, returned])
    with pytest.raises(TypeError, match=f"one real number.*{expected_text}") as caught:
        minimize(lambda x: next(values), BOUNDS, 10, catch=Exception)
    assert caught.value.hybridopt_result.fun == 2.0


def test_frozen_exception_carries_result():
    @dataclass(frozen=True)
    class FrozenError(Exception):
        code: int

    with pytest.raises(FrozenError) as caught:
        minimize(RecordingObjective(failing_call=3, error=FrozenError(7)), BOUNDS, 10)
    assert caught.value.hybridopt_result.nfev == 3


@pytest.mark.parametrize("bounds", [np.array(BOUNDS), Bounds([-5] * 3, [5] * 3), [[-5, 5]] * 3, iter(BOUNDS)])
def test_bounds_formats_give_same_history(bounds):
    assert np.array_equal(
        minimize(evaluate_quadratic, bounds, 2e1, rng=0).history.x,
        minimize(evaluate_quadratic, BOUNDS, 20, rng=0).history.x,
    )


def test_vector_output_names_the_functions_that_take_it():
    with pytest.raises(TypeError, match="use minimize_multiobjective or minimize_residuals"):
        minimize(lambda x: (x[0], -x[0]), [(0, 1)], 5)
