"""The initial components of MDA, by Kohonen's learning vector quantization (LVQ), as in R's mda.

A model is one restart for one quantile in one fold. The models of several folds are trained as one batch, so
that the interpreted kernel is fast enough for a first call.
"""

from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hybridopt._utils.jit import broadcast_range, defer_compilation, sliced_range, vectorized_range
from hybridopt._utils.typing import BoolArray, FloatArray, IntArray

CODEBOOK_SIZE, RESTART_COUNT, KNN_SIZE = 6, 5, 5  # the defaults of R's mda
OLVQ1_STEP_COUNT, LVQ3_STEP_COUNT = 40, 100  # per code vector
STEP_COUNT = OLVQ1_STEP_COUNT + LVQ3_STEP_COUNT
MAX_COMPONENTS = CODEBOOK_SIZE + 1  # a class without a code vector still has one component
CANDIDATE_COUNT = 256  # number of random points from which code vectors are drawn
FOLD_BATCH_SIZE = 10
TILE_SIZE = 2048  # points whose coordinates stay in the processor's cache
OTHER_CLASS_DISTANCE = 1e300
MAX_INTERPRETED_SIZE = 20_000  # coordinates


class Codebooks(NamedTuple):
    """The first axis is the model."""

    vectors: FloatArray  # (models, CODEBOOK_SIZE, d); inf beyond the model's size
    labels: BoolArray  # (models, MAX_COMPONENTS)
    sizes: IntArray
    step_indices: IntArray  # (models, steps): the point that each training step presents
    step_labels: BoolArray


def initialize_components(
    X: FloatArray, is_below_quantile: BoolArray, point_folds: IntArray, rng: np.random.Generator
) -> Iterator[tuple[BoolArray, IntArray]]:
    """For each fold, yield its models' component labels, and the component of each training point."""
    candidates, neighbors = _sample_candidates(X, rng)
    for folds in batched(range(point_folds.max() + 1), FOLD_BATCH_SIZE, strict=False):
        masks = [point_folds != fold for fold in folds]
        initial = [_draw_codebooks(X, is_below_quantile, mask, candidates, neighbors, rng) for mask in masks]
        codebooks = Codebooks(*map(np.concatenate, zip(*initial, strict=True)))
        _train_codebooks(X, *codebooks)
        for is_training, vectors, fold in zip(
            masks, np.split(codebooks.vectors, len(masks)), initial, strict=True
        ):
            indices = np.flatnonzero(is_training)
            assignments = [
                _assign_points(
                    X[tile].T.copy(), is_below_quantile.take(tile, axis=1), vectors, fold.labels, fold.sizes
                )
                for tile in np.split(indices, range(TILE_SIZE, indices.size, TILE_SIZE))
            ]
            yield fold.labels, np.hstack(assignments)


