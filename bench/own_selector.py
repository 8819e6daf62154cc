"""The gain of a selector trained on a family, on unseen problems of it, without and with an added solver.

The family: find the thicknesses of a stack of thin films from its measured reflectance spectrum.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.portfolio import MEMBERS, Search, SolverContext
from hybridopt.portfolio.local import descend
from hybridopt.selectors import train

WAVELENGTHS = np.linspace(400, 800, 40)  # nm
BUDGET = 4000


def compute_reflectance(indices: FloatArray, thicknesses: FloatArray) -> FloatArray:
    """At normal incidence, on glass, by Rouard's recursion from the substrate up."""
    media = np.concatenate([[1.0], indices, [1.5]])
    fresnel = (media[:-1] - media[1:]) / (media[:-1] + media[1:])
    phase_factors = np.exp(-4j * np.pi * np.outer(indices * thicknesses, 1 / WAVELENGTHS))
    r = fresnel[-1]
    for coefficient, phase_factor in zip(fresnel[-2::-1], phase_factors[::-1], strict=True):
        r = (coefficient + r * phase_factor) / (1 + coefficient * r * phase_factor)
    return np.abs(r) ** 2


def compute_misfit(indices: FloatArray, spectrum: FloatArray, thicknesses: FloatArray) -> float:
    return float(np.sum((compute_reflectance(indices, thicknesses) - spectrum) ** 2))


def create_stack_problem(seed: int) -> tuple[partial[float], list[tuple[int, int]], float]:
    rng = np.random.default_rng(seed)
    indices = np.array([2.3, 1.45, 2.3, 1.45]) + rng.uniform(-0.1, 0.1, 4)
    return (
        partial(compute_misfit, indices, compute_reflectance(indices, rng.uniform(30, 370, 4))),
        [(10, 400)] * 4,
        0.0,
    )


def run_fringe_search(context: SolverContext) -> Search[None]:
    """Local minima differ by half a wavelength in some layers. Apply such shifts, then search locally."""
    start = context.points(context.rng.choice(context.optima[:3]) if len(context.optima) else context.best)
    half_waves = 550 / 2 / np.array([2.3, 1.45, 2.3, 1.45]) / 390
    points = start + context.rng.integers(-1, 2, (60, context.d)) * half_waves
    points = points[(np.abs(points - 0.5) < 0.55).all(axis=1) & (points != start).any(axis=1)][:12]
    if len(points):
        values = yield points.clip(0, 1)
        for index in context.rows[values.argsort()[:2]].tolist():
            if index not in context.descent_indices:
                yield from descend(context, index, max_initial_step=0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=40)
    parser.add_argument("--out", type=Path, default=Path("exdata/own"), help="the output directory")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    problems = [create_stack_problem(seed) for seed in range(args.problems)]
    print("built-in solvers:", train(problems, BUDGET, folder=args.out / "built-in", workers=args.jobs))
    MEMBERS["fringes"] = run_fringe_search
    print("with one more:", train(problems, BUDGET, folder=args.out / "more", workers=args.jobs))


if __name__ == "__main__":
    main()
