"""The plot of a tour."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray
from hybridopt.tsp.instance import (
    SPHERICAL_METRICS,
    Instance,
    compute_tour_length,
    convert_instance,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MARKER_COUNT = 3_000


def split_at_antimeridian(longitudes: FloatArray, latitudes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a line in which an edge across ±180° leaves at one side and enters at the other."""
    steps = np.diff(longitudes)
    edges = np.flatnonzero((np.abs(steps) > 180) & (np.abs(steps) < 360) & (longitudes.max() <= 180))
    borders = -180 * np.sign(steps[edges])
    fractions = (borders - longitudes[edges]) / (steps[edges] + 2 * borders)
    crossings = latitudes[edges] + fractions * np.diff(latitudes)[edges]
    indices = np.repeat(edges + 1, 3)
    return (
        np.insert(longitudes, indices, np.outer(borders, [1, np.nan, -1]).ravel()),
        np.insert(latitudes, indices, np.repeat(crossings, 3)),
    )


def plot_tour(instance: Instance | ArrayLike, tour: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw the closed `tour` of `instance` on `ax` or in a new figure, and return the axes."""
    instance = convert_instance(instance)
    if instance.coordinates is None:
        raise ValueError("a plot needs coordinates, but the instance has only a distance matrix")
    length, n = compute_tour_length(instance, tour), instance.city_count
    if ax is None:
        ax = import_optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    x, y = instance.coordinates[np.append(tour, np.asarray(tour)[0])].T
    if instance.metric in SPHERICAL_METRICS:
        x, y = y, x
        line = split_at_antimeridian(x, y)
        ax.set(xlabel="longitude", ylabel="latitude", aspect=1 / max(0.2, np.cos(np.radians(y.mean()))))
    else:
        line = x, y
        ax.set(xlabel="x", ylabel="y", aspect="equal")
    line_width = float(np.clip(40 / np.sqrt(n), 0.15, 1.5))
    ax.plot(*line, linewidth=line_width)
    if n <= MAX_MARKER_COUNT:
        ax.plot(x, y, ".", color="black", markersize=3 * line_width)
    title = f"{n:,} cities, length {length:,.10g}"
    ax.set_title(f"{instance.name}: {title}" if instance.name else title, parse_math=False)
    return ax
