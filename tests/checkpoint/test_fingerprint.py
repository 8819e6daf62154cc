"""A checkpoint never answers for another problem, and resumes after a change that keeps the values."""

import dataclasses
import functools
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import start_script
from scipy.optimize import LinearConstraint, NonlinearConstraint
from scipy.sparse import csr_array

from hybridopt import Optimizer, minimize

BOUNDS = [(-5, 5)] * 2


@dataclasses.dataclass
class Settings:
    center: float


class Model:
    def __init__(self, center):
        self.center = center

    def __call__(self, x):
        return compute_distance(x, self.center)


def compute_distance(x, center):
    return float(np.sum((x - center) ** 2))


@pytest.fixture
def run(tmp_path):
    def run_with_checkpoint(fun, budget=30, **options):
        return minimize(
            fun, BOUNDS, budget, checkpoint=tmp_path / "run.jsonl", solver="bfgs", rng=0, **options
        )

    return run_with_checkpoint


@pytest.mark.parametrize(
    "create_argument",
    [
        lambda center: {"outer": {"center": [center]}},
        lambda center: {center, "a"},
        lambda center: pd.DataFrame({"a": [center], "b": ["text"]}),
        lambda center: pd.Series([1, 2], index=[center, 0]),
        lambda center: Path(f"{center}.csv"),
        lambda center: np.roll(np.arange(20.0), center),
        lambda center: csr_array(np.eye(4)[center][None]),
        Settings,
    ],
)
def test_changed_args_are_refused_without_evaluation(run, create_argument):
    run(lambda x, _: x @ x, args=(create_argument(1),))
    assert run(lambda x, _: x @ x, 31, args=(create_argument(1),)).nfev == 31
    with pytest.raises(ValueError, match=r"args\[0\] has changed"):
        run(pytest.fail, args=(create_argument(3),))


def test_args_that_differ_by_rounding_resume(run):
    run(compute_distance, args=(np.full(2, 0.1 + 0.2),))
    assert run(compute_distance, 40, args=(np.full(2, 0.3),)).nfev == 40


@pytest.mark.parametrize(
    "create_function",
    [
        Model,
        lambda center: Model(center).__call__,
        lambda center: lambda x: compute_distance(x, center),
        lambda center: lambda x, center=center: compute_distance(x, center),
        lambda center: functools.partial(compute_distance, center=center),
        lambda center: lambda x, lock=threading.Lock(), center=center: compute_distance(x, center),  # noqa: B008
    ],
)
def test_changed_data_of_fun_is_refused(run, create_function):
    run(create_function(1))
    assert run(create_function(1), 31).nfev == 31
    with pytest.raises(ValueError, match=r"fun (may have|has) changed, and fun is .* at its best point"):
        run(create_function(3))


def test_changed_data_file_is_refused(run, tmp_path):
    path = tmp_path / "center.txt"
    path.write_text("1")

    def evaluate_loss(x):
        return compute_distance(x, float(path.read_text()))

    run(evaluate_loss)
    path.write_text("3")
    with pytest.raises(ValueError, match=r"center\.txt' has changed"):
        run(evaluate_loss)


@pytest.mark.parametrize(
    "create_constraint",
    [
        lambda limit: {"type": "ineq", "fun": lambda x: x[0] - limit},
        lambda limit: {"type": "ineq", "fun": lambda x, low: x[0] - low, "args": (limit,)},
        lambda limit: NonlinearConstraint(np.sum, limit, np.inf),
        lambda limit: LinearConstraint((2 - limit) * np.eye(2), 1),
    ],
)
def test_changed_constraint_is_refused(run, create_constraint, tmp_path):
    run(Model(0), constraints=create_constraint(1))
    assert run(Model(0), 31, constraints=create_constraint(1)).nfev == 31
    with pytest.raises(ValueError, match=r"another problem.*constraints"):
        run(Model(0), constraints=create_constraint(3))
    with pytest.raises(ValueError, match=r"another problem.*constraints"):
        Optimizer(BOUNDS, 30, constraints=create_constraint(3), checkpoint=tmp_path / "run.jsonl")


def test_noisy_function_resumes_unless_it_changes_beyond_noise(run):
    rng = np.random.default_rng(0)
    run(lambda x: compute_distance(x, 1) + 0.1 * rng.normal(), 100)
    assert run(lambda x: compute_distance(x, 1) + 0.1 * rng.normal(), 110).nfev == 110
    with pytest.raises(ValueError, match="another problem"):
        run(lambda x: compute_distance(x, 3) + 0.1 * rng.normal())


def test_edited_script_costs_one_evaluation_and_unchanged_script_none(tmp_path):
    source = """
        import sys, hybridopt
        WEIGHTS = {"a", "b", "c"}
        def compute_term(x):
            return x @ x + len(WEIGHTS)
        def evaluate_loss(x):
            print(end=".")
            return compute_term(x)
        hybridopt.minimize(evaluate_loss, [(-5, 5)], int(sys.argv[1]), solver="de", checkpoint="run.jsonl")
    """
    edited = source.replace("x @ x + len(WEIGHTS)", "len(WEIGHTS) + x @ x")
    for script, budget, call_count in [(source, 3, 3), (edited, 4, 2), (edited, 5, 1)]:
        assert start_script(tmp_path, script, str(budget)).communicate(timeout=300) == ("." * call_count, "")
