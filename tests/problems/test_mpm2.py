import numpy as np
import pytest

from hybridopt.problems.mpm2 import generate_multiple_peaks


@pytest.mark.parametrize("topology", ["funnel", "random"])
@pytest.mark.parametrize(("d", "count"), [(1, 4), (2, 1), (2, 30), (5, 20)])
def test_values_and_minimum_count_match_definition(topology, d, count):
    f = generate_multiple_peaks(d, count, topology, rng=d)
    points = np.vstack([f.positions, np.random.default_rng(0).random((200, d))])
    m = np.linalg.norm(np.einsum("pjk,npk->npj", f.whitening_matrices, points[:, None] - f.positions), axis=2)
    g = f.heights / (1 + m**f.shapes / f.radii)
    peak_count = len(f.positions)

    assert f(points) == pytest.approx(1 - g.max(axis=1))
    assert np.sum(g[:peak_count].argmax(axis=1) == np.arange(peak_count)) == len(f.minima) == count
    assert f(points[0]) == 0 < f(points[1:]).min()
    assert points.min() >= 0 and points.max() <= 1


def test_funnel_minima_increase_with_distance():
    f = generate_multiple_peaks(3, 25, "funnel", rng=0)
    by_distance = np.argsort(np.linalg.norm(f.minima - f.positions[0], axis=1))

    assert np.all(np.diff(f(f.minima)[by_distance]) > 0)
