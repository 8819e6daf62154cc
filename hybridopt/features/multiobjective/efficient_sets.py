"""Local efficient sets: the connected groups of cells that no nearby point dominates."""

from dataclasses import dataclass
from itertools import product

import moocore
import numpy as np
from scipy import ndimage

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.features.multiobjective.gradient_field import GradientField


@dataclass(frozen=True, eq=False)
class EfficientSet:
    """The cells of one local efficient set, in ascending order of the first objective.

    Attributes
    ----------
    points, values : (n, 2) arrays
        The cell centres and their objectives.
    is_nondominated : (n,) bool array
        Whether no cell of any efficient set dominates the cell.
    """

    points: FloatArray
    values: FloatArray
    is_nondominated: BoolArray


def find_efficient_sets(field: GradientField) -> list[EfficientSet]:
    """Find the local efficient sets of a gradient field.

    Parameters
    ----------
    field : GradientField

    Returns
    -------
    list of EfficientSet
        In descending order of the number of non-dominated cells. Sets that touch on the grid are one set.
    """
    is_enclosing = _find_enclosing_cells(field)
    is_local_optimum = np.isfinite(field.heights) & ~_find_locally_dominated_cells(field.values)
    is_efficient = is_local_optimum & (field.is_terminal | is_enclosing | _find_blocked_cells(field))
    # Where the objectives are ill-conditioned, each of the two criteria misses some cells along a set.
    # Connecting cells through either keeps the set whole.
    labels = ndimage.label(is_local_optimum | is_enclosing, np.ones((3, 3)))[0][is_efficient]
    points, values = field.points[is_efficient], field.values[is_efficient]
    if not labels.size:
        return []
    is_nondominated = moocore.is_nondominated(values, keep_weakly=True)
    order = np.lexsort((values[:, 0], labels))
    sets = [
        EfficientSet(points[indices], values[indices], is_nondominated[indices])
        for indices in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    ]
    return sorted(sets, key=lambda efficient_set: -efficient_set.is_nondominated.sum())


def _find_enclosing_cells(field: GradientField) -> BoolArray:
    """Return the adjacent pairs of cells that point at each other and have no common descent direction.

    An efficient set passes between such a pair. The terminal cells alone leave gaps where paths run along it.
    """
    is_enclosing = np.zeros(field.heights.shape, dtype=bool)
    angles = np.arctan2(field.gradients[..., 1], field.gradients[..., 0])
    for axis, (first, second) in enumerate([(np.s_[:-1, :], np.s_[1:, :]), (np.s_[:, :-1], np.s_[:, 1:])]):
        is_pair = field.directions[first][..., axis] > field.directions[second][..., axis]
        is_pair &= (field.directions[first] * field.directions[second]).sum(axis=2) < 0
        # Four gradients have a common descent direction if they leave an angular gap of more than π.
        pair_angles = np.sort(np.hstack([angles[first][is_pair], angles[second][is_pair]]), axis=1)
        is_pair[is_pair] = np.diff(pair_angles, append=pair_angles[:, :1] + 2 * np.pi).max(axis=1) <= np.pi
        is_enclosing[first] |= is_pair
        is_enclosing[second] |= is_pair
    return is_enclosing


def _find_blocked_cells(field: GradientField) -> BoolArray:
    """Return the cells whose direction has a component towards a bound or a non-finite cell next to them."""
    is_outside = np.pad(np.isnan(field.heights), 1, constant_values=True)
    v1, v2 = np.moveaxis(field.directions, 2, 0)
    is_blocked = (v1 < 0) & is_outside[:-2, 1:-1] | (v1 > 0) & is_outside[2:, 1:-1]
    return is_blocked | (v2 < 0) & is_outside[1:-1, :-2] | (v2 > 0) & is_outside[1:-1, 2:]


def _find_locally_dominated_cells(values: FloatArray) -> BoolArray:
    """Return the cells that one of their eight neighbours dominates."""
    size, (f1, f2) = len(values), np.moveaxis(values, 2, 0).copy()
    padded = np.pad([f1, f2], [(0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    is_dominated = np.zeros((size, size), dtype=bool)
    for row, column in product(range(3), repeat=2):
        neighbor_f1, neighbor_f2 = padded[:, row : row + size, column : column + size]
        is_dominated |= (neighbor_f1 <= f1) & (neighbor_f2 <= f2) & ((neighbor_f1 < f1) | (neighbor_f2 < f2))
    return is_dominated
