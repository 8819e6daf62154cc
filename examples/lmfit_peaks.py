"""Fit three peaks with lmfit (`pip install lmfit`) from poor initial parameters.

lmfit passes `method` to `scipy.optimize.minimize`, so this one argument selects hybridopt.
"""

import lmfit
import numpy as np
from lmfit.lineshapes import gaussian

import hybridopt

x = np.linspace(0, 20, 200)
counts = gaussian(x, 3, 4, 0.4) + gaussian(x, 5, 11, 0.7) + gaussian(x, 2, 16, 0.3)
counts += np.random.default_rng(0).normal(0, 0.05, x.size)

initial_parameters = lmfit.Parameters()
for i in range(3):
    initial_parameters.add(f"area{i}", 1, min=0, max=10)
    initial_parameters.add(f"centre{i}", 8 + i, min=0, max=20)
    initial_parameters.add(f"width{i}", 1, min=0.1, max=3)


def compute_residuals(parameters: lmfit.Parameters) -> np.ndarray:
    peaks = sum(
        gaussian(
            x, parameters[f"area{i}"].value, parameters[f"centre{i}"].value, parameters[f"width{i}"].value
        )
        for i in range(3)
    )
    return (peaks - counts) / 0.05


for name, method in (("L-BFGS-B", "L-BFGS-B"), ("hybridopt", hybridopt.method)):
    fit = lmfit.Minimizer(compute_residuals, initial_parameters).scalar_minimize(method=method)
    centres = sorted(round(fit.params[f"centre{i}"].value, 2) for i in range(3))
    print(f"{name:10} reduced chi-square {fit.redchi:6.2f}, centres {centres}, {fit.nfev} evaluations")
