"""Parsing of the cost in a program's output."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridopt.cli.cost import has_final_number, read_cost


@pytest.mark.parametrize(
    "output",
    [
        "epoch 3\n0.25\n\n",
        "loss=2.5e-1\r\n",
        "10%\r100%\rcost: .25.",
        " 0.25D+00",
        "\x1b[32m0.25\x1b[0m",
        "[1] 0.25",
        "[0.25]",
        "=> 0.25",
        "tensor(0.2500)",
        "L2 norm of x1: 0.25",
        '{"cost": 0.25}',
        '{"n": 3, "x": [0.1, 0.2], "val_loss": "0.25"}',
        "x=0.3 y=0.5 cost=0.25",
        "rate 0.1, objective value is 0.25",
        "n=3, loss: np.float64(0.25)",
        "f(0.3, 0.5) = 0.25",
        "0.3 -> 0.25",
        "Epoch 10/10: 0.25",
        "last epoch: 0.25",
        "step 100 drag 0.25",
        "drag after 100 steps: 0.25",
        "2027-01-03 12:30:15,123 INFO drag: 0.25",
        "[12:30:15] 0.25",
        "32/32 - 1s - loss: 0.25",
    ],
)
def test_unambiguous_cost_is_read(output):
    assert read_cost(output) == 0.25


@pytest.mark.parametrize(
    "output",
    [
        *(f"cost: 1{separator}234.5" for separator in " ,'’_\xa0\u202f\u2009"),
        "1 234",
        "step 1 234",
        "cost: 0,5",
        "1.234.567",
        "tensor(0.25, device='cuda:0')",
        "tensor(nan, device='cuda:0')",
        "done on cuda:0",
        "0.25\nexit code 0",
        "step 3 of 10",
        "epoch 3 step 100",
        "cost: 0.25 +/- 0.01",
        "cost: 0.25 ± 0.01",
        "cost: 0.25 (0.01)",
        "cost: 0.25 (12%)",
        "[0.25, 0.5]",
        "0.25,0.5",
        "0.25\t0.5",
        "loss=0.25 accuracy=0.9",
        "loss: 0.25 time: 12",
        "0.25 error: 0.01",
        '{"cost": 0.25, "epoch": 3}',
        "cost 0.5 -> 0.25",
        "cost: - 0.25",
        "cost: –0.25",
        "cost < 0.001",
        "cost: <0.001",
        "1/4",
        "1 / 4",
        "1:30",
        "2.5 x 10^-1",
        "2.5 * 10 ** 3",
        "2.5×10⁻¹",
        "2.5E 03",
        "2.5 e-3",
        "0.25-100",
        "0x1p-2",
        "1.2k",
    ],
)
def test_ambiguous_cost_is_not_read(output):
    assert read_cost(output) is None and has_final_number(output)


@pytest.mark.parametrize(
    "output",
    ["", "done", "0.25 s", "0.5\nsaved as model2", "0.5\nfinished 2027-01-03", "finished at 12:30:15"],
)
def test_output_without_a_final_number_has_no_cost(output):
    assert read_cost(output) is None and not has_final_number(output)


def test_signs_and_non_finite_values_are_read():
    assert read_cost("np.float64(−0.5)") == -0.5 and read_cost("cost: -Infinity") == -math.inf
    assert math.isnan(read_cost("step 3 loss NaN"))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(-1e30, 1e30), st.sampled_from(["", "g", ".3e", "+.2f", "12.4E", ",.2f", "_.0f"]))
def test_formatted_number_is_read_exactly_or_reported_as_ambiguous(value, format_spec):
    text = format(value, format_spec)
    is_grouped = "," in text or "_" in text

    assert read_cost(f"n=3 cost: {text}") == (None if is_grouped else float(text))
    assert has_final_number(f"n=3 cost: {text}")
