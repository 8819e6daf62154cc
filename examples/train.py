"""A training program for `hybridopt run --prune`: it fits a polynomial, and prints each epoch's loss."""

import argparse
import math

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rate", type=float, default=0.01)
parser.add_argument("--degree", type=int, default=3)
arguments = parser.parse_args()

weights = [0.0] * (arguments.degree + 1)
points = [math.cos(i) for i in range(200)]


def compute_error(x):
    return sum(weight * x**power for power, weight in enumerate(weights)) - math.sin(3 * x)


for epoch in range(30):
    for x in points[:150]:
        step = arguments.rate * compute_error(x)
        weights = [weight - step * x**power for power, weight in enumerate(weights)]
    print(f"epoch={epoch} val_loss={sum(compute_error(x) ** 2 for x in points[150:]) / 50}", flush=True)
