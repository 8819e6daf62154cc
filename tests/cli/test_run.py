"""`hybridopt run`."""

import contextlib
import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from helpers import read_lines, wait_until

from hybridopt import Real
from hybridopt.cli import main, program
from hybridopt.cli.cost import read_cost
from hybridopt.cli.outputs import OutputReader

PROGRAM_SOURCE = """echo "$@" >> calls
echo "step 1 of 1"
awk -v rate="$2" -v n="$4" 'BEGIN { print "cost:", (log(rate) + 3) ^ 2 + (n - 3) ^ 2 }'"""
PARAMETER_OPTIONS = ["--param", "rate=1e-4:1:log", "--param", "n=1:8:int", "--seed", "0"]
COMMAND = ["--", "./simulate", "--rate", "{rate}", "--n", "{n}"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_program(PROGRAM_SOURCE)


def write_program(source):
    Path("simulate").write_text(f"#!/bin/sh\n{source}\n")
    Path("simulate").chmod(0o755)


def tune_program(*options):
    return main(["run", *PARAMETER_OPTIONS, *options, *COMMAND])


def has_exited(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_result_and_history_match_the_program(capsys):
    assert tune_program("--budget", "120", "--workers", "4", "--json", "--csv", "history.csv") == 0
    out, err = capsys.readouterr()
    best, history = json.loads(out), list(csv.DictReader(read_lines(Path("history.csv"))))
    assert best["x"] == {"rate": pytest.approx(0.05, rel=0.5), "n": 3} and "120/120" in err
    assert best["nfev"] == len(history) == len(read_lines(Path("calls"))) == 120
    assert best["fun"] == min(float(row["fun"]) for row in history)
    assert read_cost(subprocess.check_output(best["command"], text=True)) == best["fun"]


def test_default_checkpoint_is_specific_to_the_command(capsys):
    assert tune_program("--budget", "5") == tune_program("--budget", "8") == 0
    out, err = capsys.readouterr()
    assert (
        len(read_lines(Path("calls"))) == 8
        and "Resuming from" in err
        and "command: ./simulate --rate 0." in out
    )
    assert (
        tune_program("--budget", "5", "--maximize") == tune_program("--budget", "5", "--no-checkpoint") == 0
    )
    assert len(read_lines(Path("calls"))) == 18 and len(list(Path().glob("*.jsonl"))) == 2


def test_values_stay_text_in_the_command_and_in_the_spreadsheet():
    options = ["$(touch made)", "a b; touch made", "=1+1", "{kind}", "-3"]
    write_program("""printf '%s|%s|%s\\n' "$@" >> calls; echo 1""")
    arguments = ["--param", f"kind={','.join(options)}", "--csv", "history.csv"]
    assert main(["run", *arguments, "--", "./simulate", "{kind}", "--", "{other}"]) == 0
    assert sorted(read_lines(Path("calls"))) == sorted(f"{option}|--|{{other}}" for option in options)
    cells = {row["kind"] for row in csv.DictReader(read_lines(Path("history.csv")))}
    assert cells == {*options, "'=1+1"} - {"=1+1"} and not Path("made").exists()


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("echo 1; echo 'no licence found' >&2; exit 3", "status 3\n1\nOn standard error:\nno licence found"),
        ("echo 'all done'", "did not end its output with a number\nall done"),
        ("echo nan", "printed the cost nan"),
    ],
)
def test_initial_failures_stop_the_run_and_show_the_output(source, expected_text, capsys):
    write_program(f"echo >> calls; {source}")
    assert tune_program("--budget", "200") == 1
    assert expected_text in capsys.readouterr().err and len(read_lines(Path("calls"))) == 10
    write_program(PROGRAM_SOURCE)
    assert tune_program("--budget", "4", "--json") == 0
    assert json.loads(capsys.readouterr().out)["nfail"] == 0


def test_timeout_kills_the_program_and_its_children(capsys):
    write_program("if mkdir first 2> /dev/null; then sleep 600 & echo $! > pid; wait; fi; echo 1")
    assert tune_program("--budget", "5", "--timeout", "1", "--json") == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["nfail"] == 1 and "took more than 1 s" in err
    wait_until(lambda: has_exited(Path("pid").read_text()))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_kills_the_programs_and_prints_the_best_result(signal_number, capsys):
    write_program(
        "if [ -e resumed ]; then echo >> calls; echo 2; elif mkdir first 2> /dev/null; then echo 1; "
        "else sleep 600 & echo $! >> pids; wait; fi"
    )
    command = [
        sys.executable,
        "-m",
        "hybridopt",
        "run",
        *PARAMETER_OPTIONS,
        "--workers",
        "2",
        "--json",
        *COMMAND,
    ]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    signal.signal(signal.SIGINT, handler)
    wait_until(lambda: len(read_lines(Path("pids"))) == 2)
    child.send_signal(signal_number)
    assert json.loads(child.communicate(timeout=120)[0])["fun"] == 1 and child.returncode == 130
    wait_until(lambda: all(map(has_exited, read_lines(Path("pids")))))
    Path("resumed").touch()
    assert tune_program("--budget", "4", "--json") == 0
    assert json.loads(capsys.readouterr().out)["nfail"] == 0 and len(read_lines(Path("calls"))) == 3


