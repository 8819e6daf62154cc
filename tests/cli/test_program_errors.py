"""Programs and outputs that `hybridopt run` refuses instead of reading a wrong cost."""

import json

import pytest

from hybridopt.cli import main
from hybridopt.cli.named_values import AmbiguousOutputError
from hybridopt.cli.outputs import OutputReader

RUN_ARGUMENTS = ["run", "--param", "x=0:1", "--budget", "1", "--no-checkpoint", "--quiet", "--json"]


@pytest.mark.parametrize(
    "value", ["0m2.500s", "1h 5m", "1 min 30 s", "2 days, 3 hours", "2.5E -03", "0.5 -> 0.25", "1.2 million"]
)
def test_compound_value_is_ambiguous(value):
    with pytest.raises(AmbiguousOutputError):
        OutputReader(["real"], [], False).read_values(f"real\t{value}")


@pytest.mark.parametrize("units", [("s", "min"), ("ms", "sec"), ("seconds", "hours"), ("bytes", "kB")])
def test_change_of_unit_is_ambiguous(units):
    reader = OutputReader(["cost"], [], False)
    assert reader.read_values(f"cost: 50 {units[0]}") == ([50], [])
    with pytest.raises(AmbiguousOutputError):
        reader.read_values(f"cost: 1.2 {units[1]}")


def test_plural_is_the_same_unit():
    reader = OutputReader(["cost"], [], False)
    assert [reader.read_values(f"cost: {text}")[0] for text in ("1 second", "2 seconds")] == [[1], [2]]


@pytest.mark.parametrize(
    "output", ["0.25\nElapsed time: 3.2", "loss: 0.25\nsaved\nDone in 3", "0.25\niterations = 37"]
)
def test_statistic_after_the_cost_is_ambiguous(output, capsys):
    assert main([*RUN_ARGUMENTS, "--", "printf", f"{output}%.0s", "{x}"]) == 2
    assert "may be in either line" in capsys.readouterr().err


@pytest.mark.parametrize(
    "output", ["threads: 4\ntime: 0.25", "loss: 0.5\ndrag: 0.25", "1.5\ntime loss: 0.25"]
)
def test_last_number_is_the_cost_without_an_earlier_candidate(output, capsys):
    assert main([*RUN_ARGUMENTS, "--", "printf", f"{output}%.0s", "{x}"]) == 0
    assert json.loads(capsys.readouterr().out)["fun"] == 0.25


def test_script_with_windows_line_endings_is_refused(tmp_path, capsys):
    (path := tmp_path / "simulate").write_bytes(b"#!/bin/sh\r\necho 1\r\n")
    path.chmod(0o755)
    assert main([*RUN_ARGUMENTS, "--", str(path), "{x}"]) == 2
    assert "Unix line endings" in capsys.readouterr().err


def test_each_program_of_a_choice_is_checked_before_the_run(capsys):
    assert main([*RUN_ARGUMENTS, "--param", "program=echo,./absent", "--", "{program}", "{x}"]) == 2
    assert "the program './absent' was not found" in capsys.readouterr().err
