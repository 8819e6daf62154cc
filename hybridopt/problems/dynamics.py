"""Simulations that can diverge: calibration of rate constants, and controller tuning."""

import math

import numpy as np
from numpy.random import Generator

from hybridopt._utils.jit import compile_kernel
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.problems.landscape import (
    Landscape,
    bind_arguments,
    choose_option,
    make_bounds,
    refine_optimum,
    sample_log_uniform,
    sample_points,
    sample_user_bounds,
)

FIRST_ORDER, MASS_ACTION, SATURATING, GROWTH = range(4)
DIVERGENCE_THRESHOLD = 1e8


@compile_kernel
def _simulate_network(
    flows: IntArray, initial_state: FloatArray, step_count: int, stable: bool, x: FloatArray
) -> FloatArray:
    """Integrate flows (law, source, sink) with rates x by Euler steps. The last compartment is constant."""
    compartment_count = initial_state.size
    trajectory = np.empty((step_count + 1, compartment_count))
    for j in range(compartment_count):
        trajectory[0, j] = initial_state[j]
    for t in range(step_count):
        for j in range(compartment_count):
            trajectory[t + 1, j] = trajectory[t, j]
        for k in range(x.size):
            law, source, sink = flows[k, 0], flows[k, 1], flows[k, 2]
            flux = x[k] * trajectory[t, source] / step_count
            if law == MASS_ACTION:
                flux *= trajectory[t, sink]
            elif law == SATURATING:
                flux /= 0.5 + abs(trajectory[t, source])
            elif law == GROWTH:
                flux *= trajectory[t, source] / 2 - 1
            if stable:  # limit the flux to the content of its source
                flux /= 1 + abs(flux) / (trajectory[t + 1, source] + 1e-300)
            trajectory[t + 1, source] -= flux
            if law != GROWTH:
                trajectory[t + 1, sink] += flux
        trajectory[t + 1, compartment_count - 1] = initial_state[compartment_count - 1]
    return trajectory


@compile_kernel
def _evaluate_calibration_error(
    flows: IntArray,
    initial_state: FloatArray,
    stride: int,
    stable: bool,
    data: FloatArray,
    logarithmic: bool,
    x: FloatArray,
) -> float:
    trajectory = _simulate_network(flows, initial_state, stride * len(data), stable, x)
    total = 0.0
    for t in range(len(data)):
        for j in range(data.shape[1]):
            value = trajectory[stride * (t + 1), j]
            if not abs(value) < DIVERGENCE_THRESHOLD:
                return np.inf
            total += (math.log((abs(value) + 0.01) / data[t, j]) if logarithmic else value - data[t, j]) ** 2
    return total


