"""Optimizers of other libraries as solvers."""

import gc
import threading

import numpy as np
import pytest
from helpers import BOUNDS, evaluate_quadratic, wait_until
from scipy import optimize

from hybridopt import minimize
from hybridopt.portfolio import MEMBERS, adapt_callback


def run_nelder_mead(fun, context):
    optimize.minimize(fun, context.points(context.best), method="Nelder-Mead", options={"xatol": 1e-9})


def test_callback_optimizer_makes_its_own_search(monkeypatch):
    monkeypatch.setitem(MEMBERS, "nelder-mead", adapt_callback(run_nelder_mead))
    thread_count = threading.active_count()
    results = [minimize(evaluate_quadratic, BOUNDS, 250, solver="nelder-mead", rng=0) for _ in range(2)]
    assert results[0].fun < 1e-8 and results[0].history.phase.count("nelder-mead") > 150
    assert np.array_equal(results[0].history.x, results[1].history.x)
    gc.collect()
    wait_until(lambda: threading.active_count() == thread_count, timeout=10)


def test_exception_of_callback_optimizer_reaches_caller(monkeypatch):
    monkeypatch.setitem(MEMBERS, "broken", adapt_callback(lambda fun, context: 1 / 0))
    with pytest.raises(ZeroDivisionError) as caught:
        minimize(evaluate_quadratic, BOUNDS, 50, solver="broken", rng=0)
    assert caught.value.hybridopt_result.nfev > 0


@pytest.mark.parametrize("scale", [1e-20, 1.0])
def test_pycma_solves_quadratic_without_side_effects(scale, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    global_state = np.random.get_state()[1].copy()
    result = minimize(lambda x: scale * evaluate_quadratic(x), BOUNDS, 850, solver="pycma", rng=0)
    assert result.fun < 1e-8 * scale and "verify" not in result.history.phase
    assert np.array_equal(np.random.get_state()[1], global_state)
    assert not list(tmp_path.iterdir()) and capsys.readouterr() == ("", "")
