"""cm_angle, cm_grad, cm_conv and limo: features of grid cells and cell triples (Kerschke et al. 2014)."""

import math
from itertools import product

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.controls import get_minkowski_exponent
from hybridopt.features.grid import Grid
from hybridopt.features.pairwise import find_nearest_neighbors
from hybridopt.features.sample import Sample, scale_to_unit_range
from hybridopt.features.statistics import (
    Features,
    center_and_scale,
    compute_max_min_ratio,
    compute_mean,
    compute_sd,
    summarize_values,
)


def compute_cm_angle(sample: Sample) -> Features:
    """Compute the `cm_angle` features: the best and worst point of each cell, relative to its center."""
    grid, rng = Grid.from_sample(sample), sample.create_rng("cm_angle")
    point_cells, y = np.repeat(grid.nonempty_cells, grid.point_counts), sample.loss[grid.point_order]
    best, worst = (
        grid.point_order[np.lexsort((rng.random(sample.point_count), key, point_cells))[grid.cell_starts]]
        for key in (y, -y)
    )
    centers = grid.compute_centers(grid.nonempty_cells)
    to_best, to_worst = sample.X[best] - centers, sample.X[worst] - centers
    best_distances, worst_distances = np.linalg.norm(to_best, axis=1), np.linalg.norm(to_worst, axis=1)
    angles = np.degrees(
        np.arccos(np.clip((to_best * to_worst).sum(axis=1) / (best_distances * worst_distances), -1, 1))
    )
    normalized_y = scale_to_unit_range(sample.loss, sample.loss)
    return (
        summarize_values("dist_ctr2best", best_distances, "mean sd")
        | summarize_values("dist_ctr2worst", worst_distances, "mean sd")
        | summarize_values("angle", np.where((to_best == to_worst).all(axis=1), 0, angles), "mean sd")
        | summarize_values(
            "y_ratio_best2worst", (normalized_y[worst] - normalized_y[best]) / normalized_y.max(), "mean sd"
        )
    )


def compute_cm_grad(sample: Sample) -> Features:
    """Compute the `cm_grad` features: the homogeneity of the gradient directions within each cell."""
    grid = Grid.from_sample(sample)
    X, y = sample.X[grid.point_order], sample.y[grid.point_order]
    starts, stops = (
        np.repeat(grid.cell_starts, grid.point_counts),
        np.repeat(grid.cell_starts + grid.point_counts, grid.point_counts),
    )
    neighbors, distances, _ = find_nearest_neighbors(
        X, starts, stops, priority=grid.point_order, shifts=np.zeros_like(starts)
    )
    weights = np.where(y > y[neighbors], -1, 1) / np.where(distances > 0, distances, np.inf)
    gradient_sums = np.add.reduceat((X[neighbors] - X) * weights[:, None], grid.cell_starts)
    homogeneity = (np.linalg.norm(gradient_sums, axis=1) / grid.point_counts)[grid.point_counts >= 3]
    return {"mean": compute_mean(homogeneity), "sd": compute_sd(homogeneity)}


def compute_cm_conv(sample: Sample) -> Features:
    """Compute the `cm_conv` features: the fractions of convex and concave triples of collinear cells."""
    names = ("convex.hard", "concave.hard", "convex.soft", "concave.soft")
    if sample.blocks.min() < 3:
        return dict.fromkeys(names, math.nan)
    values = sample.y[
        Grid.from_sample(sample).find_prototypes(get_minkowski_exponent(sample.controls, "cm_conv"))
    ]
    values = values.reshape(sample.blocks, order="F")
    if sample.controls["cm_conv.diag"]:  # one direction of each opposite pair
        directions = [
            step for step in product((-1, 0, 1), repeat=sample.dimension) if step > (0,) * sample.dimension
        ]
    else:
        directions = list(map(tuple, np.eye(sample.dimension, dtype=int).tolist()))
    counts, triple_count = np.zeros(4), 0
    for direction in directions:
        A, B, C = (
            values[
                tuple(
                    slice(abs(step) + side * step, size - abs(step) + side * step)
                    for step, size in zip(direction, values.shape, strict=True)
                )
            ]
            for side in (-1, 0, 1)
        )
        chord = A / 2 + C / 2
        conditions = (np.minimum(A, C) > B, np.maximum(A, C) < B, chord > B, chord < B)
        counts += [np.count_nonzero(condition) for condition in conditions]
        triple_count += B.size
    return dict(zip(names, counts / triple_count, strict=True))


def compute_limo(sample: Sample) -> Features:
    """Compute the `limo` features: statistics of the coefficients of a linear model per cell."""
    grid, d = Grid.from_sample(sample), sample.dimension
    has_enough_points = grid.point_counts > d
    cell_points = [
        grid.point_order[i : i + count]
        for i, count in zip(
            grid.cell_starts[has_enough_points], grid.point_counts[has_enough_points], strict=True
        )
    ]
    slopes = np.array([_fit_slope(sample.X[indices], sample.y[indices]) for indices in cell_points]).reshape(
        -1, d
    )
    lengths = np.linalg.norm(slopes, axis=1)
    variants = {"reg": slopes[np.isfinite(lengths)], "norm": slopes[lengths > 0] / lengths[lengths > 0, None]}
    deviations = {
        variant: np.array([compute_sd(column) for column in matrix.T]) for variant, matrix in variants.items()
    }
    return {
        **{
            f"avg_length.{variant}": math.hypot(*matrix.sum(axis=0) / len(matrix))
            for variant, matrix in variants.items()
        },
        **summarize_values("length", lengths, "mean sd"),
        **{f"cor.{variant}": _compute_mean_correlation(matrix) for variant, matrix in variants.items()},
        **summarize_values("ratio", compute_max_min_ratio(slopes), "mean sd"),
        **{
            f"sd_ratio.{variant}": float(compute_max_min_ratio(values))
            for variant, values in deviations.items()
        },
        **{f"sd_mean.{variant}": compute_mean(values) for variant, values in deviations.items()},
    }


def _fit_slope(X: FloatArray, y: FloatArray) -> FloatArray:
    """Return the coefficients of the least-squares plane, or NaN if the design matrix is rank-deficient."""
    Z, scale = center_and_scale(X)
    slope, _, rank, _ = np.linalg.lstsq(Z, y - y[0], rcond=1e-9)
    return slope / scale if rank == slope.size else np.full(slope.size, np.nan)


def _compute_mean_correlation(matrix: FloatArray) -> float:
    """Return the mean correlation over all pairs of non-constant columns."""
    if len(matrix) < 2:
        return math.nan
    Z, scale = center_and_scale(matrix)
    unit_columns = (Z / np.linalg.norm(Z, axis=0))[:, scale > 0]
    total, column_count = unit_columns.sum(axis=1), unit_columns.shape[1]
    return (
        (total @ total - column_count) / (column_count * (column_count - 1)) if column_count > 1 else math.nan
    )
