import numpy as np
import pytest

from hybridopt.selectors.property_training.disc_packing import evaluate_disc_packing


def test_objective_is_negated_smallest_distance():
    optimal_five = [0, 0, 0, 1, 1, 0, 1, 1, 0.5, 0.5]
    close_pair = [0, 0, 0, 1, 1, 0, 1, 1, 0.97, 0.04]

    assert evaluate_disc_packing(np.array([optimal_five, close_pair])) == pytest.approx([-(0.5**0.5), -0.05])
