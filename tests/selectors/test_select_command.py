import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scenario_helpers import FILES, SMALL_LEARNER, create_runtime_scenario, create_two_class_scenario

from hybridopt.cli import main
from hybridopt.selectors import (
    evaluate,
    read_scenario,
    write_index,
    write_report,
    write_scenario,
)


def read_table_rows(path):
    return [re.findall("<td>(.*?)</td>", row) for row in re.findall("<tr>(<td>.*)</tr>", path.read_text())]


def test_command_without_features_requires_baselines(directory, capsys):
    (directory / "feature_values.arff").unlink()

    assert main(["select", str(directory)]) == 2
    assert "feature_values.arff" in capsys.readouterr().err
    assert main(["select", str(directory), "--baselines", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["sbs"], summary["vbs"], summary["selector"]) == (505, 505, None)


def test_command_prints_summary(tmp_path, capsys):
    write_scenario(create_two_class_scenario(runtime=60, feature_cost=7), tmp_path)

    assert main(["select", str(tmp_path), "--trees", "4", "--approach", "pairwise"]) == 0
    assert capsys.readouterr().out.splitlines()[3].split()[:3] == ["selector", "67", "100.0%"]


def test_report_is_self_contained_and_escapes_names(tmp_path):
    scenario = replace(create_two_class_scenario(60, 7), name="<script>", algorithms=("<script>", r"$\bad{$"))

    write_report(evaluate(scenario, SMALL_LEARNER), tmp_path / "report.html")

    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count(" src=") == page.count(' src="data:image/png') == 6


def test_report_summarizes_features_and_steps(directory):
    write_report(evaluate(read_scenario(directory), baselines=True), directory / "report.html")

    rows = read_table_rows(directory / "report.html")
    assert ["size", "0", "2", "2", "2.5", "3", "3.5", "4", "3", "1"] in rows
    assert ["depth", "1", "1", "7", "7", "7", "7", "7", "7", "0"] in rows
    assert ["basic", "no", "2", "", "2.5", "3", "ok 1, presolved 1"] in rows


def test_command_compares_standard_learners(tmp_path, capsys):
    write_scenario(create_two_class_scenario(runtime=60, feature_cost=7), tmp_path)

    assert main(["select", str(tmp_path), "--baselines", "--compare-learners", "--trees", "4", "--json"]) == 0

    learners = json.loads(capsys.readouterr().out)["learners"]
    assert len(learners) == 5
    for result in learners.values():
        assert (result["value"], result["misclassification_penalty"]) == (pytest.approx(67), 0)


def test_command_writes_index_of_several_scenarios(tmp_path, capsys):
    for name, runtimes in ("a #1", [[1, 4], [9, 2.0]]), ("b", [[3, 5], [5, 7.0]]):
        scenario = create_runtime_scenario(np.array(runtimes), np.ones((2, 1)))
        write_scenario(replace(scenario, name=f"<{name}>"), tmp_path / name)
    directories = [str(tmp_path / "a #1"), str(tmp_path / "b")]

    assert (
        main(["select", *directories, "--baselines", "--json", "--report", str(tmp_path / "all.html")]) == 0
    )

    assert [summary["sbs"] for summary in json.loads(capsys.readouterr().out)] == [3, 4]
    link = '<a href="all-a%20%231.html">&lt;a #1&gt;</a>'
    assert read_table_rows(tmp_path / "all.html")[0] == [link, "2", "2", "1", "PAR10", "3", "", "1.5", ""]
    assert "<h1>&lt;a #1&gt;</h1>" in (tmp_path / "all-a #1.html").read_text()


def test_command_overwrites_only_its_own_report(directory, capsys):
    arguments = ["select", str(directory), "--baselines", "--report"]
    write_index({}, directory / "old.html")

    assert main([*arguments, str(directory / "description.txt")]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert (directory / "description.txt").read_text() == FILES["description.txt"]
    assert main([*arguments, str(directory / "old.html")]) == 0
