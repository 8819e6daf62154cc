"""The adapter for `differential_evolution`."""

import math

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen, rosen_der
from scipy_problems import (
    BOX,
    evaluate_quadratic,
    parametrize_module,
    run_optimizer,
)

import hybridopt.scipy as adapters


def test_population_is_evaluated_and_accepted_as_init():
    result = adapters.differential_evolution(rosen, BOX, popsize=10, maxiter=3, polish=False, rng=0)
    assert result.population.shape == (20, 2) and (result.population[0] == result.x).all()
    assert result.population_energies.tolist() == sorted(map(rosen, result.population))
    restarted = adapters.differential_evolution(rosen, BOX, init=result.population, rng=0)
    assert set(map(tuple, restarted.history.x[:20])) >= set(map(tuple, result.population))
    assert restarted.fun < 1e-10
    assert restarted.jac == pytest.approx(rosen_der(restarted.x), abs=1e-5)


@parametrize_module
@pytest.mark.filterwarnings("ignore:delta_grad")
def test_vectorized_call_has_point_per_column(module):
    def evaluate_columns(x):
        assert x.shape[0] == 2
        return evaluate_quadratic(x)

    limit = NonlinearConstraint(lambda x: np.array([x[0], x[1]]), [1, -9], 9)
    options = {"vectorized": True, "updating": "deferred", "constraints": limit, "tol": 1e-6, "rng": 0}
    result = module.differential_evolution(evaluate_columns, BOX, **options)
    assert result.x == pytest.approx([1, 0], abs=1e-2) and result.constr[0].shape == (2,)


def test_infeasible_result_is_failure():
    result = run_optimizer(
        adapters, "differential_evolution", constraints=LinearConstraint([1, 0], 7), maxiter=10
    )
    assert not result.success and result.maxcv == result.constr_violation == result.constr[0][0] == 3


@pytest.mark.parametrize("options", [{}, {"vectorized": True}, {"workers": map}])
def test_last_partial_generation_is_reported(options):
    counts = []
    result = adapters.differential_evolution(
        rosen,
        BOX,
        rng=0,
        callback=lambda intermediate_result: counts.append(intermediate_result.nfev),
        **options,
    )
    assert counts[-1] == result.nfev and len(counts) == result.nit == math.ceil(result.nfev / 30) - 1


def test_vectorized_func_must_return_value_per_column():
    with pytest.raises(TypeError, match="a point per column"):
        adapters.differential_evolution(np.sum, BOX, vectorized=True, rng=0)


@pytest.mark.parametrize("vectorized", [False, True])
def test_set_of_constraints_is_accepted(vectorized):
    constraints = {NonlinearConstraint(lambda x: x[:1], 1, 9)}
    result = run_optimizer(adapters, "differential_evolution", constraints=constraints, vectorized=vectorized)
    assert result.x == pytest.approx([1, 0], abs=1e-5)


@pytest.mark.parametrize(("x0", "expected"), [(3.5, 3), (3.7, 3), (0.2, 1)])
def test_integer_x0_is_rounded_into_bounds(x0, expected):
    result = adapters.differential_evolution(
        rosen, [(0.2, 3.7), (-1, 1)], x0=[x0, 0], integrality=[True, False], maxiter=0
    )
    assert result.history.x[0].tolist() == [expected, 0]
