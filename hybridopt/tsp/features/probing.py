"""Features from short runs of the solvers."""

import time
from collections.abc import Generator

import numpy as np

from hybridopt.tsp.eax import ENTROPY
from hybridopt.tsp.features.measurements import Features, summarize_values
from hybridopt.tsp.features.ubc import STATISTICS
from hybridopt.tsp.graph import construct_random_tour
from hybridopt.tsp.instance import Instance, sum_tour_edges
from hybridopt.tsp.search import Search
from hybridopt.tsp.solvers import (
    EAX_POPULATION_SIZE,
    EAX_STAGES,
    create_eax_neighborhood,
    create_population,
    create_tours,
)

LOCAL_SEARCH_COUNT = 20
GENERATION_COUNT = 10


def run_to_completion[Result](steps: Generator[None, None, Result]) -> Result:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


def prepare_search(instance: Instance) -> Search:
    search = Search(instance, np.random.default_rng(0), time.perf_counter)
    list(search.prepare())
    return search


def compute_local_search_features(instance: Instance) -> Features:
    """Summarize local searches from random tours, and the edges that their local optima share."""
    search, n = prepare_search(instance), instance.city_count
    neighborhood, runs, edge_sets = create_eax_neighborhood(search), [], []
    for _ in range(LOCAL_SEARCH_COUNT):
        start = construct_random_tour(search.graph, search.random_state)
        local_search = search.create_local_search(neighborhood, start)
        list(local_search.run_trials(0))
        order = local_search.best_order.astype(np.int64)
        lengths = [sum_tour_edges(search.instance, tour) for tour in (start, order)]
        runs.append((*lengths, local_search.improvement_count))
        edge_sets.append(np.minimum(order, np.roll(order, 1)) * n + np.maximum(order, np.roll(order, 1)))
    initial_lengths, final_lengths, step_counts = np.transpose(runs)
    distances = [n - np.isin(a, b).sum() for i, a in enumerate(edge_sets) for b in edge_sets[:i]]
    edge_frequencies = np.unique(edge_sets, return_counts=True)[1] / LOCAL_SEARCH_COUNT
    gains_per_step = (initial_lengths - final_lengths) / np.maximum(step_counts, 1)
    return {
        "tour_const_heu_avg": initial_lengths.mean(),
        **summarize_values("tour_const_", initial_lengths, "std skew"),
        **summarize_values("ls_impov_per_step_", gains_per_step, STATISTICS),
        **summarize_values("ls_steps_2lm_", step_counts, STATISTICS),
        **summarize_values("ls_maxdist_", distances, STATISTICS),
        **summarize_values("ls_bestsol_", final_lengths, STATISTICS),
        **summarize_values("ls_backbone_", edge_frequencies, STATISTICS),
    }


def compute_eax_features(instance: Instance) -> Features:
    """Summarize the best and the mean length over the first generations (Kotthoff and others 2015)."""
    search = prepare_search(instance)
    orders = run_to_completion(create_tours(search, search.create_wide_neighborhood(), EAX_POPULATION_SIZE))
    population, best_lengths, mean_lengths = create_population(search, orders), [], []
    for _ in range(GENERATION_COUNT):
        list(population.run_generation(EAX_STAGES[0], ENTROPY))
        best_lengths.append(population.lengths.min())
        mean_lengths.append(population.lengths.mean())
    statistics = "min med avg max"
    return summarize_values("popbest", best_lengths, statistics) | summarize_values(
        "popavg", mean_lengths, statistics
    )
