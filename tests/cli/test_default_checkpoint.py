"""The default checkpoint is resumed exactly when the files that the command names are unchanged."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from hybridopt.cli import main


@pytest.fixture
def tune_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command and returns the best cost."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def run_command(command, *options, budget=3):
        specs = ["--param", "x=0:1"] * ("{x}" in command) + ["--param", "kind=a,b"] * ("{kind}" in command)
        specs += ["--param", "n=1:2:int"] * ("{n}" in command)
        arguments = [*specs, "--budget", str(budget), "--json", *options, "--", *shlex.split(command)]
        assert main(["run", *arguments]) == 0
        return json.loads(capsys.readouterr().out)["fun"]

    return run_command


def write_script(path, source):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(source if path.endswith(".py") else f"#!/bin/sh\necho >> calls\n{source}\n")
    Path(path).chmod(0o755)


def count_calls():
    return len(Path("calls").read_text())


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("./model {x}", ["model"]),
        ("sh 'my model' {x}", ["my model"]),
        ("model {x}", ["bin/model"]),
        ("env A=1 model {x}", ["bin/model"]),
        ("sh -c 'model {x} | cat'", ["bin/model"]),
        ("sh -c 'cd build && ./model {x}'", ["build/model"]),
        ("sh -c 'sh ${1#*=}' {x} --config=model.ini", ["model.ini"]),
        ("sh -c 'sh ${1#-f}' {x} -fmodel.ini", ["model.ini"]),
        ("{kind}-model {x}", ["bin/a-model", "bin/b-model"]),
        ("sh mesh{n}.txt {x}", ["mesh1.txt", "mesh2.txt"]),
        (f"{sys.executable} -BSm models.oven {{x}}", ["models/oven.py"]),
    ],
)
def test_edited_file_starts_a_new_run(tune_command, command, paths):
    for cost in (1, 2):
        for path in paths:
            write_script(path, f"print({cost})" if path.endswith(".py") else f"echo {cost}")
        assert tune_command(command) == cost


def test_earlier_checkpoint_is_resumed_after_an_edit_is_reverted(tune_command):
    for cost in (1, 2, 1, 2):
        write_script("model", f"echo {cost}")
        assert tune_command("./model {x}") == cost
    assert count_calls() == 6


def test_explicit_checkpoint_is_resumed_after_an_edit(tune_command):
    for comment in ("first", "second"):
        write_script("model", f"echo 1 # {comment}")
        tune_command("./model {x}", "--checkpoint", "run.jsonl")
    assert count_calls() == 4  # the best point is evaluated again, to check the stored cost


@pytest.mark.parametrize("log_exists", [False, True])
def test_file_that_the_program_writes_does_not_prevent_resuming(tune_command, log_exists):
    write_script("model", "echo $1 >> $2; echo 1")
    if log_exists:
        Path("log").write_text("earlier\n")
    for budget in (3, 4, 5):
        tune_command("./model {x} log", budget=budget)
    Path("log").unlink()
    tune_command("./model {x} log", budget=6)
    assert count_calls() == 6


@pytest.mark.parametrize("source", ["echo >> $2", "[ -e $2 ] || echo 1 > $2"])
def test_edit_of_a_file_that_the_program_reads_and_writes_starts_a_new_run(tune_command, source):
    write_script("model", f"{source}; head -n 1 $2")
    if source.startswith("echo"):
        Path("state").write_text("1\n")
    assert tune_command("./model {x} state") == 1
    Path("state").write_text("2\n")
    assert tune_command("./model {x} state") == 2


def test_edit_during_a_run_starts_a_new_run_next_time(tune_command):
    write_script("model", "cat $2; if [ $(wc -l < calls) = 2 ]; then echo 2 > $2; fi")
    Path("config").write_text("1\n")
    assert [tune_command("./model {x} config") for _ in range(2)] == [1, 2]


@pytest.mark.parametrize(("is_edited", "expected_cost"), [(False, 1), (True, 2)])
def test_checkpoint_without_a_manifest_is_resumed_unless_a_file_is_newer(
    tune_command, is_edited, expected_cost
):
    write_script("model", "echo 1")
    tune_command("./model {x}")
    checkpoint = Path("hybridopt-d0b329a6.jsonl")  # the name that release 0.1.0 gives it
    checkpoint.with_suffix(".files.json").unlink()
    if is_edited:
        os.utime(checkpoint, (1, 1))
        write_script("model", "echo 2")
    assert tune_command("./model {x}") == expected_cost and count_calls() == 3 * expected_cost


def test_timed_out_point_is_retried_only_under_a_larger_timeout(tune_command):
    write_script("model", "if [ $1 = a ]; then echo 2; else [ -e fast ] || sleep 60; echo 1; fi")
    costs = []
    for timeout in ("1", "1", "60", "120"):
        costs.append(tune_command("./model {kind}", "--timeout", timeout))
        Path("fast").touch()
    assert costs == [2, 2, 1, 1] and count_calls() == 3
