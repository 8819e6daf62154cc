import json

import numpy as np
import pytest
from matplotlib.figure import Figure

from hybridopt import tsp
from hybridopt.cli import main
from hybridopt.tsp import Instance, plot_tour, read_tour

CSV_TEXT = "name,x,y\nA,0,0\n=B,3,4\nC,3,0\nD,0,4\n"


@pytest.fixture(autouse=True)
def create_input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stops.csv").write_text(CSV_TEXT)


def test_summary_has_length_and_tour(capsys):
    assert main(["tsp", "stops.csv"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert (lines[1], lines[-1]) == ("length       14", "tour         1 3 2 4")


def test_json_matches_tour_file_and_plot_is_written(capsys, tmp_path):
    assert main(["tsp", "stops.csv", "--json", "--output", "a.tour", "--plot", "a.png"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["length"], summary["reason"]) == (14, "optimal")
    assert summary["tour"] == (read_tour("a.tour") + 1).tolist()
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_csv_output_keeps_labels_as_text(tmp_path):
    assert main(["tsp", "stops.csv", "--output", "route.csv"]) == 0
    expected = "city_number,label,x,y\n1,A,0.0,0.0\n3,C,3.0,0.0\n2,'=B,3.0,4.0\n4,D,0.0,4.0\n"
    assert (tmp_path / "route.csv").read_text() == expected


@pytest.mark.parametrize("name", ["a.tour", "a.csv", "a.png", "a.svg", "a.pdf"])
def test_only_own_output_is_overwritten(tmp_path, name):
    arguments = ["tsp", "stops.csv", "--output" if name in ("a.tour", "a.csv") else "--plot", name]
    assert [main(arguments), main(arguments)] == [0, 0]
    (tmp_path / name).write_text("notes on hybridopt tsp")
    assert main(arguments) == 2
    assert (tmp_path / name).read_text() == "notes on hybridopt tsp"


def test_interrupt_writes_best_tour(monkeypatch):
    def raise_interrupt(search):
        raise KeyboardInterrupt
        yield

    monkeypatch.setattr(tsp.solve, "enumerate_tours", raise_interrupt)
    assert main(["tsp", "stops.csv", "--output", "a.tour"]) == 130
    assert read_tour("a.tour").tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--output", "stops.csv"], "would overwrite stops.csv"),
        (["--output", "missing/a.tour"], "a directory that exists"),
        (["--plot", "a.xyz"], "--plot must end in"),
        (["--columns", "x", "height"], "height"),
    ],
)
def test_invalid_option_fails_before_search(capsys, tmp_path, options, message):
    assert main(["tsp", "stops.csv", *options]) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out
    assert [path.read_text() for path in tmp_path.iterdir()] == [CSV_TEXT]


def test_plot_draws_closed_tour():
    ax = plot_tour([(0, 0), (3, 0), (3, 4)], [0, 2, 1], Figure().subplots())
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [3, 4], [3, 0], [0, 0]]
    assert ax.get_title() == "3 cities, length 12"


def test_plot_splits_edges_at_antimeridian():
    instance = Instance.from_coordinates([(0, 170), (10, -170)], "haversine")
    line = plot_tour(instance, [0, 1], Figure().subplots()).lines[0].get_xydata()
    np.testing.assert_array_equal(line[:5], [(170, 0), (180, 5), (np.nan, 5), (-180, 5), (-170, 10)])
