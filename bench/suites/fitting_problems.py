"""Least-squares problems: the Moré-Wild set from its start points, and bounded fits to measured data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import expm

from hybridopt._utils.typing import FloatArray
from suites import real_problems as real

type ResidualFunction = Callable[[FloatArray], FloatArray]

MAX_MORE_WILD_DIMENSION = 12  # optimagic adds one problem to the original 53


@dataclass(frozen=True, eq=False)
class FittingProblem:
    """It has either `x0` or `bounds`. `f_best` is the least known sum of squares."""

    name: str
    compute_residuals: ResidualFunction
    f_best: float
    x0: FloatArray | None = None
    bounds: FloatArray | None = None

    @property
    def dimension(self) -> int:
        return len(self.bounds if self.x0 is None else self.x0)

    def compute_value(self, x: FloatArray) -> float:
        with np.errstate(all="ignore"):
            return float(np.sum(self.compute_residuals(x) ** 2))


def create_more_wild_problems() -> list[FittingProblem]:
    from optimagic import get_benchmark_problems

    return [
        FittingProblem(
            name, entry["noise_free_fun"], entry["solution"]["value"], x0=np.array(x0, dtype=float)
        )
        for name, entry in get_benchmark_problems("more_wild").items()
        if len(x0 := entry["inputs"]["params"]) <= MAX_MORE_WILD_DIMENSION
    ]


def _predict_gauss(b: FloatArray, x: FloatArray) -> FloatArray:
    return b[0] * np.exp(-b[1] * x) + sum(a * np.exp(-(((x - c) / w) ** 2)) for a, c, w in (b[2:5], b[5:]))


NIST_MODELS = real.NIST_MODELS | {
    "bennett5": (
        lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
        [(-10000, 0), (0, 200), (0.1, 5)],
        5.2404744073e-04,
    ),
    "boxbod": (real.predict_misra1a, [(0, 1000), (0, 10)], 1.1680088766e03),
    "eckerle4": (
        lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
        [(0, 10), (0.1, 50), (350, 600)],
        1.4635887487e-03,
    ),
    "gauss3": (_predict_gauss, [(0, 200), (0, 0.1)] + [(0, 200), (0, 250), (1, 100)] * 2, 1.2444846360e03),
    "hahn1": (
        real.predict_thurber,
        [(-10, 10), (-1, 1), (-0.1, 0.1), (-1e-4, 1e-4), (-0.1, 0.1), (-0.01, 0.01), (-1e-5, 1e-5)],
        1.5324382854e00,
    ),
    "mgh09": (
        lambda b, x: b[0] * (x * x + b[1] * x) / (x * x + b[2] * x + b[3]),
        [(0, 50)] * 4,
        3.0750560385e-04,
    ),
    "mgh17": (
        lambda b, x: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4]),
        [(-10, 10)] * 3 + [(0, 1)] * 2,
        5.4648946975e-05,
    ),
}


def _compute_model_residuals(model: real.Model, x: FloatArray, y: FloatArray, b: FloatArray) -> FloatArray:
    return model(b, x) - y


def _compute_pinene_residuals(table: FloatArray, k: FloatArray) -> FloatArray:
    """Five first-order reactions (Box et al. 1973)."""
    rates = np.zeros((5, 5))
    rates[:3, 0] = -k[0] - k[1], k[0], k[1]
    rates[2:, 2] = -k[2] - k[3], k[2], k[3]
    rates[[2, 4], 4] = k[4], -k[4]
    return (100 * expm(table[:, 0, None, None] * rates)[:, :, 0] - table[:, 1:]).ravel()


def load_fitting_problems(data_directory: Path) -> list[FittingProblem]:
    """Return the NIST regressions and two ODE calibrations. docs/least-squares.md lists the files."""
    read_table = partial(real.read_table, data_directory)
    entries = [
        (
            f"nist_{name}",
            partial(_compute_model_residuals, model, *read_table(f"nist_{name}").T),
            f_best,
            bounds,
        )
        for name, (model, bounds, f_best) in NIST_MODELS.items()
    ]
    entries += [
        (
            "lotka_volterra",
            partial(real.compute_lotka_volterra_residuals, read_table("hare_lynx")),
            real.LOTKA_VOLTERRA_MINIMUM,
            real.LOTKA_VOLTERRA_BOUNDS,
        ),
        (
            "alpha_pinene",
            partial(_compute_pinene_residuals, read_table("alpha_pinene")),
            19.87216693,
            [(0, 1e-2)] * 5,
        ),
    ]
    return [
        FittingProblem(name, function, f_best, bounds=np.array(bounds, dtype=float))
        for name, function, f_best, bounds in entries
    ]
