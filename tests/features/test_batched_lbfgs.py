"""The batched L-BFGS of ela_local, compared with SciPy's L-BFGS-B."""

import numpy as np
import pytest
from scipy.optimize import minimize

from hybridopt.features.batched_lbfgs import run_lbfgs

UPPER_BOUND = 10.0


def evaluate_multimodal(X):
    return (0.2 * (X - 4) ** 2 - np.cos(3 * X)).sum(axis=-1), 0.4 * (X - 4) + 3 * np.sin(3 * X)


def evaluate_exterior_quadratic(X):
    H = np.array([[10.0, 9, 1], [9, 10, 2], [1, 2, 5]])
    Z = X - [12, 3, -1]
    return np.vecdot(Z @ H, Z) / 2, Z @ H


@np.errstate(all="ignore")
def run_with_reference(evaluate, d):
    starts, bounds = np.random.default_rng(0).uniform(0, UPPER_BOUND, (60, d)), [(0, UPPER_BOUND)] * d
    options = {"maxcor": 5, "gtol": 0}
    reference_results = [
        minimize(evaluate, x, jac=True, method="L-BFGS-B", bounds=bounds, options=options) for x in starts
    ]
    return (
        *run_lbfgs(evaluate, starts, UPPER_BOUND),
        np.array([r.x for r in reference_results]),
        [r.nfev for r in reference_results],
    )


def test_solutions_and_evaluation_counts_match_scipy():
    solutions, evaluation_counts, reference_solutions, reference_counts = run_with_reference(
        evaluate_multimodal, 2
    )

    assert (
        np.abs((solutions - evaluate_multimodal(solutions)[1]).clip(0, UPPER_BOUND) - solutions).max() < 1e-2
    )
    assert (np.abs(solutions - reference_solutions).max(axis=1) < 1e-2).mean() > 0.85
    assert evaluation_counts.mean() == pytest.approx(np.mean(reference_counts), rel=0.2)


def test_converges_to_optimum_on_bounds():
    solutions, _, reference_solutions, _ = run_with_reference(evaluate_exterior_quadratic, 3)

    assert solutions == pytest.approx(reference_solutions, abs=1e-2)
    assert (solutions[:, 0] == UPPER_BOUND).all()
