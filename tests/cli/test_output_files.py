"""No subcommand overwrites a file that it did not write."""

import os
from pathlib import Path

import pytest

from hybridopt.cli import main
from hybridopt.cli.output_files import check_output_file

SAMPLE = Path(__file__).parents[1] / "features" / "flacco" / "sphere_d2.csv"
RUN = "run --param x=0:1 --budget 2 --quiet"
USER_DATA = "time,signal\n0,1.5\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("command", "path"),
    [
        (f"{RUN} --csv data.csv -- echo {{x}}", "data.csv"),
        (f"{RUN} --checkpoint data.csv -- echo {{x}}", "data.csv"),
        ("features SAMPLE -o data.csv", "data.csv"),
        ("features data.csv -o data.csv", "data.csv"),
        ("select scenario --report data.csv", "data.csv"),
        ("bench . --functions 1 --dimensions 2 --instances 1 --budget 1", "ert.csv"),
        ("bench . --functions 1 --dimensions 2 --instances 1 --budget 1", "runtimes.png"),
        ("bench . --functions 1 --dimensions 2 --instances 1 --budget 1", "coco/notes"),
    ],
)
def test_existing_file_is_refused_before_any_work(command, path, capsys):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(USER_DATA)

    assert main([str(SAMPLE) if word == "SAMPLE" else word for word in command.split()]) == 2
    assert Path(path).parts[0] in capsys.readouterr().err
    assert Path(path).read_text() == USER_DATA and os.listdir() == [Path(path).parts[0]]


@pytest.mark.parametrize("content", ["", "x,fun,phase\r\n0.5,0.5,probe\r\n"])
def test_csv_replaces_an_empty_file_or_an_earlier_history(content):
    Path("history.csv").write_text(content, newline="")

    for _ in range(2):
        assert main(f"{RUN} --csv history.csv -- echo {{x}}".split()) == 0
    assert len(Path("history.csv").read_text().splitlines()) == 3


def test_csv_refuses_an_earlier_history_that_the_program_reads():
    Path("history.csv").write_text("x,fun,phase\n")
    os.link("history.csv", "link.csv")

    assert main(f"{RUN} --csv link.csv -- true --start=history.csv {{x}}".split()) == 2


def test_csv_is_written_beside_a_file_that_the_program_created():
    assert main([*f"{RUN} --csv out.csv -- sh -c".split(), "echo {x} | tee out.csv"]) == 0

    assert float(Path("out.csv").read_text()) <= 1 and Path("out-2.csv").read_text().startswith("x,fun,")


def test_check_leaves_no_file_behind_a_dangling_link():
    Path("link").symlink_to("target")

    check_output_file(Path("link"), "--csv", lambda text: False)

    assert os.listdir() == ["link"]
