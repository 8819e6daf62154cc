"""The coordinates in which distances are measured and models are fitted."""

import numpy as np
from scipy.spatial.distance import cdist

from hybridopt._utils.typing import FloatArray
from hybridopt.core.search_space import SearchSpace

MAX_CODE_SIZE = 8  # a choice with more options gets random codes of this size
CODE_NORM = 0.35  # two options are then half as far apart as the bounds of a variable


class Embedding:
    """The unit cube's ordered axes, followed by a code for each choice, so that its options have no order."""

    def __init__(self, space: SearchSpace) -> None:
        option_counts = (space.high - space.low + 1)[space.free_indices]
        self.ordered_axes = np.flatnonzero(~space.is_categorical)
        self._choices: list[tuple[int, slice, FloatArray]] = []  # the axis, the columns and the codes
        self.size = self.ordered_axes.size
        for axis in np.flatnonzero(space.is_categorical).tolist():
            codes = _create_codes(int(option_counts[axis]))
            self._choices.append((axis, slice(self.size, self.size + codes.shape[1]), codes))
            self.size += codes.shape[1]
        self.is_ordered = np.arange(self.size) < self.ordered_axes.size

    def encode_points(self, points: FloatArray) -> FloatArray:
        """Map rows of the unit cube to coordinates."""
        if not self._choices:
            return points
        parts = [codes[(points[:, axis] * len(codes)).astype(int)] for axis, _, codes in self._choices]
        return np.concatenate([points[:, self.ordered_axes], *parts], axis=1)

    def decode_coordinates(self, coordinates: FloatArray) -> FloatArray:
        """Map rows of coordinates to the unit cube."""
        if not self._choices:
            return coordinates
        points = np.empty((len(coordinates), self.ordered_axes.size + len(self._choices)))
        points[:, self.ordered_axes] = coordinates[:, self.is_ordered]
        for axis, columns, codes in self._choices:
            points[:, axis] = (cdist(coordinates[:, columns], codes).argmin(axis=1) + 0.5) / len(codes)
        return points

    def resample_choices(self, coordinates: FloatArray, rng: np.random.Generator) -> None:
        """Draw about one choice of each row anew, in place."""
        for _, columns, codes in self._choices:
            rows = np.flatnonzero(rng.random(len(coordinates)) < 1 / len(self._choices))
            coordinates[rows, columns] = codes[rng.integers(len(codes), size=rows.size)]


def _create_codes(option_count: int) -> FloatArray:
    """Return a row per option, with entries in [0, 1]."""
    if option_count <= MAX_CODE_SIZE:
        return 0.5 + CODE_NORM * np.eye(option_count)
    directions = np.random.default_rng(0).standard_normal((option_count, MAX_CODE_SIZE))
    return 0.5 + CODE_NORM * directions / np.linalg.norm(directions, axis=1, keepdims=True)
