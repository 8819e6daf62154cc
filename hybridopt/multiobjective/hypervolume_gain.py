"""Kernels on a front: an array of mutually non-dominated rows, sorted by the first objective.

All objectives are minimized. The gain of a point is the hypervolume that it adds, in units of `scales`. If it
adds none, the gain is minus the shift of all objectives that it would take, so that gains order all points.
"""

from typing import cast

import numpy as np

from hybridopt._utils.jit import compile_kernel, defer_first_compilation
from hybridopt._utils.typing import FloatArray, IntArray

PENALTY_OFFSET = 1e100  # below the gain of any point without a penalty
NO_ROW = cast(int, np.int64(-1))  # a literal would make numba compile each kernel twice


@compile_kernel
def _count_preceding(front: FloatArray, count: int, value: float) -> int:
    """Return the number of rows whose first objective is at most `value`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if front[middle, 0] <= value:
            low = middle + 1
        else:
            high = middle
    return low


@compile_kernel
def _compute_margin(
    front: FloatArray, count: int, point: FloatArray, reference: FloatArray, scales: FloatArray, skipped: int
) -> float:
    """Return the side of the largest cube that only `point` dominates (Balling 2003), ignoring one row."""
    margin = np.inf
    for i in range(point.size):
        margin = min(margin, (reference[i] - point[i]) / scales[i])
    for row in range(count):
        lead = (front[row, 0] - point[0]) / scales[0]
        if lead >= margin:
            break
        for i in range(1, point.size):
            lead = max(lead, (front[row, i] - point[i]) / scales[i])
        if lead < margin and row != skipped:
            margin = lead
    return margin


@compile_kernel
def _compute_margin_2d(
    front: FloatArray, preceding_count: int, point: FloatArray, reference: FloatArray, scales: FloatArray
) -> float:
    """`_compute_margin` of a point without gain, which needs only the nearest of the preceding rows."""
    margin = min((reference[0] - point[0]) / scales[0], (reference[1] - point[1]) / scales[1])
    for row in range(preceding_count - 1, -1, -1):
        lead = (front[row, 1] - point[1]) / scales[1]
        if lead >= margin:
            break
        margin = min(margin, max(lead, (front[row, 0] - point[0]) / scales[0]))
    return margin


@compile_kernel
def _compute_gain_2d(
    front: FloatArray, count: int, point: FloatArray, reference: FloatArray, scales: FloatArray, skipped: int
) -> float:
    """Return the exact gain."""
    row = skipped if skipped >= 0 else _count_preceding(front, count, point[0])
    ceiling = min(front[row - 1, 1], reference[1]) if row else reference[1]
    if ceiling <= point[1] or reference[0] <= point[0]:
        return _compute_margin_2d(front, row, point, reference, scales)
    area, left = 0.0, point[0]
    row += skipped >= 0
    while ceiling > point[1] and left < reference[0]:
        right = min(front[row, 0], reference[0]) if row < count else reference[0]
        area += (right - left) / scales[0] * ((ceiling - point[1]) / scales[1])
        left, ceiling = right, min(ceiling, front[row, 1]) if row < count else point[1]
        row += 1
    return area


@compile_kernel
def _compute_gain_3d(
    front: FloatArray, count: int, point: FloatArray, reference: FloatArray, scales: FloatArray, skipped: int
) -> float:
    """Return the exact gain of a point that has one, by a sweep along the first objective.

    `steps` holds the front of the rows so far in the other two objectives, relative to the point.
    """
    width, height = (reference[1] - point[1]) / scales[1], (reference[2] - point[2]) / scales[2]
    steps, step_count = np.empty((count + 1, 2)), 0
    volume, area, left = 0.0, width * height, point[0]
    for row in range(count):
        if front[row, 0] >= reference[0] or area <= 0:
            break
        y, z = (
            max((front[row, 1] - point[1]) / scales[1], 0.0),
            max((front[row, 2] - point[2]) / scales[2], 0.0),
        )
        is_covered = row == skipped or y >= width or z >= height
        for k in range(step_count):
            is_covered |= steps[k, 0] <= y and steps[k, 1] <= z
        if is_covered:
            continue
        right = max(front[row, 0], left)
        volume, left = volume + (right - left) / scales[0] * area, right
        kept_count = 0
        for k in range(step_count):
            if steps[k, 0] < y or steps[k, 1] < z:
                steps[kept_count, 0], steps[kept_count, 1] = steps[k, 0], steps[k, 1]
                kept_count += 1
        step_count, k = kept_count + 1, kept_count
        while k and steps[k - 1, 0] > y:
            steps[k, 0], steps[k, 1] = steps[k - 1, 0], steps[k - 1, 1]
            k -= 1
        steps[k, 0], steps[k, 1] = y, z
        area = steps[0, 0] * height
        for k in range(step_count):
            area += ((steps[k + 1, 0] if k + 1 < step_count else width) - steps[k, 0]) * steps[k, 1]
    return volume + (reference[0] - left) / scales[0] * area


@compile_kernel
def compute_gain(
    front: FloatArray, count: int, point: FloatArray, reference: FloatArray, scales: FloatArray, skipped: int
) -> float:
    """Return the gain of `point` over the first `count` rows. `skipped` is its own row, or NO_ROW.

    Above three objectives it is a lower bound: the largest cube, extended along one axis after another.
    """
    if point.size == 2:
        return _compute_gain_2d(front, count, point, reference, scales, skipped)
    margin = _compute_margin(front, count, point, reference, scales, skipped)
    if margin <= 0:
        return margin
    if point.size == 3:
        return _compute_gain_3d(front, count, point, reference, scales, skipped)
    corner, volume = np.empty(point.size), 1.0
    for i in range(point.size):
        corner[i] = point[i] + 0.999 * margin * scales[i]
    for axis in range(point.size):
        corner[axis] = reference[axis]
        for row in range(count):
            if front[row, 0] >= corner[0]:
                break
            is_inside = row != skipped
            for i in range(1, point.size):
                is_inside &= front[row, i] < corner[i]
            if is_inside:
                corner[axis] = front[row, axis]
        volume *= (corner[axis] - point[axis]) / scales[axis]
    return volume


@compile_kernel
def insert_point(front: FloatArray, labels: IntArray, count: int, point: FloatArray, label: int) -> int:
    """Insert a point unless a row is as good in all objectives, and remove the rows that it dominates.

    Return the new row count, or -1 if the point was not inserted. The arrays need a spare row.
    """
    m, position = point.size, _count_preceding(front, count, point[0])
    for row in range(position - 1, max(position - 2, -1) if m == 2 else -1, -1):
        is_dominating = True
        for i in range(1, m):
            is_dominating &= front[row, i] <= point[i]
        if is_dominating:
            return -1
    while position and front[position - 1, 0] == point[0]:
        position -= 1
    end = position
    for row in range(position, count):
        is_dominated = True
        for i in range(1, m):
            is_dominated &= point[i] <= front[row, i]
        if is_dominated:
            continue
        if m == 2 and end == row:  # no later row is dominated either
            end = count
            break
        for i in range(m):
            front[end, i] = front[row, i]
        labels[end] = labels[row]
        end += 1
    for row in range(end, position, -1):
        for i in range(m):
            front[row, i] = front[row - 1, i]
        labels[row] = labels[row - 1]
    for i in range(m):
        front[position, i] = point[i]
    labels[position] = label
    return end + 1


@compile_kernel
def _compute_advance(
    front: FloatArray, count: int, point: FloatArray, reference: FloatArray, scales: FloatArray
) -> float:
    """Return the largest mean lead of `point` over a row that it dominates, up to the reference point."""
    advance = 0.0
    for row in range(count - 1, -1, -1):
        if front[row, 0] < point[0]:
            break
        lead, is_dominated = 0.0, True
        for i in range(point.size):
            is_dominated &= point[i] <= front[row, i]
            lead += (min(front[row, i], reference[i]) - point[i]) / scales[i]
        if is_dominated:
            advance = max(advance, lead / point.size)
    return advance


@defer_first_compilation
def insert_points(
    front: FloatArray,
    labels: IntArray,
    count: int,
    points: FloatArray,
    point_labels: IntArray,
    reference: FloatArray,
    scales: FloatArray,
    gains: FloatArray,
    advances: FloatArray,
) -> int:
    """Insert the points in order, store the gain and the advance of each, and return the new row count."""
    for j in range(len(points)):
        gains[j] = compute_gain(front, count, points[j], reference, scales, NO_ROW)
        advances[j] = _compute_advance(front, count, points[j], reference, scales) if gains[j] > 0 else 0.0
        new_count = insert_point(front, labels, count, points[j], point_labels[j])
        count = count if new_count < 0 else new_count
    return count


@defer_first_compilation
def compute_contributions(
    front: FloatArray, count: int, rows: IntArray, reference: FloatArray, scales: FloatArray
) -> FloatArray:
    """Return the gain of each of these rows over the others."""
    gains = np.empty(rows.size)
    for j in range(rows.size):
        gains[j] = compute_gain(front, count, front[rows[j]], reference, scales, rows[j])
    return gains


@defer_first_compilation
def compute_gains(
    front: FloatArray, count: int, points: FloatArray, reference: FloatArray, scales: FloatArray
) -> FloatArray:
    gains = np.empty(len(points))
    for j in range(len(points)):
        gains[j] = compute_gain(front, count, points[j], reference, scales, NO_ROW)
    return gains


@defer_first_compilation
def select_points(
    front: FloatArray,
    count: int,
    points: FloatArray,
    penalties: FloatArray,
    positions: FloatArray,
    min_distance: float,
    forced_count: int,
    reference: FloatArray,
    scales: FloatArray,
    selected: IntArray,
) -> None:
    """Fill `selected` with the first `forced_count` points, and then greedily with those of largest gain.

    Each but the last is inserted into the front. A point ranks behind all others if its penalty is positive,
    or its position is within `min_distance` of a selected one. Gains only fall, so they are updated lazily.
    """
    gains, ages = np.empty(len(points)), np.empty(len(points), np.int64)
    labels = np.empty(len(front), np.int64)
    for j in range(len(points)):
        gains[j], ages[j] = -PENALTY_OFFSET * (1 + penalties[j]) if penalties[j] > 0 else np.inf, -1
        if gains[j] > 0 and j >= forced_count:
            gains[j], ages[j] = (
                max(compute_gain(front, count, points[j], reference, scales, NO_ROW), -PENALTY_OFFSET),
                0,
            )
    slot = 0
    while slot < selected.size:
        best = slot
        if slot >= forced_count:
            best = forced_count
            for j in range(forced_count, len(points)):
                best = j if gains[j] > gains[best] else best
            if ages[best] < slot and gains[best] > -PENALTY_OFFSET:
                gain = compute_gain(front, count, points[best], reference, scales, NO_ROW)
                gains[best], ages[best] = max(gain, -PENALTY_OFFSET), slot
                continue
        selected[slot], gains[best] = best, -np.inf
        slot += 1
        if slot == selected.size:
            break
        new_count = insert_point(front, labels, count, points[best], best)
        count = count if new_count < 0 else new_count
        for j in range(len(points)):
            square = 0.0
            for i in range(positions.shape[1]):
                square += (positions[j, i] - positions[best, i]) * (positions[j, i] - positions[best, i])
            if square < min_distance * min_distance:
                gains[j] = min(gains[j], -PENALTY_OFFSET * (2 + min_distance - np.sqrt(square)))
