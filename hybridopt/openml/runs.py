"""The directory of a finished run: writing it, and publishing it to OpenML."""

import json
import shutil
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.parsers.expat import ExpatError

import arff
import openml
from openml import OpenMLFlow, OpenMLRun

from hybridopt.openml.client import translate_client_errors
from hybridopt.openml.flows import ParameterSetting, resolve_settings

CLIENT_FILES = ("description.xml", "flow.xml", "predictions.arff", "trace.arff")
SETTINGS_FILE = "parameters.json"
PUBLISHED_FILE = "published.json"


def write_run(run: OpenMLRun, settings: list[ParameterSetting], directory: Path) -> None:
    """Write the client's files, and the parameter settings, which the client keeps only in a pickle."""
    with TemporaryDirectory() as temporary_directory:  # the client requires an empty directory
        with translate_client_errors():
            run.to_filesystem(temporary_directory, store_model=False)
        _copy_client_files(Path(temporary_directory), directory)
    content = {"format": 1, "server": openml.config.server, "settings": settings}
    (directory / SETTINGS_FILE).write_text(json.dumps(content, indent=1))


def publish_run(run_directory: str | PathLike[str]) -> int:
    """Upload a run, and its flow unless the server has it. The upload is public.

    The server and the API key are those of `openml.config`.

    Parameters
    ----------
    run_directory : str or path
        The `output_directory` of a finished `tune_on_task`.

    Returns
    -------
    int
        The run's ID. It is stored in `run_directory`, so a second call returns it without another upload.

    Raises
    ------
    ValueError
        If the run is incomplete or belongs to another server, or no API key is set.
    OSError
        If the server is unreachable or rejects the run.
    """
    directory = Path(run_directory)
    if (directory / PUBLISHED_FILE).exists():
        return json.loads((directory / PUBLISHED_FILE).read_bytes())["run_id"]
    run, flow, settings, server = _read_run(directory)
    if server != openml.config.server:
        raise ValueError(
            f"{directory} has a task of {server}, but openml.config.server is {openml.config.server}"
        )
    if not openml.config.apikey:
        config_path = openml.config.determine_config_file_path()
        raise ValueError(f"publishing needs an API key: add the line 'apikey = KEY' to {config_path}")
    with translate_client_errors():
        flow.publish()
        run.flow_id, run.parameter_settings = flow.flow_id, resolve_settings(settings, flow)
        run.publish()
    assert run.run_id is not None
    (directory / PUBLISHED_FILE).write_text(json.dumps({"run_id": run.run_id}))
    return run.run_id


def _read_run(directory: Path) -> tuple[OpenMLRun, OpenMLFlow, list[ParameterSetting], str]:
    if missing := [name for name in (*CLIENT_FILES, SETTINGS_FILE) if not (directory / name).is_file()]:
        raise ValueError(f"{directory} is not a finished run of tune_on_task: it has no {missing[0]}")
    with TemporaryDirectory() as temporary_directory:  # the client would unpickle a model.pkl in `directory`
        _copy_client_files(directory, Path(temporary_directory))
        try:
            run = OpenMLRun.from_filesystem(temporary_directory, expect_model=False)
            content = json.loads((directory / SETTINGS_FILE).read_bytes())
            assert run.flow is not None
            return run, run.flow, content["settings"], content["server"]
        except (ValueError, KeyError, TypeError, ExpatError, arff.ArffException) as error:
            raise ValueError(f"{directory} has a damaged file: {type(error).__name__}: {error}") from error


def _copy_client_files(source: Path, destination: Path) -> None:
    for name in CLIENT_FILES:
        shutil.copyfile(source / name, destination / name)
