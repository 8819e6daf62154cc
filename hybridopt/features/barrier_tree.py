"""bt: the barrier tree, which joins basins at saddle cells (Flamm et al. 2002; Hernández et al. 2014)."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hybridopt.features.markov_chain import MarkovChain, choose_argmax
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import Features, compute_mean, summarize_values

MIN_BASIN_PROBABILITY = 1e-15  # a cell belongs to a basin above this hitting probability, as in flacco


class BarrierTree(NamedTuple):
    parents: dict[int, int]  # child cell -> parent cell
    levels: list[list[int]]  # the cells at each depth; levels[0] contains only the root


def build_tree(chain: MarkovChain) -> BarrierTree:
    """Merge basins at the transient cells that reach several of them, in order of increasing value."""
    roots = dict(
        enumerate(chain.attractors[np.unique(chain.attractor_classes, return_index=True)[1]].tolist())
    )
    component_of, is_reachable = np.arange(len(roots)), chain.compute_absorption_probabilities() > 0
    children: dict[int, list[int]] = defaultdict(list)
    for index in np.flatnonzero(is_reachable.sum(axis=1) > 1):
        if len(roots) == 1:
            break
        survivor, *absorbed = components = set(component_of[is_reachable[index]].tolist())
        if absorbed:
            cell = int(chain.transient_cells[index])
            children[cell] = [roots.pop(component) for component in components]
            for component in absorbed:
                component_of[component_of == component] = survivor
            roots[survivor] = cell
    levels = [[next(iter(roots.values()))]]
    while next_level := [
        child
        for cell in levels[-1]
        for child in children.get(cell, ())
        if len(levels) == 1 or chain.values[child] < chain.values[cell]
    ]:
        levels.append(next_level)
    return BarrierTree({child: cell for cell, cells in children.items() for child in cells}, levels)


def compute_bt(sample: Sample, approach: str) -> Features:
    """Compute the `bt` features for one `approach` to cell values: "min", "mean" or "near"."""
    chain, rng = MarkovChain.from_sample(sample, approach), sample.create_rng("bt")
    grid, values, attractors = chain.grid, chain.values, chain.attractors
    parents, levels = build_tree(chain)
    level_count, depth = len(levels) - 1, np.ptp(values[np.concatenate(levels)])

    def compute_parent_differences(cells: list[int]) -> np.ndarray:
        return values[[parents[cell] for cell in cells]] - values[cells]

    best_index = rng.choice(np.flatnonzero(values[attractors] == values[attractors].min()))
    centers, in_basin, is_reachable = (
        grid.compute_centers(attractors),
        chain.hitting_probabilities > MIN_BASIN_PROBABILITY,
        chain.hitting_probabilities > 0,
    )
    basin_sizes = {
        "uncertain": 1 + in_basin.sum(axis=0),
        "certain": 1 + is_reachable[is_reachable.sum(axis=1) == 1].sum(axis=0),
        "most_likely": 1
        + np.bincount(choose_argmax(chain.hitting_probabilities, rng), minlength=attractors.size),
    }
    best_basin = np.append(chain.transient_cells[in_basin[:, best_index]], attractors[best_index])
    features = {
        "levels": level_count,
        "leaves": attractors.size,
        "depth": depth,
        "depth_levels_ratio": depth / level_count if level_count else math.nan,
        "levels_nodes_ratio": level_count / attractors.size,
        **summarize_values("diffs", compute_parent_differences(list(parents) if level_count else [])),
        **summarize_values(
            "level_diffs", np.array([compute_mean(compute_parent_differences(level)) for level in levels[1:]])
        ),
        **summarize_values("attractor_dists", np.linalg.norm(centers - centers[best_index], axis=1)),
        **{f"basin_ratio.{name}": sizes.max() / sizes.min() for name, sizes in basin_sizes.items()},
        **summarize_values(
            "basin_intersection", (1 + in_basin[in_basin[:, best_index]].sum(axis=0)) / grid.cell_count
        ),
        "basin_range": math.hypot(*np.ptp(grid.get_block_indices(best_basin), axis=0)),
    }
    return features if grid.cell_count > 1 and np.ptp(sample.y) > 0 else dict.fromkeys(features, math.nan)
