"""Random expression trees, run by one compiled interpreter so that no problem needs its own compilation."""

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
    sample_log_uniform,
)

ADD, MULTIPLY, DIVIDE, MAXIMUM, SQUARE, SINE, EXP, LOG, ABS, TANH = range(10)


def _generate_trees(rng: Generator, d: int, leaves: list[list[int]]) -> tuple[IntArray, FloatArray, IntArray]:
    """Generate one tree per list of variables. Return the instructions, constants and root registers.

    An instruction is (operation, left register, right register). The first d registers hold x, and each
    instruction writes the next one.
    """
    binary = rng.choice(4, 50, p=rng.dirichlet([6, 2, 0.7, 0.3]))
    unary = rng.choice(6, 50, p=rng.dirichlet([3, 1.5, 1, 1, 0.5, 0.7])) + SQUARE
    code: list[tuple[int, int, int]] = []
    roots = []
    for operands in leaves:
        while len(operands) > 1:
            left, right = (operands.pop(rng.integers(len(operands))) for _ in range(2))
            code.append((binary[rng.integers(50)], left, right))
            if rng.random() < 0.6:
                code.append((unary[rng.integers(50)], d + len(code) - 1, 0))
            operands.append(d + len(code) - 1)
        roots.append(operands[0])
    constants = rng.normal(size=(len(code), 2))
    constants[:, 0] = np.sign(constants[:, 0]) * sample_log_uniform(rng, 0.5, 2, len(code))
    return np.array(code, dtype=np.int64), constants, np.array(roots)


@compile_kernel
def _run_instructions(code: IntArray, constants: FloatArray, x: FloatArray) -> FloatArray:
    out = np.empty(x.size + len(code))
    for i in range(x.size):
        out[i] = x[i]
    for i in range(len(code)):
        operation, b = code[i, 0], out[code[i, 2]]
        a = constants[i, 0] * out[code[i, 1]] + constants[i, 1]
        if operation == ADD:
            a += b
        elif operation == MULTIPLY:
            a *= b
        elif operation == DIVIDE:
            a /= 0.3 + b * b
        elif operation == MAXIMUM:
            a = max(a, b)
        elif operation == SQUARE:
            a *= a / 2
        elif operation == SINE:
            a = math.sin(2 * a)
        elif operation == EXP:
            a = math.exp(min(a / 2, 10.0))
        elif operation == LOG:
            a = math.log(0.1 + a * a)
        elif operation == ABS:
            a = abs(a)
        else:
            a = math.tanh(a)
        out[x.size + i] = a
    return out


@compile_kernel
def _evaluate_trees(
    code: IntArray, constants: FloatArray, roots: IntArray, targets: FloatArray, power: float, x: FloatArray
) -> float:
    """Return the sum of |root - target|^power. With power 0, return the sum of roots plus targets[0]·|x|²."""
    registers = _run_instructions(code, constants, x)
    total = 0.0
    for i in range(roots.size):
        value = registers[roots[i]]
        total += abs(value - targets[i]) ** power if power else value
    if not power:
        for i in range(x.size):
            total += targets[0] * x[i] * x[i]  # moves most minima into the interior
    return total


def generate_expression(rng: Generator, d: int) -> Landscape:
    """Generate a sum of random expressions with a quadratic regularization term."""
    variables = rng.permutation(np.arange(2 * d + 6) % d)
    trees = [part.tolist() for part in np.array_split(variables, rng.integers(1, 4))]
    ridge_weights = np.full(len(trees), sample_log_uniform(rng, 0.01, 1))
    half_width = sample_log_uniform(rng, 1.5, 6)
    low = -half_width * rng.uniform(0.3, 1.7, d)
    return Landscape(
        bind_arguments(_evaluate_trees, *_generate_trees(rng, d, trees), ridge_weights, 0.0),
        make_bounds(low, low + 2 * half_width, d),
    )


def generate_equations(rng: Generator, d: int) -> Landscape:
    """Generate the residual norm of a sparse nonlinear system that has a solution."""
    trees = [[i % d, *rng.integers(d, size=rng.integers(1, 4))] for i in range(d + rng.integers(3))]
    code, constants, roots = _generate_trees(rng, d, trees)
    half_width = sample_log_uniform(rng, 1, 5)
    x_best = rng.uniform(-0.9 * half_width, 0.9 * half_width, d)
    targets = _run_instructions(code, constants, x_best)[roots]
    fun = bind_arguments(
        _evaluate_trees, code, constants, roots, targets, choose_option(rng, [1.0, 2.0, 2.0, 2.0])
    )
    return Landscape(fun, make_bounds(-half_width, half_width, d), x_best)
