import socket
import traceback

import arff
import openml
import pytest
import xmltodict
from openml_server import API_KEY

from hybridopt.cli import main
from hybridopt.cli.openml import PRESET_NAMES
from hybridopt.openml import publish_run
from hybridopt.openml.flows import convert_space, create_flow
from hybridopt.openml.presets import PRESETS, create_preset
from hybridopt.openml.tasks import load_task


@pytest.fixture
def run_directory(server, tmp_path, capsys):
    server.add_task(1, ["small", "large"])
    options = ["--estimator", "tree", "--budget", "2", "--inner-folds", "2"]
    assert main(["openml", "tune", "1", str(tmp_path), *options]) == 0
    assert capsys.readouterr().out.startswith("task 1: mean predictive_accuracy 0.9")
    return tmp_path


def test_publish_uploads_flow_and_run_once(server, run_directory, capsys):
    (run_directory / "model.pkl").write_text("not a pickle")  # must not be opened

    assert main(["openml", "publish", str(run_directory)]) == 0
    assert publish_run(run_directory) == 501

    assert capsys.readouterr().out == "published as run 501\n"
    (upload,) = server.uploaded_runs
    for name in "predictions", "trace":
        assert (
            arff.loads(upload[name])["data"]
            == arff.loads((run_directory / f"{name}.arff").read_text())["data"]
        )
    description = xmltodict.parse(upload["description"])["oml:run"]
    settings = {
        (int(s["oml:component"]), s["oml:name"]): s["oml:value"] for s in description["oml:parameter_setting"]
    }
    assert settings[int(description["oml:flow_id"]), "n_iter"] == "2"
    assert settings[server.flow_ids["sklearn.impute._base.SimpleImputer"], "strategy"] == '"median"'
    assert not any(API_KEY in path.read_text() for path in run_directory.rglob("*.*"))


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [("apikey", "", "needs an API key"), ("server", "{url}/other", "but openml.config.server is")],
)
def test_publish_checks_configuration_before_any_request(
    server, run_directory, monkeypatch, setting, value, message
):
    monkeypatch.setattr(openml.config, setting, value.format(url=server.url))

    with pytest.raises(ValueError, match=message):
        publish_run(run_directory)

    assert server.post_count == 0


def test_publish_rejects_damaged_or_incomplete_run(server, run_directory):
    (run_directory / "flow.xml").write_text("<oml:flow")
    with pytest.raises(ValueError, match="has a damaged file"):
        publish_run(run_directory)
    (run_directory / "flow.xml").unlink()
    with pytest.raises(ValueError, match=r"has no flow\.xml"):
        publish_run(run_directory)
    assert server.post_count == 0


def test_rejected_key_is_not_printed(run_directory, monkeypatch, capsys):
    monkeypatch.setattr(openml.config, "apikey", "fedcba9876543210")

    assert main(["openml", "publish", str(run_directory)]) == 2

    assert "Authentication failed for <API key>" in capsys.readouterr().err


def test_connection_error_does_not_contain_key(monkeypatch):
    with socket.socket() as unresponsive:  # bound, but not listening
        unresponsive.bind(("127.0.0.1", 0))
        monkeypatch.setattr(
            openml.config, "server", f"http://127.0.0.1:{unresponsive.getsockname()[1]}/api/v1/xml"
        )

        with pytest.raises(OSError, match="api_key=<API key>") as caught:
            load_task(1)

    assert API_KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("labels", [["small", "large"], None])
@pytest.mark.parametrize("name", PRESET_NAMES)
def test_preset_fits_mixed_columns_and_converts_to_flow(server, name, labels):
    server.add_task(1, labels)
    data = load_task(1)

    pipeline, space = create_preset(name, data.X, is_regression=labels is None)

    assert tuple(PRESETS) == PRESET_NAMES
    assert set(convert_space(space)) <= set(pipeline.get_params())
    assert type(pipeline[-1]).__name__ in create_flow(pipeline)[0].name
    assert pipeline.fit(data.X, data.y).score(data.X, data.y) > 0.8
