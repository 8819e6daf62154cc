"""The callbacks of the adapters."""

import numpy as np
import pytest
from scipy.optimize import rosen
from scipy_problems import (
    OPTIMIZERS,
    START,
    evaluate_quadratic,
    parametrize_module,
    run_optimizer,
)

import hybridopt.scipy as adapters


@parametrize_module
@pytest.mark.parametrize(
    ("name", "count", "success"),
    [("differential_evolution", 2, False), ("dual_annealing", 3, False), ("basinhopping", 3, True)],
)
def test_true_stops_run(module, name, count, success):
    calls = []

    def callback(*args, **kwargs):
        calls.append([*args, *kwargs.values()])
        return len(calls) >= 2

    result = run_optimizer(module, name, callback=callback)
    assert len(calls) == 2 and len(calls[0]) == count and np.shape(calls[0][0]) == (2,)
    assert result.success == success and "callback" in str(result.message).lower()


@parametrize_module
@pytest.mark.parametrize("name", ["minimize", "direct", "shgo"])
def test_true_is_ignored(module, name):
    points = []
    result = run_optimizer(module, name, rosen, callback=lambda x: points.append(x) or True)
    assert len(points) > 2 and result.fun < 1e-3


@parametrize_module
@pytest.mark.parametrize("name", ["minimize", "differential_evolution"])
def test_stop_iteration_stops_run(module, name):
    def callback(intermediate_result):
        assert intermediate_result.fun == evaluate_quadratic(intermediate_result.x)
        raise StopIteration

    result = run_optimizer(module, name, callback=callback)
    assert not result.success and result.nit == 1 and result.get("status", 99) == 99


@parametrize_module
def test_trust_constr_callback_gets_state(module):
    result = module.minimize(
        evaluate_quadratic, START, method="trust-constr", callback=lambda x, state: state.nit == 2
    )
    assert (result.nit, result.status) == (2, 3)


@pytest.mark.parametrize("name", ["minimize", "differential_evolution", "shgo"])
def test_callback_may_have_deferred_annotations(name):
    results = []

    def record_result(intermediate_result: Undefined):  # noqa: F821
        results.append(intermediate_result)

    assert run_optimizer(adapters, name, callback=record_result).nit == len(results) > 0
    assert results[-1].fun == pytest.approx(1)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_non_callable_callback_is_refused(name):
    with pytest.raises(TypeError, match="callback must be callable"):
        run_optimizer(adapters, name, callback=3)
