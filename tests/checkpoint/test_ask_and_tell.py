"""An `Optimizer` that is opened anew for each call, as by separate processes."""

import numpy as np
import pytest
from helpers import read_records

from hybridopt import Optimizer, minimize

BOUNDS = [(-1, 1)] * 2
BUDGET = 12


def evaluate_sphere(x):
    return np.sum((x - 0.3) ** 2, axis=-1)


def run_batches(open_optimizer, batch_size, dtype):
    """Tell the points of each batch one by one, in reverse order."""
    for _ in range(BUDGET // batch_size):
        with open_optimizer() as optimizer:
            assert not optimizer.done
            points = optimizer.ask(batch_size).astype(dtype)
        for x in points[::-1]:
            with open_optimizer() as optimizer:
                optimizer.tell(x, evaluate_sphere(x))
    assert optimizer.done
    return optimizer.result().history


@pytest.mark.parametrize(("batch_size", "dtype"), [(1, float), (1, np.float32), (4, float)])
def test_run_equals_that_of_one_optimizer(batch_size, dtype, tmp_path):
    optimizer = Optimizer(BOUNDS, BUDGET, rng=0)
    expected = run_batches(lambda: optimizer, batch_size, dtype)
    path = tmp_path / "run.jsonl"
    history = run_batches(lambda: Optimizer(BOUNDS, BUDGET, rng=0, checkpoint=path), batch_size, dtype)
    assert history.x.tolist() == expected.x.tolist() and history.phase == expected.phase


def test_points_that_were_not_told_are_dispatched_again(tmp_path):
    path = tmp_path / "run.jsonl"
    with Optimizer(BOUNDS, BUDGET, checkpoint=path) as optimizer:
        points = optimizer.ask(3)
        optimizer.tell(points[0], evaluate_sphere(points[0]))
    result = minimize(evaluate_sphere, BOUNDS, BUDGET, checkpoint=path)
    assert result.history.x[:3].tolist() == points.tolist() and len(read_records(path)) == BUDGET
