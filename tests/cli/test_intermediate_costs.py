"""`hybridopt run --prune`."""

import csv
import json
import math
from pathlib import Path

import pytest
from helpers import read_lines

from hybridopt.cli import main
from hybridopt.cli.intermediate_costs import BLOCK_SIZE, FileFollower, create_step_parser
from hybridopt.cli.named_values import AmbiguousOutputError
from hybridopt.cli.outputs import OutputReader

STEP_COUNT = 8
TRAINING_SOURCE = """echo $1 >> "$CALLS"; echo "batch size: 32"
for i in 1 2 3 4 5 6 7 8; do echo "epoch $i loss $(($1 + 80 / i))"; done"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))


def parse_steps(text, name=None):
    parser = create_step_parser(OutputReader([name] if name else [], [], False))
    Path("output").write_bytes(text.encode())
    costs = map(parser.parse_line, FileFollower(Path("output")).read_lines(is_finished=True))
    return [cost for cost in costs if cost is not None]


def tune_script(source, *options):
    Path("train").write_text(f"#!/bin/sh\n{source}\n")
    Path("train").chmod(0o755)
    common = ["--param", "n=1:1000:int", "--seed", "0", "--budget", "16", "--prune", "--csv", "history.csv"]
    return main(["run", *common, "--json", *options, "--", "./train", "{n}"])


def read_history():
    return list(csv.DictReader(read_lines(Path("history.csv"))))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("3\n2\n1", None),
        ("\ufeff3\r\n\r\n2\r\n1\r\n", None),
        ("lr: 0.1\nLoaded 600\ncost: 3\ncost: 2\nsaved 7\ncost: 1\nfinal cost: 0.5\n", None),
        ("epoch 1/3\nepoch 1: 3\nepoch 2: 2\nepoch 3: 1\n", None),
        ("loss 9\rloss 3\nloss 8\rloss 2\n\x1b[1mloss 1\x1b[0m\n", None),
        ("initial loss 9\nloss=3 acc=0\ntrain loss=7\nLoss=2 acc=0\nloss=1 acc=0\n", "loss"),
        ("loss: mse\nloss: 3 - val_loss: 9\nloss: 2 - val_loss: 9\nloss: 1 - val_loss: 9\n", "loss"),
        ('{"step": 1, "loss": 3}\n{"step": 2, "loss": 2}\n{"step": 3, "loss": 1}\n', "loss"),
        ("minimizing drag\nsteps 3\nstep drag\n1 3\nsaved 7\n2 2\ndrag has fallen 2 times\n3 1\n", "drag"),
        ("Run 7\n\nstep;drag [N]\n1;3,0\n2;2,0\n3;1,0\n", "drag"),
    ],
)
def test_each_cost_line_is_one_step(text, name):
    assert parse_steps(text, name) == [3, 2, 1]


def test_diverged_step_is_counted():
    assert math.isnan(parse_steps("loss 3\nloss nan\n")[1])
    assert math.isnan(parse_steps("loss 3\nloss nan\n", "loss")[1])


@pytest.mark.parametrize(
    ("text", "name"),
    [("train loss 3\nval loss 4\ntrain loss 2\n", None), ("time 900 ms\ntime 1.2 s\n", "time")],
)
def test_incomparable_steps_are_refused(text, name):
    with pytest.raises(AmbiguousOutputError):
        parse_steps(text, name)


def test_line_is_read_only_when_it_is_complete():
    follower = FileFollower(path := Path("output"))
    assert not list(follower.read_lines(False))
    path.write_text("x" * (BLOCK_SIZE - 3) + "\n0.25\n0.1")
    assert list(follower.read_lines(False))[1:] == ["0.25"]
    path.write_text(path.read_text() + "25\n")
    assert list(follower.read_lines(False)) == ["0.125"]


def test_rewritten_file_is_refused():
    follower = FileFollower(path := Path("output"))
    path.write_text("cost 0.5\n")
    list(follower.read_lines(False))
    path.write_text("cost 0.25\n")
    with pytest.raises(AmbiguousOutputError, match="append"):
        list(follower.read_lines(False))


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("", ["--workers", "2"]),
        (
            ' > log; echo "size $1" >> log',
            ["--output", "log", "--objective", "loss", "--constraint", "size>=5"],
        ),
    ],
)
def test_pruned_runs_are_recorded_and_resumed(suffix, options, capsys):
    assert tune_script(TRAINING_SOURCE + suffix, *options) == 0
    result, rows = json.loads(capsys.readouterr().out), read_history()
    pruned_rows = [row for row in rows if row["pruned"] == "True"]
    assert result["fun"] == result["x"]["n"] + 10 and result["nfail"] == 0
    assert result["pruned"] == len(pruned_rows) > 0
    assert all(row["fun"] == "" and int(row["steps"]) < STEP_COUNT for row in pruned_rows)
    assert all(float(row["step1"]) == int(row["n"]) + 80 for row in rows)
    assert not list(Path().glob("hybridopt-runs/0*"))
    assert tune_script(TRAINING_SOURCE + suffix, *options, "--budget", "18") == 0
    assert read_history()[:16] == rows and len(read_lines(Path("calls"))) == 18


def test_no_run_is_pruned_before_min_steps():
    assert tune_script(TRAINING_SOURCE, "--min-steps", "3") == 0
    assert min(int(row["steps"]) for row in read_history()) == 4


def test_failure_after_steps_is_not_a_result(capsys):
    assert tune_script("echo 2; echo 1; exit 3", "--budget", "2") == 1
    assert "exited with status 3" in capsys.readouterr().err


def test_output_without_steps_gives_one_warning(capsys):
    assert tune_script('echo "drag 2"; echo "drag $1"', "--budget", "4") == 0
    assert capsys.readouterr().err.count("fewer than 2 intermediate costs") == 1


@pytest.mark.parametrize("options", [["--objective", "a", "--objective", "b"], ["--min-steps", "0"]])
def test_invalid_option_is_refused(options):
    assert tune_script(TRAINING_SOURCE, *options) == 2 and not Path("calls").exists()
