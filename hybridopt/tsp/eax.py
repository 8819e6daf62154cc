"""The genetic algorithm with edge assembly crossover (EAX; Nagata and Kobayashi 2013).

A tour is an (n, 2) array of links: the two neighbours of each city. The edges that the parents A and B do
not share decompose into AB-cycles, which alternate between edges of A and of B. An offspring is A with the
A edges of a set of AB-cycles, the E-set, replaced by its B edges, and the resulting subtours merged.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.tsp.graph import Graph, trace_links
from hybridopt.tsp.instance import Instance, sum_tour_edges
from hybridopt.tsp.lin_kernighan import RELATIVE_TOLERANCE, RecordArray, wrap_index
from hybridopt.tsp.primitives import (
    CityArray,
    RandomState,
    compile_subroutine,
    compute_distance,
    create_random_state,
    draw_integer,
    to_int64,
)

# How E-sets are chosen: one random cycle, a block of adjacent cycles, or one of the cycles of highest gain.
SINGLE, BLOCK, GREEDY = range(3)
ENTROPY, DISTANCE = range(2)  # the measure of lost diversity by which an offspring's gain is divided
MAX_TABU_TENURE = 10
MAX_TABU_STAGNATION = 20
CITIES_PER_CALL = 50_000  # the number of crossovers in a kernel call, times n
# Merging subtours rarely shortens a tour, so an offspring is abandoned once it is longer than parent A by
# this fraction of the mean edge length.
MERGE_SLACK = 0.1
NONE = -1


def create_record_type(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, "f8" if name == "gain" else "i4") for name in names], align=True)


CYCLE = create_record_type(
    "gain",  # the length of its A edges less that of its B edges
    "start",  # its cities are Workspace.cycle_cities[start:stop], and the first edge is from A
    "stop",
    "is_selected",
    "is_in_e_set",
    "contact_count",  # with other cycles along A
    "selected_contact_count",
    "tabu_until",
)
SEGMENT = create_record_type("first", "last", "subtour", "next")  # positions in A; next in its subtour
SUBTOUR = create_record_type("size", "segment")


class Workspace(NamedTuple):
    order: CityArray  # of parent A
    positions: CityArray
    child: CityArray  # (n, 2) links; equal to parent A between offspring
    changed_cities: CityArray  # whose links in child may differ from A; the last element is their count
    is_changed: CityArray
    best_changes: CityArray  # (n, 3): city and links
    cycle_cities: CityArray
    cycles: RecordArray
    segments: RecordArray
    subtours: RecordArray
    scratch: CityArray  # (6, 2n + 2): each subroutine names the rows that it uses
    is_in_subtour: CityArray  # all zero between merges


@compile_subroutine
def find_ab_cycles(
    data: FloatArray,
    metric: int,
    parent_a: CityArray,
    parent_b: CityArray,
    work: Workspace,
    random_state: RandomState,
    max_count: int,
) -> int:
    """Extract up to `max_count` AB-cycles by random alternating walks, and return their count."""
    # unshared[parent, 2 * city + slot] is a neighbour by an unused edge. Slot 0 is filled first.
    unshared, walk_indices, walk, starts = work.scratch[:2], work.scratch[2], work.scratch[3], work.scratch[4]
    start_count = 0
    for city in range(len(parent_a)):
        a0, a1, b0, b1 = parent_a[city, 0], parent_a[city, 1], parent_b[city, 0], parent_b[city, 1]
        if (a0 + a1 == b0 + b1) & ((a0 == b0) | (a0 == b1)):
            continue
        for parent, (first, second, other0, other1) in enumerate(((a0, a1, b0, b1), (b0, b1, a0, a1))):
            is_first_shared = (first == other0) | (first == other1)
            is_any_shared = is_first_shared | (second == other0) | (second == other1)
            unshared[parent, 2 * city] = second if is_first_shared else first
            unshared[parent, 2 * city + 1] = NONE if is_any_shared else second
            walk_indices[2 * city + parent] = NONE
        starts[start_count] = city
        start_count += 1

    cycle_count, stored_count, size = 0, 0, 0
    while cycle_count < max_count:
        if size == 0:
            if start_count == 0:
                break
            i = draw_integer(random_state, start_count)
            if unshared[0, 2 * starts[i]] == NONE:
                start_count -= 1
                starts[i] = starts[start_count]
                continue
            walk[0], walk_indices[2 * starts[i]] = starts[i], 0
        parent, city = size & 1, walk[size]
        has_choice = unshared[parent, 2 * city + 1] != NONE
        head = unshared[parent, 2 * city + (draw_integer(random_state, to_int64(2)) if has_choice else 0)]
        for a, b in ((city, head), (head, city)):
            if unshared[parent, 2 * a] == b:
                unshared[parent, 2 * a] = unshared[parent, 2 * a + 1]
            unshared[parent, 2 * a + 1] = NONE
        size += 1
        walk[size] = head
        first_index = walk_indices[2 * head + (size & 1)]
        if first_index == NONE:
            walk_indices[2 * head + (size & 1)] = size
            continue
        cycle, shift = work.cycles[cycle_count], first_index & 1
        cycle.start, cycle.gain = stored_count, 0.0
        for i in range(first_index, size):
            distance = compute_distance(data, metric, walk[i], walk[i + 1])
            cycle.gain += -distance if i & 1 else distance
            work.cycle_cities[stored_count] = walk[i + shift]
            stored_count += 1
            if i > first_index or i == 0:
                walk_indices[2 * walk[i] + (i & 1)] = NONE
        cycle.stop, size = stored_count, first_index
        cycle_count += 1
    return cycle_count


@compile_subroutine
def get_cut_position(positions: CityArray, a: int, b: int) -> int:
    """Return the position in parent A that follows its edge (a, b)."""
    return max(positions[a], positions[b]) if abs(positions[a] - positions[b]) == 1 else 0


@compile_subroutine
def find_contacts(work: Workspace, cycle_count: int) -> None:
    """Write to `scratch[5]`, for each A edge, the cycles of the unshared edges before and after it."""
    cycles, cities, n = work.cycles, work.cycle_cities, len(work.order)
    edge_at, cycle_of, contacts = work.scratch[0], work.scratch[1], work.scratch[5]
    for position in range(n):
        edge_at[position] = NONE
    for index in range(cycle_count):
        cycles[index].contact_count = 0
        for edge in range(cycles[index].start, cycles[index].stop, 2):
            edge_at[get_cut_position(work.positions, cities[edge], cities[edge + 1])] = edge
            cycle_of[edge] = index
    position = n - 1
    while edge_at[position] == NONE:
        position -= 1
    previous = edge_at[position]
    for position in range(n):
        edge = edge_at[position]
        if edge != NONE:
            contacts[edge], contacts[previous + 1] = cycle_of[previous], cycle_of[edge]
            if cycle_of[edge] != cycle_of[previous]:
                cycles[cycle_of[edge]].contact_count += 1
                cycles[cycle_of[previous]].contact_count += 1
            previous = edge


@compile_subroutine
def toggle_cycle(cycles: RecordArray, contacts: CityArray, index: int) -> int:
    """Select or deselect a cycle, and return the change in the number of boundary vertices."""
    cycle = cycles[index]
    sign = 1 - 2 * cycle.is_selected
    cycle.is_selected += sign
    for i in range(cycle.start, cycle.stop):
        if contacts[i] != index:
            cycles[contacts[i]].selected_contact_count += sign
    return sign * (cycle.contact_count - 2 * cycle.selected_contact_count)


@compile_subroutine
def select_block(cycles: RecordArray, contacts: CityArray, center: int, random_state: RandomState) -> None:
    """Set `is_in_e_set` for cycles around `center`, minimizing the boundary vertices by tabu search."""
    for cycle in cycles:
        cycle.is_selected = cycle.selected_contact_count = cycle.tabu_until = 0
    boundary_size = toggle_cycle(cycles, contacts, center)
    for i in range(cycles[center].start, cycles[center].stop):
        cycle = cycles[contacts[i]]
        if cycle.tabu_until == 0 and cycle.stop - cycle.start < cycles[center].stop - cycles[center].start:
            cycle.tabu_until = NONE  # each adjacent cycle is drawn once
            if draw_integer(random_state, to_int64(2)):
                boundary_size += toggle_cycle(cycles, contacts, to_int64(contacts[i]))
    iteration, best_iteration, best_size = 0, 0, boundary_size + 1
    while iteration - best_iteration < MAX_TABU_STAGNATION:
        if boundary_size < best_size:
            best_iteration, best_size = iteration, boundary_size
            for cycle in cycles:
                cycle.is_in_e_set = cycle.is_selected
        iteration += 1
        choice, lowest_change = NONE, 1 << 30
        for index in range(len(cycles)):
            cycle = cycles[index]
            if (cycle.is_selected | cycle.selected_contact_count) and index != center:
                change = (1 - 2 * cycle.is_selected) * (
                    cycle.contact_count - 2 * cycle.selected_contact_count
                )
                is_allowed = iteration > cycle.tabu_until or boundary_size + change < best_size
                if is_allowed and change < lowest_change:
                    choice, lowest_change = index, change
        if choice != NONE:
            boundary_size += toggle_cycle(cycles, contacts, choice)
            cycles[choice].tabu_until = iteration + 1 + draw_integer(random_state, to_int64(MAX_TABU_TENURE))


@compile_subroutine
def replace_link(
    child: CityArray, changed_cities: CityArray, is_changed: CityArray, city: int, old: int, new: int
) -> None:
    child[city, int(child[city, 0] != old)] = new
    if not is_changed[city]:
        is_changed[city], changed_cities[changed_cities[-1]] = 1, city
        changed_cities[-1] += 1


@compile_subroutine
def sort_prefix(values: CityArray, count: int) -> None:
    """Sort `values[:count]` by Shellsort."""
    gap = count
    while gap > 1:
        gap = max(1, gap // 3) if gap > 12 else 1
        for i in range(gap, count):
            value, j = values[i], i
            while j >= gap and values[j - gap] > value:
                values[j] = values[j - gap]
                j -= gap
            values[j] = value


@compile_subroutine
def apply_e_set(work: Workspace, cycles: RecordArray) -> tuple[int, int]:
    """Apply the `cycles` of the E-set to `child`. Return the counts of the segments of A and the subtours."""
    order, positions, child, changed_cities, is_changed = work[:5]
    cities, segments, n = work.cycle_cities, work.segments, len(order)
    cuts, segment_of = work.scratch[0], work.scratch[1]
    segment_count = 0
    for cycle in cycles:
        if cycle.is_in_e_set:
            for i in range(cycle.start, cycle.stop, 2):
                a, b = cities[i], cities[i + 1]
                before = cities[i - 1 if i > cycle.start else cycle.stop - 1]
                after = cities[i + 2 if i + 2 < cycle.stop else cycle.start]
                replace_link(child, changed_cities, is_changed, a, b, before)
                replace_link(child, changed_cities, is_changed, b, a, after)
                cuts[segment_count] = get_cut_position(positions, a, b)
                segment_count += 1
    sort_prefix(cuts, segment_count)
    for i in range(segment_count):
        segment = segments[i]
        segment.first, segment.subtour = cuts[i], NONE
        segment.last = wrap_index(cuts[wrap_index(i + 1, segment_count)] - 1, n)
        segment_of[order[segment.first]] = segment_of[order[segment.last]] = i
    subtour_count = 0
    for i in range(segment_count):
        if segments[i].subtour != NONE:
            continue
        subtour, city = work.subtours[subtour_count], order[segments[i].first]
        subtour.size, subtour.segment, previous = 0, NONE, child[city, 0]
        while segments[segment_of[city]].subtour == NONE:
            segment = segments[segment_of[city]]
            segment.subtour, segment.next, subtour.segment = subtour_count, subtour.segment, segment_of[city]
            subtour.size += wrap_index(segment.last - segment.first, n) + 1
            if segment.first != segment.last:  # move to the other end of the segment
                end, inward = (segment.last, -1) if city == order[segment.first] else (segment.first, 1)
                previous, city = order[wrap_index(end + inward, n)], order[end]
            previous, city = city, child[city, int(child[city, 0] == previous)]
        subtour_count += 1
    return segment_count, subtour_count


@compile_subroutine
def merge_smallest_subtour(
    data: FloatArray,
    metric: int,
    graph: Graph,
    neighbors: Graph,
    work: Workspace,
    segment_count: int,
    subtour_count: int,
) -> float:
    """Merge the smallest subtour into another by the cheapest exchange of two edges; return its cost."""
    order, positions, child, changed_cities, is_changed = work[:5]
    segments, subtours, is_member, members = work.segments, work.subtours, work.is_in_subtour, work.scratch[2]
    n, smallest, size = len(order), 0, len(order)
    for i in range(subtour_count):
        if 0 < subtours[i].size < size:
            smallest, size = i, subtours[i].size
    count, index = 0, subtours[smallest].segment
    while index != NONE:
        segment = segments[index]
        for i in range(wrap_index(segment.last - segment.first, n) + 1):
            city = order[wrap_index(segment.first + i, n)]
            members[count], is_member[city] = city, 1
            count += 1
        index = segment.next

    lowest_cost, exchange = np.inf, (order[0], order[0], order[0], order[0])
    for offsets, heads, costs in (neighbors, graph):  # graph is connected, so it has an edge that leaves
        for i in range(size):
            a = members[i]
            for edge in range(offsets[a], offsets[a + 1]):
                c = heads[edge]
                if is_member[c]:
                    continue
                b0, b1, d0, d1 = child[a, 0], child[a, 1], child[c, 0], child[c, 1]
                ab0, ab1 = compute_distance(data, metric, a, b0), compute_distance(data, metric, a, b1)
                for d in (d0, d1):
                    partial_cost = costs[edge] - compute_distance(data, metric, c, d)
                    for b, ab in ((b0, ab0), (b1, ab1)):
                        cost = partial_cost - ab + compute_distance(data, metric, b, d)
                        if cost < lowest_cost:
                            lowest_cost, exchange = cost, (a, b, c, d)
        if lowest_cost < np.inf:
            break
    for i in range(size):
        is_member[members[i]] = 0
    a, b, c, d = exchange
    for city, old, new in ((a, b, c), (b, a, d), (c, d, a), (d, c, b)):
        replace_link(child, changed_cities, is_changed, city, old, new)

    low, high = NONE, segment_count  # a position before the first cut is in the last segment
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if segments[middle].first <= positions[c] else (low, middle)
    target = segments[wrap_index(low, segment_count)].subtour
    index = subtours[smallest].segment
    while index != NONE:
        segment = segments[index]
        following = segment.next
        segment.subtour, segment.next, subtours[target].segment = target, subtours[target].segment, index
        index = following
    subtours[target].size += size
    subtours[smallest].size = 0
    return lowest_cost


@compile_subroutine
def compute_diversity_loss(
    parent: CityArray, work: Workspace, links_by_city: CityArray, entropies: FloatArray, measure: int
) -> float:
    """Return the loss of edge entropy, or the number of new edges, if `child` replaces `parent`."""
    loss = 0.0
    for i in range(work.changed_cities[-1]):
        city = work.changed_cities[i]
        for links, other_links, change in ((parent, work.child, -1), (work.child, parent, 1)):
            for slot in range(2):
                head = links[city, slot]
                if head > city and head != other_links[city, 0] and head != other_links[city, 1]:
                    if measure == DISTANCE:
                        loss += 0.5
                        continue
                    frequency = 0
                    for j in range(links_by_city.shape[1]):
                        frequency += links_by_city[city, j] == head
                    loss += entropies[frequency] - entropies[frequency + change]
    return loss


@compile_kernel
def _cross_pairs(
    data: FloatArray,
    metric: int,
    graph: Graph,
    neighbors: Graph,
    links: CityArray,
    links_by_city: CityArray,
    lengths: FloatArray,
    entropies: FloatArray,
    work: Workspace,
    pairs: IntArray,
    random_state: RandomState,
    strategy: int,
    measure: int,
    offspring_count: int,
    slack: float,
) -> None:
    """For each pair (A, B) in `pairs`, replace A by its best offspring if that is shorter."""
    order, positions, child, changed_cities, is_changed, best_changes = work[:6]
    n, cycles, ranking = len(order), work.cycles, work.scratch[4]
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        parent = links[a]
        max_count = offspring_count if strategy == SINGLE else n
        cycle_count = find_ab_cycles(data, metric, parent, links[b], work, random_state, max_count)
        if cycle_count == 0:
            continue
        trace_links(parent, order)
        for i in range(n):
            positions[order[i]], child[i, 0], child[i, 1] = i, parent[i, 0], parent[i, 1]
        if strategy == BLOCK:
            find_contacts(work, cycle_count)
        for i in range(cycle_count):
            ranking[i] = i
        tolerance = RELATIVE_TOLERANCE * abs(lengths[a])
        best_score, best_gain, best_change_count = 0.0, 0.0, 0
        for offspring in range(min(offspring_count, cycle_count)):
            if strategy != SINGLE:  # one step of a selection sort, by size or by gain
                for i in range(offspring + 1, cycle_count):
                    best, cycle = cycles[ranking[offspring]], cycles[ranking[i]]
                    is_larger = cycle.stop - cycle.start > best.stop - best.start
                    if is_larger if strategy == BLOCK else cycle.gain > best.gain:
                        ranking[offspring], ranking[i] = ranking[i], ranking[offspring]
            center = to_int64(ranking[offspring])
            e_set = cycles[:cycle_count] if strategy == BLOCK else cycles[center : center + 1]
            if strategy == BLOCK:
                select_block(e_set, work.scratch[5], center, random_state)
            cycles[center].is_in_e_set = 1
            gain, size = 0.0, 0
            for cycle in e_set:
                if cycle.is_in_e_set:
                    gain, size = gain + cycle.gain, size + cycle.stop - cycle.start
            if gain < -slack:
                continue
            segment_count, subtour_count = apply_e_set(work, e_set)
            for _ in range(subtour_count - 1):
                gain -= merge_smallest_subtour(
                    data, metric, graph, neighbors, work, segment_count, subtour_count
                )
                if gain < -slack:
                    break
            # An offspring that takes most of B's edges and has its length is presumably a copy of B.
            is_copy = (
                2 * size >= cycles[cycle_count - 1].stop and abs(lengths[a] - gain - lengths[b]) <= tolerance
            )
            if gain > tolerance and not (is_copy and strategy == BLOCK):
                loss = compute_diversity_loss(parent, work, links_by_city, entropies, measure)
                score = gain / max(loss, 1e-8)
                if score > best_score:
                    best_score, best_gain, best_change_count = score, gain, changed_cities[-1]
                    for i in range(best_change_count):
                        city = changed_cities[i]
                        best_changes[i, 0] = city
                        best_changes[i, 1], best_changes[i, 2] = child[city, 0], child[city, 1]
            for i in range(changed_cities[-1]):
                city = changed_cities[i]
                child[city, 0], child[city, 1], is_changed[city] = parent[city, 0], parent[city, 1], 0
            changed_cities[-1] = 0
        lengths[a] -= best_gain
        for i in range(best_change_count):
            city = best_changes[i, 0]
            for slot in range(2):
                parent[city, slot] = links_by_city[city, 2 * a + slot] = best_changes[i, 1 + slot]


@compile_kernel
def _trace_tour(links: CityArray, order: CityArray) -> None:
    trace_links(links, order)


class Population:
    """The tours of one EAX run. Subtours are merged by edges of `neighbors` or, if none fits, of `graph`."""

    def __init__(
        self,
        instance: Instance,
        graph: Graph,
        neighbors: Graph,
        orders: Sequence[CityArray],
        rng: np.random.Generator,
    ) -> None:
        n, size = instance.city_count, len(orders)
        self._rng, self._random_state = rng, create_random_state(rng)
        self.lengths = np.array([sum_tour_edges(instance, order) for order in orders])
        self._links = np.empty((size, n, 2), np.int32)
        for links, order in zip(self._links, orders, strict=True):
            links[order, 0], links[order, 1] = np.roll(order, 1), np.roll(order, -1)
        # The frequency of an edge is counted in one row of this transpose, so no n × n table is needed.
        links_by_city = self._links.transpose(1, 0, 2).copy().reshape(n, 2 * size)
        entropies = np.array([0.0] + [-k / size * math.log(k / size) for k in range(1, size + 1)])
        work = Workspace(
            order=np.empty(n, np.int32),
            positions=np.empty(n, np.int32),
            child=np.empty((n, 2), np.int32),
            changed_cities=np.zeros(n + 1, np.int32),
            is_changed=np.zeros(n, np.int32),
            best_changes=np.empty((n, 3), np.int32),
            cycle_cities=np.empty(2 * n, np.int32),
            cycles=np.zeros(n, CYCLE),
            segments=np.zeros(n, SEGMENT),
            subtours=np.zeros(n, SUBTOUR),
            scratch=np.empty((6, 2 * n + 2), np.int32),
            is_in_subtour=np.zeros(n, np.int32),
        )
        self._arguments = (
            instance.kernel_data,
            instance.metric_code,
            graph,
            neighbors,
            self._links,
            links_by_city,
            self.lengths,
            entropies,
            work,
        )

    def get_order(self, index: int | np.integer) -> CityArray:
        order = np.empty(self._links.shape[1], np.int32)
        _trace_tour(self._links[index], order)
        return order

    def run_generation(self, operators: list[tuple[int, int]], measure: int) -> Iterator[None]:
        """Cross each tour with its successor in a random cyclic order, and yield every few milliseconds.

        The pairs are divided equally among the `operators`, each a strategy and a number of offspring.
        """
        size, n, _ = self._links.shape
        permutation = self._rng.permutation(size)
        pairs = np.column_stack([permutation, np.roll(permutation, -1)])
        batch_size = max(1, CITIES_PER_CALL // n)
        slack = MERGE_SLACK * abs(self.lengths.min()) / n
        for (strategy, count), share in zip(operators, np.array_split(pairs, len(operators)), strict=True):
            for start in range(0, len(share), batch_size):
                batch = share[start : start + batch_size]
                _cross_pairs(*self._arguments, batch, self._random_state, strategy, measure, count, slack)
                yield
