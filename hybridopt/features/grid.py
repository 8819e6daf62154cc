"""A regular grid over the bounds. Cells are indexed from 0, with the first variable varying fastest."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.sample import Sample


class Grid:
    """The cells of a sample's grid, and the points in each."""

    def __init__(self, sample: Sample) -> None:
        self.X, self.lower, self.blocks = sample.X, sample.lower, sample.blocks
        self.widths = (sample.upper - sample.lower) / sample.blocks
        self.cell_count = int(self.blocks.prod())
        self.strides = np.cumprod(self.blocks) // self.blocks
        cells = assign_blocks(sample) @ self.strides
        self.point_order = np.argsort(cells, kind="stable")  # point indices, sorted by cell
        # For each non-empty cell: its index, its offset in `point_order` and its number of points.
        self.nonempty_cells, self.cell_starts, self.point_counts = np.unique(
            cells[self.point_order], return_index=True, return_counts=True
        )

    @classmethod
    def from_sample(cls, sample: Sample) -> Grid:
        """Return the grid, cached in `sample.cache`."""
        if cls not in sample.cache:
            sample.cache[cls] = cls(sample)
        return sample.cache[cls]

    def get_block_indices(self, cells: IntArray) -> IntArray:
        """Return the block index of each cell along each variable."""
        return cells[..., None] // self.strides % self.blocks

    def compute_centers(self, cells: IntArray) -> FloatArray:
        """Return the coordinates of each cell's center."""
        return self.lower + (self.get_block_indices(cells) + 0.5) * self.widths

    def find_prototypes(self, p: float = 2.0) -> IntArray:
        """Return, for every cell, the index of the sample point nearest to its center in the p-norm."""
        scale = self.widths.max() or 1.0  # prevents overflow in the p-th powers of the distances
        tree, cells = KDTree(self.X / scale), np.arange(self.cell_count)
        chunks = np.array_split(cells, 1 + self.cell_count * self.blocks.size // 2**20)
        return np.concatenate([tree.query(self.compute_centers(chunk) / scale, p=p)[1] for chunk in chunks])

    @cached_property
    def neighbor_pairs(self) -> tuple[IntArray, IntArray]:
        """All ordered pairs of cells that share at least a corner, including each cell paired with itself."""
        first = second = np.zeros(1, dtype=np.int32)
        for block_count, stride in zip(self.blocks, self.strides, strict=True):
            offsets = np.arange(block_count, dtype=np.int32) * np.int32(stride)
            first = np.add.outer(np.concatenate([offsets, offsets[1:], offsets[:-1]]), first).ravel()
            second = np.add.outer(np.concatenate([offsets, offsets[:-1], offsets[1:]]), second).ravel()
        return first, second  # type: ignore[return-value]


def assign_blocks(sample: Sample) -> IntArray:
    """Return the block index of each point along each variable. The last block includes the upper bound."""
    position = (sample.X - sample.lower) / ((sample.upper - sample.lower) / sample.blocks)
    return np.fmin(position, sample.blocks - 1).astype(np.int64)
