"""Chained Lin-Kernighan search whose steps are sequential exchanges of up to five edges (Helsgaun 2000).

A move is built without modifying the tour. Removing the edge (t1, t2) leaves a path, whose cities get the
offsets 0 (t2) to n - 1 (t1). Each exchange adds an edge from the free end of the path to a city t3 and
removes an edge (t3, t4), which makes t4 the free end. The state after k exchanges is a list of k + 1
segments of the original path: first those of any cycles, then those of the path from its free end to t1.
A state without cycles closes to a tour. Only an improving move is written to the tour array.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.tsp.graph import Graph
from hybridopt.tsp.instance import Instance
from hybridopt.tsp.primitives import (
    CityArray,
    RandomState,
    compile_subroutine,
    compute_distance,
    draw_integer,
    to_int64,
)

type RecordArray = NDArray[np.void]

MAX_DEPTH = 48  # exchanges in one move
RELATIVE_TOLERANCE = 1e-13  # a gain below this fraction of the exchanged lengths is a rounding error
SEARCHES_PER_CALL = 500
KICK_WALK_LENGTH = 10  # steps between two cities of a double bridge
PATH = 0  # the component of a segment that is in no cycle

SEGMENT = np.dtype([("first", "i4"), ("last", "i4"), ("component", "i4")], align=True)
LEVEL = np.dtype(
    [
        ("gain", "f8"),  # removed less added penalized costs
        ("free_end", "i8"),
        ("cycle_count", "i8"),
        ("cursor", "i8"),  # twice the index of the next candidate edge, plus the side of t4
        ("segment_index", "i8"),  # of t3
        ("t3_offset", "i8"),
        ("t4_offset", "i8"),
    ],
    align=True,
)
STATUS = np.dtype(
    [
        ("queue_start", "i8"),
        ("queue_size", "i8"),
        ("modified_start", "i8"),  # order and best_order are equal outside [modified_start, modified_stop)
        ("modified_stop", "i8"),
        ("trial_count", "i8"),
        ("stagnation_count", "i8"),
        ("improvement_count", "i8"),  # of improving moves
        ("trial_gain", "f8"),
        ("trial_magnitude", "f8"),  # the sum of all lengths in trial_gain
    ],
    align=True,
)


class TourState(NamedTuple):
    order: CityArray
    positions: CityArray  # the inverse of order
    best_order: CityArray  # the tour before the current trial
    buffer: CityArray
    queue: CityArray  # a ring buffer of the cities from which to search
    is_queued: BoolArray
    status: RecordArray  # (1,) of STATUS


@compile_subroutine
def wrap_index(index: int, n: int) -> int:
    """Return `index % n` for an index in [-n, 2n), without a division."""
    return index + n if index < 0 else index - n if index >= n else index


@compile_subroutine
def copy_segment(segments: RecordArray, depth: int, source: int, target: int, is_reversed: bool) -> None:
    old, new = segments[depth, source], segments[depth + 1, target]
    new.first, new.last = (old.last, old.first) if is_reversed else (old.first, old.last)
    new.component = old.component


@compile_subroutine
def apply_exchange(segments: RecordArray, depth: int, index: int, t3: int, t4: int) -> None:
    """Derive `segments[depth + 1]` from the exchange at the offsets `t3` and `t4` of segment `index`."""
    split = segments[depth, index]
    is_t4_first = (t4 < t3) == (split.first < split.last)
    start, stop = index, index + 1
    while start > 0 and segments[depth, start - 1].component == split.component:
        start -= 1
    while stop <= depth and segments[depth, stop].component == split.component:
        stop += 1
    for i in range(start):
        copy_segment(segments, depth, i, i, False)
    if split.component == PATH:
        # If t4 precedes t3, the path up to t4 is reversed. Otherwise the path up to t3 becomes a cycle.
        for i in range(start, index + 1):
            target = start + index - i if is_t4_first else i
            copy_segment(segments, depth, i, target, is_t4_first)
            segments[depth + 1, target].component = PATH if is_t4_first else depth + 1
        for i in range(index, stop):
            copy_segment(segments, depth, i, i + 1, False)
        if is_t4_first:
            segments[depth + 1, start].first, segments[depth + 1, index + 1].first = t4, t3
        else:
            segments[depth + 1, index].last, segments[depth + 1, index + 1].first = t3, t4
        return
    # The cycle is opened and prepended to the path, from t4 to t3.
    size, path_start = stop - start, start
    for i in range(stop, depth + 1):
        is_cycle = segments[depth, i].component != PATH
        copy_segment(segments, depth, i, i - size if is_cycle else i + 1, False)
        path_start += is_cycle
    for i in range(size + 1):
        source = start + wrap_index(index - start + (-i if is_t4_first else i), size)
        copy_segment(segments, depth, source, path_start + i, is_t4_first)
        segments[depth + 1, path_start + i].component = PATH
    segments[depth + 1, path_start].first, segments[depth + 1, path_start + size].last = t4, t3


@compile_subroutine
def find_move(
    data: FloatArray,
    metric: int,
    candidates: Graph,
    penalties: FloatArray,
    order: CityArray,
    positions: CityArray,
    segments: RecordArray,
    levels: RecordArray,
    origin: int,
    direction: int,
    step_depth: int,
    max_depth: int,
) -> int:
    """Return the depth of an improving move in `segments`, or 0. Offset 0 is at the position `origin`.

    A step is a depth-first search over `step_depth` exchanges. If none improves the tour, the next step
    continues from the closable state with the highest gain. `levels[1]` stores the exchanges to that state.
    """
    n = len(order)
    offsets, heads, costs = candidates
    t1, t2 = order[wrap_index(origin - direction, n)], order[origin]
    root, level = segments[0, 0], levels[0, 0]
    root.first, root.last, root.component = 0, n - 1, PATH
    level.gain = compute_distance(data, metric, t1, t2) + penalties[t1] + penalties[t2]
    level.free_end, level.cycle_count, level.cursor = t2, 0, 2 * offsets[t2]
    depth, base_depth, best_gain = 0, 0, -np.inf
    while True:
        level = levels[0, depth]
        edge, side = level.cursor >> 1, level.cursor & 1
        if edge == offsets[level.free_end + 1] or costs[edge] >= level.gain:
            if depth > base_depth:
                depth -= 1
                continue
            base_depth += step_depth
            if best_gain == -np.inf or base_depth + step_depth > max_depth:
                return 0
            while depth < base_depth:
                best = levels[1, depth]
                apply_exchange(segments, depth, best.segment_index, best.t3_offset, best.t4_offset)
                depth += 1
            level, t4 = levels[0, depth], levels[1, depth].free_end
            level.gain, level.free_end, level.cycle_count, level.cursor = best_gain, t4, 0, 2 * offsets[t4]
            best_gain = -np.inf
            continue
        level.cursor += 1
        t3 = heads[edge]
        if side == 0:
            separation = abs(positions[t3] - positions[level.free_end])
            if separation == 1 or separation == n - 1:  # the edge is in the tour, or has been removed
                level.cursor += 1
                continue
            offset, index = wrap_index((positions[t3] - origin) * direction, n), depth
            while (offset - segments[depth, index].first) * (offset - segments[depth, index].last) > 0:
                index -= 1
            level.t3_offset, level.segment_index = offset, index
        segment = segments[depth, level.segment_index]
        cycle_count = level.cycle_count + (side if segment.component == PATH else -1)
        remaining_depth = base_depth + step_depth - depth - 1
        # Each remaining exchange can open one cycle. An added edge, at a segment's end, is never removed.
        if cycle_count > remaining_depth or level.t3_offset == (segment.last if side else segment.first):
            continue
        level.t4_offset = level.t3_offset + (1 if (segment.first < segment.last) == (side == 1) else -1)
        t4 = order[wrap_index(origin + direction * level.t4_offset, n)]
        gain = (
            level.gain - costs[edge] + compute_distance(data, metric, t3, t4) + penalties[t3] + penalties[t4]
        )
        is_improving = False
        if cycle_count == 0:
            closing_cost = compute_distance(data, metric, t4, t1) + penalties[t4] + penalties[t1]
            is_improving = gain - closing_cost > 1e-11 * abs(gain)
        if not is_improving and gain <= costs[offsets[t4]]:
            continue
        if is_improving or remaining_depth > 0:
            apply_exchange(segments, depth, level.segment_index, level.t3_offset, level.t4_offset)
            depth += 1
            if is_improving:
                return depth
            level = levels[0, depth]
            level.gain, level.free_end = gain, t4
            level.cycle_count, level.cursor = cycle_count, 2 * offsets[t4]
        elif gain > best_gain:
            best_gain, levels[1, depth + 1].free_end = gain, t4
            for i in range(base_depth, depth + 1):
                best, current = levels[1, i], levels[0, i]
                best.segment_index = current.segment_index
                best.t3_offset, best.t4_offset = current.t3_offset, current.t4_offset


@compile_subroutine
def apply_move(
    data: FloatArray,
    metric: int,
    tour: TourState,
    segments: RecordArray,
    origin: int,
    direction: int,
    is_kick: bool,
) -> bool:
    """Reconnect the tour as `segments` and queue their ends, if that is a kick or shortens the tour."""
    order, positions, _, buffer, queue, is_queued, _ = tour
    n, count, status = len(order), len(segments), tour.status[0]
    gain, magnitude, longest, longest_span = 0.0, 0.0, 0, -1
    for i in range(count):
        segment = segments[i]
        high = max(segment.first, segment.last)
        for offset, other_offset, sign in (
            (to_int64(high), high + 1, 1.0),
            (to_int64(segment.first), to_int64(segments[i - 1].last), -1.0),
        ):
            a = order[wrap_index(origin + direction * offset, n)]
            b = order[wrap_index(origin + direction * other_offset, n)]
            distance = compute_distance(data, metric, a, b)
            gain, magnitude = gain + sign * distance, magnitude + abs(distance)
        span = abs(segment.last - segment.first)
        if span > longest_span:
            longest, longest_span = i, span
    if not is_kick and gain <= RELATIVE_TOLERANCE * magnitude:
        return False
    status.trial_gain += gain
    status.trial_magnitude += magnitude

    # The longest segment keeps its positions, and the others are rewritten after it.
    size = 0
    for i in range(1, count + 1):
        segment = segments[wrap_index(longest + i, count)]
        for offset in (segment.first, segment.last):
            city = order[wrap_index(origin + direction * offset, n)]
            if not is_queued[city]:
                queue[wrap_index(status.queue_start + status.queue_size, n)], is_queued[city] = city, True
                status.queue_size += 1
        stride = direction if segment.first <= segment.last else -direction
        position = wrap_index(origin + direction * segment.first, n)
        if i < count:
            for _ in range(abs(segment.last - segment.first) + 1):
                buffer[size] = order[position]
                size, position = size + 1, wrap_index(position + stride, n)
    start = wrap_index(position + stride * (longest_span + 1), n)
    end = start + stride * (size - 1)
    for i in range(size):
        position = wrap_index(start + stride * i, n)
        order[position], positions[buffer[i]] = buffer[i], position
    is_wrapped = not 0 <= end < n
    status.modified_start = 0 if is_wrapped else min(status.modified_start, start, end)
    status.modified_stop = n if is_wrapped else max(status.modified_stop, start + 1, end + 1)
    return True


@compile_subroutine
def draw_double_bridge(
    graph: Graph, positions: CityArray, segments: RecordArray, random_state: RandomState
) -> int:
    """Write to `segments` a double bridge at four cities of a random walk, and return its origin."""
    n = len(positions)
    city = draw_integer(random_state, n)
    origin, low, middle, high, step_count = positions[city], 0, 0, 0, 0
    while low == 0:
        degree = graph.offsets[city + 1] - graph.offsets[city]
        city = graph.heads[graph.offsets[city] + draw_integer(random_state, degree)]
        step_count += 1
        offset = wrap_index(positions[city] - origin, n)
        if step_count >= KICK_WALK_LENGTH and offset != middle and offset != high and offset != 0:
            low, middle, high = min(offset, middle), max(middle, min(offset, high)), max(offset, high)
            step_count = 0
    for i, (start, stop) in enumerate(((to_int64(0), low), (high, n), (middle, high), (low, middle))):
        segments[i].first, segments[i].last = start, stop - 1
    return origin


@compile_kernel
def _continue_search(
    data: FloatArray,
    metric: int,
    graph: Graph,
    candidates: Graph,
    penalties: FloatArray,
    tour: TourState,
    segments: RecordArray,
    levels: RecordArray,
    random_state: RandomState,
    step_depth: int,
    max_depth: int,
    max_stagnation: int,
) -> bool:
    """Search from SEARCHES_PER_CALL cities. Return True after `max_stagnation` trials without improvement."""
    order, positions, best_order, _, queue, is_queued, _ = tour
    n, status = len(order), tour.status[0]
    for _ in range(SEARCHES_PER_CALL):
        is_kick, city = status.queue_size == 0, 0
        tolerance = RELATIVE_TOLERANCE * status.trial_magnitude
        if is_kick:
            is_accepted = status.trial_gain >= 0.0
            for i in range(status.modified_start, status.modified_stop):
                if is_accepted:
                    best_order[i] = order[i]
                else:
                    order[i], positions[best_order[i]] = best_order[i], i
            is_improved = status.trial_count == 0 or status.trial_gain > tolerance
            status.stagnation_count = 0 if is_improved else status.stagnation_count + 1
            status.modified_start, status.modified_stop = n, 0
            status.trial_gain = status.trial_magnitude = 0.0
            status.trial_count += 1
            if status.stagnation_count >= max_stagnation:
                return True
        else:
            city = queue[status.queue_start]
            is_queued[city] = False
            status.queue_start = wrap_index(status.queue_start + 1, n)
            status.queue_size -= 1
            if status.trial_count > 0 and abs(status.trial_gain) <= tolerance:
                continue  # the kick has been undone
        for direction in (1, -1):
            if is_kick:
                depth = 3
                origin = draw_double_bridge(graph, positions, segments[depth], random_state)
            else:
                origin = wrap_index(positions[city] + direction, n)
                depth = find_move(
                    data, metric, candidates, penalties, order, positions, segments, levels,
                    origin, direction, step_depth, max_depth,
                )  # fmt: skip
            move = segments[depth][: depth + 1]
            if depth > 0 and apply_move(data, metric, tour, move, origin, direction, is_kick):
                status.improvement_count += not is_kick
                break
    return False


class Neighborhood(NamedTuple):
    """The moves that a search considers."""

    candidates: Graph  # the edges that may be added, with penalized costs
    penalties: FloatArray
    step_size: int  # edges that one step exchanges
    max_step_count: int


class LinKernighan:
    """A local search from the tour `order`, followed by trials: a double-bridge kick and a local search.

    The first search starts from the distinct `start_cities`, by default from all.
    """

    def __init__(
        self,
        instance: Instance,
        graph: Graph,
        neighborhood: Neighborhood,
        order: CityArray,
        random_state: RandomState,
        start_cities: CityArray | None = None,
    ) -> None:
        n = len(order)
        positions, status = np.empty(n, np.int32), np.zeros(1, STATUS)
        positions[order] = np.arange(n)
        start_cities = order if start_cities is None else start_cities
        queue, is_queued = np.zeros(n, np.int32), np.zeros(n, bool)
        queue[: len(start_cities)], is_queued[start_cities] = start_cities, True
        status["queue_size"] = len(start_cities)
        self._tour = TourState(order.copy(), positions, order.copy(), order.copy(), queue, is_queued, status)
        step_depth = neighborhood.step_size - 1
        max_depth = min(MAX_DEPTH, step_depth * neighborhood.max_step_count)
        self._arguments = (
            instance.kernel_data,
            instance.metric_code,
            graph,
            neighborhood.candidates,
            neighborhood.penalties,
            self._tour,
            np.zeros((MAX_DEPTH + 1, MAX_DEPTH + 1), SEGMENT),
            np.zeros((2, MAX_DEPTH + 1), LEVEL),
            random_state,
            step_depth,
            max_depth,
        )

    @property
    def trial_count(self) -> int:
        return int(self._tour.status["trial_count"][0])

    @property
    def improvement_count(self) -> int:
        return int(self._tour.status["improvement_count"][0])

    @property
    def best_order(self) -> CityArray:
        """The shortest tour so far. The search continues to modify this array."""
        return self._tour.best_order if self.trial_count else self._tour.order

    def run_trials(self, max_stagnation: int) -> Iterator[None]:
        """Yield every few milliseconds, until `max_stagnation` consecutive trials bring no improvement."""
        while not _continue_search(*self._arguments, max_stagnation):
            yield
        yield
