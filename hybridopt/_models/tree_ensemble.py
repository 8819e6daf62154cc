"""Tree ensembles as flat arrays: exported from scikit-learn, and stored and applied without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hybridopt._models.model_file import Arrays, open_model, read_array, read_names, write_model
from hybridopt._utils.jit import defer_compilation
from hybridopt._utils.typing import BoolArray, FloatArray

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Int32Array = NDArray[np.int32]
Float32Array = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Forest:
    """The mean of several decision trees. Their nodes are concatenated, and a child follows its parent."""

    features: tuple[str, ...]
    outputs: tuple[str, ...]  # the classes of a classifier, or the targets of a regressor
    roots: Int32Array  # (trees,)
    feature: Int32Array  # (nodes,) the index of the split feature, or -1 at a leaf
    threshold: Float32Array  # (nodes,) a value up to the threshold goes to the left child
    missing_left: BoolArray  # (nodes,) whether NaN goes to the left child
    left: Int32Array  # (nodes,) the left child, or a leaf's row in `values`
    right: Int32Array  # (nodes,) the right child
    values: Float32Array  # (leaves, outputs)
    weights: Float32Array  # (leaves,) the total weight of each leaf's training samples

    @classmethod
    def from_sklearn(
        cls, model: BaseEstimator, features: Sequence[str], outputs: Sequence[str] | None = None
    ) -> Self:
        """Export a fitted random forest, extra-trees ensemble or single tree.

        Parameters
        ----------
        model : estimator
            The result reproduces `predict_proba` of a classifier, or `predict` of a regressor.
        features : sequence of str
            The names of the model's input columns.
        outputs : sequence of str, optional
            The names of the outputs. By default, the class labels or the target indices.
        """
        trees = [estimator.tree_ for estimator in getattr(model, "estimators_", [model])]
        if len(features) != model.n_features_in_:
            raise ValueError(f"the model has {model.n_features_in_} features, but got {len(features)} names")
        output_names = getattr(model, "classes_", range(model.n_outputs_)) if outputs is None else outputs

        def concatenate(attribute: str) -> NDArray[Any]:
            return np.concatenate([getattr(tree, attribute) for tree in trees])

        node_counts = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *node_counts[:-1]])
        offsets = np.repeat(roots, node_counts)
        left, right = concatenate("children_left"), concatenate("children_right")
        is_leaf = left < 0
        return cls(
            features=tuple(features),
            outputs=tuple(map(str, output_names)),
            roots=roots.astype(np.int32),
            feature=np.where(is_leaf, -1, concatenate("feature")).astype(np.int32),
            threshold=round_thresholds(concatenate("threshold")),
            missing_left=(concatenate("missing_go_to_left") != 0) & ~is_leaf,
            left=np.where(is_leaf, np.cumsum(is_leaf) - 1, left + offsets).astype(np.int32),
            right=np.where(is_leaf, 0, right + offsets).astype(np.int32),
            values=concatenate("value")[is_leaf].reshape(-1, len(output_names)).astype(np.float32),
            weights=concatenate("weighted_n_node_samples")[is_leaf].astype(np.float32),
        )

    @classmethod
    def from_sum(cls, forests: Sequence[Self]) -> Self:
        """Return the forest that predicts the sum of `forests`, which share their features and outputs."""
        tree_count = sum(forest.roots.size for forest in forests)
        arrays, node_offset, leaf_offset = [], 0, 0
        for forest in forests:
            is_leaf = forest.feature < 0
            left = np.where(is_leaf, forest.left + leaf_offset, forest.left + node_offset)
            right = (forest.right + node_offset) * ~is_leaf
            splits = forest.feature, forest.threshold, forest.missing_left
            values = forest.values * (tree_count / forest.roots.size)
            arrays.append((forest.roots + node_offset, *splits, left, right, values, forest.weights))
            node_offset += is_leaf.size
            leaf_offset += forest.weights.size
        return cls(forests[0].features, forests[0].outputs, *map(np.concatenate, zip(*arrays, strict=True)))

    def build_row(self, features: Mapping[str, float]) -> FloatArray:
        """Return the values of `features` in the order of `self.features`, with NaN for an absent name."""
        return np.array([features.get(name, np.nan) for name in self.features], dtype=float)

    def predict(self, x: ArrayLike) -> FloatArray:
        """Map a row (p,) to a prediction (outputs,), or a matrix (n, p) to predictions (n, outputs)."""
        return self._traverse_trees(x)[0]

    def compute_contributions(self, row: ArrayLike) -> FloatArray:
        """Attribute the prediction for `row`, minus the training mean, to the features: (p, outputs)."""
        parents, node_means = self._parents_and_node_means
        contributions = np.zeros((len(self.features), len(self.outputs)))
        nodes = self._traverse_trees(row)[1]
        while (nodes := nodes[parents[nodes] >= 0]).size:
            changes = node_means[nodes] - node_means[parents[nodes]]
            np.add.at(contributions, self.feature[parents[nodes]], changes)
            nodes = parents[nodes]
        return contributions / self.roots.size

    def _traverse_trees(self, x: ArrayLike) -> tuple[FloatArray, Int32Array]:
        """Return the predictions, and the leaf node that each row reaches in each tree."""
        with np.errstate(over="ignore"):  # an overflow to inf compares correctly with every threshold
            inputs = np.array(x, dtype=np.float32, order="C")
        if inputs.ndim not in (1, 2) or inputs.shape[-1] != len(self.features):
            raise ValueError(f"expected rows of {len(self.features)} features, but got shape {inputs.shape}")
        rows, batch_shape = inputs.reshape(-1, inputs.shape[-1]), inputs.shape[:-1]
        sums = np.zeros((len(rows), len(self.outputs)))
        leaf_nodes = np.empty((self.roots.size, len(rows)), dtype=np.int32)
        node_arrays = self.feature, self.threshold, self.missing_left, self.left, self.right
        _sum_leaf_values(rows, self.roots, *node_arrays, self.values, sums, leaf_nodes)
        sums /= self.roots.size
        return sums.reshape(*batch_shape, len(self.outputs)), leaf_nodes.T.reshape(
            *batch_shape, self.roots.size
        )

    @cached_property
    def _parents_and_node_means(self) -> tuple[Int32Array, FloatArray]:
        """Each node's parent (-1 at a root) and training mean. Files omit both to save space."""
        is_leaf = self.feature < 0
        inner_nodes = np.flatnonzero(~is_leaf)
        parents = np.full(is_leaf.size, -1, dtype=np.int32)
        parents[self.left[inner_nodes]] = parents[self.right[inner_nodes]] = inner_nodes
        sums = np.zeros((is_leaf.size, len(self.outputs) + 1))  # the last column sums the weights
        sums[is_leaf] = np.column_stack([self.values, np.ones(len(self.values))]) * self.weights[:, None]
        levels = [self.roots]
        while (level := levels[-1][~is_leaf[levels[-1]]]).size:
            levels[-1:] = level, np.concatenate([self.left[level], self.right[level]])
        for level in reversed(levels[:-1]):
            sums[level] = sums[self.left[level]] + sums[self.right[level]]
        return parents, sums[:, :-1] / sums[:, -1:]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the forest to a model file."""
        write_model(path, "forest", self.to_arrays())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a file written by `save`. Raises ValueError if it is not a valid forest."""
        with open_model(path, "forest") as arrays:
            return cls.from_arrays(arrays)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays of the file format. Children are offsets from the parent, which compress well."""
        inner_nodes = np.flatnonzero(self.feature >= 0)
        child_offsets = [self.left[inner_nodes] - inner_nodes, self.right[inner_nodes] - inner_nodes]
        return {
            "features": np.array(self.features, dtype=str),
            "outputs": np.array(self.outputs, dtype=str),
            "roots": self.roots,
            "feature": self.feature,
            "threshold": self.threshold[inner_nodes],
            "missing_left": self.missing_left[inner_nodes],
            "children": np.array(child_offsets, dtype=np.int32),
            "values": self.values,
            "weights": self.weights,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Invert `to_arrays`, and validate every index: the compiled traversal has no bounds checks."""
        features, outputs = read_names(arrays, "features"), read_names(arrays, "outputs")
        roots = read_array(arrays, "roots", np.int32, None)
        feature = read_array(arrays, "feature", np.int32, None)
        inner_nodes = np.flatnonzero(feature >= 0)
        leaf_count = feature.size - inner_nodes.size
        children = read_array(arrays, "children", np.int32, 2, inner_nodes.size) + inner_nodes
        values = read_array(arrays, "values", np.float32, leaf_count, len(outputs))
        weights = read_array(arrays, "weights", np.float32, leaf_count)
        referenced_nodes = np.sort(np.concatenate([roots, *children]))
        is_each_referenced_once = np.array_equal(referenced_nodes, np.arange(feature.size))
        if not (roots.size and (children > inner_nodes).all() and is_each_referenced_once):
            raise ValueError("its nodes do not form trees")
        if feature.max() >= len(features):
            raise ValueError(f"a node splits on feature {feature.max()}, which has no name")
        if not (np.isfinite(values).all() and np.isfinite(weights).all() and (weights > 0).all()):
            raise ValueError("a leaf has no finite value or no positive weight")
        left, right = np.cumsum(feature < 0, dtype=np.int32) - 1, np.zeros_like(feature)
        left[inner_nodes], right[inner_nodes] = children
        threshold, missing_left = np.zeros(feature.size, np.float32), np.zeros(feature.size, np.bool_)
        threshold[inner_nodes] = read_array(arrays, "threshold", np.float32, inner_nodes.size)
        missing_left[inner_nodes] = read_array(arrays, "missing_left", np.bool_, inner_nodes.size)
        return cls(features, outputs, roots, feature, threshold, missing_left, left, right, values, weights)


def round_thresholds(thresholds: FloatArray) -> Float32Array:
    """Round down to float32, which preserves `x <= threshold` for every float32 x."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


@defer_compilation(lambda rows, roots, *_: len(rows) * roots.size <= 10_000)
def _sum_leaf_values(
    rows: Float32Array,
    roots: Int32Array,
    feature: Int32Array,
    threshold: Float32Array,
    missing_left: BoolArray,
    left: Int32Array,
    right: Int32Array,
    values: Float32Array,
    sums: FloatArray,
    leaf_nodes: Int32Array,
) -> None:
    """Add each row's leaf values to `sums` (n, outputs), and store its leaves in `leaf_nodes` (trees, n)."""
    for tree in range(roots.size):
        for i in range(rows.shape[0]):
            node = roots[tree]
            while feature[node] >= 0:
                x = rows[i, feature[node]]
                goes_left = missing_left[node] if x != x else x <= threshold[node]
                node = left[node] if goes_left else right[node]
            leaf_nodes[tree, i] = node
            for k in range(values.shape[1]):
                sums[i, k] += values[left[node], k]
