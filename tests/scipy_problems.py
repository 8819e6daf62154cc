"""Problems for the tests of the SciPy adapters, and one way to call any of the optimizers."""

import numpy as np
import pytest
from scipy import optimize

import hybridopt.scipy as adapters

BOX, START = [(-4, 4), (-4, 4)], [2.0, -1.0]
BOUNDED_OPTIMIZERS = ["differential_evolution", "dual_annealing", "shgo", "direct"]
OPTIMIZERS = [*BOUNDED_OPTIMIZERS, "basinhopping", "minimize"]
SEEDED_OPTIMIZERS = ["differential_evolution", "dual_annealing", "basinhopping"]
ANNULUS = optimize.NonlinearConstraint(lambda x: x @ x, 4, 9)

parametrize_module = pytest.mark.parametrize("module", [optimize, adapters], ids=["scipy", "hybridopt"])


def evaluate_quadratic(x, shift=0.5):
    return (x[0] - shift) ** 2 + 3 * (x[1] + x[0] - 1) ** 2 + 1


def evaluate_quadratic_gradient(x, shift=0.5):
    return np.array([2 * (x[0] - shift), 0]) + 6 * (x[1] + x[0] - 1)


def evaluate_himmelblau(x):
    return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2


def run_optimizer(module, name, fun=evaluate_quadratic, **options):
    if name in SEEDED_OPTIMIZERS and "seed" not in options:
        options.setdefault("rng", 0)
    return getattr(module, name)(fun, BOX if name in BOUNDED_OPTIMIZERS else START, **options)
