from functools import partial

import numpy as np
import pytest
from helpers import BOUNDS, RecordingObjective, evaluate_quadratic

from hybridopt import minimize
from hybridopt.portfolio import MEMBERS
from hybridopt.selectors import train
from hybridopt.selectors.portfolio_training.forkable_run import compute_log_cost


def evaluate_narrow_well(center, x):
    """A quadratic, with a deeper minimum on the diagonal that random sampling is unlikely to find."""
    return min(evaluate_quadratic(x), 300 * float(np.sum((x - center) ** 2)) - 1)


def search_diagonal(state):
    yield np.linspace(0.1, 0.3, 60)[:, None].repeat(state.d, axis=1)
    yield from MEMBERS["bfgs"](state)


def test_missed_target_costs_ten_times_the_evaluation_limit():
    cost = compute_log_cost(np.array([5.0, 3.0, 3.0, 1.0]), np.array([4.0, 1.0, 0.5]), 4)

    assert cost == pytest.approx(np.log([2, 4, 40]).mean())


def test_train_learns_custom_solver_and_resumes(monkeypatch, tmp_path):
    monkeypatch.setitem(MEMBERS, "diagonal", search_diagonal)
    monkeypatch.setitem(MEMBERS, "gp", MEMBERS["de"])  # much faster
    objectives = [RecordingObjective(partial(evaluate_narrow_well, c)) for c in np.linspace(-3.8, -2.2, 6)]
    problems = [(objective, BOUNDS, -1.0) for objective in objectives]

    training = train(problems, 600, repeats=1, folder=tmp_path, folds=2)

    assert training.interval[0] > 1.5
    assert repr(training).startswith("Your selector beats the pretrained one")
    path = tmp_path / "selector.npz"
    training.save(path)
    result = minimize(partial(evaluate_narrow_well, -3.1), BOUNDS, 800, selector=path, rng=0)
    assert (result.solver, result.fun) == ("diagonal", pytest.approx(-1))

    for objective in objectives:
        objective.points.clear()
    assert train(problems, 600, repeats=1, folder=tmp_path, folds=2).gain == training.gain
    assert [len(objective.points) for objective in objectives] == [3] * 6  # the fingerprints only

    monkeypatch.delitem(MEMBERS, "diagonal")
    with pytest.raises(ValueError, match="diagonal"):
        minimize(evaluate_quadratic, BOUNDS, 600, selector=path)


@pytest.mark.parametrize(
    ("problems", "options", "message"),
    [
        ([(pytest.fail, BOUNDS)] * 3, {}, "at least 4 problems"),
        ([pytest.fail] * 4, {}, r"problems\[0\] must be"),
        ([(pytest.fail, BOUNDS)] * 3 + [(pytest.fail, [(1, 0)])], {}, r"problems\[3\]: bounds"),
        ([(pytest.fail, BOUNDS)] * 4, {"repeats": 0}, "repeats"),
        ([(pytest.fail, BOUNDS)] * 4, {"workers": 0}, "workers"),
    ],
)
def test_train_rejects_invalid_input_before_any_evaluation(problems, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train(problems, 100, **options)


def test_train_rejects_problems_that_the_probe_solves(tmp_path):
    with pytest.raises(ValueError, match="nothing to learn"):
        train([(evaluate_quadratic, BOUNDS, 0.0)] * 4, 600, repeats=1, folder=tmp_path)


def test_interrupted_train_names_its_cache_directory(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    interrupted = RecordingObjective(failing_call=20, error=KeyboardInterrupt())

    with pytest.raises(KeyboardInterrupt) as caught:
        train([(evaluate_quadratic, BOUNDS, 0.0)] * 3 + [(interrupted, BOUNDS)], 600, repeats=1)

    (directory,) = tmp_path.iterdir()
    assert str(directory) in caught.value.__notes__[-1]
    assert len(list(directory.glob("measured/runs/*.json"))) == 3
