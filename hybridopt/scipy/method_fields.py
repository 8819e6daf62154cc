"""The result fields that only some methods of `scipy.optimize.minimize` have."""

import copy
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import LbfgsInvHessProduct, NonlinearConstraint, OptimizeResult

from hybridopt._utils.typing import FloatArray
from hybridopt.core.constraints import ConstraintLike
from hybridopt.scipy.arguments import UserFunction
from hybridopt.scipy.multipliers import Multipliers
from hybridopt.scipy.polish import Polish
from hybridopt.scipy.population import Population
from hybridopt.scipy.run import AdapterRun


class DenseInverseHessian(LbfgsInvHessProduct):
    """L-BFGS-B's type for a dense matrix. Its own recursion would lose entries that are far below 1."""

    def __init__(self, matrix: FloatArray) -> None:
        # Eigenvectors are a full set of conjugate steps, so `sk` and `yk` determine the same matrix.
        is_finite = np.isfinite(matrix).all()
        eigenvalues, eigenvectors = np.linalg.eigh(matrix) if is_finite else (np.nan, np.eye(len(matrix)))
        super().__init__((eigenvalues * eigenvectors).T, eigenvectors.T)
        self._matrix = matrix

    def _matvec(self, x: FloatArray) -> FloatArray:
        return self._matrix @ x

    _matmat = _matvec


@dataclass
class CountedFunction:
    function: UserFunction
    call_count: int = 0

    def __call__(self, *args: object) -> object:
        self.call_count += 1
        return self.function(*args)


def count_constraint_calls(constraint: ConstraintLike) -> ConstraintLike:
    """Return a copy whose callables are `CountedFunction` objects."""
    if not isinstance(constraint, Mapping | NonlinearConstraint):
        return constraint
    counted = dict(constraint) if isinstance(constraint, Mapping) else copy.copy(constraint)
    attributes = counted if isinstance(counted, dict) else vars(counted)
    attributes |= {
        name: CountedFunction(attributes[name]) for name in ("fun", "jac") if callable(attributes.get(name))
    }
    return counted


def add_method_fields(
    result: OptimizeResult, method_name: str, run: AdapterRun, polish: Polish, has_bounds: bool
) -> None:
    """Add the fields of a method, apart from `status` and `hess`."""
    state, constraints = run.state, run.objective.constraints
    variable_count = state.space.variable_count
    with np.errstate(all="ignore"):
        match method_name:
            case "bfgs":
                result.hess_inv = get_inverse_hessian(run, polish)
            case "l-bfgs-b":
                result.hess_inv = DenseInverseHessian(get_inverse_hessian(run, polish))
            case "nelder-mead":
                indices = Population(state, variable_count + 1).update_indices()
                indices = np.pad(indices, (0, variable_count + 1 - len(indices)), "edge")
                result.final_simplex = state.archive.x[indices], state.archive.raw_values[indices]
            case "powell":
                result.direc = np.eye(variable_count)
            case "cobyla" | "cobyqa":
                result.setdefault("maxcv", 0.0)
            case "slsqp":
                result.update(Multipliers(state, constraints, polish).to_slsqp_fields())
            case "trust-constr":
                add_trust_constr_state(result, run, has_bounds)
                result.update(Multipliers(state, constraints, polish).to_trust_constr_fields(has_bounds))


def get_inverse_hessian(run: AdapterRun, polish: Polish) -> FloatArray:
    """Return the matrix by all variables, with zeros for those that the bounds fix."""
    space = run.state.space
    matrix = np.zeros((space.variable_count, space.variable_count))
    free_block = np.ix_(space.free_indices, space.free_indices)
    matrix[free_block] = polish.derivatives.inverse_hessian if polish.derivatives else np.nan
    return matrix


def add_trust_constr_state(result: OptimizeResult, run: AdapterRun, has_bounds: bool) -> None:
    """Add the fields that need no derivatives. A parameter of SciPy's own algorithm is NaN."""
    parts = run.objective.constraints.parts
    has_inequalities = has_bounds or any((part.low != part.high).any() for part in parts)
    result.update(
        niter=run.iteration_count,
        constr_violation=result.get("maxcv", 0.0),
        # Worker processes count their calls in copies of the function.
        constr_nfev=[max(_get_call_count(part.fun), result.nfev) if part.fun else 0 for part in parts]
        + [0] * has_bounds,
        constr_njev=[_get_call_count(part.jac) for part in parts] + [0] * has_bounds,
        constr_nhev=[0] * (len(parts) + has_bounds),
        execution_time=time.monotonic() - run.engine.start_time,
        method="tr_interior_point" if has_inequalities else "equality_constrained_sqp",
        cg_niter=0,
        cg_stop_cond=0,
        tr_radius=math.nan,
        constr_penalty=math.nan,
    )
    if has_inequalities:
        result.update(barrier_parameter=math.nan, barrier_tolerance=math.nan)


def _get_call_count(function: UserFunction | None) -> int:
    return function.call_count if isinstance(function, CountedFunction) else 0
