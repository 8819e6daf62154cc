import numpy as np
import pandas as pd
import pytest

from hybridopt.cli import main
from hybridopt.openml import build_scenario
from hybridopt.selectors import evaluate, read_scenario

COLUMNS = ["task_id", "data_id", "flow_id", "setup_id", "value"]
ROWS = [
    (1, 10, 5, 50, 0.5),
    (1, 10, 5, 50, 0.75),  # a repeated run
    (1, 10, 6, 60, 0.25),
    (2, 10, 5, 50, 0.5),  # a second task on data set 10, without a run of setup 60
    (3, 30, 5, 50, 0.125),
    (3, 30, 6, 60, 1.0),
]
EXPECTED_VALUES = [[0.625, 0.25], [0.5, np.nan], [0.125, 1.0]]
EVALUATIONS = pd.DataFrame(ROWS, columns=COLUMNS)
QUALITIES = pd.DataFrame({"size": [300.0, 100.0]}, index=[30, 10])


def test_command_writes_scenario_from_server(server, tmp_path, capsys):
    for row in *ROWS, (1, 10, 7, 70, 0.9):
        server.add_evaluation(*row)
    server.add_evaluation(1, 10, 5, 50, 99, function="kappa")
    server.add_data_set(10, {"NumberOfInstances": 100, "NumberOfClasses": 2})
    server.add_data_set(30)  # has no qualities

    assert main(["openml", "scenario", str(tmp_path), "--tasks", "1,2,3,4", "--flows", "5, 6"]) == 0

    output, scenario = capsys.readouterr(), read_scenario(tmp_path)
    assert "3 tasks, 2 setups, 2 features, 16.7% of the runs missing" in output.out
    assert "warning: the task_ids [4] have no usable evaluation" in output.err
    assert (scenario.instances, scenario.algorithms) == (("1", "2", "3"), ("50_flow5", "60_flow6"))
    np.testing.assert_array_equal(scenario.values[..., 0], EXPECTED_VALUES)
    assert scenario.status[1, 1, 0] == "not_applicable"
    np.testing.assert_array_equal(scenario.features, [[100, 2], [100, 2], [np.nan, np.nan]])
    assert scenario.folds[0] == scenario.folds[1] != scenario.folds[2]
    assert evaluate(scenario, baselines=True).summary()["vbs"] == pytest.approx(2.125 / 3)


def test_listing_is_not_truncated_at_one_page(server):
    server.add_data_set(10)
    for _ in range(10_000):
        server.add_evaluation(1, 10, 5, 50, 0.5)
    server.add_evaluation(1, 10, 5, 51, 0.25)

    assert build_scenario([1], [5]).values.ravel().tolist() == [0.5, 0.25]


def test_tables_replace_downloads():
    scenario = build_scenario(
        evaluations=EVALUATIONS[::-1], qualities=QUALITIES, measure="mean_absolute_error"
    )

    np.testing.assert_array_equal(scenario.values[..., 0], EXPECTED_VALUES)
    assert scenario.features.ravel().tolist() == [100, 100, 300]
    assert not scenario.maximize


def test_min_task_count_omits_sparse_setups():
    assert build_scenario(evaluations=EVALUATIONS, qualities=QUALITIES, min_task_count=3).algorithms == (
        "50",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task_ids": [1]}, "must both be non-empty"),
        ({"task_ids": [1], "flow_ids": [5]}, "OpenML has no evaluation"),
        ({"task_ids": [1], "flow_ids": ["five"]}, "each of flow_ids must be an OpenML ID"),
        ({"evaluations": EVALUATIONS, "measure": "run_memory"}, "maximize must be set"),
        ({"evaluations": EVALUATIONS.drop(columns="data_id")}, "no column 'data_id'"),
        ({"evaluations": EVALUATIONS.assign(value="high")}, "invalid value"),
        ({"evaluations": EVALUATIONS, "min_task_count": 4}, "on at least 4 of the tasks"),
        ({"evaluations": EVALUATIONS, "qualities": QUALITIES[:1]}, "no row for 10"),
    ],
)
def test_invalid_input_error_names_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        build_scenario(**arguments)