def _sample_candidates(X: FloatArray, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Return random point indices and their sorted nearest neighbors, enough for a k-NN vote in any fold."""
    candidates, neighbor_count = rng.permutation(len(X))[:CANDIDATE_COUNT], min(4 * KNN_SIZE, len(X) - 1)
    neighbors = []
    for indices in np.array_split(candidates, min(candidates.size, 1 + len(X) // 4096)):
        distances = cdist(X[indices], X, "sqeuclidean")
        distances[np.arange(indices.size), indices] = np.inf
        nearest = np.argpartition(distances, neighbor_count - 1, axis=1)[:, :neighbor_count]
        neighbors.append(
            np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)
        )
    return candidates, np.vstack(neighbors)


def _draw_codebooks(
    X: FloatArray,
    is_below_quantile: BoolArray,
    is_training: BoolArray,
    candidates: IntArray,
    neighbors: IntArray,
    rng: np.random.Generator,
) -> Codebooks:
    """Start a fold's models from candidates that agree with their k-NN vote."""
    is_voter = is_training[neighbors]
    is_voter &= is_voter.cumsum(axis=1) <= KNN_SIZE
    votes = 2 * (is_below_quantile[:, neighbors] & is_voter).sum(axis=2) > is_voter.sum(axis=1)
    candidate_labels = is_below_quantile.take(candidates, axis=1)
    is_consistent = np.ascontiguousarray((votes == candidate_labels) & is_training[candidates])
    training_indices = np.flatnonzero(is_training)
    positive_counts = np.rint(
        CODEBOOK_SIZE * (is_below_quantile & is_training).sum(axis=1) / training_indices.size
    ).astype(np.int64)
    model_count = len(is_below_quantile) * RESTART_COUNT
    draws = rng.random((model_count, (1 + STEP_COUNT) * MAX_COMPONENTS))
    step_draws = draws[:, MAX_COMPONENTS : MAX_COMPONENTS + STEP_COUNT * CODEBOOK_SIZE]
    step_indices = training_indices[(step_draws * training_indices.size).astype(np.int64)]
    codebooks = Codebooks(
        np.full((model_count, CODEBOOK_SIZE, X.shape[1]), np.inf),
        np.zeros((model_count, MAX_COMPONENTS), dtype=bool),
        np.zeros(model_count, dtype=np.int64),
        step_indices,
        is_below_quantile[np.arange(model_count)[:, None] // RESTART_COUNT, step_indices],
    )
    _select_code_vectors(
        X, candidates, candidate_labels, is_consistent, positive_counts, draws, *codebooks[:3]
    )
    return codebooks


def _is_small_sample(X: FloatArray, *_: object) -> bool:
    return X.size <= MAX_INTERPRETED_SIZE


@defer_compilation(_is_small_sample)
def _select_code_vectors(
    X: FloatArray,
    candidates: IntArray,
    candidate_labels: BoolArray,
    is_consistent: BoolArray,
    positive_counts: IntArray,
    draws: FloatArray,
    vectors: FloatArray,
    code_labels: BoolArray,
    sizes: IntArray,
) -> None:
    """Draw each class's code vectors without replacement. A class without one gets an extra component."""
    pool = np.empty(candidates.size, dtype=np.int64)
    for model in range(sizes.size):
        quantile, size = model // RESTART_COUNT, 0
        for label in (True, False):
            pool_size, positive_count = 0, positive_counts[quantile]
            for c in range(candidates.size):
                if is_consistent[quantile, c] and candidate_labels[quantile, c] == label:
                    pool[pool_size] = candidates[c]
                    pool_size += 1
            for _ in range(min(pool_size, positive_count if label else CODEBOOK_SIZE - positive_count)):
                pool_index = int(draws[model, size] * pool_size)
                for k in sliced_range(X.shape[1]):
                    vectors[model, size, k] = X[pool[pool_index], k]
                pool_size -= 1
                code_labels[model, size], pool[pool_index] = label, pool[pool_size]
                size += 1
        sizes[model], code_labels[model, size] = size, size == 0 or not code_labels[model, 0]


@defer_compilation(_is_small_sample)
def _train_codebooks(
    X: FloatArray,
    vectors: FloatArray,
    code_labels: BoolArray,
    sizes: IntArray,
    step_indices: IntArray,
    step_labels: BoolArray,
) -> None:
    """Run the steps of OLVQ1, then those of LVQ3. Conditions are factors, since the models are vectorized."""
    d, distances = X.shape[1], np.empty((CODEBOOK_SIZE, sizes.size))
    rates = np.empty((CODEBOOK_SIZE, sizes.size))
    for model in vectorized_range(sizes.size):
        for c in range(CODEBOOK_SIZE):
            rates[c, model] = 0.3
    for step in range(STEP_COUNT * CODEBOOK_SIZE):
        for model in vectorized_range(sizes.size):
            i, label, size = step_indices[model, step], step_labels[model, step], sizes[model]
            for c in broadcast_range(CODEBOOK_SIZE):
                distance = 0.0
                for k in range(d):
                    difference = X[i, k] - vectors[model, c, k]
                    distance += difference * difference
                distances[c, model] = distance
            first, second, first_distance, second_distance = 0, 0, np.inf, np.inf
            for c in range(CODEBOOK_SIZE):
                distance = distances[c, model]
                is_first, is_within_two = distance < first_distance, distance < second_distance
                second = second + (c - second) * is_within_two + (first - c) * is_first
                first = first + (c - first) * is_first
                second_distance = np.minimum(second_distance, np.maximum(first_distance, distance))
                first_distance = np.minimum(first_distance, distance)

            first_label, second_label = code_labels[model, first], code_labels[model, second]
            sign, is_olvq1 = 2.0 * (first_label == label) - 1.0, step < OLVQ1_STEP_COUNT * size
            olvq1_rate = sign * rates[first, model] * is_olvq1
            rates[first, model] = np.minimum(0.3, rates[first, model] / (1 + olvq1_rate))
            remaining_count = np.maximum(STEP_COUNT * size - step, 0) * (1 - is_olvq1)
            rate = 0.03 * remaining_count / (LVQ3_STEP_COUNT * np.maximum(size, 1))
            is_in_window = first_distance > second_distance * (0.7 / 1.3)  # of width 0.3
            opposed_rate = sign * rate * ((first_label != second_label) & is_in_window)
            shared_rate = 0.1 * rate * ((first_label == label) & (second_label == label))
            first_rate, second_rate = olvq1_rate + opposed_rate + shared_rate, shared_rate - opposed_rate
            for k in broadcast_range(d):
                vectors[model, first, k] += first_rate * (X[i, k] - vectors[model, first, k])
                vectors[model, second, k] += second_rate * (X[i, k] - vectors[model, second, k])


@defer_compilation(_is_small_sample)
def _assign_points(
    columns: FloatArray,
    is_below_quantile: BoolArray,
    vectors: FloatArray,
    code_labels: BoolArray,
    sizes: IntArray,
) -> IntArray:
    """Return for each model and point the nearest code vector of its class, or else the extra component."""
    d, n = columns.shape
    assignments, distances, min_distances = np.empty((sizes.size, n), np.int64), np.empty(n), np.empty(n)
    for model in range(sizes.size):
        labels, size, components = is_below_quantile[model // RESTART_COUNT], sizes[model], assignments[model]
        for i in sliced_range(n):
            min_distances[i] = OTHER_CLASS_DISTANCE
            components[i] = size + (size == 0) * (labels[i] != code_labels[model, size])
        for c in range(size):
            code_label = code_labels[model, c]
            for i in sliced_range(n):
                distances[i] = OTHER_CLASS_DISTANCE * (labels[i] != code_label)
            for k in range(d):
                column, x = columns[k], vectors[model, c, k]
                for i in sliced_range(n):
                    distances[i] += (column[i] - x) * (column[i] - x)
            for i in sliced_range(n):
                components[i] += (c - components[i]) * (distances[i] < min_distances[i])
                min_distances[i] = np.minimum(min_distances[i], distances[i])
    return assignments