def test_sigkill_of_the_process_group_kills_the_programs_and_their_descendants():
    write_program("timeout 60 sleep 60 & echo $! >> pids; echo $$ >> pids; wait")  # timeout calls setpgid
    command = [sys.executable, "-m", "hybridopt", "run", *PARAMETER_OPTIONS, "--workers", "2", *COMMAND]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
    wait_until(lambda: len(read_lines(Path("pids"))) == 4)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    wait_until(lambda: all(map(has_exited, read_lines(Path("pids")))), timeout=30)


def test_failure_details_are_kept_in_the_checkpoint_and_the_csv():
    write_program("""[ $1 = a ] && echo 1 || { seq 5000 >&2; echo '"no" {licence}' >&2; exit 3; }""")
    arguments = ["run", "--param", "stderr=a,b", "--checkpoint", "run.jsonl", "--csv", "history.csv"]
    for _ in range(2):  # the second CSV is written from the checkpoint alone
        assert main([*arguments, "--", "./simulate", "{stderr}"]) == 0

    (failure,) = [
        row["failure"] for row in map(json.loads, read_lines(Path("run.jsonl"))) if "failure" in row
    ]
    assert failure["exit_status"] == 3 and failure["stderr"].endswith('5000\n"no" {licence}')
    assert len(failure["stderr"]) <= 4096
    with open("history.csv", newline="") as file:
        rows = {
            row["stderr"]: (row["fun"], row["exit_status"], row["stderr_"]) for row in csv.DictReader(file)
        }
    assert rows == {"a": ("1.0", "", ""), "b": ("", "3", failure["stderr"])}


def test_csv_holds_the_failures_when_every_run_fails():
    write_program("printf '=1\\r=2' >&2; kill -9 $$")
    assert tune_program("--budget", "2", "--csv", "history.csv") == 1
    with open("history.csv", newline="") as file:
        assert [(row["exit_status"], row["stderr"]) for row in csv.DictReader(file)] == [
            ("-9", "'=1\r=2")
        ] * 2


def test_ambiguous_cost_stops_the_run_and_keeps_the_earlier_evaluations(capsys):
    write_program('echo >> calls; if [ $(wc -l < calls) = 3 ]; then echo "cost: 1 234.5"; else echo 999; fi')
    assert tune_program("--budget", "5", "--maximize", "--csv", "history.csv") == 2
    assert Path("history.csv").read_text().count(",999.0,") == 2
    assert "\n    cost: 1 234.5\n" in capsys.readouterr().err
    assert tune_program("--budget", "5", "--maximize", "--json") == 0
    assert json.loads(capsys.readouterr().out)["nfail"] == 0 and len(read_lines(Path("calls"))) == 6


def test_inactive_parameter_shifts_no_argument(capsys):
    write_program('echo "$@" >> calls; echo $#')
    specs = ["--param", "kind=a,b", "--param", "max_n=3:4:int if kind=b", "--json", "--csv", "history.csv"]
    command = ["./simulate", "--max-n", "{max_n}", "--m={max_n}", "-v", "{max_n}", "{kind}"]
    assert main(["run", *specs, "--", *command]) == 0
    assert sorted(read_lines(Path("calls"))) == ["--max-n 3 --m=3 -v 3 b", "--max-n 4 --m=4 -v 4 b", "-v 3 a"]
    result = json.loads(capsys.readouterr().out)
    assert result["verdict"]["is_verified"] and result["local_minima"] == [{"x": result["x"], "fun": 3}]
    rows = csv.DictReader(read_lines(Path("history.csv")))
    assert sorted((row["kind"], row["max_n"]) for row in rows) == [("a", ""), ("b", "3"), ("b", "4")]


