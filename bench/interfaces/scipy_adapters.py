"""Each SciPy adapter against SciPy's function, with default arguments. Sizes count variables or calls."""

import importlib
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from case import Case


def evaluate_valley(x: np.ndarray) -> float:
    """Coupled, with a few local minima."""
    z = np.cumsum(x - 1) / np.sqrt(np.arange(1, x.size + 1))
    return float(1 + z @ z + 0.3 * np.sin(3 * x).sum() + 0.3 * x.size)


def evaluate_convex(x: np.ndarray) -> float:
    """Coupled and convex, but not quadratic."""
    z = np.cumsum(x - 1)
    return float(np.sqrt(1 + z @ z) + 0.1 * np.sum(x**4))


def prepare_call(module: str, name: str, d: int, variant: str = "") -> Callable[[], object]:
    from scipy.optimize import NonlinearConstraint

    warnings.simplefilter("ignore")  # SciPy's polish warns about the constraints

    def run_method(d: int) -> object:
        bounds = [(-5, 5)] * d
        options: dict[str, Any] = {} if name in ("minimize", "direct", "shgo") else {"rng": 0}
        if "local" in variant and module == "hybridopt.scipy":
            options |= {"options": {"local": True}}
        if variant == "constraints":
            options |= {"constraints": NonlinearConstraint(lambda x: x[:-1] ** 2 + x[1:] ** 2, -np.inf, 1)}
            options |= {"bounds": bounds} if name == "minimize" else {}
        start = np.full(d, -2.0) if name in ("minimize", "basinhopping") else bounds
        fun = evaluate_convex if "convex" in variant else evaluate_valley
        return getattr(importlib.import_module(module), name)(fun, start, **options)

    run_method(2)  # completes the imports
    return partial(run_method, d)


def prepare_scalar_calls(module: str, call_count: int) -> Callable[[], object]:
    minimize_scalar = importlib.import_module(module).minimize_scalar

    def run_calls(call_count: int) -> None:
        for center in np.linspace(-2, 2, call_count):
            minimize_scalar(lambda x, center: np.cosh(x - center), args=(center,))

    run_calls(1)
    return partial(run_calls, call_count)


def create_case(name: str, sizes: tuple[int, int], variant: str = "") -> Case:
    factories = [
        partial(prepare_call, module, name, variant=variant)
        for module in ("hybridopt.scipy", "scipy.optimize")
    ]
    return Case(f"scipy.{name}{variant and ', '}{variant}", f"SciPy's {name}", sizes, *factories)


CASES = [
    create_case("minimize", (3, 30)),
    create_case("minimize", (3, 30), "local"),
    create_case("minimize", (3, 30), "convex"),
    create_case("minimize", (3, 30), "convex, local"),
    create_case("minimize", (3, 30), "constraints"),
    create_case("differential_evolution", (2, 20)),
    create_case("differential_evolution", (2, 10), "constraints"),
    create_case("dual_annealing", (3, 30)),
    create_case("basinhopping", (3, 30)),
    create_case("direct", (3, 30)),
    create_case("shgo", (2, 8)),  # SciPy's takes minutes beyond this
    Case(
        "scipy.minimize_scalar, repeated",
        "SciPy's minimize_scalar",
        (100,),
        partial(prepare_scalar_calls, "hybridopt.scipy"),
        partial(prepare_scalar_calls, "scipy.optimize"),
    ),
]
