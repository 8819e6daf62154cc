"""Least squares with default arguments, against SciPy's local methods. Sizes count data points."""

import importlib
from functools import partial

import numpy as np
from case import Case

SIZES = (100, 100_000)
TRUE_PARAMETERS = [3.0, 0.7, 2.0, 4.0, 0.5]
START = [1.0, 1.0, 1.0, 3.5, 1.0]


def evaluate_model(t, amplitude, rate, height, center, width):
    return amplitude * np.exp(-rate * t) + height / (1 + ((t - center) / width) ** 2)


def prepare_fit(module_name, function_name, point_count, **options):
    fit = getattr(importlib.import_module(module_name), function_name)

    def create_call(point_count):
        t = np.linspace(0, 8, point_count)
        y = evaluate_model(t, *TRUE_PARAMETERS) + np.random.default_rng(0).normal(0, 0.05, point_count)
        if function_name == "curve_fit":
            return partial(fit, evaluate_model, t, y, START)
        return partial(fit, lambda parameters: evaluate_model(t, *parameters) - y, x0=START, **options)

    create_call(30)()  # completes the imports
    return create_call(point_count)


CASES = [
    Case(
        f"{module_name}.{name}".removeprefix("hybridopt.") + ", local" * ("local" in options),
        f"SciPy's {peer_name}",
        SIZES,
        partial(prepare_fit, module_name, name, **options),
        partial(prepare_fit, "scipy.optimize", peer_name),
    )
    for module_name, name, options, peer_name in [
        ("hybridopt", "minimize_residuals", {"rng": 0}, "least_squares"),
        ("hybridopt", "minimize_residuals", {"rng": 0, "local": True}, "least_squares"),
        ("hybridopt.scipy", "curve_fit", {}, "curve_fit"),
    ]
]
