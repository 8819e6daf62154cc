"""The portfolio: each solver is a generator function of a prepared `Search`."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence

from hybridopt.tsp.eax import BLOCK, DISTANCE, ENTROPY, GREEDY, SINGLE, Population
from hybridopt.tsp.graph import construct_random_tour, select_edges
from hybridopt.tsp.lin_kernighan import MAX_DEPTH, Neighborhood
from hybridopt.tsp.primitives import CityArray
from hybridopt.tsp.search import Search, is_shorter

type Stage = list[tuple[int, int]]  # crossover operators: an E-set strategy and a number of offspring

EAX_STAGES: list[Stage] = [[(SINGLE, 50)], [(BLOCK, 30)]]
MAOS_STAGES: list[Stage] = [[(SINGLE, 20), (GREEDY, 10)]]
EAX_POPULATION_SIZE = 100
MAOS_POPULATION_SIZE = 300
INITIAL_POPULATION_SIZE, MAX_POPULATION_SIZE = 30, 480  # of the restart variant
MIN_POPULATION_SIZE = 8  # with fewer tours, Lin-Kernighan search finds a shorter one in the same time
MIN_RELATIVE_EAX_TIME = 2.5  # the time of the smallest run, in units of Search.preparation_time
MAX_POPULATION_CITY_COUNT = 30_000_000  # population size times n, at 20 bytes each
MIN_STAGNANT_GENERATION_COUNT = 15
MERGE_NEIGHBOR_COUNT = 7
MAX_ELITE_COUNT = 10
SCHEDULE_TRIALS_PER_CITY = 0.3


def run_lin_kernighan(search: Search, max_trial_count: float = math.inf) -> Iterator[None]:
    """Improve the best tour by trials of 5-opt Lin-Kernighan search on 5 α-nearest neighbours."""
    search.solver_name = "lk"
    # Steps of three edges remove most of the excess length in a fraction of the time.
    first_search = search.create_local_search(search.create_neighborhood(5, 3, MAX_DEPTH), search.best_order)
    yield from search.run_trials(first_search, 0)
    local_search = search.create_local_search(search.create_neighborhood(5, 5, MAX_DEPTH), search.best_order)
    max_stagnation = search.city_count * search.max_stagnant_run_count
    yield from search.run_trials(local_search, max_stagnation, max_trial_count)


def restart_lin_kernighan(search: Search) -> Iterator[None]:
    """Start from a new tour after n trials without improvement."""
    search.solver_name = "lk-restart"
    neighborhood, order = search.create_neighborhood(5, 5, MAX_DEPTH), search.best_order
    stagnant_run_count = 0
    while stagnant_run_count < search.max_stagnant_run_count:
        previous_length = search.best_length
        yield from search.run_trials(search.create_local_search(neighborhood, order), search.city_count)
        stagnant_run_count = 0 if search.best_length < previous_length else stagnant_run_count + 1
        order = construct_random_tour(search.graph, search.random_state)


def create_eax_neighborhood(search: Search) -> Neighborhood:
    return search.create_neighborhood(6, 3, 10)


def create_tours(
    search: Search, neighborhood: Neighborhood, count: int
) -> Generator[None, None, list[CityArray]]:
    """Return local optima of `count` random tours."""
    orders = []
    for _ in range(count):
        order = construct_random_tour(search.graph, search.random_state)
        local_search = search.create_local_search(neighborhood, order)
        yield from local_search.run_trials(0)
        search.record_tour(local_search.best_order)
        orders.append(local_search.best_order)
    return orders


def create_population(search: Search, orders: Sequence[CityArray]) -> Population:
    neighbors = select_edges(search.graph, search.alpha_values, MERGE_NEIGHBOR_COUNT)
    return Population(search.instance, search.graph, neighbors, orders, search.rng)


def evolve_tours(
    search: Search, orders: Sequence[CityArray], stages: list[Stage] = EAX_STAGES, measure: int = ENTROPY
) -> Generator[None, None, CityArray]:
    """Run each stage until the best length stagnates or all tours have it, and return the best tour."""
    population = create_population(search, orders)
    lengths, best_length = population.lengths, math.inf
    for operators in stages:
        generation_count = stagnation = 0
        while stagnation < max(MIN_STAGNANT_GENERATION_COUNT, generation_count / 10):
            if not is_shorter(lengths.min(), lengths.max()):
                break
            generation_count, stagnation = generation_count + 1, stagnation + 1
            for _ in population.run_generation(operators, measure):
                if lengths.min() < best_length:
                    best_length, stagnation = lengths.min(), 0
                    if best_length < search.best_length:
                        search.record_tour(population.get_order(lengths.argmin()))
                yield
    return population.get_order(lengths.argmin())


def limit_population_size(search: Search, size: float) -> int:
    return int(min(size, MAX_POPULATION_CITY_COUNT / search.city_count))


def run_eax(search: Search) -> Iterator[None]:
    search.solver_name = "eax"
    size = limit_population_size(search, EAX_POPULATION_SIZE)
    orders = yield from create_tours(search, search.create_wide_neighborhood(), size)
    yield from evolve_tours(search, orders)


def run_maos(search: Search) -> Iterator[None]:
    """Run EAX in the configuration of MAOS (Xie and Liu 2009)."""
    search.solver_name = "maos"
    size = limit_population_size(search, MAOS_POPULATION_SIZE)
    orders = yield from create_tours(search, search.create_neighborhood(20, 3, 1), size)
    yield from evolve_tours(search, orders, MAOS_STAGES, DISTANCE)


def restart_eax(search: Search) -> Iterator[None]:
    """Run EAX with a doubling population, and recombine the results of the runs.

    The last run before the deadline gets the population that fits. Time that is too short for a run goes
    to Lin-Kernighan search.
    """
    if search.remaining_time < MIN_RELATIVE_EAX_TIME * search.preparation_time:
        yield from run_lin_kernighan(search)
        return
    search.solver_name = "eax-restart"
    neighborhood, elites = create_eax_neighborhood(search), [search.best_order]
    start_time = search.clock()
    orders = yield from create_tours(search, neighborhood, 1)
    # The ratio of a run's time to that of its initialization, as measured for 3,000 to 20,000 cities.
    time_per_tour = max(search.clock() - start_time, 1e-9) * max(1.6, (search.city_count / 320) ** 0.25)
    size, stagnant_run_count, is_wide = INITIAL_POPULATION_SIZE, 0, True
    while stagnant_run_count < search.max_stagnant_run_count:
        affordable_size = 0.85 * search.remaining_time / time_per_tour
        if affordable_size < MIN_POPULATION_SIZE:
            yield from run_lin_kernighan(search)
            return
        # Runs alternate between deep local optima, which converge fast, and wide ones, which are diverse.
        is_wide = not is_wide and affordable_size > 4 * size
        size = limit_population_size(search, affordable_size if affordable_size < 2.5 * size else size)
        start_time, previous_length = search.clock(), search.best_length
        run_neighborhood = search.create_wide_neighborhood() if is_wide else neighborhood
        orders += yield from create_tours(search, run_neighborhood, size - len(orders))
        elite = yield from evolve_tours(search, orders)
        if not is_wide:
            time_per_tour = max(search.clock() - start_time, 1e-9) / size
        # Independent runs err in different regions, so their recombination is often better than each.
        elites = [*elites[1 - MAX_ELITE_COUNT :], elite]
        yield from evolve_tours(search, [search.best_order, *elites] * 2)
        stagnant_run_count = 0 if search.best_length < previous_length else stagnant_run_count + 1
        size, orders = min(2 * size, MAX_POPULATION_SIZE), []


def run_schedule(search: Search) -> Iterator[None]:
    """Run a short Lin-Kernighan search if time allows, then EAX with restarts."""
    if search.remaining_time > 10 * MIN_RELATIVE_EAX_TIME * search.preparation_time:
        yield from run_lin_kernighan(search, SCHEDULE_TRIALS_PER_CITY * search.city_count)
    yield from restart_eax(search)


PORTFOLIO: dict[str, Callable[[Search], Iterator[None]]] = {
    "eax": run_eax,
    "eax-restart": restart_eax,
    "lk": run_lin_kernighan,
    "lk-restart": restart_lin_kernighan,
    "maos": run_maos,
}
