"""The Markov chain of generalized cell mapping, in which each cell moves to its better neighbors.

Kerschke et al. (2014), Cell Mapping Techniques for Exploratory Landscape Analysis.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.grid import Grid
from hybridopt.features.sample import Sample

MAX_MATRIX_ENTRIES = 30_000_000  # limit on transient cells times attractors


@dataclass(frozen=True, eq=False)
class MarkovChain:
    """The transitions between grid cells, and the probabilities of reaching each attractor.

    Attributes
    ----------
    grid : Grid
    values : (cells,) array
        The value of each cell, for minimization. NaN marks an empty cell, which has no transitions.
    transitions : tuple of arrays
        The source cell, target cell and probability of each transition.
    attractors : (attractors,) array
        The recurrent cells, in increasing order.
    attractor_classes : (attractors,) array
        The closed communicating class (plateau) of each attractor, numbered by first occurrence.
    transient_cells : (transient,) array
        The other cells, sorted by value and then by index.
    hitting_probabilities : (transient, attractors) array
        The probability that each attractor is the first one reached.
    """

    grid: Grid
    values: FloatArray
    transitions: tuple[IntArray, IntArray, FloatArray]
    attractors: IntArray
    attractor_classes: IntArray
    transient_cells: IntArray
    hitting_probabilities: FloatArray

    @classmethod
    def from_sample(cls, sample: Sample, approach: str) -> MarkovChain:
        """Return the chain for `approach`, cached in `sample.cache`."""
        if (cls, approach) not in sample.cache:
            grid = Grid.from_sample(sample)
            sample.cache[cls, approach] = _build_chain(
                grid, _compute_cell_values(grid, sample.loss, approach)
            )
        return sample.cache[cls, approach]

    def compute_absorption_probabilities(self) -> FloatArray:
        """Return the probability of absorption in each closed class, with shape (transient, classes)."""
        if self.attractor_classes[-1] == self.attractor_classes.size - 1:
            return self.hitting_probabilities
        order = np.argsort(self.attractor_classes, kind="stable")
        class_starts = np.searchsorted(
            self.attractor_classes[order], np.arange(self.attractor_classes.max() + 1)
        )
        return np.add.reduceat(self.hitting_probabilities[:, order], class_starts, axis=1)


def choose_argmax(matrix: FloatArray, rng: np.random.Generator) -> IntArray:
    """Return the column of each row's maximum. Ties within a relative 1e-12 are broken at random."""
    rows, columns = np.nonzero(matrix >= matrix.max(axis=1, keepdims=True) * (1 - 1e-12))
    tie_counts = np.bincount(rows, minlength=len(matrix))
    return columns[tie_counts.cumsum() - tie_counts + (rng.random(len(matrix)) * tie_counts).astype(int)]


def _compute_cell_values(grid: Grid, y: FloatArray, approach: str) -> FloatArray:
    """Return the minimum of y in each cell, its mean, or y at the point nearest to the cell's center."""
    if approach == "near":
        return y[grid.find_prototypes()]
    values, y = np.full(grid.cell_count, np.nan), y[grid.point_order]
    minima = np.minimum.reduceat(y, grid.cell_starts)
    values[grid.nonempty_cells] = minima
    if approach == "mean":  # summed relative to the minimum, so that equal values stay exactly equal
        values[grid.nonempty_cells] += (
            np.add.reduceat(y - np.repeat(minima, grid.point_counts), grid.cell_starts) / grid.point_counts
        )
    return values


def _build_chain(grid: Grid, values: FloatArray) -> MarkovChain:
    cell_count, (source, target) = grid.cell_count, grid.neighbor_pairs
    decrease = values[source] - values[target]
    has_better_neighbor = np.zeros(cell_count, dtype=bool)
    has_better_neighbor[source[decrease > 0]] = True
    is_transition = np.where(has_better_neighbor[source], decrease > 0, decrease == 0)
    source, target, decrease = source[is_transition], target[is_transition], decrease[is_transition]
    weight = np.where(decrease > 0, decrease, 1.0)
    probability = weight / np.bincount(source, weight, cell_count)[source]

    # The communicating classes are the plateaus. The cells of the closed classes are the attractors.
    is_plateau_edge = (decrease == 0) & (source != target)
    plateau = np.arange(cell_count)
    if is_plateau_edge.any():
        adjacency = csc_array(
            (weight[is_plateau_edge], (source[is_plateau_edge], target[is_plateau_edge])),
            shape=(cell_count, cell_count),
        )
        plateau = connected_components(adjacency, connection="strong")[1]
    is_open = np.zeros(cell_count, dtype=bool)
    is_open[plateau[source[plateau[source] != plateau[target]]]] = True
    is_transient = is_open[plateau]
    attractors, transient_cells = (
        np.flatnonzero(~is_transient & ~np.isnan(values)),
        np.flatnonzero(is_transient),
    )
    transient_cells = transient_cells[np.argsort(values[transient_cells], kind="stable")]
    _, first_indices, labels = np.unique(plateau[attractors], return_index=True, return_inverse=True)
    attractor_classes = np.argsort(np.argsort(first_indices))[labels]
    if transient_cells.size * attractors.size > MAX_MATRIX_ENTRIES:
        raise ValueError(
            f"the grid has {attractors.size:,} attractors and {transient_cells.size:,} transient cells, "
            f"whose product exceeds the limit of {MAX_MATRIX_ENTRIES:,} for gcm and bt. Use fewer blocks."
        )

    # Solve (I - Q) H = R for the hitting probabilities H. In this order, I - Q is triangular except within
    # plateaus.
    # Without pivoting there is no cancellation, so an unreachable attractor has probability exactly 0.
    position, diagonal = np.zeros(cell_count, dtype=np.int64), np.arange(transient_cells.size)
    position[attractors], position[transient_cells] = np.arange(attractors.size), diagonal
    Q, R = is_transient[target], is_transient[source] & ~is_transient[target]
    hitting_probabilities = np.zeros((transient_cells.size, attractors.size))
    hitting_probabilities[position[source[R]], position[target[R]]] = probability[R]
    if transient_cells.size:
        coordinates = np.append(diagonal, position[source[Q]]), np.append(diagonal, position[target[Q]])
        system = csc_array((np.append(np.ones(diagonal.size), -probability[Q]), coordinates))
        factors = splu(system, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
        for start in range(0, attractors.size, 64):
            hitting_probabilities[:, start : start + 64] = factors.solve(
                hitting_probabilities[:, start : start + 64]
            )
    return MarkovChain(
        grid,
        values,
        (source, target, probability),
        attractors,
        attractor_classes,
        transient_cells,
        hitting_probabilities,
    )
