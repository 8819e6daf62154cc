"""Features of a small sample, estimated from conditional simulations of a Kriging model.

The posterior mean is smoother than the function, which biases features of ruggedness. Draws from the
posterior keep the ruggedness that the model has estimated.

The model is scikit-learn's. The optimizer's own Gaussian process warps the values and predicts the worst
value far from its data, which suits a search but not features.
"""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray
from hybridopt.features.computation import check_limits, compute, make_sample, resolve_sets
from hybridopt.features.controls import Controls
from hybridopt.features.sample import BoxLike, check_objective, resolve_bounds, scale_to_unit_range
from hybridopt.features.sampling import check_count
from hybridopt.features.statistics import Features, compute_quantile
from hybridopt.numerics.sampling import sample_latin_hypercube

if TYPE_CHECKING:
    from sklearn.gaussian_process import GaussianProcessRegressor

MAX_POINTS = 2500  # evaluated points, and simulated points per replication
MAX_VARIABLES = 50
MAX_LIKELIHOOD_POINTS = 300  # the hyperparameters are fitted to a random subsample of this size


def compute_surrogate_features(
    X: ArrayLike,
    y: ArrayLike,
    n: int | None = None,
    *,
    replications: int = 5,
    sets: str | Iterable[str] | None = None,
    bounds: BoxLike | None = None,
    blocks: ArrayLike | None = None,
    rng: np.random.Generator | int | None = None,
    controls: Controls | None = None,
    normalize: bool = False,
    maximize: bool = False,
) -> Features:
    """Estimate the features that n evaluations would give, from fewer evaluations.

    A Gaussian process is fitted to the sample. Each replication draws values from its posterior on a new
    Latin hypercube and computes their features.

    Parameters
    ----------
    X : (points, d) array_like
        From 2 to 2,500 points in at most 50 variables.
    y : (points,) array_like
        Their finite values.
    n : int, optional
        The number of simulated points, at most 2,500. The default is 50 per variable.
    replications : int, default 5
        The number of simulated samples.
    sets, bounds, blocks, rng, controls, normalize, maximize
        As in `compute`. Sets that call the function are not available.

    Returns
    -------
    dict of str to float
        The median of each feature over the replications in which it is defined.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-5, 5, (20, 2))
    >>> features = compute_surrogate_features(X, (X**2).sum(axis=1), rng=0)
    >>> features["basic.observations"], round(features["ela_meta.quad_simple.adj_r2"], 3)
    (100.0, 1.0)
    """
    points, values = check_objective(X, y)
    point_count, dimension = points.shape
    if not 2 <= point_count <= MAX_POINTS or dimension > MAX_VARIABLES:
        raise ValueError(
            f"X has {point_count:,} points in {dimension:,} variables, but a surrogate needs 2 to "
            f"{MAX_POINTS:,} points in at most {MAX_VARIABLES} variables"
        )
    n = 50 * dimension if n is None else check_count("n", n)
    if n > MAX_POINTS:
        raise ValueError(f"n is {n:,}, but must be at most {MAX_POINTS:,}")
    replications = check_count("replications", replications)
    names = resolve_sets(sets, has_blocks=blocks is not None, has_fun=False)
    (lower, upper), rng = resolve_bounds(points, bounds), np.random.default_rng(rng)
    box = np.column_stack([lower, upper])
    options: dict[str, Any] = {
        "bounds": box,
        "blocks": blocks,
        "rng": rng,
        "controls": controls,
        "maximize": maximize,
    }
    check_limits(make_sample(np.tile(lower, (n, 1)), np.zeros(n), **options), names)

    def scale_points(points: FloatArray) -> FloatArray:
        return scale_to_unit_range(points, box.T) - 0.5

    model = _fit_gaussian_process(scale_points(points), scale_to_unit_range(values, values))
    results = []
    for _ in range(replications):
        design = np.clip(lower + sample_latin_hypercube(rng, n, dimension) * (upper - lower), lower, upper)
        mean, covariance = model.predict(scale_points(design), return_cov=True)
        # The covariance includes the noise term, so it is positive definite.
        simulated = values.min() + np.ptp(values) * rng.multivariate_normal(
            mean, covariance, method="cholesky"
        )
        results.append(compute(design, simulated, sets=names, normalize=normalize, **options))
    return {name: _compute_defined_median([result[name] for result in results]) for name in results[0]}


def _fit_gaussian_process(X: FloatArray, y: FloatArray) -> GaussianProcessRegressor:
    """Fit an anisotropic Matérn 5/2 kernel plus a quadratic trend and noise, for X in [-0.5, 0.5]^d."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel

    n, d = X.shape
    kernel = (
        ConstantKernel(1.0, (1e-6, 1e2)) * Matern(np.full(d, 0.3 * np.sqrt(d)), (0.05, 20), nu=2.5)
        + ConstantKernel(1.0, (1e-4, 1e3)) * DotProduct(1.0, "fixed") ** 2
        + WhiteKernel(1e-3, (1e-7, 1.0))
    )
    subsample = np.random.default_rng(0).permutation(n)[:MAX_LIKELIHOOD_POINTS]
    with warnings.catch_warnings():
        # Hyperparameters at their bounds are expected, for example the noise of a deterministic function.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = GaussianProcessRegressor(kernel, normalize_y=True).fit(X[subsample], y[subsample])
    if n > MAX_LIKELIHOOD_POINTS:
        model = GaussianProcessRegressor(model.kernel_, optimizer=None, normalize_y=True).fit(X, y)
    return model


def _compute_defined_median(values: list[float]) -> float:
    array = np.sort(values)
    with np.errstate(invalid="ignore"):  # features can be infinite
        return float(compute_quantile(array[~np.isnan(array)], 0.5))
