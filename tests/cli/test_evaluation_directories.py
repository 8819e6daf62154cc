"""`hybridopt run` with templates, output files and a directory per evaluation."""

import csv
import json
import subprocess
from pathlib import Path

import pytest
from helpers import read_lines

from hybridopt.cli import main

SIMULATOR_SOURCE = r"""awk '{ v[$1] = $3 }
END { printf "mass = %.15g kg\nstress = %.15g\n", v["x"] + v["offset"], 1 / v["x"] }' model.in > model.out"""
OPTIONS = ["--param", "x=0.1:2", "--template", "model.in", "--output", "model.out", "--objective", "mass"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.in").write_text("x = {x}\noffset = 10\n")
    write_simulator(SIMULATOR_SOURCE)


@pytest.fixture
def tune_simulator(capsys):
    def run_command(*options, command=("./simulate",), expected_status=0):
        status = main(["run", *OPTIONS, "--seed", "0", "--budget", "4", "--json", *options, "--", *command])
        out, err = capsys.readouterr()
        assert status == expected_status, err
        return json.loads(out) if out else err

    return run_command


def write_simulator(source):
    Path("simulate").write_text(f"#!/bin/sh\necho >> '{Path.cwd()}/calls'\n{source}\n")
    Path("simulate").chmod(0o755)


def test_constrained_optimum_is_found_by_concurrent_runs(tune_simulator):
    options = ["--constraint", "stress<=2", "--budget", "60", "--workers", "3", "--csv", "history.csv"]
    result = tune_simulator(*options)
    assert result["x"]["x"] == pytest.approx(0.5, abs=1e-4)
    assert result["constraints"]["stress"] == pytest.approx(2, abs=1e-3)
    for row in csv.DictReader(read_lines(Path("history.csv"))):
        assert float(row["fun"]) == pytest.approx(float(row["x"]) + 10, rel=1e-13)
        assert float(row["stress"]) == pytest.approx(1 / float(row["x"]), rel=1e-12)
    assert list(Path("hybridopt-runs").iterdir()) == [Path(result["directory"])]
    subprocess.run(result["command"], cwd=result["directory"], check=True)
    assert f"mass = {result['fun']:.15g} kg" in Path(result["directory"], "model.out").read_text()
    assert tune_simulator(*options)["fun"] == result["fun"] and len(read_lines(Path("calls"))) == 61


def test_infeasible_result_has_exit_status_1(tune_simulator):
    assert tune_simulator("--constraint", "stress>=100", expected_status=1)["status"] == "infeasible"


def test_template_keeps_its_bytes_and_values_stay_text():
    template = b"\xb5 {kind} \\1 {other} {kind: 1} ${HOME}\r\n|{n:4d}|{x:8.3f}|\r\n"
    Path("deck.txt.tpl").write_bytes(template)
    options = ["$(touch made)", r"\g<0>\n", "{n}"]
    parameters = ["--param", f"kind={','.join(options)}", "--param", "n=7:7:int", "--param", "x=0.5:0.5"]
    assert main(["run", *parameters, "--template", "deck.txt.tpl", "--keep", "--", "echo", "1"]) == 0
    assert {path.read_bytes() for path in Path("hybridopt-runs").glob("0*/deck.txt")} == {
        template.replace(b"{n:4d}|{x:8.3f}", b"   7|   0.500").replace(b"{kind}", option.encode())
        for option in options
    }


def test_failed_directory_is_kept_with_its_streams(tune_simulator):
    write_simulator(f"if mkdir ../first; then echo diverged >&2; exit 3; fi\n{SIMULATOR_SOURCE}")
    assert tune_simulator("--csv", "history.csv")["nfail"] == 1
    row = next(csv.DictReader(read_lines(Path("history.csv"))))
    assert list(Path("hybridopt-runs").glob("0*")) == [Path(row["directory"])]
    assert Path(row["directory"], "hybridopt.stderr").read_text() == "diverged\n"
    assert f"x = {row['x']}" in Path(row["directory"], "model.in").read_text()


@pytest.mark.parametrize(
    ("options", "argument"),
    [
        ([], "model.out"),
        (["--copy", "model.out"], "a"),
        (["--copy", "case", "--output", "case/model.out"], "a"),
    ],
)
def test_stale_output_is_never_read(options, argument, tune_simulator):
    Path("case").mkdir()
    for path in ("model.out", "case/model.out"):
        Path(path).write_text("mass = -1\n")
    write_simulator("true")
    for _ in range(2):
        assert "did not write" in tune_simulator(
            *options, command=["./simulate", argument], expected_status=1
        )
    assert Path("model.out").read_text() == Path("case/model.out").read_text() == "mass = -1\n"


def test_edited_input_starts_a_new_run(tune_simulator):
    Path("data").mkdir()
    Path("data/offset").write_text("")
    write_simulator(SIMULATOR_SOURCE.replace("model.in", "model.in data/*"))
    first_cost = tune_simulator("--copy", "data")["fun"]
    Path("model.out").write_text("from a manual run")
    assert tune_simulator("--copy", "data")["fun"] == first_cost and len(read_lines(Path("calls"))) == 4
    for path, offset in (("model.in", 20), ("data/offset", 30), ("data/z", 40)):
        Path(path).write_text(
            f"x = {{x}}\noffset = {offset}\n" if path == "model.in" else f"offset = {offset}\n"
        )
        assert offset < tune_simulator("--copy", "data")["fun"] < offset + 2.1


def test_template_edited_during_the_run_is_not_resumed(tune_simulator):
    write_simulator(f"echo 'offset = 50' >> '{Path.cwd()}/model.in'\n{SIMULATOR_SOURCE}")
    assert tune_simulator()["fun"] < 13
    assert tune_simulator()["fun"] > 50


def test_explicit_checkpoint_refuses_another_template_or_objective(tune_simulator):
    options = ["--checkpoint", "run.jsonl"]
    tune_simulator(*options)
    assert main(["run", *OPTIONS[:-1], "stress", *options, "--", "./simulate"]) == 2
    Path("model.in").write_text("x = {x}\noffset = 20\n")
    assert "model.in" in tune_simulator(*options, expected_status=2)


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "tools/script.sh", "--data=offset.dat", "model.in"],
        ["sh", "tools/script.sh", "--data=offset.dat", "{cwd}/model.in"],
        ["sh", "-c", "sh tools/script.sh --data={cwd}/offset.dat model.in"],
    ],
)
def test_paths_in_the_command_hold_in_the_directory(command, tune_simulator):
    Path("tools").mkdir()
    Path("tools/script.sh").write_text(SIMULATOR_SOURCE.replace("model.in", '"$2" "${1#*=}"'))
    Path("offset.dat").write_text("offset = 70\n")
    result = tune_simulator(command=[argument.replace("{cwd}", str(Path.cwd())) for argument in command])
    assert result["fun"] == pytest.approx(70 + result["x"]["x"])