def test_front_holds_the_feasible_non_dominated_points(capsys):
    write_program('echo >> calls; [ $1 != 2 ] && echo "mass=$(($1 + $2)) power=$((2 * $1)) size=$1"')
    specs = [
        "--param",
        "a=1:5:int",
        "--param",
        "b=0:1:int",
        "--constraint",
        "size<=4",
        "--csv",
        "history.csv",
    ]
    specs += ["--objective", "mass", "--objective", "power:max"]
    command = ["--", "./simulate", "{a}", "{b}"]
    assert main(["run", *specs, "--front", "front.csv", "--json", *command]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["fun"] == [[1, 2], [3, 6], [4, 8]] and result["constraints"] == {"size": [1, 3, 4]}
    assert result["commands"][1] == ["./simulate", "3", "0"] and result["nfail"] == 2
    rows = csv.DictReader(read_lines(Path("front.csv")))
    assert [[float(row[name]) for name in ("a", "mass", "power")] for row in rows] == [
        [1, 1, 2],
        [3, 3, 6],
        [4, 4, 8],
    ]
    assert main(["run", *specs, *command]) == 0
    assert capsys.readouterr().out.endswith(Path("front.csv").read_text())
    assert len(read_lines(Path("calls"))) == 10 == len(read_lines(Path("history.csv"))) - 1


@pytest.mark.parametrize(
    ("options", "expected_labels"),
    [
        (["--budget", "15"], ["Importances", "slices", "evaluations"]),
        (["--budget", "2"], ["evaluations"]),
        (["--budget", "8", "--objective", "mass", "--objective", "cost"], ["mass", "front"]),
    ],
)
def test_plot_shows_the_result(options, expected_labels):
    write_program('echo "mass=$((9 - $4)) cost=$4"')
    assert tune_program(*options, "--plot", "result.svg") == 0
    assert all(label in Path("result.svg").read_text() for label in expected_labels)


@pytest.mark.parametrize("name", ["result.png", "result.svg", "result.PDF"])
def test_plot_replaces_only_its_own_output(name):
    assert tune_program("--budget", "1", "--plot", name) == tune_program("--budget", "2", "--plot", name) == 0
    Path(name).write_text("a drawing")
    assert tune_program("--plot", name) == 2 and Path(name).read_text() == "a drawing"


def test_several_objectives_that_always_fail_show_the_cause(capsys):
    assert tune_program("--objective", "cost", "--objective", "mass", "--csv", "history.csv") == 1
    assert "gave no value named mass" in capsys.readouterr().err
    assert read_lines(Path("history.csv"))[0].startswith("rate,n,cost,mass,phase,cause")


def test_printed_command_is_quoted_for_cmd_on_windows(monkeypatch):
    monkeypatch.setattr(program, "sys", SimpleNamespace(platform="win32"))
    assert (
        program.format_command([r"C:\my tools\sim.exe", r"a\b", "a&b"]) == r'"C:\my tools\sim.exe" a\b a^&b'
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give the program"),
        (["--", "./simulate", "{rate}", "{m}"], "no {n}"),
        (["--", "./missing", "{rate}", "{n}"], "not found"),
        (["--", "simulate", "{rate}", "{n}"], "write ./simulate"),
        (["--csv", "missing/history.csv", *COMMAND], "missing/history.csv"),
        (["--csv", "log", "--checkpoint", "log", *COMMAND], "overwrite"),
        (["--checkpoint", "simulate", *COMMAND], "checkpoint"),
        (["--plot", "result.txt", *COMMAND], ".png"),
        (["--front", "front.csv", *COMMAND], "two or more"),
        (["--objective", "a", "--objective", "b", "--target", "1", *COMMAND], "target"),
        ([*(f"--objective={name}" for name in "abcdef"), *COMMAND], "--objective is given 6 times"),
        (["--seed", "-1", *COMMAND], "--seed"),
        (["--budget", "0", *COMMAND], "budget"),
        (["--workers", "0", *COMMAND], "workers"),
        (["--param", "n=1:2", *COMMAND], "twice"),
    ],
)
def test_invalid_argument_is_reported_before_any_evaluation(arguments, cause, capsys):
    assert main(["run", *PARAMETER_OPTIONS, *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["simulate"]


def test_closing_the_steps_kills_the_running_program():
    write_program("sleep 60 & echo $$ $! > pids; echo 2; wait")
    reader = OutputReader([], [], False)
    external = program.ExternalProgram(["./simulate", "{x}"], {"x": Real(0, 1)}, None, reader, None, True)
    with contextlib.closing(external):
        steps = external({"x": 0.5})
        assert next(steps) == 2
        steps.close()
        wait_until(lambda: all(map(has_exited, Path("pids").read_text().split())))
