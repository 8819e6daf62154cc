"""Minimum 1-trees: node penalties, α-nearness and the lower bound (Held and Karp 1971; Helsgaun 2000).

A 1-tree is a spanning tree on the cities 1 to n - 1 plus two edges at city 0. Every tour is one. Adding
`penalties[i] + penalties[j]` to the cost of each edge (i, j) changes the minimum 1-tree, but not the
optimal tour.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.tsp.graph import Graph, get_tails
from hybridopt.tsp.instance import Instance
from hybridopt.tsp.primitives import compile_subroutine, compute_distance

UNSEEN, FINISHED = -1, -2  # heap indices of cities that are not in the heap
INITIAL_STEP, FINAL_STEP = 0.2, 0.004  # relative to the length of the edges around a city


class OneTree(NamedTuple):
    ranks: IntArray  # the step at which Prim's algorithm adds each city
    costs: FloatArray  # of the edge that adds each city; for city 0, of the longer of its two edges
    degrees: IntArray


@compile_subroutine
def sift_up(heap: IntArray, heap_indices: IntArray, costs: FloatArray, city: int) -> None:
    i = heap_indices[city]
    while i > 0:
        parent = heap[(i - 1) >> 1]
        if costs[parent] <= costs[city]:
            break
        heap[i], heap_indices[parent] = parent, i
        i = (i - 1) >> 1
    heap[i], heap_indices[city] = city, i


@compile_kernel
def _run_sparse_prim(graph: Graph, penalties: FloatArray, tree: OneTree, workspace: IntArray) -> float:
    """Fill `tree` with the minimum 1-tree of `graph`, and return its penalized length less the penalties."""
    offsets, heads, edge_costs = graph
    ranks, costs, degrees = tree
    n = len(penalties)
    heap, heap_indices, parents = workspace[0], workspace[1], workspace[2]
    for city in range(n):
        costs[city], degrees[city], heap_indices[city] = np.inf, 0, UNSEEN
    heap_indices[0], heap[0], heap_size, length = FINISHED, 1, 1, 0.0
    for rank in range(1, n):
        city = heap[0]
        heap_size -= 1
        last, i = heap[heap_size], 0
        while 2 * i + 1 < heap_size:
            child = 2 * i + 1 + (costs[heap[2 * i + 2]] < costs[heap[2 * i + 1]])
            if costs[heap[child]] >= costs[last]:
                break
            heap[i], heap_indices[heap[child]] = heap[child], i
            i = child
        heap[i], heap_indices[last] = last, i
        heap_indices[city], ranks[city] = FINISHED, rank
        if rank > 1:
            length += costs[city]
            degrees[city] += 1
            degrees[parents[city]] += 1
        for edge in range(offsets[city], offsets[city + 1]):
            head = heads[edge]
            cost = edge_costs[edge] + penalties[city] + penalties[head]
            if (heap_indices[head] != FINISHED) & (cost < costs[head]):
                costs[head], parents[head] = cost, city
                if heap_indices[head] == UNSEEN:
                    heap_indices[head] = heap_size
                    heap_size += 1
                sift_up(heap, heap_indices, costs, head)
    excluded_head = 0
    for _ in range(2):
        costs[0], nearest = np.inf, 0
        for edge in range(offsets[1]):
            cost = edge_costs[edge] + penalties[0] + penalties[heads[edge]]
            if cost < costs[0] and heads[edge] != excluded_head:
                costs[0], nearest = cost, heads[edge]
        length += costs[0]
        degrees[nearest] += 1
        excluded_head = nearest
    degrees[0], ranks[0] = 2, 0
    for city in range(n):
        length -= 2.0 * penalties[city]
    return length


def compute_one_tree(graph: Graph, penalties: FloatArray) -> tuple[OneTree, float]:
    """Return the minimum 1-tree of a graph that contains a tour, and its bound on that graph's tours."""
    n = len(penalties)
    tree = OneTree(np.empty(n, np.int64), np.empty(n), np.empty(n, np.int64))
    return tree, _run_sparse_prim(graph, penalties, tree, np.empty((3, n), np.int64))


