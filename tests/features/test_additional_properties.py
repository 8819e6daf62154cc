import math

import numpy as np
import pytest

from hybridopt._models.tree_ensemble import Forest
from hybridopt.features import draw, predict_all_properties, properties
from hybridopt.features.additional_properties import ADDITIONAL_MODEL_PATH, compute_additional_inputs

X = draw([(-5, 5)] * 3, rng=0)
SPHERE = (X**2).sum(axis=1)


@pytest.mark.parametrize(
    ("name", "positive", "negative"),
    [
        ("ill_scaled", X**2 @ [1, 1e2, 1e4], SPHERE),
        ("homogeneous", SPHERE, np.exp(SPHERE / 4)),
        ("plateaus", np.minimum(SPHERE, 30), SPHERE),
        ("plateaus", (X.round() ** 2).sum(axis=1), SPHERE),
    ],
)
def test_clear_cases_are_classified(name, positive, negative):
    assert predict_all_properties(X, positive)[f"landscape.{name}"] > 0.7
    assert predict_all_properties(X, negative)[f"landscape.{name}"] < 0.3


def test_result_extends_properties_and_is_unit_invariant():
    y = SPHERE + 5 * np.sin(X).sum(axis=1)
    result = predict_all_properties(X, y)

    assert len(result) == 9 and result.items() >= properties(X, y).items()
    assert predict_all_properties(X * [1e-3, 50, 1] + 4, 1e6 * y - 3) == pytest.approx(result, abs=0.02)


def test_unsupported_samples_return_nan():
    wide_X = draw([(0, 1)] * 21, 210, rng=0)
    wide = predict_all_properties(wide_X, wide_X.sum(axis=1))

    assert [math.isnan(value) for value in wide.values()] == [False] * 4 + [True] * 5
    assert all(map(math.isnan, predict_all_properties(X, np.ones(len(X))).values()))


@np.errstate(all="ignore")
def test_model_was_trained_on_current_inputs():
    names = {name for name in compute_additional_inputs(X, SPHERE) if ".costs_" not in name}

    assert set(Forest.load(ADDITIONAL_MODEL_PATH).features) == names
