import numpy as np
import pytest

from hybridopt.gui.problems import CatalogSource, FormulaSource, format_bounds


@pytest.mark.parametrize(
    ("name", "x", "minimum"),
    [
        *((name, [0, 0, 0], 0) for name in ("Sphere", "Rastrigin", "Ackley", "Griewank")),
        ("Rosenbrock", [1, 1, 1], 0),
        ("Schwefel", [420.9687] * 2, 0),
        ("Styblinski-Tang", [-2.903534] * 2, -78.3323),
        ("Michalewicz", [2.2029, 1.5708], -1.8013),
        ("Himmelblau", [3, 2], 0),
        ("Branin", [np.pi, 2.275], 0.397887),
        ("Six-hump camel", [0.0898, -0.7126], -1.0316),
    ],
)
def test_catalog_functions_have_their_known_minima(name, x, minimum):
    assert CatalogSource(name, len(x)).create_problem().fun(np.array([x], dtype=float)) == pytest.approx(
        [minimum], abs=1e-4
    )


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        ("−5", "5", "x1 and x2 in [-5, 5]"),
        ("-5,-3", "0.5, 1e1", "x1 in [-5, 0.5], x2 in [-3, 10]"),
        ("-pi; 0", "1/4", "x1 in [-3.14159265358979, 0.25], x2 in [0, 0.25]"),
    ],
)
def test_bounds_are_parsed_as_typed(lower, upper, expected):
    assert format_bounds(FormulaSource("x1", 2, lower, upper).create_problem().bounds) == expected


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        ("-0,5", "5", "Lower bounds has '-0,5', which is ambiguous"),
        ("1 2 3", "5", "Lower bounds has 3 values"),
        ("0", "", "Upper bounds has no values"),
        ("0", "inf", "Upper bounds has 'inf'"),
        ("0", "x1", "Upper bounds has 'x1'"),
        ("-1e308", "1e308", "Lower bounds has '-1e308'"),
        ("0 5", "5", "lower bound of x2, 5, must be less"),
        ("1", "2 1.0000000000000002", "bounds of x2.* too close"),
    ],
)
def test_invalid_bounds_are_named_as_on_the_page(lower, upper, message):
    with pytest.raises(ValueError, match=message):
        FormulaSource("x1", 2, lower, upper).create_problem()
