"""CUTEst problems from S2MPJ (pip install optiprofiler), with a faster evaluation of the same formulas.

S2MPJ interprets a problem's groups and elements at every call. Here they are traced once, with symbols in
place of x, into straight-line Python. A problem whose elements branch on x is interpreted.
"""

import builtins
import importlib
import math
import sys
import types
from collections.abc import Callable, Sequence
from functools import partialmethod
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import numpy as np
from optiprofiler.problem_libs.s2mpj.s2mpj_tools import s2mpj_load

SOURCE_DIRECTORY = Path(s2mpj_load.__code__.co_filename).with_name("src") / "python_problems"
INFINITE_LIMIT = 1e20


class Symbol:
    """A value that depends on x. `assignments` maps each traced expression to its variable."""

    def __init__(self, assignments: dict[str, str], expression: str) -> None:
        self.assignments = assignments
        self.name = assignments.setdefault(expression, f"t{len(assignments)}")

    def apply_operator(self, template: str, identity: float | None, other: object) -> Self | float:
        if isinstance(other, np.ndarray):
            return NotImplemented
        if not isinstance(other, Symbol) and other == identity:
            return self
        if not isinstance(other, Symbol) and other == 0 and identity == 1:
            return 0.0
        return type(self)(self.assignments, template.format(self.name, format_operand(other)))

    def apply_function(self, name: str) -> Self:
        return type(self)(self.assignments, f"{name}({self.name})")

    def __bool__(self) -> bool:
        raise TypeError("a branch on x cannot be traced")

    def __eq__(self, other: object) -> bool:
        return bool(self)

    __hash__ = None  # type: ignore[assignment]


for method_name, operator_template, operator_identity in (
    ("add", "{0}+{1}", 0),
    ("sub", "{0}-{1}", None),
    ("mul", "{0}*{1}", 1),
    ("truediv", "{0}/{1}", None),
    ("pow", "pow({0},{1})", None),
):
    for prefix, operands in (("", ("{0}", "{1}")), ("r", ("{1}", "{0}"))):
        method = partialmethod(Symbol.apply_operator, operator_template.format(*operands), operator_identity)
        setattr(Symbol, f"__{prefix}{method_name}__", method)