@pytest.mark.parametrize(
    ("template", "options", "cause"),
    [
        ("{x}", ["--param", "y=0:1"], "no {y}"),
        ("x", [], "no placeholder"),
        ("\n{ X }", [], "line 2: { X } is not a placeholder"),
        ("{x:4.3f}", [], "too narrow for the value 0.100"),
        ("{x:4d}", [], "cannot format"),
        ("{\0x\0}\0", [], "UTF-16"),
        ("{x}", ["--template", "missing"], "must name a file"),
        ("{x}", ["--copy", "missing"], "does not exist"),
        ("{x}", ["--copy", "."], "contains the current directory"),
        ("{x}", ["--output", "../model.out"], "inside the evaluation's directory"),
        ("{x}", ["--output", "model.in"], "filled template"),
        ("{x}", ["--csv", "model.in"], "overwrite"),
    ],
)
def test_invalid_file_option_is_reported_before_any_evaluation(template, options, cause, tune_simulator):
    Path("model.in").write_text(template)
    assert cause in tune_simulator(*options, expected_status=2)
    assert sorted(path.name for path in Path().iterdir()) == ["model.in", "simulate"]


def test_leftover_file_inside_an_argument_is_refused(tune_simulator):
    Path("mesh.dat").write_text("from a manual run")
    error = tune_simulator(command=["sh", "-c", "./simulate < mesh.dat"], expected_status=2)
    assert "add --copy mesh.dat" in error and not Path("calls").exists()
