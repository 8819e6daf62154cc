"""basic: the sizes and ranges of the sample."""

import numpy as np

from hybridopt.features.grid import assign_blocks
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import Features


def compute_basic(sample: Sample) -> Features:
    """Compute the `basic` features."""
    features: Features = {"dim": sample.dimension, "observations": sample.point_count}
    ranges = {"lower": sample.lower, "upper": sample.upper, "objective": sample.y, "blocks": sample.blocks}
    for name, values in ranges.items():
        features |= {f"{name}_min": np.min(values), f"{name}_max": np.max(values)}
    cell_count = sample.blocks.prod(dtype=float)
    return features | {
        "cells_total": cell_count,
        "cells_filled": len(set(map(bytes, assign_blocks(sample)))) if cell_count > 1 else 1,
        "minimize_fun": not sample.maximize,
    }
