import numpy as np
import pytest

from hybridopt.features.multiobjective import compute_interaction_features

Y = np.array([[0, 4], [1, 1], [4, 0], [2, 2], [3, 3]])


@pytest.mark.parametrize("y", [Y, Y * [1e-6, 1e9] + [5, -3]])
def test_features_match_a_hand_computed_case(y):
    # The scaled front is (0, 1), (0.25, 0.25), (1, 0), and the rank differences are 4, 0, 4, 0, 0.
    assert compute_interaction_features(y, efficient_sets=[]) == pytest.approx(
        {
            "interaction.nondominated_fraction": 3 / 5,
            "interaction.front_count": 3,
            "interaction.rank_correlation": 1 - 6 * 32 / (5 * 24),
            "interaction.hypervolume": (0.25 * 0.1 + 0.75 * 0.85 + 0.1 * 1.1) / 1.1**2,
            "interaction.efficient_set_count": 0,
        }
    )


@pytest.mark.filterwarnings("error")
def test_constant_objective_has_no_rank_correlation():
    features = compute_interaction_features([[1, 0, 0], [1, 1, 1]])

    assert np.isnan(features["interaction.rank_correlation"])
    assert features["interaction.hypervolume"] == 1


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2], "2 to 4 columns"),
        (np.eye(5), "2 to 4 columns"),
        ([[0, np.nan]], "y is not finite"),
        ([], "^y has"),
        (1.0, "^y has"),
    ],
)
def test_invalid_values_raise_an_error_that_names_the_cause(y, message):
    with pytest.raises(ValueError, match=message):
        compute_interaction_features(y)
