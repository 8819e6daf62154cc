import time

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from hybridopt.tsp import Instance, compute_tour_length, generate_instance
from hybridopt.tsp.eax import BLOCK, DISTANCE, ENTROPY, GREEDY, SINGLE
from hybridopt.tsp.graph import construct_random_tour, create_graph, get_tails
from hybridopt.tsp.lin_kernighan import Neighborhood
from hybridopt.tsp.one_tree import compute_alpha_values, compute_lower_bound, compute_one_tree
from hybridopt.tsp.search import Search
from hybridopt.tsp.solvers import create_population


def prepare_search(city_count):
    search = Search(generate_instance("clustered", city_count, rng=0), np.random.default_rng(0), time.time)
    list(search.prepare())
    return search


def create_complete_graph(instance):
    return create_graph(instance, np.argwhere(np.ones((instance.city_count,) * 2)))


def compute_one_tree_length(costs):
    return minimum_spanning_tree(costs[1:, 1:]).sum() + np.sort(costs[0, 1:])[:2].sum()


def test_bounds_and_alpha_values_match_their_definitions():
    rng = np.random.default_rng(0)
    points, penalties = rng.random((14, 2)), rng.uniform(0.1, 0.3, 14)
    instance, costs = (
        Instance.from_coordinates(points),
        cdist(points, points) + penalties + penalties[:, None],
    )
    graph, length = create_complete_graph(instance), compute_one_tree_length(costs)
    assert compute_one_tree(graph, penalties)[1] == pytest.approx(length - 2 * penalties.sum())
    assert compute_lower_bound(instance, penalties) == pytest.approx(length - 2 * penalties.sum())
    expected = []
    for a, b in zip(get_tails(graph), graph.heads, strict=True):
        forced_costs = costs.copy()
        forced_costs[a, b] = forced_costs[b, a] = 0.01  # the cheapest edge is in the minimum 1-tree
        expected.append(compute_one_tree_length(forced_costs) - 0.01 + costs[a, b] - length)
    np.testing.assert_allclose(compute_alpha_values(graph, penalties), expected, atol=1e-12)


@pytest.mark.parametrize("step_size", [2, 3, 4, 5])
def test_local_optimum_has_no_improving_two_opt_move(step_size):
    search = prepare_search(40)
    neighborhood = Neighborhood(create_complete_graph(search.instance), np.zeros(40), step_size, 1)
    order, improvement_count = search.rng.permutation(40).astype(np.int32), 1
    while improvement_count:
        local_search = search.create_local_search(neighborhood, order)
        list(local_search.run_trials(0))
        order, improvement_count = local_search.best_order, local_search.improvement_count
    length = compute_tour_length(search.instance, order)
    for i, j in zip(*np.triu_indices(40, 2), strict=True):
        neighbor = np.concatenate([order[:i], order[i:j][::-1], order[j:]])
        assert compute_tour_length(search.instance, neighbor) >= length


def test_trials_never_lengthen_best_tour():
    search = prepare_search(500)
    local_search = search.create_local_search(search.create_neighborhood(5, 5, 12), search.best_order)
    lengths = [
        compute_tour_length(search.instance, local_search.best_order) for _ in local_search.run_trials(500)
    ]
    assert lengths == sorted(lengths, reverse=True)
    assert local_search.trial_count > 500
    assert lengths[-1] < lengths[0]


@pytest.mark.parametrize(("strategy", "measure"), [(SINGLE, ENTROPY), (BLOCK, ENTROPY), (GREEDY, DISTANCE)])
@pytest.mark.parametrize("city_count", [200, 600])
def test_crossover_keeps_tours_valid_and_lengths_exact(city_count, strategy, measure):
    search = prepare_search(city_count)
    orders = [construct_random_tour(search.graph, search.random_state) for _ in range(12)]
    population = create_population(search, orders)
    initial_mean = population.lengths.mean()
    for _ in range(20):
        previous_lengths = population.lengths.copy()
        list(population.run_generation([(strategy, 10)], measure))
        lengths = [compute_tour_length(search.instance, population.get_order(i)) for i in range(12)]
        assert lengths == population.lengths.tolist()
        assert (lengths <= previous_lengths).all()
    assert population.lengths.mean() < initial_mean


def test_reconnection_improves_order_of_tight_clusters(monkeypatch):
    rng = np.random.default_rng(0)
    instance = Instance.from_coordinates(
        rng.random((25, 1, 2)).repeat(80, 1).reshape(-1, 2) + rng.random((2000, 2)) / 150
    )
    with_reconnection, without_reconnection = (Search(instance, rng, time.time) for _ in range(2))
    monkeypatch.setattr(without_reconnection, "reconnect_clusters", tuple)
    list(with_reconnection.prepare())
    list(without_reconnection.prepare())
    assert with_reconnection.best_length < 0.97 * without_reconnection.best_length
