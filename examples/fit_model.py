"""Fit a damped oscillation to noisy measurements. A local method would need a good initial frequency."""

import numpy as np

import hybridopt


def predict_signal(p, t):
    amplitude, decay, frequency, phase, offset = p
    return amplitude * np.exp(-decay * t) * np.cos(frequency * t + phase) + offset


t = np.linspace(0, 5, 120)
measured = predict_signal([2.5, 0.6, 7.0, 1.0, 0.3], t) + np.random.default_rng(1).normal(0, 0.05, t.size)

result = hybridopt.minimize(
    lambda p: np.sum((predict_signal(p, t) - measured) ** 2),
    bounds=[(0, 10), (0, 5), (0, 30), (-np.pi, np.pi), (-5, 5)],
    budget=2000,
    rng=0,
)
print(result)
