"""`evaluated=` accepts a run's own result, history and DataFrame."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

from hybridopt import Choice, Optimizer, minimize

BOUNDS = [(-5, 5)] * 2
MODES = {
    "plain": (lambda x: x @ x, BOUNDS, {}),
    "maximize": (lambda x: -x @ x, BOUNDS, {"maximize": True}),
    "gradient": (lambda x: (x @ x, 2 * x), BOUNDS, {"jac": True}),
    "constraint function": (lambda x: x @ x, BOUNDS, {"constraints": LinearConstraint([1, 1], 1, 2)}),
    "returned constraints": (lambda x: np.nan if x[0] > 3 else (x @ x, 1 - x), BOUNDS, {"constraints": True}),
    "both": (lambda x: (x @ x, 2 * x, 1 - x), BOUNDS, {"jac": True, "constraints": True}),
    "named": (lambda p: p["fun"], {"depth": Choice([None, 3, "auto"]), "fun": (0, 1)}, {}),
}
FORMS = {
    "result": lambda result: result,
    "history": lambda result: result.history,
    "dataframe": lambda result: result.history.to_dataframe(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mode", MODES)
def test_own_history_is_accepted(mode, form):
    fun, bounds, options = MODES[mode]
    first = minimize(fun, bounds, 30, solver="de", rng=0, **options)
    second = minimize(fun, bounds, 3, evaluated=FORMS[form](first), solver="de", rng=0, **options)
    assert (
        second.history.to_dataframe()[:30]
        .drop(columns="phase")
        .equals(first.history.to_dataframe().drop(columns="phase"))
    )
    assert second.nfev == 3


def test_optimizer_accepts_history_with_returned_constraints():
    fun, bounds, options = MODES["returned constraints"]
    first = minimize(fun, bounds, 60, rng=0, **options)
    result = Optimizer(bounds, 5, evaluated=first.history, **options).result()
    assert (result.fun, result.maxcv) == pytest.approx((2, 0), abs=1e-6)


def test_nan_stands_for_option_none():
    result = minimize(lambda p: 1.0, {"depth": Choice([3, None])}, 1, evaluated=([{"depth": np.nan}], [0.0]))
    assert result.x == {"depth": None}


def test_values_without_returned_constraints_are_refused():
    with pytest.raises(ValueError, match=r"pass result\.history"):
        minimize(pytest.fail, BOUNDS, 5, constraints=True, evaluated=([[0, 0]], [0.0]))
