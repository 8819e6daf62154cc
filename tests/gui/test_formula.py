import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridopt.gui.formula import parse_formula

X = np.array([[1.0, 2.0, 3.0], [0.0, -1.0, 0.5]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x1^2 + 2*x[2]", [3, -2]),
        ("f(x) = SUM(i * x²)", [36, 2.75]),
        ("sum(x[2:d] − x[1:d-1])\n + 1e-1", [2.1, 0.6]),
        ("max(x1, 0.5) * min(x) + 2^3^0", [3, 1.5]),
        ("cos(pi) + 1.5e1", [14, 14]),
        ("1/x1 + sqrt(x2)", [1 + 2**0.5, np.nan]),
        ("9^9^9^9", [np.inf, np.inf]),
    ],
)
def test_formula_has_the_expected_values(text, expected):
    assert parse_formula(text, 3)(X) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "arithmetic only"),
        ("x.shape", "x.shape is an unknown name"),
        ("[a for a in x]", "a is an unknown name"),
        ("lambda: 1", "lambda is an unknown name"),
        ("x^2 + y^2", "y is an unknown name"),
        ("exit(1)", "exit is an unknown function"),
        ("sinn(x1)", r"sinn is an unknown function. Did you mean sin\?"),
        ("sin x1", "sin requires parentheses"),
        ("sin(x1, x2)", "sin takes one argument, got 2"),
        ("x1 # note", "cannot contain '#'"),
        ("x1 // 2", "x1 // 2 is not supported"),
        ("x4", "uses x4, but the problem has x1 to x3"),
        ("x[0]", "x1 to x3"),
        ("x[x1]", "constant integer"),
        ("x^2", "3 numbers per point"),
        ("sum(x + x[1:2])", "lengths 2 and 3"),
        ("0,5*x1", "decimals"),
        ("2x1", "2x1 lacks an operator"),
        ("x1 x2", "x1 x2 lacks an operator"),
        ("(x1 + 1)x2", r"\)x2 lacks an operator"),
        ("1 + 100(x2-1)", r"^100\(x2 - 1\) lacks an operator"),
        ("(x1 + 1)(x2^2)", r"\(x1 \+ 1\)\(x2\^2\) lacks an operator"),
        (" ", "empty"),
        ("x1^2 +", r"ends with 'x1\^2 \+'"),
        ("x1 + * x2", r"'\* x2' is unexpected"),
        ("sin(x1", "never closed"),
        ("(" * 400 + "1" + ")" * 400, "nested"),
        ("2(" + "-" * 900 + "1)", "nests"),
        ("-" * 900 + "1", "nests"),
        ("1" * 2000, "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_formula_raises_an_error_that_names_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parse_formula(text, 3)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.lists(st.sampled_from([*"xid19()[]:,.+-*/^% ", "x1", "sum(", "max(", "x[", "1e999", "if"]), max_size=9)
)
def test_any_text_gives_values_or_a_value_error(tokens):
    try:
        function = parse_formula("".join(tokens), 3)
    except ValueError as error:
        assert any(
            word in str(error) for word in ("formula", "function", "index", "name", "operator", "comma")
        )
    else:
        assert function(X).shape == (2,)
