"""The state that the solvers of one call share: the candidate graph, the best tour and the time limit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from hybridopt._utils.typing import IntArray
from hybridopt.tsp.graph import (
    NEIGHBOR_COUNT,
    Graph,
    construct_greedy_tour,
    create_graph,
    find_nearest_edges,
    find_proximity_edges,
    select_edges,
)
from hybridopt.tsp.instance import SPHERICAL_METRICS, Instance, sum_tour_edges
from hybridopt.tsp.lin_kernighan import MAX_DEPTH, LinKernighan, Neighborhood
from hybridopt.tsp.one_tree import (
    compute_alpha_values,
    compute_lower_bound,
    compute_one_tree,
    optimize_penalties,
    penalize_costs,
)
from hybridopt.tsp.primitives import CityArray, create_random_state

MIN_CITY_COUNT = 9  # a smaller instance is solved by enumeration
MATRIX_NEIGHBOR_COUNT = 16
WIDE_CANDIDATE_COUNT = 20
LONG_EDGE_RATIO = 20  # to the median edge of a tour
ASCENT_ITERATION_COUNT = 100
MAX_ASCENT_TIME_FRACTION = 0.25
MAX_TABULATED_CITY_COUNT = 1_500  # a matrix of 18 MB replaces the trigonometry of spherical distances
MAX_LOWER_BOUND_CITY_COUNT = 5_000  # the bound takes quadratic time


class Search:
    """A solver is a generator function of a `Search`. It yields every few milliseconds, so it can be stopped.

    `prepare` renumbers the cities along a greedy tour, so that cities close in space are close in memory.
    Solvers use that numbering, and `best_tour` uses the original one.
    """

    graph: Graph

    def __init__(
        self,
        instance: Instance,
        rng: np.random.Generator,
        clock: Callable[[], float],
        deadline: float = math.inf,
        max_stagnant_run_count: float = 2,
    ) -> None:
        self.instance, self.rng, self.clock, self.deadline = instance, rng, clock, deadline
        self.max_stagnant_run_count = max_stagnant_run_count
        self.random_state = create_random_state(rng)
        self.city_count = instance.city_count
        self.original_cities: IntArray = np.arange(self.city_count)
        self.best_tour: IntArray = self.original_cities
        self.best_length = sum_tour_edges(instance, self.best_tour)
        self.lower_bound = -math.inf
        self.solver_name = self.best_solver_name = "construction"
        self.feature_time = 0.0

    @property
    def remaining_time(self) -> float:
        return self.deadline - self.clock()

    @property
    def best_order(self) -> CityArray:
        """The best tour in the solvers' numbering."""
        return np.argsort(self.original_cities).astype(np.int32)[self.best_tour]

    def record_tour(self, order: CityArray) -> float:
        """Keep a copy of `order` if it is the shortest tour so far, and return its length."""
        length = sum_tour_edges(self.instance, order)
        if is_shorter(length, self.best_length):
            self.best_tour, self.best_length = self.original_cities[order], length
            self.best_solver_name = self.solver_name
        return length

    def prepare_graph(self) -> Iterator[None]:
        """Construct a greedy tour, renumber the cities and create `graph`."""
        instance = self.instance
        neighbor_count = NEIGHBOR_COUNT if instance.matrix is None else MATRIX_NEIGHBOR_COUNT
        nearest_edges = yield from find_nearest_edges(instance, self.original_cities, neighbor_count)
        order = yield from construct_greedy_tour(instance, nearest_edges)
        self.record_tour(order)
        yield
        proximity_edges = yield from find_proximity_edges(instance)
        # The tour's edges make the graph biconnected, so that it has a 1-tree.
        edges = np.concatenate([nearest_edges, proximity_edges, np.column_stack([order, np.roll(order, 1)])])
        del nearest_edges, proximity_edges
        self.original_cities = order.astype(np.int64)
        self.instance = instance.select_cities(self.original_cities)
        if instance.metric in SPHERICAL_METRICS and self.city_count <= MAX_TABULATED_CITY_COUNT:
            cities, rows = np.arange(self.city_count), []
            for city in cities:
                rows.append(self.instance.compute_distances(city, cities))
                yield
            self.instance = replace(self.instance, metric="matrix", matrix=np.array(rows))
        edges = np.argsort(order).astype(np.int32)[edges]
        yield
        self.graph = create_graph(self.instance, edges)
        yield

    def prepare(self) -> Iterator[None]:
        """Create `graph`, a 3-opt tour, and the penalties and α-values that `create_neighborhood` needs."""
        preparation_start_time = self.clock()
        yield from self.prepare_graph()
        graph = self.graph
        neighborhood = Neighborhood(select_edges(graph, graph.costs, 5), np.zeros(self.city_count), 3, 2)
        yield from self.run_trials(self.create_local_search(neighborhood, self.best_order), 0)
        yield from self.reconnect_clusters()
        start_time = self.clock()
        compute_one_tree(graph, neighborhood.penalties)
        affordable_count = (
            MAX_ASCENT_TIME_FRACTION * self.remaining_time / max(self.clock() - start_time, 1e-9)
        )
        iteration_count = int(max(1, min(ASCENT_ITERATION_COUNT, affordable_count)))
        self._penalties = yield from optimize_penalties(graph, iteration_count)
        self.alpha_values = compute_alpha_values(graph, self._penalties)
        self.preparation_time = self.clock() - preparation_start_time
        yield
        if self.city_count <= MAX_LOWER_BOUND_CITY_COUNT:
            self.lower_bound = compute_lower_bound(self.instance, self._penalties)
            yield

    def reconnect_clusters(self) -> Iterator[None]:
        """Search from the longest edges of the best tour, with the long candidates that α-nearness omits."""
        order, graph = self.best_order, self.graph
        lengths = self.instance.compute_distances(order, np.roll(order, -1))
        is_long = lengths > LONG_EDGE_RATIO * np.median(lengths)
        if is_long.any():
            candidates = select_edges(graph, graph.costs, WIDE_CANDIDATE_COUNT)
            neighborhood = Neighborhood(candidates, np.zeros(self.city_count), 3, MAX_DEPTH)
            cities = order[is_long | np.roll(is_long, 1)]
            yield from self.run_trials(self.create_local_search(neighborhood, order, cities), 0)

    def create_neighborhood(self, candidate_count: int, step_size: int, max_step_count: int) -> Neighborhood:
        """Return a neighbourhood on the `candidate_count` α-nearest neighbours of each city."""
        penalized_graph = self.graph._replace(costs=penalize_costs(self.graph, self._penalties))
        candidates = select_edges(penalized_graph, self.alpha_values, candidate_count)
        return Neighborhood(candidates, self._penalties, step_size, max_step_count)

    def create_wide_neighborhood(self) -> Neighborhood:
        """Return the 3-opt neighbourhood on the 20 α-nearest neighbours of each city, without penalties."""
        candidates = select_edges(self.graph, self.alpha_values, WIDE_CANDIDATE_COUNT)
        return Neighborhood(candidates, np.zeros(self.city_count), 3, 1)

    def create_local_search(
        self, neighborhood: Neighborhood, order: CityArray, start_cities: CityArray | None = None
    ) -> LinKernighan:
        return LinKernighan(self.instance, self.graph, neighborhood, order, self.random_state, start_cities)

    def run_trials(
        self, local_search: LinKernighan, max_stagnation: float, max_trial_count: float = math.inf
    ) -> Iterator[None]:
        """Run `local_search` and record its tours. With `max_stagnation=0`, it stops at a local optimum."""
        # Recording takes O(n) time and a slice of the search O(1), so large instances record less often.
        interval = 1 + self.city_count // 10_000
        for slice_index, _ in enumerate(local_search.run_trials(int(min(max_stagnation, 2**62)))):
            if local_search.trial_count >= max_trial_count:
                break
            if slice_index % interval == 0:
                self.record_tour(local_search.best_order)
            yield
        self.record_tour(local_search.best_order)
        yield


def is_shorter(length: float, other_length: float) -> bool:
    """Return whether `length` is below `other_length` by more than the rounding error of a sum of edges."""
    return length < other_length - 1e-14 * abs(other_length)
