"""Labeled samples, and the table of their model inputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.high_level import compute_model_inputs, encode_missing_values
from hybridopt.features.statistics import Features


class LabeledSample(NamedTuple):
    """An evaluated sample with one label per property: 1, 0, or NaN where the property is undefined."""

    group: str  # the function or family, which validation leaves out as a whole
    X: FloatArray
    y: FloatArray
    labels: Sequence[float]


@dataclass(frozen=True, eq=False)
class Dataset:
    """The model inputs and labels of several samples."""

    groups: NDArray[np.str_]  # (samples,)
    inputs: Sequence[Features]
    labels: FloatArray  # (samples, properties)

    @classmethod
    def from_samples(
        cls,
        samples: Iterable[LabeledSample],
        compute_inputs: Callable[[FloatArray, FloatArray], Features] = compute_model_inputs,
    ) -> Self:
        with np.errstate(all="ignore"):
            records = [(s.group, compute_inputs(s.X, s.y), s.labels) for s in tqdm(samples, disable=None)]
        groups, inputs, labels = zip(*records, strict=True)
        return cls(np.array(groups), inputs, np.array(labels, dtype=float))

    def select(self, indices: IntArray) -> Dataset:
        """Return the samples at `indices`."""
        return Dataset(self.groups[indices], [self.inputs[index] for index in indices], self.labels[indices])

    def get_input_names(self) -> list[str]:
        """Return the names of all inputs except costs, in order of first occurrence."""
        names = dict.fromkeys(name for features in self.inputs for name in features)
        return [name for name in names if ".costs_" not in name]

    def build_matrix(self, names: Sequence[str]) -> FloatArray:
        """Return the inputs `names` with shape (samples, names), with missing values encoded."""
        matrix = np.array([[features.get(name, np.nan) for name in names] for features in self.inputs])
        return encode_missing_values(matrix)
