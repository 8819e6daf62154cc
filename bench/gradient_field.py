"""Measure the accuracy of `find_efficient_sets`, and the CPU time and memory of a gradient field."""

import time
import tracemalloc
from collections.abc import Callable

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.multiobjective import compute_gradient_field, find_efficient_sets

BOUNDS = [(-5, 5)] * 2
PROBLEM_COUNT = 100


def create_quadratic_pair(seed: int, condition: float) -> Callable[[FloatArray], FloatArray]:
    """Return two rotated convex quadratics, which have exactly one efficient set."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-2, 2, (2, 1, 2))
    transforms = np.linalg.qr(rng.normal(size=(2, 2, 2))).Q * [1, condition**0.5]
    return lambda X: (((X - centers) @ transforms) ** 2).sum(axis=2).T


def main() -> None:
    for condition in (1, 100, 10_000):
        functions = (create_quadratic_pair(seed, condition) for seed in range(PROBLEM_COUNT))
        fields = (compute_gradient_field(fun, BOUNDS, vectorized=True) for fun in functions)
        correct_count = sum(len(find_efficient_sets(field)) == 1 for field in fields)
        print(f"condition {condition:>6,}: exactly one set on {correct_count} of {PROBLEM_COUNT} problems")
    for resolution in (200, 632, 2000):
        tracemalloc.start()
        start_time = time.process_time()
        find_efficient_sets(
            compute_gradient_field(create_quadratic_pair(0, 100), BOUNDS, resolution, vectorized=True)
        )
        seconds, peak_bytes = time.process_time() - start_time, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{resolution**2:>9,} cells: {seconds:.2f} s, {peak_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