for method_name, function_name in (
    {"__neg__": "-", "__pos__": "+", "__abs__": "abs", "item": ""}
    | {name: name for name in ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")}
    | {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan")}
).items():
    setattr(Symbol, method_name, partialmethod(Symbol.apply_function, function_name))


def format_operand(value: Any) -> str:
    return value.name if isinstance(value, Symbol) else f"({float(value)!r})"


def accept_symbols(function: types.FunctionType) -> Callable[..., Any]:
    """Return a copy of an element's function whose local import of NumPy creates arrays of objects."""
    numpy = types.SimpleNamespace(**vars(np) | {"zeros": lambda shape: np.full(shape, 0.0, dtype=object)})
    overrides = {
        "to_scalar": lambda value: np.asarray(value, dtype=object).item(),
        "__builtins__": vars(builtins) | {"__import__": lambda *args, **kwargs: numpy},
    }
    return types.FunctionType(function.__code__, function.__globals__ | overrides)


class Groups:
    """Each is a function of a sum of linear terms and weighted elements, divided by a scale."""

    def __init__(self, problem: Any, indices: Sequence[int]) -> None:
        def get_entry(name: str, index: int) -> Any:
            entries = getattr(problem, name, [])
            return entries[index] if index < len(entries) else None

        self._problem, self._A = problem, np.zeros((len(indices), problem.n))
        self._constants, self._scales = np.zeros(len(indices)), np.ones(len(indices))
        self._elements, self._functions = [], []
        A = problem.A.toarray() if hasattr(problem, "A") else np.zeros((0, 0))
        for row, index in enumerate(map(int, indices)):
            if index < len(A):
                self._A[row, : A.shape[1]] = A[index]
            if (constant := get_entry("gconst", index)) is not None:
                self._constants[row] = np.ravel(constant)[0]
            if (scale := get_entry("gscale", index)) is not None and abs(scale) > 1e-15:
                self._scales[row] = scale
            elements, weights = get_entry("grelt", index), get_entry("grelw", index)
            for position, element in enumerate([] if elements is None else elements):
                function, variables = getattr(problem, problem.elftype[element]), list(problem.elvar[element])
                weight = 1.0 if weights is None else float(weights[position])
                self._elements.append((row, function, variables, element, weight))
            if (name := get_entry("grftype", index)) not in (None, "TRIVIAL"):
                self._functions.append((row, getattr(problem, name), index))
        self._traced_function = self._trace_function()

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        if self._traced_function:
            try:
                return np.array(self._traced_function(x.tolist())) / self._scales
            except ArithmeticError, ValueError:  # NumPy has inf or NaN there
                pass
        try:
            return np.array(self._add_elements(x, list(self._A @ x - self._constants))) / self._scales
        except ArithmeticError, ValueError, TypeError:
            return self._scales * np.nan

    def _add_elements(
        self, x: np.ndarray, values: list[Any], convert: Callable[..., Any] = lambda f: f
    ) -> list[Any]:
        for row, function, variables, element, weight in self._elements:
            value = convert(function)(self._problem, 1, x[variables, None], element)
            values[row] = values[row] + np.asarray(value, dtype=x.dtype).item() * weight
        for row, function, index in self._functions:
            values[row] = convert(function)(self._problem, 1, values[row], index)
        return values

    def _trace_function(self) -> Callable[[list[float]], list[float]] | None:
        assignments: dict[str, str] = {}
        x = np.array([Symbol(assignments, f"x[{i}]") for i in range(self._problem.n)], dtype=object)
        sums = [
            sum(x * row, 0.0) + -constant
            for row, constant in zip(self._A.tolist(), self._constants.tolist(), strict=True)
        ]
        try:
            results = ",".join(map(format_operand, self._add_elements(x, sums, accept_symbols)))
        except TypeError, AttributeError, ValueError, ImportError:
            return None
        lines = [f"{name}={expression}" for expression, name in assignments.items()]
        namespace = dict(vars(math))
        exec("\n ".join(["def evaluate(x):", *lines, f"return [{results}]"]), namespace)
        return namespace["evaluate"]


class CutestProblem:
    """`reference` is OptiProfiler's problem, which has x0, the bounds and the linear constraints."""

    def __init__(self, name: str) -> None:
        self.reference = s2mpj_load(name)
        with patch("sys.path", [str(SOURCE_DIRECTORY.parent), str(SOURCE_DIRECTORY), *sys.path]):
            problem = getattr(importlib.import_module(name), name)()
        problem.getglobs()
        self._objective = Groups(problem, getattr(problem, "objgrps", []))
        self._H = problem.H.toarray() if hasattr(problem, "H") else np.zeros((problem.n, problem.n))
        self.constraints = self._list_linear_constraints() + self._list_nonlinear_constraints(problem)
        x0 = self.reference.x0
        np.testing.assert_allclose(self.evaluate(x0), self.reference.fun(x0), 1e-5, 1e-8, err_msg=name)

    def evaluate(self, x: np.ndarray) -> float:
        return self._objective.evaluate(x).sum() + x @ self._H @ x / 2

    def _list_linear_constraints(self) -> list[dict[str, Any]]:
        reference = self.reference
        parts = ("ineq", reference.aub, reference.bub), ("eq", reference.aeq, reference.beq)
        return [{"type": kind, "fun": lambda x, A=A, b=b: b - A @ x} for kind, A, b in parts if len(b)]

    def _list_nonlinear_constraints(self, problem: Any) -> list[dict[str, Any]]:
        rows = np.setdiff1d(np.arange(getattr(problem, "m", 0)), getattr(problem, "lincons", [])).astype(int)
        if not rows.size:
            return []
        groups = Groups(problem, [problem.congrps[row] for row in rows])
        low, high = problem.clower.ravel()[rows], problem.cupper.ravel()[rows]
        is_equality = low == high
        has_high, has_low = ~is_equality & (high < INFINITE_LIMIT), ~is_equality & (low > -INFINITE_LIMIT)

        def evaluate_slacks(x: np.ndarray) -> np.ndarray:
            values = groups.evaluate(x)
            return np.concatenate([(high - values)[has_high], (values - low)[has_low]])

        parts = (
            ("ineq", evaluate_slacks, has_high | has_low),
            ("eq", lambda x: (groups.evaluate(x) - high)[is_equality], is_equality),
        )
        return [{"type": kind, "fun": function} for kind, function, mask in parts if mask.any()]
