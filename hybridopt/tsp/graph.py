"""The sparse graph of edges that the solvers consider, and tours constructed on it."""

from collections.abc import Generator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial import Delaunay, KDTree, QhullError

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.tsp.instance import SPHERICAL_METRICS, Instance
from hybridopt.tsp.primitives import CityArray, RandomState, compile_subroutine, draw_integer

NEIGHBOR_COUNT = 8
BLOCK_SIZE = 20_000  # cities that are processed between two checks of the timeout
MATRIX_BLOCK_SIZE = 256


class Graph(NamedTuple):
    """Adjacency lists in CSR format, each sorted by increasing cost."""

    offsets: IntArray  # (n + 1,)
    heads: CityArray
    costs: FloatArray


def get_tails(graph: Graph) -> IntArray:
    return np.repeat(np.arange(len(graph.offsets) - 1), np.diff(graph.offsets))


@compile_kernel
def _sort_rows(offsets: IntArray, keys: FloatArray, indices: IntArray) -> None:
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1]):
            j = i
            while j > offsets[row] and keys[indices[j - 1]] > keys[i]:
                indices[j] = indices[j - 1]
                j -= 1
            indices[j] = i


def argsort_rows(offsets: IntArray, keys: FloatArray) -> IntArray:
    """Return the edge indices that sort each adjacency list by `keys`. The sort is stable."""
    indices = np.empty(len(keys), np.int64)
    _sort_rows(offsets, keys, indices)
    return indices


def create_sorted_graph(offsets: IntArray, heads: CityArray, costs: FloatArray) -> Graph:
    indices = argsort_rows(offsets, costs)
    return Graph(offsets, heads[indices], costs[indices])


def select_edges(graph: Graph, keys: FloatArray, count: int) -> Graph:
    """Keep the `count` edges of each city that have the lowest `keys`."""
    ranks = np.arange(len(keys)) - graph.offsets[get_tails(graph)]
    indices = argsort_rows(graph.offsets, keys)[ranks < count]
    offsets = np.append(0, np.minimum(np.diff(graph.offsets), count).cumsum())
    return create_sorted_graph(offsets, graph.heads[indices], graph.costs[indices])


def create_graph(instance: Instance, edges: IntArray) -> Graph:
    """Return the undirected graph of the (m, 2) array `edges`, without loops and duplicates."""
    tails, heads = edges[edges[:, 0] != edges[:, 1]].astype(np.int32).T
    adjacency = coo_array((np.ones(len(tails), bool), (tails, heads)), (instance.city_count,) * 2).tocsr()
    adjacency = adjacency + adjacency.T
    graph = Graph(adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32), np.empty(0))
    costs = instance.compute_distances(get_tails(graph), graph.heads)
    return create_sorted_graph(graph.offsets, graph.heads, costs)


def embed_points(instance: Instance) -> FloatArray:
    """Return points whose Euclidean distances increase with the distances of a coordinate instance."""
    data = instance.kernel_data
    if instance.metric not in SPHERICAL_METRICS:
        return data
    latitude, longitude = data.T
    radius = np.cos(latitude)
    return np.column_stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])


def find_nearest_edges(instance: Instance, cities: IntArray, count: int) -> Generator[None, None, IntArray]:
    """Return the (m, 2) edges from each of `cities` to its `count` nearest neighbours among them."""
    count, blocks = min(count + 1, len(cities)), []  # a city is its own nearest neighbour
    if instance.matrix is None:
        points = embed_points(instance)[cities]
        tree = KDTree(points)
        for start in range(0, len(cities), BLOCK_SIZE):
            blocks.append(tree.query(points[start : start + BLOCK_SIZE], count)[1])
            yield
    else:
        for i, city in enumerate(cities):
            # The rotation breaks ties differently in each row, so that equal distances create no hubs.
            row = np.roll(instance.matrix[city, cities], -i)
            blocks.append((np.argpartition(row, count - 1)[None, :count] + i) % len(cities))
            if i % MATRIX_BLOCK_SIZE == 0:
                yield
    return np.column_stack([np.repeat(cities, count), cities[np.concatenate(blocks).ravel()]])


