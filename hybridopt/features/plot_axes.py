"""Axes, axis labels and colours for the plots. matplotlib is imported on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def prepare_axes(ax: Axes | None = None, is_3d: bool = False, size: tuple[float, float] = (6.4, 5.2)) -> Any:
    """Return `ax`, or the axes of a new figure of `size` inches. The type is `Axes3D` if `is_3d`."""
    if ax is None:
        figure = import_optional("matplotlib.figure", "plot").Figure(size, layout="tight")
        return figure.add_subplot(projection="3d" if is_3d else None)
    if is_3d and ax.name != "3d":
        raise ValueError("surface=True requires an ax with projection='3d'")
    return ax


def set_variable_labels(ax: Axes, names: Sequence[str] | None = None) -> None:
    """Label both axes with `names` as plain text; by default x1 and x2."""
    x_label, y_label = ("x1", "x2") if names is None else names
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)


def get_colors(colormap: str, count: int) -> FloatArray:
    """Return `count` evenly spaced RGBA colours of a matplotlib colormap."""
    return import_optional("matplotlib", "plot").colormaps[colormap](np.linspace(0, 1, count))
