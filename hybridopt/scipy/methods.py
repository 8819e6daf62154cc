"""The conventions of each method of `scipy.optimize.minimize`: status codes, tolerances and result fields."""

from dataclasses import dataclass
from typing import Literal

from hybridopt.core.result import Status


@dataclass(frozen=True, kw_only=True)
class MethodConventions:
    """The defaults are those of CG. Each `_code` is a value of `result.status` in SciPy 1.18."""

    converged_code: int = 0
    target_code: int | None = None  # by default `converged_code`
    maxiter_code: int = 1
    maxfev_code: int = 1  # also of an unbounded function, on which SciPy reaches this limit
    failure_code: int = 2  # of any other failure
    nan_code: int | None = 3  # None stands for `failure_code`, as in the next
    infeasible_code: int | None = None
    callback_code: int = 99
    tolerance_options: tuple[str, ...] = ("gtol",)  # the options whose default is `tol`
    hessian_field: Literal["hess", "hess_inv"] | None = None
    counts_evaluations_as_iterations: bool = False

    @property
    def requires_small_gradient(self) -> bool:
        """Whether the gradient tolerance is the method's only test of convergence."""
        return self.tolerance_options == ("gtol",)

    def get_code(self, status: Status, is_maxiter_binding: bool) -> int:
        code = {
            Status.CONVERGED: self.converged_code,
            Status.FLAT: self.converged_code,
            Status.TARGET: self.converged_code if self.target_code is None else self.target_code,
            Status.BUDGET: self.maxiter_code if is_maxiter_binding else self.maxfev_code,
            Status.UNBOUNDED: self.maxfev_code,
            Status.NO_FINITE_VALUE: self.nan_code,
            Status.INFEASIBLE: self.infeasible_code,
            Status.CALLBACK: self.callback_code,
        }.get(status)
        return self.failure_code if code is None else code


_TRUST_REGION = MethodConventions(nan_code=None, hessian_field="hess")

METHODS = {
    "nelder-mead": MethodConventions(
        maxiter_code=2, failure_code=1, nan_code=None, tolerance_options=("xatol", "fatol")
    ),
    "powell": MethodConventions(maxiter_code=2, failure_code=4, tolerance_options=("xtol", "ftol")),
    "cg": MethodConventions(),
    "bfgs": MethodConventions(hessian_field="hess_inv"),
    "newton-cg": MethodConventions(tolerance_options=("xtol",)),
    "l-bfgs-b": MethodConventions(
        nan_code=None, tolerance_options=("ftol", "gtol"), hessian_field="hess_inv"
    ),
    "tnc": MethodConventions(
        converged_code=1,
        maxiter_code=3,
        maxfev_code=3,
        failure_code=6,
        nan_code=None,
        callback_code=7,
        tolerance_options=("xtol", "ftol", "gtol"),
    ),
    # COBYLA and COBYQA have no code for an infeasible result: they report 0, with success=False.
    "cobyla": MethodConventions(
        target_code=1,
        maxiter_code=3,
        maxfev_code=3,
        nan_code=-2,
        infeasible_code=0,
        callback_code=30,
        tolerance_options=("tol",),
        counts_evaluations_as_iterations=True,
    ),
    "cobyqa": MethodConventions(
        target_code=1,
        maxiter_code=6,
        maxfev_code=5,
        failure_code=0,
        nan_code=None,
        callback_code=3,
        tolerance_options=("final_tr_radius",),
    ),
    "slsqp": MethodConventions(
        maxiter_code=9,
        maxfev_code=9,
        failure_code=8,
        nan_code=None,
        infeasible_code=4,
        tolerance_options=("ftol",),
    ),
    "trust-constr": MethodConventions(
        converged_code=2,
        maxiter_code=0,
        maxfev_code=0,
        failure_code=0,
        nan_code=None,
        infeasible_code=4,
        callback_code=3,
        tolerance_options=("xtol", "gtol", "barrier_tol"),
    ),
    "dogleg": _TRUST_REGION,
    "trust-ncg": _TRUST_REGION,
    "trust-exact": _TRUST_REGION,
    "trust-krylov": _TRUST_REGION,
}


def resolve_method_name(method: object, has_bounds: bool, has_constraints: bool) -> str:
    """Return a key of `METHODS`. None and a callable stand for SciPy's default."""
    if method is None or callable(method):
        return "slsqp" if has_constraints else "l-bfgs-b" if has_bounds else "bfgs"
    if not isinstance(method, str) or method.lower() not in METHODS:
        raise ValueError(f"Unknown solver {method!r}: method must be one of {', '.join(METHODS)}")
    return method.lower()
