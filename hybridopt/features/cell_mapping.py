"""gcm: the attractors of the cells' Markov chain, and the sizes of their basins (Kerschke et al. 2014)."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.markov_chain import MAX_MATRIX_ENTRIES, MarkovChain, choose_argmax
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import Features, summarize_values


class BasinSizes(NamedTuple):
    """The basin size of each attractor, in cells."""

    expected: FloatArray
    certain: IntArray
    most_likely: IntArray
    uncertain_count: int  # cells from which several attractors are reachable


def compute_gcm(sample: Sample, approach: str) -> Features:
    """Compute the `gcm` features for one `approach` to cell values: "min", "mean" or "near"."""
    chain, rng, step_count = (
        MarkovChain.from_sample(sample, approach),
        sample.create_rng("gcm"),
        sample.controls["gcm.cf_power"],
    )
    basins = (
        _compute_limit_basins(chain, rng)
        if step_count is None
        else _compute_finite_step_basins(step_count, chain, rng)
    )
    cell_count, values = chain.grid.cell_count, chain.values[chain.attractors]
    is_best = values == values.min()
    return {
        "attractors": values.size,
        "pcells": values.size / cell_count,
        "tcells": chain.transient_cells.size / cell_count,
        "uncertain": basins.uncertain_count / cell_count,
        **summarize_values("basin_prob", basins.expected / cell_count),
        **summarize_values("basin_certain", basins.certain / cell_count, "min mean median max sd sum"),
        **summarize_values("basin_uncertain", basins.most_likely / cell_count, "min mean median max sd sum"),
        "best_attr.prob": basins.expected[is_best].sum() / cell_count,
        "best_attr.no": is_best.sum() / cell_count,
    }


def _compute_limit_basins(chain: MarkovChain, rng: np.random.Generator) -> BasinSizes:
    """Compute basin sizes from the limiting distribution of the chain."""
    absorption, classes = chain.compute_absorption_probabilities(), chain.attractor_classes
    class_sizes = np.bincount(classes)
    # Within a closed class, the stationary probability of a cell is proportional to its degree.
    degrees = np.bincount(chain.transitions[0])[chain.attractors]
    stationary = degrees / np.bincount(classes, degrees)[classes]
    max_stationary = np.zeros(class_sizes.size)
    np.maximum.at(max_stationary, classes, stationary)
    has_one_class = np.count_nonzero(absorption, axis=1) == 1
    certain = ((1 + np.count_nonzero(absorption[has_one_class], axis=0)) * (class_sizes == 1))[classes]

    # Assign each cell to its most probable class, and to a random mode of that class.
    assigned_classes = np.append(choose_argmax(absorption * max_stationary, rng), classes)
    modes = np.flatnonzero(stationary == max_stationary[classes])
    modes, mode_counts = modes[np.argsort(classes[modes])], np.bincount(classes[modes])
    assigned_attractors = modes[
        (mode_counts.cumsum() - mode_counts)[assigned_classes] + rng.integers(mode_counts[assigned_classes])
    ]
    return BasinSizes(
        expected=(absorption.sum(axis=0) + class_sizes)[classes] * stationary,
        certain=certain,
        most_likely=np.bincount(assigned_attractors, minlength=classes.size),
        uncertain_count=assigned_classes.size - certain.sum(),
    )


def _compute_finite_step_basins(step_count: int, chain: MarkovChain, rng: np.random.Generator) -> BasinSizes:
    """Compute basin sizes from the transition matrix to the power `step_count`, as flacco does."""
    cell_count, attractor_count, (source, target, probability) = (
        chain.grid.cell_count,
        chain.attractors.size,
        chain.transitions,
    )
    if cell_count * attractor_count > MAX_MATRIX_ENTRIES:
        raise ValueError(
            f"the grid has {cell_count:,} cells and {attractor_count:,} attractors, whose product exceeds "
            f"the limit of {MAX_MATRIX_ENTRIES:,} for gcm.cf_power. Omit that control, or use fewer blocks."
        )
    P, F = (
        csr_array((probability, (source, target)), shape=(cell_count, cell_count)),
        np.zeros((cell_count, attractor_count)),
    )
    F[chain.attractors, np.arange(attractor_count)] = 1
    for _ in range(step_count):
        F = P @ F
    reachable_counts = np.count_nonzero(F, axis=1)
    most_likely = np.bincount(choose_argmax(F[reachable_counts > 0], rng), minlength=attractor_count)
    return BasinSizes(
        F.sum(axis=0),
        np.count_nonzero(F[reachable_counts == 1], axis=0),
        most_likely,
        np.sum(reachable_counts > 1),
    )
