"""Formatting of features."""

import csv
import io

import pytest

from hybridopt.features.writing import format_csv


@pytest.mark.parametrize("text", ["=1+1", " =1+1", "+A1", "-2+3", "@SUM(A1)", "\tcmd"])
def test_format_csv_escapes_formulas_in_names_and_values(text):
    assert list(csv.reader(io.StringIO(format_csv([{text: text}])))) == [[f"'{text}"], [f"'{text}"]]


def test_format_csv_leaves_numbers_and_plain_text_unchanged():
    assert format_csv([{"a": -2.0, "b": "-3", "c": "x-1"}, {"a": 1}]) == "a,b,c\n-2.0,-3,x-1\n1,nan,nan\n"
