"""ela_distr: the shape of the distribution of y (Mersmann et al. 2011)."""

import math

import numpy as np
from scipy.optimize import brentq

from hybridopt._utils.typing import FloatArray
from hybridopt.features.sample import Sample, scale_to_unit_range
from hybridopt.features.statistics import (
    Features,
    center_and_scale,
    compute_mean,
    compute_quantile,
    compute_ratio,
    compute_sd,
)

GRID_SIZE = 512  # number of points at which the density is estimated
SQRT_2PI = math.sqrt(2 * math.pi)


def compute_ela_distr(sample: Sample) -> Features:
    """Compute the `ela_distr` features."""
    n, controls = sample.point_count, sample.controls
    z = center_and_scale(sample.y)[0]
    squares = z * z
    m2 = compute_mean(squares)
    g1, g2 = (
        compute_ratio(compute_mean(squares * z), m2**1.5),
        compute_ratio(compute_mean(squares * squares), m2**2) - 3,
    )
    # The three estimators of Joanes and Gill (1998).
    skewness = {
        1: g1,
        2: g1 * math.sqrt(n * (n - 1)) / (n - 2) if n > 2 else math.nan,
        3: g1 * (1 - 1 / n) ** 1.5,
    }
    kurtosis = {
        1: g2,
        2: ((n + 1) * g2 + 6) * (n - 1) / ((n - 2) * (n - 3)) if n > 3 else math.nan,
        3: (g2 + 3) * (1 - 1 / n) ** 2 - 3,
    }
    return {
        "skewness": skewness[controls["ela_distr.skewness_type"]],
        "kurtosis": kurtosis[controls["ela_distr.kurtosis_type"]],
        "number_of_peaks": _count_peaks(
            sample.y, controls["ela_distr.smoothing_bandwidth"], controls["ela_distr.modemass_threshold"]
        ),
    }


def _count_peaks(y: FloatArray, rule: str | float, min_mass: float) -> float:
    """Count the modes of the kernel density estimate of y whose probability mass exceeds `min_mass`."""
    u = scale_to_unit_range(y, y)
    h = estimate_bandwidth(y, rule) if isinstance(rule, str) else compute_ratio(rule, np.ptp(y))
    if not 0 < h < math.inf:
        return math.nan
    # As in R's density(): linear binning onto GRID_SIZE knots, Gaussian convolution, then interpolation.
    index = np.arange(GRID_SIZE)
    spacing = (1 + 14 * h) / (GRID_SIZE - 1)
    position = (u + 7 * h) / spacing
    left = np.minimum(position.astype(int), GRID_SIZE - 2)
    weights = np.bincount(left, left + 1 - position, GRID_SIZE) + np.bincount(
        left + 1, position - left, GRID_SIZE
    )
    kernel = np.exp(-0.5 * (index[: int(8 * h / spacing) + 1] * spacing / h) ** 2) / (SQRT_2PI * h * y.size)
    smoothed = np.convolve(weights, np.concatenate([kernel[:0:-1], kernel]))[kernel.size - 1 :][:GRID_SIZE]
    step = (1 + 6 * h) / (GRID_SIZE - 1)
    density = np.interp(4 * h + index * step, index * spacing, smoothed)
    # A run of zeros counts as one minimum.
    minima = np.flatnonzero((density[1:-1] < density[:-2]) & (density[1:-1] <= density[2:])) + 1
    edges = np.concatenate([[0], minima, [GRID_SIZE]])
    lengths = edges[1:] - edges[:-1]
    masses = np.add.reduceat(density, edges[:-1]) / lengths * (lengths - 1) * step
    return int(np.count_nonzero(masses > min_mass))


def estimate_bandwidth(y: FloatArray, rule: str = "SJ") -> float:
    """Return the kernel's standard deviation by R's `rule`, as a fraction of the range of y."""
    n, u = y.size, np.sort(scale_to_unit_range(y, y))
    sigma = min(
        compute_sd(u),
        (compute_quantile(u, 0.75) - compute_quantile(u, 0.25)) / (1.349 if rule == "SJ" else 1.34),
    )
    if not sigma > 0:
        return math.nan
    if rule != "SJ":
        return (0.9 if rule == "nrd0" else 1.06) * sigma * n**-0.2

    # Sheather and Jones (1991), on 1000 bins. Pairs of values are counted by their lag in bins.
    delta = 1.01 / 1000
    bins = np.trunc(y / (y.max() / 2 - y.min() / 2) / (2 * delta))
    bin_counts = np.bincount((bins - bins.min()).astype(int)).astype(float)
    pair_counts = 2 * np.correlate(np.concatenate([bin_counts, np.zeros(bin_counts.size - 1)]), bin_counts)
    pair_counts[0] /= 2
    lags = np.flatnonzero(pair_counts)
    pair_counts, squared_lags = pair_counts[lags] / (SQRT_2PI * n * (n - 1)), (lags * delta) ** 2

    def estimate_s(g: float) -> float:
        t2 = np.minimum(squared_lags / g**2, 1000)
        return (((t2 - 6) * t2 + 3) * np.exp(-0.5 * t2)) @ pair_counts / g**5

    def estimate_t(g: float) -> float:
        t2 = np.minimum(squared_lags / g**2, 1000)
        return -((((t2 - 15) * t2 + 45) * t2 - 15) * np.exp(-0.5 * t2)) @ pair_counts / g**7

    sigma = np.float64(sigma)
    alpha = 1.357 * (estimate_s(1.24 * sigma * n ** (-1 / 7)) / estimate_t(1.23 * sigma * n ** (-1 / 9))) ** (
        1 / 7
    )

    def compute_residual(h: float) -> float:
        return (2 * math.sqrt(math.pi) * n * estimate_s(alpha * h ** (5 / 7))) ** -0.2 - h

    high = 1.144 * sigma * n**-0.2
    low = high / 10
    for attempt in range(100):
        product = compute_residual(low) * compute_residual(high)
        if not math.isfinite(product):
            break
        if product <= 0:
            return brentq(compute_residual, low, high, xtol=low / 100, disp=False)
        low, high = (low / 1.2, high) if attempt % 2 else (low, high * 1.2)
    return math.nan
