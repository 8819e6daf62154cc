"""nbc: nearest-neighbor distances relative to nearest-better distances (Kerschke et al. 2015)."""

import numpy as np

from hybridopt.features.controls import get_minkowski_exponent
from hybridopt.features.pairwise import find_nearest_neighbors
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import (
    Features,
    compute_correlation,
    compute_mean,
    compute_ratio,
    compute_sd,
)


def compute_nbc(sample: Sample) -> Features:
    """Compute the `nbc` features."""
    n, tie_breaker = sample.point_count, sample.controls["nbc.dist_tie_breaker"]
    order = np.argsort(sample.loss, kind="stable")
    y, zeros = sample.loss[order], np.zeros(n, dtype=np.int64)
    stops = np.searchsorted(y, y)  # the points before stops[i] are strictly better than point i
    # Points with the best value are linked to their nearest tie.
    stops[stops == 0] = np.count_nonzero(stops == 0)
    if tie_breaker == "sample":
        rng = sample.create_rng("nbc")
        priority, shifts = rng.permutation(n), rng.permutation(n)
    else:
        priority, shifts = order if tie_breaker == "first" else -order, zeros
    better_indices, better_distances, nearest_distances = find_nearest_neighbors(
        sample.X[order], zeros, stops, priority, shifts, get_minkowski_exponent(sample.controls, "nbc")
    )
    better_distances = np.where(better_indices < 0, nearest_distances, better_distances)
    ratios = nearest_distances / better_distances
    ratios = ratios[~np.isnan(ratios)]
    in_degrees = np.bincount(better_indices[better_indices >= 0], minlength=n).astype(float)
    return {
        "nn_nb.sd_ratio": compute_ratio(compute_sd(nearest_distances), compute_sd(better_distances)),
        "nn_nb.mean_ratio": compute_ratio(compute_mean(nearest_distances), compute_mean(better_distances)),
        "nn_nb.cor": compute_correlation(nearest_distances, better_distances),
        "dist_ratio.coeff_var": compute_ratio(compute_sd(ratios), compute_mean(ratios)),
        "nb_fitness.cor": compute_correlation(in_degrees, y),
    }
