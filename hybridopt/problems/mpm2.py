"""Problems on the unit cube with a chosen number of local minima.

S. Wessing (2015), The Multiple Peaks Model 2, Algorithm Engineering Report TR15-2-001, TU Dortmund.
Peak p contributes g(x) = height / (1 + m(x)^shape / radius), where m is a Mahalanobis distance from its
position, and f(x) = 1 - max g(x).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import BoolArray, FloatArray

TOPOLOGIES = ("funnel", "random")


@dataclass(frozen=True)
class MultiplePeaks:
    """A function of one point, (d,), or of a batch, (n, d). Peak 0 is the global minimum, where f = 0."""

    positions: FloatArray  # (peaks, d)
    whitening_matrices: FloatArray  # (peaks, d, d): m(x) = |matrix @ (x - position)|
    heights: FloatArray
    shapes: FloatArray
    radii: FloatArray
    is_minimum: BoolArray  # the other peaks are masked by a higher neighbour

    @property
    def minima(self) -> FloatArray:
        return self.positions[self.is_minimum]

    def __call__(self, x: ArrayLike) -> float | FloatArray:
        points = np.ascontiguousarray(x, dtype=float)
        d = self.positions.shape[1]
        if points.shape[-1] != d:
            raise ValueError(f"this problem has {d} variables, but x has the shape {points.shape}")
        values = _evaluate_peaks(
            points.reshape(-1, d),
            self.positions,
            self.whitening_matrices,
            self.heights,
            self.shapes,
            self.radii,
        )
        return float(values[0]) if points.ndim == 1 else values


def generate_multiple_peaks(
    d: int, minimum_count: int, topology: str = "random", rng: np.random.Generator | int | None = None
) -> MultiplePeaks:
    """Generate a problem with exactly `minimum_count` local minima.

    Parameters
    ----------
    d : int
        The number of variables.
    minimum_count : int
        The number of local minima.
    topology : {"random", "funnel"}, default "random"
        With "funnel", the minima surround the global one and their values increase with their distance from
        it. With "random", their positions are uniform.
    rng : int or numpy.random.Generator, optional
        The seed or generator.

    Returns
    -------
    MultiplePeaks
    """
    if topology not in TOPOLOGIES:
        raise ValueError(f"topology is {topology!r}, but must be one of {', '.join(TOPOLOGIES)}")
    if d < 1 or minimum_count < 1:
        raise ValueError(f"d and minimum_count must be at least 1, but are {d} and {minimum_count}")
    rng = np.random.default_rng(rng)
    is_funnel = topology == "funnel"
    optimum = rng.random(d)

    def sample_peaks(count: int) -> list[FloatArray]:
        if is_funnel:  # reflected at the bounds
            positions = 1 - np.abs(1 - rng.normal(optimum, np.sqrt(d) / 6, (count, d)) % 2)
        else:
            positions = rng.random((count, d))
        angles = rng.uniform(-np.pi / 4, np.pi / 4, (count, d * (d - 1) // 2))
        whitening_matrices = np.tile(np.eye(d), (count, 1, 1))
        _apply_rotations(whitening_matrices, angles)
        whitening_matrices /= np.sqrt(rng.uniform(0.0025, 0.0525, (count, d, 1)))
        heights, shapes, radii = rng.uniform((0.5, 1.5, 0.25), (0.99, 2.5, 0.5), (count, 3)).T.copy()
        return [positions, whitening_matrices, heights, shapes, radii * np.sqrt(d)]

    def build_problem(peaks: list[FloatArray], radius_factor: float) -> MultiplePeaks:
        positions, whitening_matrices, heights, shapes, radii = peaks
        if is_funnel:
            sampled_heights, heights = heights, np.empty_like(heights)
            heights[np.argsort(np.linalg.norm(positions - optimum, axis=1))] = np.sort(sampled_heights)[::-1]
        model = (positions, whitening_matrices, heights, shapes, radii * radius_factor)
        return MultiplePeaks(*model, is_minimum=_evaluate_peaks(positions, *model) >= 1 - heights)

    peaks = sample_peaks(minimum_count)
    peaks[0][0], peaks[2][0] = optimum, 1.0
    radius_factor = 1.0
    problem = build_problem(peaks, radius_factor)
    while problem.is_minimum.sum() < 0.8 * minimum_count and radius_factor > 0.01:
        radius_factor *= 0.95
        problem = build_problem(peaks, radius_factor)
    while (count := problem.is_minimum.sum()) < minimum_count:
        extended_peaks = [np.concatenate(pair) for pair in zip(peaks, sample_peaks(1), strict=True)]
        candidate = build_problem(extended_peaks, radius_factor)
        if candidate.is_minimum.sum() == count + 1:
            peaks, problem = extended_peaks, candidate
    return problem


@compile_kernel
def _apply_rotations(matrices: FloatArray, angles: FloatArray) -> None:
    """Multiply each matrix from the right by one plane rotation per pair of axes."""
    count, d, _ = matrices.shape
    for p in range(count):
        pair = 0
        for j in range(d):
            for k in range(j + 1, d):
                cos, sin = np.cos(angles[p, pair]), np.sin(angles[p, pair])
                pair += 1
                for i in range(d):
                    a, b = matrices[p, i, j], matrices[p, i, k]
                    matrices[p, i, j], matrices[p, i, k] = cos * a - sin * b, sin * a + cos * b


@compile_kernel
def _evaluate_peaks(
    points: FloatArray,
    positions: FloatArray,
    whitening_matrices: FloatArray,
    heights: FloatArray,
    shapes: FloatArray,
    radii: FloatArray,
) -> FloatArray:
    n, d = points.shape
    values = np.empty(n)
    for i in range(n):
        best = 1.0
        for p in range(heights.size):
            if 1 - heights[p] >= best:
                continue
            squared = 0.0
            for j in range(d):
                component = 0.0
                for k in range(d):
                    component += whitening_matrices[p, j, k] * (points[i, k] - positions[p, k])
                squared += component * component
            # For m > 1, the bound m^shape >= m^1.5 can exclude the peak without computing the power.
            if squared > 1 and heights[p] < (1 - best) * (1 + np.sqrt(squared * np.sqrt(squared)) / radii[p]):
                continue
            t = squared ** (shapes[p] / 2) / radii[p]
            best = min(best, (1 - heights[p] + t) / (1 + t))  # 1 - g, without cancellation near the optimum
        values[i] = best
    return values
