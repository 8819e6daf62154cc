"""`solve_tsp` with default arguments, against one run of LKH from the package `elkai`. Sizes count cities."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from case import Case


def create_cities(city_count):
    return np.random.default_rng(0).uniform(0, 100_000, (city_count, 2))


def prepare_solve_tsp(city_count):
    from hybridopt.tsp import solve_tsp

    solve_tsp(create_cities(30), rng=0)  # loads the compiled kernels
    return partial(solve_tsp, create_cities(city_count), rng=0)


def prepare_lkh(city_count):
    import elkai

    cities = {str(index): tuple(city) for index, city in enumerate(create_cities(city_count).tolist())}
    return partial(elkai.Coordinates2D(cities).solve_tsp, runs=1)


CASES = [Case("solve_tsp", "LKH", (100, 500), prepare_solve_tsp, prepare_lkh if find_spec("elkai") else None)]
