"""An objective for which an exception at an exploratory point is a failed evaluation.

A program written for SciPy expects calls near x0 only. The search also evaluates distant points, the bounds
and infeasible points, where such a program may overflow or leave the domain of a function.
"""

import contextlib
import math
from typing import Any, Literal

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.constraints import ConstraintSet, ConstraintsLike
from hybridopt.core.evaluation import Derivatives, Evaluation, Failure, FailureDetails
from hybridopt.core.loss import ResidualLoss
from hybridopt.core.objective import CatchLike, Objective
from hybridopt.core.output_parser import ExceptionTypes, OutputParser, parse_value
from hybridopt.core.search_space import SearchSpace
from hybridopt.scipy.arguments import UserFunction, list_constraints

#: These indicate a point outside a function's domain. Any other type indicates a bug, and propagates.
DOMAIN_ERRORS = (ValueError, ArithmeticError)


class TolerantObjective(Objective):
    """Turns `DOMAIN_ERRORS` at any point but x0 into failures with the details "exception" and "source".

    Parameters
    ----------
    skips_infeasible : bool
        Whether SciPy's optimizer calls `fun` at feasible points only. Then an exception of any type at an
        infeasible point is a failure, also at x0, and has the detail "is_infeasible".
    is_x0_given : bool
        Whether the user chose `space.x0`. If not, it is an exploratory point too.
    is_vectorized : bool
        Whether `fun` takes a point per column.
    """

    def __init__(
        self,
        fun: UserFunction,
        space: SearchSpace,
        args: object,
        *,
        constraints: ConstraintsLike = (),
        jac: UserFunction | bool | str | None = None,
        catch: CatchLike = (),
        skips_infeasible: bool = False,
        is_x0_given: bool = True,
        is_vectorized: bool = False,
        loss: ResidualLoss | None = None,
    ) -> None:
        self.constraint_list = constraints = list_constraints(constraints)
        jac = None if isinstance(jac, str) else jac  # the name of a finite-difference scheme
        super().__init__(fun, space, args=args, catch=catch, constraints=constraints, jac=jac, loss=loss)
        self._x0 = space.x0 if is_x0_given else None
        self.parser = _TolerantParser(space, constraints, self.problem.gradient_source, self._x0, loss)
        self.problem, self.constraints = self.parser.problem, self.parser.constraints
        can_test_feasibility = self.problem.has_constraints and not self.constraints.is_returned_by_fun
        self._unguarded_fun = _wrap_single_column(fun) if is_vectorized else fun
        self.fun = _guard_function(
            self._unguarded_fun,
            self._x0,
            self.constraints if skips_infeasible and can_test_feasibility else None,
        )
        if is_vectorized:
            self.fun = _guard_batch_function(fun, self.fun)
        self.derivative_failures: dict[bytes, FailureDetails] = {}  # by point

    def evaluate_derivatives(
        self,
        x: FloatArray,
        gradient: FloatArray | None,
        entries: FloatArray,
        lengths: FloatArray,
        residual_count: int,
    ) -> Derivatives:
        """After an exception the derivatives are NaN, so that solvers estimate them by differences."""
        try:
            return super().evaluate_derivatives(x, gradient, entries, lengths, residual_count)
        except DOMAIN_ERRORS as error:
            if _is_start(x, self._x0):
                raise
            self.derivative_failures[x.tobytes()] = {"exception": repr(error), "source": "jac"}
            return Derivatives(np.full(x.size, np.nan) if gradient is None else gradient)

    def evaluate_unguarded(self, x: FloatArray) -> Evaluation:
        """Evaluate a point in this process, and let any exception propagate."""
        return OutputParser.parse_output(self.parser, x, self._unguarded_fun(x.copy(), *self.args))


class _TolerantParser(OutputParser):
    """The parser is what calls the constraints."""

    def __init__(
        self,
        space: SearchSpace,
        constraints: ConstraintsLike,
        gradient_source: Literal["jac", "fun"] | None,
        x0: FloatArray | None,
        loss: ResidualLoss | None,
    ) -> None:
        super().__init__(space, constraints=constraints, gradient_source=gradient_source, loss=loss)
        self._x0 = x0

    def parse_output(self, x: FloatArray, output: Any, catch: ExceptionTypes = ()) -> Evaluation:
        try:
            return super().parse_output(x, output, catch)
        except DOMAIN_ERRORS as error:
            if _is_start(x, self._x0):
                raise
            return Evaluation(math.nan, failure={"exception": repr(error), "source": "constraints"})


def _is_start(x: FloatArray, x0: FloatArray | None) -> bool:
    return x0 is not None and np.array_equal(x, x0)


def _guard_function(
    fun: UserFunction, x0: FloatArray | None, constraints: ConstraintSet | None
) -> UserFunction:
    """The closure is pickled by value. It names nothing of this package, whose import would load numba."""

    def call_guarded(x: FloatArray, *args: object) -> object:
        try:
            return fun(x.copy(), *args)
        except Exception as error:
            details = {"exception": repr(error), "source": "fun"}
            with contextlib.suppress(*DOMAIN_ERRORS):
                entries = constraints.evaluate_entries(x) if constraints else None
                if entries is not None and not (entries <= 0).all():
                    return Failure(details | {"is_infeasible": True})
            if not isinstance(error, DOMAIN_ERRORS) or (x0 is not None and np.array_equal(x, x0)):
                raise
            return Failure(details)

    return call_guarded


def _wrap_single_column(fun: UserFunction) -> UserFunction:
    return lambda x, *args: parse_value(np.ravel(fun(x[:, None], *args)))


def _guard_batch_function(fun: UserFunction, evaluate_point: UserFunction) -> UserFunction:
    """Return a function of a point per row. A batch that raises is evaluated again point by point."""

    def evaluate_batch(points: FloatArray, *args: object) -> object:
        if points.ndim == 1:
            return evaluate_point(points, *args)
        if len(points) > 1:
            try:
                output = fun(points.T.copy(), *args)
            except Exception:
                pass
            else:
                if np.size(output) != len(points):
                    raise TypeError(
                        f"with vectorized=True, func gets shape {points.T.shape}, a point per column, and "
                        f"must return {len(points)} values, but returned shape {np.shape(output)}"
                    )
                return np.ravel(output)
        return np.array([evaluate_point(x, *args) for x in points], dtype=object)

    return evaluate_batch
