"""ela_curv: gradients and Hessians at sample points, by Richardson extrapolation (Mersmann et al. 2011)."""

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.sample import MAX_BATCH_COORDINATES, Sample
from hybridopt.features.statistics import Features, compute_mean, compute_quantile, compute_sd


def compute_ela_curv(sample: Sample) -> Features:
    """Compute the `ela_curv` features."""
    n, d = sample.point_count, sample.dimension
    sample_size = sample.controls["ela_curv.sample_size"] or min(100 * d, n)
    indices = sample.create_rng("ela_curv").choice(n, sample_size, replace=False)
    coordinate_count = sample_size * sample.controls["ela_curv.r"] * d * d * (d + 1)
    chunk_results = []
    for chunk in np.array_split(indices, min(sample_size, 1 + coordinate_count // MAX_BATCH_COORDINATES)):
        gradients, hessians = _estimate_derivatives(sample, sample.X[chunk], sample.y[chunk])
        hessians[~np.isfinite(hessians).all(axis=(1, 2))] = 0
        gradients[~np.isfinite(gradients)] = np.nan
        norms = np.hypot.reduce(np.abs(gradients), axis=1)
        eigenvalues = np.linalg.eigvalsh(hessians).astype(float)
        chunk_results.append(
            [norms, _compute_condition_numbers(gradients), _compute_condition_numbers(eigenvalues)]
        )
    features: Features = {}
    for name, values in zip(
        ("grad_norm", "grad_scale", "hessian_cond"), np.hstack(chunk_results), strict=True
    ):
        features |= {f"{name}.{key}": value for key, value in _summarize_with_hinges(values).items()}
    return features


def _estimate_derivatives(sample: Sample, X: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return gradients and Hessians from central differences with r decreasing step sizes.

    The default r takes 2·d·(d + 3) evaluations per point. Mixed derivatives use only the two largest steps,
    because with smaller ones the rounding error exceeds the reduction of the truncation error.
    """
    r, v, d = sample.controls["ela_curv.r"], sample.controls["ela_curv.v"], sample.dimension
    h = sample.controls["ela_curv.delta"] * (sample.upper - sample.lower) / 4
    # Near a bound, differentiate one step inside it and extrapolate the gradient to x with the Hessian.
    centers, f0 = np.clip(X, sample.lower + h, sample.upper - h), y.copy()
    is_shifted = (centers != X).any(axis=1)
    if is_shifted.any():
        f0[is_shifted] = sample.evaluate(centers[is_shifted])
    j, k = np.triu_indices(d, 1)

    def differentiate(directions: FloatArray, r: int) -> tuple[FloatArray, FloatArray]:
        """Return the first and second derivatives along each direction, each (points, directions)."""
        step_factors = (1 / v) ** np.arange(r)[:, None, None]
        steps = step_factors[..., None] * directions  # (r, 1, directions, d)
        forward, backward = (
            sample.evaluate(points.reshape(-1, d)).reshape(points.shape[:-1]) - f0[:, None]
            for points in (centers[:, None] + steps, centers[:, None] - steps)
        )
        estimates = np.stack(
            [(forward - backward) / (2 * step_factors), (forward + backward) / step_factors**2], axis=1
        )
        for m in range(1, r):  # Richardson extrapolation
            estimates = (v ** (2 * m) * estimates[1:] - estimates[:-1]) / (v ** (2 * m) - 1)
        return estimates[0, 0], estimates[0, 1]

    axes, hessians = np.diag(h), np.empty((len(X), d, d))
    slopes, curvatures = differentiate(axes, r)
    hessians[:, np.arange(d), np.arange(d)] = curvatures / h**2
    chunk_size = max(1, MAX_BATCH_COORDINATES // (r * d))
    for start in range(0, j.size, chunk_size):
        a, b = j[start : start + chunk_size], k[start : start + chunk_size]
        mixed = differentiate(axes[a] + axes[b], min(r, 2))[1] - curvatures[:, a] - curvatures[:, b]
        hessians[:, a, b] = hessians[:, b, a] = mixed / (2 * h[a] * h[b])
    gradients = slopes / h
    gradients[is_shifted] += np.einsum("pjk,pk->pj", hessians[is_shifted], (X - centers)[is_shifted])
    return gradients, hessians


def _compute_condition_numbers(values: FloatArray) -> FloatArray:
    """Divide each row's largest absolute entry by its smallest. The result is NaN if the smallest is 0."""
    magnitudes = np.abs(values)
    return magnitudes.max(axis=1) / np.where(magnitudes.min(axis=1) > 0, magnitudes.min(axis=1), np.nan)


def _summarize_with_hinges(values: FloatArray) -> Features:
    """Return flacco's summary statistics, in which the quartiles are Tukey's hinges."""
    sorted_values = np.sort(values[~np.isnan(values)])
    half = (sorted_values.size + 1) // 2
    return {
        "min": compute_quantile(sorted_values, 0),
        "lq": compute_quantile(sorted_values[:half], 0.5),
        "mean": compute_mean(sorted_values),
        "med": compute_quantile(sorted_values, 0.5),
        "uq": compute_quantile(sorted_values[sorted_values.size - half :], 0.5),
        "max": compute_quantile(sorted_values, 1),
        "sd": compute_sd(sorted_values),
        "nas": 1 - sorted_values.size / values.size,
    }
