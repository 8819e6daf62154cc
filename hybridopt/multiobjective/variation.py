"""Evolutionary operators, which need no model. Each returns `point_count` points of the unit cube."""

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.multiobjective.front_state import FrontState

LOG_STEP_RANGE = (-1.7, -0.3)  # of a mutation, in the unit cube
REDRAW_PROBABILITY = 0.3  # that a mutation draws from the variable's whole range
REDRAW_CANDIDATE_COUNT, REDRAW_SAMPLE_SIZE, UNTRIED_DISTANCE = 16, 200, 0.08
#: That a mutation multiplies the distance from the nearest bound, for a variable that acts by its logarithm.
RESCALING_PROBABILITY = 0.2
RESCALING_DEVIATION = 1.5  # in decades
BOUND_OFFSET = 1e-4  # the distance that is assumed for a point on a bound
COPY_PROBABILITY = 0.4  # that a crossover copies variables, rather than adding a difference
MIN_POPULATION_SIZE = 30


def mutate_coordinates(state: FrontState, point_count: int) -> FloatArray:
    """Change about one variable of points of the front, by a step of any scale. A choice is drawn anew."""
    rng, anchors = state.rng, state.select_anchors(point_count)
    points = state.points[anchors]
    is_mutated = rng.random(points.shape) < 0.3 / state.d
    is_redrawn, redrawn_points = rng.random(point_count) < REDRAW_PROBABILITY, rng.random(points.shape)
    rows, axes = np.arange(point_count), rng.integers(state.d, size=point_count)
    if is_redrawn.any():
        axes[is_redrawn], values = _draw_untried_values(state, int(is_redrawn.sum()))
        redrawn_points[rows[is_redrawn], axes[is_redrawn]] = values
    is_mutated[rows, axes] = True
    steps = rng.standard_normal(points.shape) * 10 ** rng.uniform(*LOG_STEP_RANGE, (point_count, 1))
    if rng.random() < RESCALING_PROBABILITY:
        offsets = points - np.rint(points)
        factors = 10 ** (RESCALING_DEVIATION * rng.standard_normal(points.shape))
        steps = np.where(offsets, offsets * (factors - 1), np.copysign(factors * BOUND_OFFSET, 0.5 - points))
    if state.space.is_discrete.any():
        steps = np.copysign(np.maximum(np.abs(steps), state.compute_integer_spacing(anchors)), steps)
    is_drawn = is_redrawn[:, None] | state.space.is_categorical
    return np.where(is_mutated, np.where(is_drawn, redrawn_points, points + steps), points)


def cross_points(state: FrontState, point_count: int) -> FloatArray:
    """Copy some variables from another good point, or add a difference as differential evolution does."""
    rng, points = state.rng, state.points[state.select_anchors(point_count)]
    first, second = state.points[sample_population(state, 2 * point_count)].reshape(2, point_count, -1)
    is_crossed = rng.random(points.shape) < rng.random((point_count, 1))
    is_crossed[np.arange(point_count), rng.integers(state.d, size=point_count)] = True
    is_copied = (rng.random((point_count, 1)) < COPY_PROBABILITY) | state.space.is_categorical
    donors = np.where(is_copied, first, points + rng.uniform(0.2, 1.0, (point_count, 1)) * (first - second))
    return np.where(is_crossed, donors, points)


def _draw_untried_values(state: FrontState, value_count: int) -> tuple[IntArray, FloatArray]:
    """Return axes and a coordinate on each: the first of several random ones that is far from all tried."""
    shape, rows = (value_count, REDRAW_CANDIDATE_COUNT), np.arange(value_count)
    axes, values = state.rng.integers(state.d, size=shape), state.rng.random(shape)
    sample = state.points[: state.count : 1 + state.count // REDRAW_SAMPLE_SIZE].T
    distances = np.abs(sample[axes] - values[:, :, None]).min(axis=2)
    if state.space.is_discrete.any():  # any value within half a spacing of an integer rounds to it
        distances -= state.compute_integer_spacing(state.count - 1)[axes] / 2
    columns = (distances > UNTRIED_DISTANCE).argmax(axis=1)  # uniform once the axes are covered
    return axes[rows, columns], values[rows, columns]


def sample_population(state: FrontState, index_count: int) -> IntArray:
    """Return random evaluations among the latest that had a gain, or among all if few had one."""
    pool = state.list_pool()[0]
    population = pool[state.gains[pool] > 0][-max(MIN_POPULATION_SIZE, 2 * state.front.count) :]
    population = population if population.size >= 5 else pool
    return population[state.rng.integers(population.size, size=index_count)]
