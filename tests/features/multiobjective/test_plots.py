import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hybridopt.features.multiobjective import compute_gradient_field, plot_gradient_field

FIELD = compute_gradient_field(lambda X: cdist(X, [[1, 3], [3, 3]]), [(0, 4), (0, 4)], 40, vectorized=True)


def test_decision_space_shows_the_heights_with_x1_horizontal():
    axes = plot_gradient_field(FIELD).axes[0]
    axes.figure.draw_without_rendering()
    image = axes.images[0]

    assert image.get_array()[29:31, 12:28].max() < image.get_array()[12:28, 29:31].min()
    assert image.colorbar.ax.get_yscale() == "log"
    assert axes.lines[1].get_ydata() == pytest.approx(3, abs=0.1)


def test_objective_space_shows_the_front():
    axes = plot_gradient_field(FIELD, space="objective", axis_names=["cost", r"$\mass$"]).axes[0]
    axes.figure.draw_without_rendering()

    assert np.sum(axes.lines[1].get_xydata(), axis=1) == pytest.approx(2, abs=0.15)
    assert axes.get_ylabel() == r"$\mass$"
    with pytest.raises(ValueError, match="space is 'other'"):
        plot_gradient_field(FIELD, space="other")
