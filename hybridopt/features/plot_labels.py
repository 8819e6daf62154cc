"""Point labels that do not overlap. This module imports matplotlib."""

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text

from hybridopt._utils.typing import FloatArray

CANDIDATE_DISTANCES = (5, 12, 22, 34, 48, 64)  # from the anchor to the label's edge, in points
CANDIDATE_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
PADDING = 1.5  # around a label, in points
COVERED_POINT_PENALTY = 30  # the distance, in points, that is preferable to covering one marker


class PointLabels(Artist):
    """Labels with leader lines, positioned greedily on each draw, when the axes' final size is known.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
    anchors : mapping
        From each label's text to its point, in data coordinates.
    obstacles : (n, 2) array
        The markers that labels should not cover, in data coordinates.
    """

    zorder = 2  # below Text.zorder, so that `draw` runs before the labels are drawn

    def __init__(self, ax: Axes, anchors: Mapping[str, FloatArray], obstacles: FloatArray) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._transform_to_pixels, self._axes_box, self._obstacles = ax.transData, ax.bbox, obstacles
        self._labels = [
            ax.annotate(
                text,
                (anchor[0], anchor[1]),
                xytext=(0, 0),
                textcoords="offset points",
                arrowprops={"arrowstyle": "-", "color": "0.4", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2},
                bbox={"boxstyle": "square,pad=0.1", "facecolor": "none", "edgecolor": "none"},
                fontsize=8,
                horizontalalignment="center",
                verticalalignment="center",
                parse_math=False,
                in_layout=False,
            )
            for text, anchor in anchors.items()
        ]

    def draw(self, renderer: RendererBase) -> None:
        scale = np.asarray(renderer.points_to_pixels(1.0))
        obstacles = self._transform_to_pixels.transform(self._obstacles) / scale
        lower, upper = self._axes_box.get_points() / scale
        distances = np.repeat(CANDIDATE_DISTANCES, len(CANDIDATE_ANGLES))
        angles = np.tile(CANDIDATE_ANGLES, len(CANDIDATE_DISTANCES))
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        used_centers, used_half_sizes = np.empty((0, 2)), np.empty((0, 2))
        for label in self._labels:
            label.set_visible(True)
            # Annotation.get_window_extent would include the leader line.
            half_size = Text.get_window_extent(label, renderer).size / (2 * scale) + PADDING
            offsets = directions * (distances[:, None] + half_size)
            centers = self._transform_to_pixels.transform(label.xy) / scale + offsets
            is_inside = ((centers - half_size >= lower) & (centers + half_size <= upper)).all(axis=1)
            overlaps = (np.abs(centers[:, None] - used_centers) < half_size + used_half_sizes).all(axis=2)
            covered_counts = (np.abs(centers[:, None] - obstacles) < half_size + PADDING).all(axis=2).sum(1)
            is_free = is_inside & ~overlaps.any(axis=1)
            if not is_free.any():
                label.set_visible(False)
                continue
            index = np.where(is_free, distances + COVERED_POINT_PENALTY * covered_counts, np.inf).argmin()
            label.set_position(offsets[index])
            used_centers = np.vstack([used_centers, centers[index]])
            used_half_sizes = np.vstack([used_half_sizes, half_size])
