"""`solve_tsp`: runs a solver until its target, its timeout or an interrupt."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, permutations
from os import PathLike
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt._utils.validation import validate_number
from hybridopt.tsp.eax import ENTROPY, SINGLE
from hybridopt.tsp.graph import construct_random_tour
from hybridopt.tsp.instance import Instance, compute_tour_length, convert_instance
from hybridopt.tsp.reading import read_instance
from hybridopt.tsp.search import MIN_CITY_COUNT, Search, is_shorter
from hybridopt.tsp.selection import SOLVERS, load_selector
from hybridopt.tsp.solvers import create_population

type Reason = Literal["optimal", "target", "converged", "timeout", "interrupted"]

# A restart variant ends after this many consecutive runs without improvement.
MAX_STAGNANT_RUN_COUNT = 2
MAX_STAGNANT_RUN_COUNT_WITH_TIMEOUT = 8


@dataclass(frozen=True, eq=False)
class TSPResult:
    """The shortest tour that `solve_tsp` found.

    Attributes
    ----------
    tour : ndarray of shape (n,)
        City indices, starting with 0. The tour returns from the last city to the first.
    length : float
    lower_bound : float or None
        No tour is shorter. It is computed for up to 5,000 cities.
    solver : str
        The solver that found `tour`.
    reason : {"optimal", "target", "converged", "timeout", "interrupted"}
        Why the search ended. Only "optimal" is a proof.
    feature_time, solver_time : float
        Seconds spent on selecting a solver, and on everything else.
    history : ndarray of shape (k, 2)
        The time and the length of each improvement.
    """

    tour: IntArray = field(repr=False)
    length: float
    lower_bound: float | None
    solver: str
    reason: Reason
    feature_time: float
    solver_time: float
    history: FloatArray = field(repr=False)


class ProgressBar(tqdm):  # type: ignore[type-arg,unused-ignore]
    monitor_interval = 0  # no background thread

    def __init__(self, timeout: float) -> None:
        bar_format = "{desc} [{elapsed}]" if timeout == math.inf else "{l_bar}{bar}| {n:.0f}/{total:g} s"
        super().__init__(total=timeout, bar_format=bar_format, miniters=0)

    def show_status(self, elapsed_time: float, solver: str, length: float) -> None:
        self.set_description_str(f"{solver}, length {length:,.10g}", refresh=False)
        self.update(min(elapsed_time, self.total or math.inf) - self.n)


@cache
def load_kernels() -> None:
    """Compile the kernels, or load them from numba's cache, by running each on a small instance."""
    rng = np.random.default_rng(0)
    search = Search(Instance.from_coordinates(rng.random((20, 2))), rng, time.perf_counter)
    list(search.prepare())
    population = create_population(search, [construct_random_tour(search.graph, search.random_state)] * 2)
    list(population.run_generation([(SINGLE, 1)], ENTROPY))
    population.get_order(0)


def find_distinct_cities(instance: Instance) -> tuple[IntArray, IntArray]:
    """Return the first city at each location, and for each city the index of its location in that array."""
    if instance.matrix is not None:
        return np.arange(instance.city_count), np.arange(instance.city_count)
    points = instance.kernel_data.view(np.complex128).ravel()
    _, cities, locations = np.unique(points, return_index=True, return_inverse=True)
    order = np.argsort(cities)
    return cities[order], np.argsort(order)[locations]


def enumerate_tours(search: Search) -> Iterator[None]:
    search.solver_name = search.best_solver_name = "enumeration"
    tours = np.array([(0, *others) for others in permutations(range(1, search.city_count))], np.int32)
    distances = search.instance.compute_distances(tours.ravel(), np.roll(tours, 1, axis=1).ravel())
    search.record_tour(tours[distances.reshape(tours.shape).sum(axis=1).argmin()])
    search.lower_bound = search.best_length
    yield


