"""ela_local: the optima that local searches from sample points reach (Mersmann et al. 2011)."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import minimize

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.batched_lbfgs import run_lbfgs
from hybridopt.features.sample import MAX_BATCH_COORDINATES, BatchFunction, Sample
from hybridopt.features.statistics import Features, compute_mean, compute_ratio, summarize_values

# Every variable is scaled to [0, SCALED_RANGE], for which R's default settings are suitable.
SCALED_RANGE = 10.0
DIFFERENCE_STEP = 1e-3


def compute_ela_local(sample: Sample) -> Features:
    """Compute the `ela_local` features."""
    controls, sign = sample.controls, -1 if sample.maximize else 1
    search_count = controls["ela_local.local_searches"] or min(50 * sample.dimension, sample.point_count)
    start_indices = sample.create_rng("ela_local", controls["ela_local.sample_seed"]).choice(
        sample.point_count, search_count, replace=False
    )
    lower, upper = sample.get_search_bounds()
    unit = (upper - lower) / SCALED_RANGE
    # The stopping rule is relative to max(|f|, 1), so subtract the offset of f and scale up a small range.
    min_loss, loss_range = sample.loss.min(), np.ptp(sample.loss) or 1.0
    scale = min(loss_range, 1.0) * max(loss_range / 1e100, 1.0)

    def evaluate_loss(Z: FloatArray) -> FloatArray:
        values = (sign * sample.evaluate(lower + Z * unit) - min_loss) / scale
        # A non-finite value ranks below every sample point.
        return np.where(np.isfinite(values), values, 2 * loss_range / scale)

    run_searches = run_quasi_newton if controls["ela_local.optim_method"] == "L-BFGS-B" else _run_nelder_mead
    solutions, evaluation_counts = run_searches(
        evaluate_loss, np.clip((sample.X[start_indices] - lower) / unit, 0, SCALED_RANGE)
    )
    cluster_labels = _cluster_solutions(solutions / SCALED_RANGE, sample)
    cluster_sizes = np.bincount(cluster_labels)
    centers = np.column_stack([np.bincount(cluster_labels, column) / cluster_sizes for column in solutions.T])
    y, basin_sizes = sample.evaluate(lower + centers * unit), cluster_sizes / search_count
    y, basin_sizes = y[np.isfinite(y)], basin_sizes[np.isfinite(y)]
    losses = sign * y
    low, high = (losses.min(), losses.max()) if losses.size else (np.nan, np.nan)
    return {
        "n_loc_opt.abs": cluster_sizes.size,
        "n_loc_opt.rel": cluster_sizes.size / search_count,
        "best2mean_contr.orig": compute_ratio(low, compute_mean(losses)),
        "best2mean_contr.ratio": compute_ratio(compute_mean(losses) - low, high - low),
        "basin_sizes.avg_best": compute_mean(basin_sizes[losses == low]),
        "basin_sizes.avg_non_best": compute_mean(basin_sizes[losses > low]) if high > low else 0,
        "basin_sizes.avg_worst": compute_mean(basin_sizes[losses == high]),
        **summarize_values("fun_evals", evaluation_counts, "min lq mean median uq max sd"),
    }


def run_quasi_newton(evaluate_loss: BatchFunction, starts: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the solutions and evaluation counts of L-BFGS with central-difference gradients."""
    n, d = starts.shape
    offsets = np.vstack([np.zeros(d), DIFFERENCE_STEP * np.eye(d), -DIFFERENCE_STEP * np.eye(d)])

    def evaluate_with_gradients(Z: FloatArray) -> tuple[FloatArray, FloatArray]:
        values = evaluate_loss((Z[:, None] + offsets).clip(0, SCALED_RANGE).reshape(-1, d)).reshape(
            len(Z), -1
        )
        widths = np.minimum(Z + DIFFERENCE_STEP, SCALED_RANGE) - np.maximum(Z - DIFFERENCE_STEP, 0)
        return values[:, 0], (values[:, 1 : d + 1] - values[:, d + 1 :]) / widths

    chunks = np.array_split(starts, min(n, 1 + n * offsets.size // MAX_BATCH_COORDINATES))
    solutions, evaluation_counts = zip(
        *(run_lbfgs(evaluate_with_gradients, chunk, SCALED_RANGE) for chunk in chunks), strict=True
    )
    return np.concatenate(solutions), np.concatenate(evaluation_counts) * len(offsets)


def _run_nelder_mead(evaluate_loss: BatchFunction, starts: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the solutions and evaluation counts of the Nelder-Mead method."""
    bounds = [(0, SCALED_RANGE)] * starts.shape[1]
    results = [
        minimize(lambda z: evaluate_loss(z[None])[0], z, method="Nelder-Mead", bounds=bounds) for z in starts
    ]
    return np.array([result.x for result in results]), np.array([result.nfev for result in results])


def _cluster_solutions(solutions: FloatArray, sample: Sample) -> IntArray:
    """Label the solutions, given in the unit cube, so that those of one optimum share a label."""
    if len(solutions) == 1:
        return np.zeros(1, dtype=np.int64)
    merges = linkage(solutions, sample.controls["ela_local.clust_method"])
    return fcluster(merges, sample.controls["ela_local.clust_cut_function"](merges[:, 2]), "distance") - 1
