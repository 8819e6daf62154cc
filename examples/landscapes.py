"""Describe four landscapes in words, and plot them. Needs the plot extra; writes landscapes.png."""

import numpy as np
from matplotlib.figure import Figure

from hybridopt import features
from hybridopt.features import plots

BOUNDS = [(-5, 5), (-5, 5)]
FUNCTIONS = {  # vectorized over the rows of X
    "bowl": lambda X: (X**2).sum(axis=1),
    "valley": lambda X: X.sum(axis=1) ** 2 + 0.05 * X[:, 0] ** 2,
    "egg box": lambda X: np.sin(2 * X).prod(axis=1),
    "rippled bowl": lambda X: (0.05 * X**2 + np.sin(1.4 * X)).sum(axis=1),
}

X = features.draw(BOUNDS, 600, rng=0)
for name, fun in FUNCTIONS.items():
    print(f"{name}: {features.describe(X, fun(X))}")

fun = FUNCTIONS["rippled bowl"]
figure = Figure((15, 9), layout="constrained")
plots.function(fun, BOUNDS, vectorized=True, ax=figure.add_subplot(231))
plots.cell_mapping(X, fun(X), 12, BOUNDS, ax=figure.add_subplot(232))
plots.barrier_tree(X, fun(X), 12, BOUNDS, ax=figure.add_subplot(233))
plots.barrier_tree(X, fun(X), 12, BOUNDS, surface=True, ax=figure.add_subplot(234, projection="3d"))
plots.information_content(X, fun(X), rng=0, ax=figure.add_subplot(235))
options = {"sets": features.SOLVER_SETS, "replications": 5, "normalize": True, "vectorized": True, "rng": 0}
problems = {name: features.of_function(fun, BOUNDS, **options) for name, fun in FUNCTIONS.items()}
plots.pca_map(problems, ax=figure.add_subplot(236))
figure.savefig("landscapes.png", dpi=80)