def solve_tsp(
    instance: Instance | ArrayLike | str | PathLike[str],
    *,
    timeout: float | None = None,
    target_length: float | None = None,
    solver: str = "auto",
    rng: np.random.Generator | int | None = None,
    progress: bool = False,
    clock: Callable[[], float] = time.perf_counter,
) -> TSPResult:
    """Find a short closed tour through all cities.

    Parameters
    ----------
    instance : array_like of shape (n, 2) or (n, n), Instance, or path
        Euclidean coordinates, a symmetric distance matrix, or a file for `read_instance`.
    timeout : float, optional
        The limit in seconds. It excludes reading the input and compiling the solvers. Without it, the search
        ends when it stagnates.
    target_length : float, optional
        Stop at a tour of at most this length.
    solver : {"auto", "schedule", "selector", "eax", "eax-restart", "lk", "lk-restart", "maos"}
    rng : numpy.random.Generator or int, optional
        Without a timeout, the same seed gives the same tour.
    progress : bool, default False
        Whether to show the elapsed time and the best length on standard error.
    clock : callable, default time.perf_counter
        The source of all times. With `time.process_time`, `timeout` is CPU time.

    Returns
    -------
    TSPResult
        After Ctrl-C, the best tour so far, with the reason "interrupted".

    Examples
    --------
    >>> result = solve_tsp([(0, 0), (1, 1), (0, 1), (1, 0)])
    >>> result.tour.tolist(), result.length
    ([0, 2, 1, 3], 4.0)
    """
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, got {solver!r}")
    time_limit = math.inf if timeout is None else validate_number(timeout, "timeout", 0)
    target = -math.inf if target_length is None else validate_number(target_length, "target_length")
    rng = np.random.default_rng(rng)
    if isinstance(instance, str | PathLike):
        instance = read_instance(instance)
    instance = convert_instance(instance)
    cities, locations = find_distinct_cities(instance)
    duplicate_count = instance.city_count - len(cities)
    if len(cities) >= MIN_CITY_COUNT:
        load_kernels()
        if solver == "selector":
            load_selector()
    # The GEO distance of a city to its duplicate is 1, not 0.
    duplicate_length = duplicate_count * instance.compute_distances(0, 0)[0]

    start_time = clock()
    max_stagnant_run_count: float = MAX_STAGNANT_RUN_COUNT
    if time_limit < math.inf:
        max_stagnant_run_count = MAX_STAGNANT_RUN_COUNT_WITH_TIMEOUT if target_length is None else math.inf
    distinct_instance = instance.select_cities(cities) if duplicate_count else instance
    search = Search(distinct_instance, rng, clock, start_time + time_limit, max_stagnant_run_count)
    is_small = len(cities) < MIN_CITY_COUNT
    steps = enumerate_tours(search) if is_small else chain(search.prepare(), SOLVERS[solver](search))
    # Rounded distances violate the triangle inequality, so a tour may gain by separating duplicates.
    is_bound_valid = not (duplicate_count and instance.has_integer_distances)

    reason: Reason = "converged"
    history: list[tuple[float, float]] = []
    bar = ProgressBar(time_limit) if progress else None
    try:
        for _ in steps:
            elapsed_time, length = clock() - start_time, search.best_length + duplicate_length
            if not history or length < history[-1][1]:
                history.append((elapsed_time, length))
            if bar is not None:
                bar.show_status(elapsed_time, search.solver_name, length)
            if not is_shorter(search.lower_bound, search.best_length):
                reason = "optimal" if is_bound_valid else "converged"
            elif not is_shorter(target, length):
                reason = "target"
            elif elapsed_time >= time_limit:
                reason = "timeout"
            else:
                continue
            break
    except KeyboardInterrupt:
        reason = "interrupted"
    finally:
        if bar is not None:
            bar.close()

    tour = np.argsort(np.argsort(search.best_tour)[locations], kind="stable")
    tour = np.roll(tour, -tour.argmin())
    length = compute_tour_length(instance, tour)
    has_bound = is_bound_valid and search.lower_bound > -math.inf
    return TSPResult(
        tour=tour,
        length=length,
        lower_bound=(length if reason == "optimal" else search.lower_bound) if has_bound else None,
        solver=search.best_solver_name,
        reason=reason,
        feature_time=search.feature_time,
        solver_time=clock() - start_time - search.feature_time,
        history=np.reshape(history, (-1, 2)),
    )
