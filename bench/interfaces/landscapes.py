"""Landscape analysis. Sizes are points in ten variables.

pflacco needs a separate environment: set PFLACCO_PYTHON to its interpreter to compare the command with
it. bench/features_speed.py compares the single sets.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from case import Case

SIZES = (500, 5000)
PFLACCO_SCRIPT = """
import sys, pandas
from pflacco import classical_ela_features as ela
table = pandas.read_csv(sys.argv[1])
for name in "ela_distribution ela_meta ela_level nbc dispersion information_content pca".split():
    print(getattr(ela, "calculate_" + name)(table.iloc[:, :-1], table.iloc[:, -1]))
"""


def evaluate_rastrigin(X):
    return (X * X - 10 * np.cos(2 * np.pi * X)).sum(axis=1)


def create_sample(point_count, d=10):
    X = np.random.default_rng(0).uniform(-5, 5, (point_count, d))
    return X, evaluate_rastrigin(X)


def prepare_default_sets(point_count):
    from hybridopt.features import compute

    compute(*create_sample(100))  # completes the imports
    return partial(compute, *create_sample(point_count))


def prepare_funnel_probability(point_count):
    from hybridopt.features import funnel_probability

    funnel_probability(*create_sample(100))
    return partial(funnel_probability, *create_sample(point_count))


def prepare_command(arguments, point_count):
    file = tempfile.NamedTemporaryFile(suffix=".csv")  # noqa: SIM115 (the returned call keeps it open)
    header = ",".join([*(f"x{k}" for k in range(1, 11)), "y"])
    np.savetxt(
        file.name, np.column_stack(create_sample(point_count)), delimiter=",", header=header, comments=""
    )
    return lambda: subprocess.run([*arguments, file.name], check=True, capture_output=True)


PFLACCO_PYTHON = os.environ.get("PFLACCO_PYTHON")
CASES = [
    Case("compute, default sets", "", (5000, 100_000), prepare_default_sets),
    Case("funnel_probability", "", SIZES, prepare_funnel_probability),
    Case(
        "hybridopt features",
        "pflacco script",
        SIZES,
        partial(prepare_command, [sys.executable, "-m", "hybridopt", "features"]),
        partial(prepare_command, [PFLACCO_PYTHON, "-c", PFLACCO_SCRIPT]) if PFLACCO_PYTHON else None,
    ),
]
