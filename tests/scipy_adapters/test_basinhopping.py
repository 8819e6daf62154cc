"""The adapter for `basinhopping`."""

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der
from scipy_problems import (
    run_optimizer,
)

import hybridopt.scipy as adapters


def test_solution_satisfies_accept_test():
    result = run_optimizer(
        adapters, "basinhopping", accept_test=lambda **point: bool(point["x_new"][0] >= 1), niter=20
    )
    assert result.x[0] >= 1 and result.fun == pytest.approx(1.25, abs=0.01)
    assert result.lowest_optimization_result.fun == result.fun


def test_accept_test_may_have_deferred_annotations():
    def accept_hop(*, res_new: Undefined, res_old: Undefined):  # noqa: F821
        return bool(res_new.x[0] >= 1)

    assert run_optimizer(adapters, "basinhopping", accept_test=accept_hop, niter=2).x[0] >= 1


def test_none_from_accept_test_raises():
    with pytest.raises(ValueError, match="accept_test must return"):
        run_optimizer(adapters, "basinhopping", accept_test=lambda **kwargs: None)


@pytest.mark.parametrize(
    "options", [{"niter": 0}, {"callback": lambda x, f, accepted: True}, {"niter_success": 0}]
)
def test_early_stop_returns_local_minimum(options):
    result = adapters.basinhopping(rosen, np.full(6, 2.0), rng=0, **options)
    assert result.success and np.abs(rosen_der(result.x)).max() < 1e-4
