"""Subset search: features by an arbitrary loss, and algorithms by the cost of their virtual best."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import BoolArray, IntArray

type Subset = frozenset[int]

POPULATION_SIZE = 10
GENERATION_COUNT = 10


def select_features(
    method: str, candidates: IntArray, compute_loss: Callable[[IntArray], float], seed: int
) -> IntArray:
    """Return a non-empty subset of `candidates` with a low loss. At equal loss, the smaller subset wins."""
    all_features = frozenset(candidates.tolist())

    @cache
    def compute_sort_key(subset: Subset) -> tuple[float, int]:
        return compute_loss(np.array(sorted(subset))) if subset else np.inf, len(subset)

    if method == "genetic":
        best = _run_genetic_algorithm(candidates, compute_sort_key, np.random.default_rng(seed))
    else:
        best = frozenset() if method == "forward" else all_features
        while moves := sorted(all_features - best if method == "forward" else best):
            best_neighbour = min((best ^ {i} for i in moves), key=compute_sort_key)
            if compute_sort_key(best_neighbour) >= compute_sort_key(best):
                break
            best = best_neighbour
    return np.array(sorted(best))


def _run_genetic_algorithm(
    candidates: IntArray, compute_sort_key: Callable[[Subset], tuple[float, int]], rng: np.random.Generator
) -> Subset:
    """Run a (mu + mu) genetic algorithm on bit strings, with uniform crossover and mutation rate 1/p."""
    p = candidates.size

    def decode_subset(bits: BoolArray) -> Subset:
        return frozenset(candidates[bits].tolist())

    population = rng.random((POPULATION_SIZE, p)) < 0.5
    population[0] = True
    for _ in range(GENERATION_COUNT):
        first_parents, second_parents = population[rng.integers(len(population), size=(2, POPULATION_SIZE))]
        offspring = np.where(rng.random(first_parents.shape) < 0.5, first_parents, second_parents)
        offspring ^= rng.random(offspring.shape) < 1 / p
        pool = np.unique(np.vstack([population, offspring]), axis=0)
        ranked = sorted(pool, key=lambda bits: compute_sort_key(decode_subset(bits)))
        population = np.array(ranked[:POPULATION_SIZE])
    return decode_subset(population[0])


def select_portfolio(costs: ArrayLike, max_size: int) -> IntArray:
    """Return the indices of at most `max_size` columns of `costs` (n, k) whose row minima have a low mean.

    Greedy additions alternate with swaps, because the best pair need not contain the single best algorithm.
    A missing run counts as the highest cost of its row.
    """
    costs = np.asarray(costs, dtype=float)
    complete_costs = np.where(np.isnan(costs), np.nanmax(costs, axis=1, keepdims=True), costs)

    def find_best_addition(subset: list[int]) -> tuple[float, int]:
        row_minima = complete_costs[:, subset].min(axis=1, initial=np.inf)
        mean_costs = np.minimum(complete_costs, row_minima[:, None]).mean(axis=0)
        return mean_costs.min(), int(mean_costs.argmin())

    portfolio: list[int] = []
    best_mean_cost = np.inf
    while True:
        subsets = [portfolio] if len(portfolio) < max_size else []
        subsets += [[i for i in portfolio if i != removed] for removed in portfolio]
        for subset in subsets:
            mean_cost, addition = find_best_addition(subset)
            if mean_cost < best_mean_cost:
                portfolio, best_mean_cost = sorted({*subset, addition}), mean_cost
                break
        else:
            return np.array(portfolio)
