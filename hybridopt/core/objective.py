"""The user's function and its derivatives, as picklable callables on points in vector form."""

import math
import reprlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.constraints import ConstraintsLike
from hybridopt.core.evaluation import FAILED_EVALUATION, Derivatives, Evaluation
from hybridopt.core.generator_output import consume_steps
from hybridopt.core.learning_curve import NO_PRUNING, PruningRule
from hybridopt.core.loss import ResidualLoss
from hybridopt.core.objective_set import ObjectiveSet
from hybridopt.core.output_parser import ExceptionTypes, OutputParser
from hybridopt.core.search_space import SearchSpace

type CatchLike = type[BaseException] | Iterable[type[BaseException]]


@runtime_checkable
class ExternalObjective(Protocol):
    """A `fun` that runs outside Python, and so tells a checkpoint itself what it is."""

    timeout: float | None  # the seconds after which it fails an evaluation

    def get_identity(self) -> object:
        """Return the plain data that determines its values."""


class Objective:
    """Holds no state of the run, so it can be sent to a worker."""

    def __init__(
        self,
        fun: Callable[..., Any],
        space: SearchSpace,
        *,
        args: object = (),
        maximize: bool = False,
        catch: CatchLike = (),
        constraints: ConstraintsLike = (),
        jac: Callable[..., Any] | bool | None = None,
        loss: ResidualLoss | None = None,
        objectives: ObjectiveSet | None = None,
    ) -> None:
        if not callable(fun):
            raise TypeError(f"fun must be callable, got {reprlib.repr(fun)}")
        exception_types: Any = tuple(catch) if isinstance(catch, tuple | list | set) else (catch,)
        if not all(isinstance(entry, type) and issubclass(entry, BaseException) for entry in exception_types):
            raise TypeError(f"catch must hold exception types, got {catch!r}")
        if not (jac is None or callable(jac) or isinstance(jac, bool | np.bool_)):
            raise TypeError(
                f"jac must be a callable, or True if fun returns (value, gradient); got {reprlib.repr(jac)}"
            )
        self.fun, self.space = fun, space
        self.catch: ExceptionTypes = exception_types
        self.args = args if isinstance(args, tuple) else (args,)
        self.jac = jac if callable(jac) else None
        self.parser = OutputParser(
            space, maximize, constraints, "jac" if self.jac else "fun" if jac else None, loss, objectives
        )
        self.problem, self.constraints = self.parser.problem, self.parser.constraints

    def evaluate(
        self, x: FloatArray, rule: PruningRule = NO_PRUNING, deadline: float = math.inf
    ) -> Evaluation:
        """`rule` and `deadline` apply if `fun` returns a generator; see `consume_steps`."""
        try:
            output = self.fun(self.space.to_user_point(x), *self.args)
        except self.catch:
            return FAILED_EVALUATION
        if not isinstance(output, float) and isinstance(output, Iterator):
            self.parser.validate_stepped_problem()
            output = consume_steps(output, rule, self.catch, deadline)
        return self.parser.parse_output(x, output, self.catch)

    def evaluate_derivatives(
        self,
        x: FloatArray,
        gradient: FloatArray | None,
        entries: FloatArray,
        lengths: FloatArray,
        residual_count: int,
    ) -> Derivatives:
        """Complete the derivatives at x, given its constraint `entries` and any known `gradient`."""
        jacobian = residual_jacobian = None
        try:
            if gradient is None and self.jac:
                output = self.jac(self.space.to_user_point(x), *self.args)
                if self.problem.loss:
                    residual_jacobian = self.parser.parse_jacobian(output, residual_count)
                else:
                    gradient = self.parser.parse_gradient(output)
            if entries.size and not self.constraints.is_returned_by_fun:
                jacobian = self.constraints.evaluate_jacobian(x, entries, lengths)
        except self.catch:
            pass
        return Derivatives(
            np.full(x.size, np.nan) if gradient is None else gradient, jacobian, residual_jacobian
        )
