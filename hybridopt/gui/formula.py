"""Parse a formula into a vectorized function. It is floating-point arithmetic and never runs as Python.

Python's parser builds the syntax tree, and each supported node becomes one NumPy call. There are no loops and
no arbitrary-precision integers, so the length of the text bounds the evaluation time.
"""

import ast
import difflib
import math
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.sample import BatchFunction

MAX_LENGTH, MAX_DEPTH = 1000, 200

CONSTANTS = {"pi": math.pi, "e": math.e}
OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_NUMPY_NAMES = "sin cos tan asin acos atan sinh cosh tanh exp log log2 log10 sqrt abs sign floor ceil"
UNARY_FUNCTIONS = {name: getattr(np, name) for name in _NUMPY_NAMES.split()} | {
    "ln": np.log,
    "round": np.rint,
}
BINARY_FUNCTIONS = {"min": np.minimum, "max": np.maximum}
REDUCTIONS: dict[str, Callable[..., FloatArray]] = {
    "sum": np.sum,
    "prod": np.prod,
    "mean": np.mean,
    "min": np.min,
    "max": np.max,
}
FUNCTION_NAMES = [*UNARY_FUNCTIONS, *REDUCTIONS]
SYMBOL_TRANSLATION = str.maketrans(
    {"^": "**", "²": "**2", "³": "**3", "−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "π": "pi"}
)
NAME = re.compile(r"(?<![\w.])[a-z_][\w.]*")
VARIABLE = re.compile(r"x_?(\d{1,9})")
# A number directly before a name (2x1), or two operands with only a space or a parenthesis between them.
IMPLICIT_PRODUCT = re.compile(r"(?<![\w.])[\d.]++(?!e[+-]?\d)[a-z_]\w*|[\w.]+ [\w.]+|[)\]] ?[\w.]+")


class Term(NamedTuple):
    evaluate: BatchFunction  # from (n, d) to (n or 1, width)
    width: int = 1
    is_constant: bool = False


def parse_formula(text: str, dimension: int) -> BatchFunction:
    """Return the function from points, (n, dimension), to values, (n,), which may be NaN or infinite."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the formula has {len(text):,} characters, over the limit of {MAX_LENGTH:,}")
    text = " ".join(text.lower().translate(SYMBOL_TRANSLATION).split())
    text = re.sub(r"^(y|f\d?|f\d? ?\([\w, ]*\))? ?= ?", "", text)
    _check_tokens(text, dimension)
    try:
        tree = ast.parse(text, mode="eval")
    except SyntaxError as error:
        raise ValueError(f"the formula has a syntax error: {_describe_syntax_error(text, error)}") from None
    except RecursionError, MemoryError:
        raise ValueError(f"the formula nests more than {MAX_DEPTH} operations") from None
    term = _compile_node(tree.body, dimension, 0)
    if term.width > 1:
        raise ValueError(f"the formula gives {term.width} numbers per point. Reduce them, as in sum(x^2).")

    @np.errstate(all="ignore")
    def evaluate_formula(X: FloatArray) -> FloatArray:
        return term.evaluate(X)[:, 0] + np.zeros(len(X))

    return evaluate_formula


def _check_tokens(text: str, dimension: int) -> None:
    """Raise a ValueError for the errors that Python's parser would report without naming the token."""
    if not text:
        raise ValueError("the formula is empty. Enter one, such as sum(x^2).")
    if match := re.search(r"[^a-z0-9_+\-*/%.,:()\[\] ]", text):
        raise ValueError(f"a formula is arithmetic only, and cannot contain {match[0]!r}")
    for match in NAME.finditer(text):
        name, is_called = match[0], text[match.end() :].lstrip().startswith("(")
        if name in FUNCTION_NAMES:
            if not is_called:
                raise ValueError(f"the function {name} requires parentheses, as in {name}(x1)")
        elif name not in ("x", "i", "d", *CONSTANTS) and not VARIABLE.fullmatch(name):
            if not is_called:
                raise ValueError(
                    f"{name} is an unknown name. The names are {_format_variable_range(dimension)}, "
                    "x for the vector of all variables, i, d, pi and e."
                )
            suggestions = difflib.get_close_matches(name, FUNCTION_NAMES, n=1)
            hint = f" Did you mean {suggestions[0]}?" if suggestions else ""
            raise ValueError(
                f"{name} is an unknown function.{hint} The functions are {', '.join(FUNCTION_NAMES)}."
            )
    if match := IMPLICIT_PRODUCT.search(text):
        raise ValueError(f"{match[0]} lacks an operator. Write a product with *, as in 2*x1.")


def _describe_syntax_error(text: str, error: SyntaxError) -> str:
    if not error.msg.startswith("invalid syntax"):
        return error.msg
    if not error.offset or error.offset > len(text):
        return f"it ends with {text[-12:].replace('**', '^')!r}"
    return f"{text[error.offset - 1 :][:12].replace('**', '^')!r} is unexpected"


def _compile_node(node: ast.expr, dimension: int, depth: int) -> Term:
    if depth > MAX_DEPTH:
        raise ValueError(f"the formula nests more than {MAX_DEPTH} operations")
    compile_child = partial(_compile_node, dimension=dimension, depth=depth + 1)
    match node:
        case ast.Constant(value=int() | float() as number):
            return _create_constant(float(str(number)))  # an integer above the float range becomes inf
        case ast.Name(id="x"):
            return _select_variables(1, dimension, dimension)
        case ast.Name(id="i"):
            return _create_constant(np.arange(1.0, dimension + 1))
        case ast.Name(id=name) if name in (constants := CONSTANTS | {"d": dimension}):
            return _create_constant(constants[name])
        case ast.Name(id=name) if variable := VARIABLE.fullmatch(name):
            return _select_variables(int(variable[1]), int(variable[1]), dimension)
        case ast.Subscript(ast.Name(id="x"), ast.Slice(ast.expr() as start, ast.expr() as stop, None)):
            first, last = _evaluate_index(compile_child(start)), _evaluate_index(compile_child(stop))
            return _select_variables(first, last, dimension)
        case ast.Subscript(ast.Name(id="x"), index_node) if not isinstance(index_node, ast.Slice):
            index = _evaluate_index(compile_child(index_node))
            return _select_variables(index, index, dimension)
        case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
            return _apply_operation(OPERATORS[type(operator)], compile_child(operand))
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            return _apply_operation(OPERATORS[type(operator)], compile_child(left), compile_child(right))
        case ast.Call(ast.Name(id=name), [argument], []) if name in UNARY_FUNCTIONS:
            return _apply_operation(UNARY_FUNCTIONS[name], compile_child(argument))
        case ast.Call(ast.Name(id=name), [argument], []) if name in REDUCTIONS:
            reduction = partial(REDUCTIONS[name], axis=1, keepdims=True)
            return _apply_operation(reduction, compile_child(argument))._replace(width=1)
        case ast.Call(ast.Name(id=name), [left, right], []) if name in BINARY_FUNCTIONS:
            return _apply_operation(BINARY_FUNCTIONS[name], compile_child(left), compile_child(right))
        case ast.Call(ast.Name(id=name), arguments) if name in FUNCTION_NAMES:
            expected = "one or two arguments" if name in BINARY_FUNCTIONS else "one argument"
            raise ValueError(f"the function {name} takes {expected}, got {len(arguments)}")
        case ast.Call():
            raise ValueError(
                f"{_format_node(node)} lacks an operator. Write a product with *, as in 2*(x1 - 1)."
            )
        case ast.Tuple():
            raise ValueError(f"{_format_node(node)} has an unexpected comma. Write decimals with a point.")
    raise ValueError(
        f"{_format_node(node)} is not supported. A formula is arithmetic only: numbers, variables, "
        "+ - * / % ^, ranges such as x[2:d], and functions such as sin."
    )


def _format_node(node: ast.expr) -> str:
    try:
        return ast.unparse(node).replace(" ** ", "^")
    except RecursionError:
        raise ValueError(f"the formula nests more than {MAX_DEPTH} operations") from None


def _format_variable_range(dimension: int) -> str:
    return "x1" if dimension == 1 else f"x1 to x{dimension}"


def _create_constant(value: float | FloatArray) -> Term:
    row = np.array(value, dtype=float, ndmin=2)
    return Term(lambda X: row, row.size, is_constant=True)


def _select_variables(first: int, last: int, dimension: int) -> Term:
    if not 1 <= first <= last <= dimension:
        selection = f"x{first}" if first == last else f"x[{first}:{last}]"
        raise ValueError(
            f"the formula uses {selection}, but the problem has {_format_variable_range(dimension)}"
        )
    return Term(lambda X: X[:, first - 1 : last], last - first + 1)


@np.errstate(all="ignore")
def _evaluate_index(term: Term) -> int:
    if (
        term.is_constant
        and term.width == 1
        and (index := term.evaluate(np.empty((1, 0))).item()).is_integer()
    ):
        return int(index)
    raise ValueError("an index of x must be one constant integer, as in x[2] or x[1:d-1]")


def _apply_operation(operation: Callable[..., FloatArray], *operands: Term) -> Term:
    widths = {operand.width for operand in operands}
    if len(widths - {1}) > 1:
        raise ValueError(f"the formula combines vectors of lengths {min(widths)} and {max(widths)}")
    is_constant = all(operand.is_constant for operand in operands)
    return Term(lambda X: operation(*[operand.evaluate(X) for operand in operands]), max(widths), is_constant)