def generate_calibration(rng: Generator, d: int) -> Landscape:
    """Generate the fit of a reaction or population network's rates to noisy, partial observations."""
    compartment_count = max(1, round(d / rng.uniform(1.3, 2.5)))
    source = np.arange(d) % compartment_count
    sink = (source + rng.integers(1, compartment_count + 1, d)) % (compartment_count + 1)
    flows = np.column_stack([rng.choice(4, d, p=rng.dirichlet([2, 2, 0.7, 1])), source, sink])
    initial_state = np.append(sample_log_uniform(rng, 0.1, 2, compartment_count), 1.0)
    true_rates = sample_log_uniform(rng, 0.3, choose_option(rng, [3, 12]), d)
    observation_count, stride = int(rng.integers(8, 16)), int(rng.integers(2, 6))
    stable = rng.random() < 0.5
    while True:
        trajectory = _simulate_network(flows, initial_state, observation_count * stride, stable, true_rates)
        if 0 < trajectory.min() <= trajectory.max() < 100:
            break
        true_rates /= 2
    observed = trajectory[stride::stride, : rng.integers((compartment_count + 1) // 2, compartment_count + 1)]
    logarithmic = rng.random() < 0.3
    data = (observed + 0.01 * logarithmic) * rng.lognormal(
        0, sample_log_uniform(rng, 1e-3, 0.1), observed.shape
    )
    fun, bounds = (
        bind_arguments(_evaluate_calibration_error, flows, initial_state, stride, stable, data, logarithmic),
        sample_user_bounds(rng, true_rates),
    )
    for _ in range(10):  # narrow the bounds while nearly every simulation diverges
        if sum(fun(x) < np.inf for x in sample_points(rng, bounds, 30)) >= 3:
            break
        bounds = make_bounds(bounds[:, 0], (bounds[:, 1] + true_rates) / 2, d)
    return refine_optimum(fun, bounds, true_rates)


@compile_kernel
def _evaluate_feedback_cost(
    plant: FloatArray, effort_weight: float, force_limit: float, delayed: bool, x: FloatArray
) -> float:
    """Return the cost of regulating a chain of masses, each with gains on position, speed and integral.

    A row of `plant` is the stiffness, damping, coupling to the previous mass, load and initial position.
    """
    n, dt = len(plant), 0.1
    state = np.zeros((n, 4))  # position, speed, integral, last command
    for i in range(n):
        state[i, 0] = plant[i, 4]
    cost = 0.0
    for _ in range(70):
        for i in range(n):
            command = 0.0
            for k in range(min(3, x.size - 3 * i)):
                command -= x[3 * i + k] * state[i, k]
            force = min(max(state[i, 3] if delayed else command, -force_limit), force_limit)
            position = state[i, 0]
            coupling_force = plant[i, 2] * (state[i - 1, 0] - position)
            state[i, 1] += dt * (
                force + coupling_force + plant[i, 3] - plant[i, 0] * position - plant[i, 1] * state[i, 1]
            )
            state[i, 0] += dt * state[i, 1]
            state[i, 2] += dt * position
            state[i, 3] = command
            cost += dt * (position * position + effort_weight * force * force)
    return cost if cost < DIVERGENCE_THRESHOLD**12 else np.inf


@compile_kernel
def _evaluate_open_loop_cost(
    gravity: float, drag: float, target_angle: float, effort_weight: float, x: FloatArray
) -> float:
    """Return the cost of bringing a pendulum to rest at `target_angle` with piecewise constant torques x."""
    angle = speed = running_cost = 0.0
    steps_per_input = 1 + 40 // x.size
    dt = 6 / (steps_per_input * x.size)
    for torque in x:
        for _ in range(steps_per_input):
            speed += dt * (torque - gravity * math.sin(angle) - drag * speed)
            angle += dt * speed
            running_cost += dt * (effort_weight * torque * torque + 0.02 * (angle - target_angle) ** 2)
    return (angle - target_angle) ** 2 + speed * speed + running_cost


def generate_control(rng: Generator, d: int) -> Landscape:
    """Generate feedback gain tuning for a possibly unstable plant, or an open-loop control problem."""
    effort_weight = sample_log_uniform(rng, 1e-3, 0.3)
    if rng.random() < 0.3:
        max_torque = sample_log_uniform(rng, 0.7, 10)
        fun = bind_arguments(
            _evaluate_open_loop_cost,
            rng.uniform(0.5, 5),
            rng.uniform(0, 0.5),
            rng.uniform(1, 3.2),
            effort_weight,
        )
        return Landscape(fun, make_bounds(choose_option(rng, [0, -max_torque, -max_torque]), max_torque, d))
    plant = rng.uniform([-1, 0.05, 0, -1, 0.5], [3, 1, 2, 1, 2], ((d + 2) // 3, 5))
    fun = bind_arguments(
        _evaluate_feedback_cost,
        plant,
        effort_weight,
        choose_option(rng, [np.inf, np.inf, 5.0, 20.0]),
        rng.random() < 0.5,
    )
    tuned_gains = refine_optimum(fun, make_bounds(0.05, 50, d), np.resize([3.0, 2.0, 0.5], d)).x_best
    assert tuned_gains is not None
    return Landscape(fun, sample_user_bounds(rng, tuned_gains, signed=rng.random() < 0.25), tuned_gains)