def optimize_penalties(graph: Graph, iteration_count: int) -> Generator[None, None, FloatArray]:
    """Maximize the 1-tree bound by subgradient ascent, with geometrically decreasing steps."""
    n = len(graph.offsets) - 1
    scales = np.abs(graph.costs[graph.offsets[:-1] + 3])  # the distance to the fourth neighbour
    scales = np.minimum(scales, 10 * np.median(scales))
    penalties, direction = np.zeros(n), np.zeros(n)
    best_penalties, best_bound = penalties, -np.inf
    for step in np.geomspace(INITIAL_STEP, FINAL_STEP, iteration_count):
        tree, bound = compute_one_tree(graph, penalties)
        if bound > best_bound:
            best_penalties, best_bound = penalties, bound
        if (tree.degrees == 2).all():
            break
        direction = 0.5 * (tree.degrees - 2) + 0.5 * direction
        penalties = penalties + step * scales * direction
        yield
    return best_penalties


def penalize_costs(graph: Graph, penalties: FloatArray) -> FloatArray:
    return graph.costs + penalties[get_tails(graph)] + penalties[graph.heads]


def compute_alpha_values(graph: Graph, penalties: FloatArray) -> FloatArray:
    """Return for each edge the increase in length of the minimum 1-tree when it must contain that edge."""
    tree, _ = compute_one_tree(graph, penalties)
    tail_ranks, head_ranks = tree.ranks[get_tails(graph)], tree.ranks[graph.heads]
    low, high = np.minimum(tail_ranks, head_ranks), np.maximum(tail_ranks, head_ranks)
    # The longest edge on the tree path between two cities is the longest that Prim's algorithm adds after
    # the first and up to the second. These range maxima are read from windows of doubling width.
    maxima = np.empty(len(penalties))
    maxima[tree.ranks] = tree.costs
    replaced_costs, levels = np.empty(len(low)), np.log2(high - low).astype(np.int8)
    for level in range(levels.max() + 1):
        width, edges = 1 << level, np.flatnonzero(levels == level)
        replaced_costs[edges] = np.maximum(maxima[low[edges] + 1], maxima[high[edges] + 1 - width])
        maxima = np.maximum(maxima[:-width], maxima[width:])
    replaced_costs[low == 0] = tree.costs[0]
    return np.maximum(penalize_costs(graph, penalties) - replaced_costs, 0.0)


@compile_kernel
def _run_dense_prim(
    data: FloatArray,
    metric: int,
    penalties: FloatArray,
    cities: IntArray,
    parents: IntArray,
    costs: FloatArray,
) -> None:
    city = cities[-1]
    for count in range(len(cities) - 1, 0, -1):  # cities[:count] are not in the tree yet
        nearest, lowest_cost = 0, np.inf
        for i in range(count):
            cost = compute_distance(data, metric, city, cities[i]) + penalties[city] + penalties[cities[i]]
            if cost < costs[i]:
                costs[i], parents[i] = cost, city
            if costs[i] < lowest_cost:
                nearest, lowest_cost = i, costs[i]
        city, last = cities[nearest], count - 1
        cities[nearest], cities[last] = cities[last], city
        parents[nearest], parents[last] = parents[last], parents[nearest]
        costs[nearest], costs[last] = costs[last], lowest_cost


def compute_spanning_tree(
    instance: Instance, penalties: FloatArray | None = None, first_city: int = 0
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the tails, heads and costs of the minimum spanning tree of the cities from `first_city` on.

    It is computed on the complete graph, in O(n²) time and O(n) memory.
    """
    penalties = np.zeros(instance.city_count) if penalties is None else penalties
    cities = np.arange(first_city, instance.city_count)
    parents, costs = np.zeros(len(cities) - 1, np.int64), np.full(len(cities) - 1, np.inf)
    _run_dense_prim(instance.kernel_data, instance.metric_code, penalties, cities, parents, costs)
    return cities[:-1], parents, costs


def compute_lower_bound(instance: Instance, penalties: FloatArray) -> float:
    """Return the 1-tree bound on the complete graph."""
    others = np.arange(1, instance.city_count)
    first_edges = np.sort(instance.compute_distances(0, others) + penalties[0] + penalties[1:])[:2]
    length = compute_spanning_tree(instance, penalties, first_city=1)[2].sum()
    bound = length + first_edges.sum() - 2.0 * penalties.sum()
    rounding_error = 1e-12 * (abs(length) + np.abs(penalties).sum())
    return float(np.ceil(bound - rounding_error) if instance.has_integer_distances else bound)
