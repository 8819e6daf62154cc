"""The examples of docs/openml.md, on the mock server."""

from manual_examples import read_commands, read_script

from hybridopt.cli import main

PAGE = "docs/openml.md"


def test_python_examples_publish_one_run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.add_task(31, ["small", "large"])

    exec(read_script(PAGE), {})

    assert len(server.uploaded_runs) == 1


def test_commands_succeed(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.add_task(31, ["small", "large"])
    for task_id in (1, 2, 3):
        server.add_data_set(task_id, {"NumberOfInstances": 100 * task_id})
        for flow_id in (5, 6):
            server.add_evaluation(task_id, task_id, flow_id, 10 * flow_id, task_id / flow_id)

    assert [main(arguments) for arguments in read_commands(PAGE)] == [0] * 4
