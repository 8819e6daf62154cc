import numpy as np
import pytest
from scenario_helpers import FILES

from hybridopt.cli import main
from hybridopt.selectors import (
    Scenario,
    Table,
    as_table,
    read_scenario,
    write_scenario,
)


def test_read_joins_files_by_instance(directory):
    scenario = read_scenario(directory)

    assert (scenario.instances, scenario.algorithms) == (("x", "y"), ("007", "b"))
    np.testing.assert_array_equal(scenario.features, [[2, 0, 7], [4, 1, np.nan]])
    assert scenario.step_costs.tolist() == [[2, 5], [3, 9]]
    assert scenario.folds.tolist() == [2, 1]


def test_read_ignores_algorithm_feature_steps(directory):
    text = FILES["description.txt"].replace("[probe]", "[probe, code]").replace("007", "'?'")
    (directory / "description.txt").write_text(text + "algorithm_feature_steps: {code: {provides: lines}}")

    scenario = read_scenario(directory)

    assert (scenario.default_steps, scenario.algorithms) == (("probe",), ("007", "b"))


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ("[]", r"algorithms \['b'\] are not in description.txt"),
        ("[b.v1]", r"\['b'\] are not in description.txt.*\['b.v1'\] of description.txt have no data"),
        ("[b, c]", r"algorithms \['c'\] of description.txt have no data"),
    ],
)
def test_algorithms_come_from_the_runs_if_the_description_differs(directory, described, message):
    expected = vars(read_scenario(directory))
    (directory / "description.txt").write_text(FILES["description.txt"].replace("[b]", described))

    with pytest.warns(UserWarning, match=message):
        np.testing.assert_equal(vars(read_scenario(directory)), expected)


def test_described_feature_without_data_is_omitted_with_a_warning(directory, capsys):
    expected = vars(read_scenario(directory))
    (directory / "description.txt").write_text(FILES["description.txt"].replace("kind]", "kind, width]"))

    with pytest.warns(UserWarning, match=r"features \['width'\] of description.txt have no data"):
        np.testing.assert_equal(vars(read_scenario(directory)), expected)
    assert main(["select", str(directory), "--baselines"]) == 0
    assert capsys.readouterr().err.startswith("hybridopt select: warning: ")


def test_scenario_round_trip(directory):
    scenario = read_scenario(directory)
    write_scenario(scenario, directory / "copy")

    np.testing.assert_equal(vars(read_scenario(directory / "copy")), vars(scenario))
    with pytest.raises(FileExistsError, match="not empty"):
        write_scenario(scenario, directory)


def test_table_round_trip_preserves_names_missing_runs_and_groups(tmp_path):
    costs = np.array([[1, 2], [np.nan, 3], [0.1, 0.2], [5, 4]])
    table = Table([[np.nan], [1e-300], [2], [3]], costs, ["a, b"], ["it's 1%", "no"], groups=list("uvuv"))
    write_scenario(Scenario.from_table(table, "my data", instances=["1", "2 b", "3,c", "é"]), tmp_path)

    scenario = read_scenario(tmp_path)
    restored = as_table(scenario)

    assert (restored.feature_names, restored.algorithms) == (table.feature_names, table.algorithms)
    np.testing.assert_array_equal(restored.features, table.features)
    np.testing.assert_array_equal(restored.costs, np.nan_to_num(costs, nan=3))
    assert scenario.status[1, 0, 0] == "not_applicable"
    assert scenario.folds[0] == scenario.folds[2] != scenario.folds[1] == scenario.folds[3]


def test_read_accepts_bom_crlf_tabs_and_other_case(directory):
    clean = vars(read_scenario(directory))
    for name, text in FILES.items():
        variant = text.replace("@attribute ", "@ATTRIBUTE\t").replace("instance_id", "Instance_ID")
        (directory / name).write_text(variant + "\n\n", encoding="utf-8-sig", newline="\r\n")

    np.testing.assert_equal(vars(read_scenario(directory)), clean)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("description.txt", "[time, score]", "[time, score", "line"),
        ("description.txt", "1.0e+2", "'?'", "algorithm_cutoff_time is '?'"),
        ("description.txt", "[no, true]", "no", "maximize has 1 entries"),
        ("description.txt", "[probe]", "[deep]", "no feature step 'deep'"),
        ("description.txt", "kind]}", "kind], requires: probe}", "require each other"),
        ("algorithm_runs.arff", "x,1,007,10,0.9,ok\n", "", "no run of '007' on instance 'x'"),
        ("algorithm_runs.arff", "x,2,b", "x,1,b", "data row 4 repeats"),
        ("algorithm_runs.arff", "x,2,b", "x,2,c", "no run of 'c' on instance 'y'"),
        ("algorithm_runs.arff", "b,40", "b,?", "status ok, but its time is nan"),
        ("algorithm_runs.arff", "b,40", "b,-4", "its time is -4"),
        ("algorithm_runs.arff", "b,40", "b,forty", "line 12: a numeric attribute"),
        ("algorithm_runs.arff", "b,40,", "b,", "line 12: the number of values"),
        ("algorithm_runs.arff", "@DATA", "", "expected @RELATION"),
        ("feature_values.arff", "y,1,4,q,?\n", "", "no row for instance_id 'y'"),
        ("feature_runstatus.arff", "presolved", "done", "the status 'done'"),
        ("feature_costs.arff", "5,2", "5,-2", "the cost -2"),
        ("cv.arff", "x,1,2", "x,1,?", "not an integer"),
        ("cv.arff", "x,1,2", "z,1,2", "'z' is not in algorithm_runs.arff"),
    ],
)
def test_malformed_scenario_error_names_file_and_cause(directory, capsys, name, old, new, cause):
    (directory / name).write_text(FILES[name].replace(old, new))

    assert main(["select", str(directory), "--baselines"]) == 2
    message = capsys.readouterr().err
    assert name in message
    assert cause in message