def find_proximity_edges(instance: Instance) -> Generator[None, None, IntArray]:
    """Return edges in all directions from each city. Unlike nearest neighbours, they connect clusters.

    These are the Delaunay edges of each block of cities or, for a matrix, approximately the Gabriel graph.
    """
    blocks = [np.empty((0, 2), np.int64)]
    if (matrix := instance.matrix) is not None:
        for city, row in enumerate(matrix):
            heads: list[int] = []
            remaining = np.flatnonzero(row)  # a duplicate of city would occlude all others
            while remaining.size and len(heads) < NEIGHBOR_COUNT:
                distances = row[remaining]
                heads.append(head := remaining[distances.argmin()])
                remaining = remaining[row[head] ** 2 + matrix[head, remaining] ** 2 > distances**2]
                remaining = remaining[remaining != head]
            blocks.append(np.array([[city] * len(heads), heads], np.int64).T)
            yield
        return np.concatenate(blocks)
    points = embed_points(instance)
    if points.shape[1] == 3:  # the stereographic projection preserves the Delaunay triangulation
        points = points[:, :2] / np.maximum(1.0 + points[:, 2:], 1e-3)
    for cities in np.array_split(KDTree(points).indices, -(-len(points) // BLOCK_SIZE)):
        centered = points[cities] - points[cities].mean(axis=0)
        # Qhull needs quadratic time for many collinear or cocircular points, unless they are perturbed.
        centered /= np.abs(centered).max() or 1.0
        centered += np.random.default_rng(0).normal(0.0, 1e-6, centered.shape)
        with suppress(QhullError):
            triangles = cities[Delaunay(centered).simplices]
            blocks.append(np.column_stack([triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()]))
        yield
    return np.concatenate(blocks)


@compile_subroutine
def trace_links(links: CityArray, order: CityArray) -> None:
    """Write to `order` the tour in which city i is adjacent to `links[i, 0]` and `links[i, 1]`."""
    previous, city = links[0, 0], np.int32(0)
    for i in range(len(order)):
        order[i] = city
        previous, city = city, np.int32(links[city, 0] ^ links[city, 1] ^ previous)


@compile_kernel
def _join_paths(edges: IntArray, links: CityArray, opposite_ends: IntArray, order: CityArray) -> bool:
    """Add each edge that joins two paths. Once one path remains, write it to `order` and return True."""
    missing_link_count = 0
    for city in range(len(links)):
        missing_link_count += (links[city, 0] < 0) + (links[city, 1] < 0)
    for i in range(len(edges)):
        a, b = edges[i, 0], edges[i, 1]
        if a == b or links[a, 1] >= 0 or links[b, 1] >= 0 or opposite_ends[a] == b:
            continue
        links[a, int(links[a, 0] >= 0)], links[b, int(links[b, 0] >= 0)] = b, a
        end_a, end_b = opposite_ends[a], opposite_ends[b]
        opposite_ends[end_a], opposite_ends[end_b] = end_b, end_a
        missing_link_count -= 2
        if missing_link_count == 2:
            links[end_a, 1], links[end_b, 1] = end_b, end_a
            trace_links(links, order)
            return True
    return False


def construct_greedy_tour(instance: Instance, edges: IntArray) -> Generator[None, None, CityArray]:
    """Join paths by the shortest of `edges`, and then by the shortest edges between their ends."""
    n = instance.city_count
    links, opposite_ends, order = np.full((n, 2), -1, np.int32), np.arange(n), np.empty(n, np.int32)
    while True:
        edges = edges[np.argsort(instance.compute_distances(*edges.T))]
        if _join_paths(edges, links, opposite_ends, order):
            return order
        edges = yield from find_nearest_edges(instance, np.flatnonzero(links[:, 1] < 0), NEIGHBOR_COUNT)


@compile_kernel
def _walk_graph(graph: Graph, random_state: RandomState, is_visited: BoolArray, order: CityArray) -> None:
    n = len(order)
    city = draw_integer(random_state, n)
    for i in range(n):
        if is_visited[city]:  # a dead end: cities with close indices are close in space
            distance = 1
            while is_visited[(city + distance) % n]:
                distance = -distance if distance > 0 else 1 - distance
            city = (city + distance) % n
        order[i], is_visited[city] = city, True
        for edge in range(graph.offsets[city], graph.offsets[city + 1]):
            if not is_visited[graph.heads[edge]]:
                city = graph.heads[edge]
                if draw_integer(random_state, n) < 0.7 * n:
                    break


def construct_random_tour(graph: Graph, random_state: RandomState) -> CityArray:
    """Return a nearest-neighbour tour that skips each unvisited neighbour with probability 0.3."""
    order = np.empty(len(graph.offsets) - 1, np.int32)
    _walk_graph(graph, random_state, np.zeros(len(order), bool), order)
    return order
