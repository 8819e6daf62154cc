"""The checkpoint file: its format, its lock, and corrupt or foreign content."""

import json
import multiprocessing.pool
import os
import resource
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    BOUNDS,
    RecordingObjective,
    evaluate_multimodal,
    evaluate_quadratic,
    read_lines,
    read_records,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.optimize import NonlinearConstraint

from hybridopt import Choice, Integer, Optimizer, Real, minimize

SAMPLE_PATH = Path(__file__).parents[1] / "data" / "checkpoint-1.jsonl"
SAMPLE_SPACE = {"rate": Real(1e-4, 1, log=True), "depth": Integer(1, 8), "kind": Choice(["a", "b"])}


def accuracy(p):  # the sample file records this name
    return 1 - p["rate"]


def test_version_1_sample_loads_completely(path):
    shutil.copy(SAMPLE_PATH, path)
    result = minimize(accuracy, SAMPLE_SPACE, 8, maximize=True, checkpoint=path)
    assert result.nfev == 8 and path.read_bytes().startswith(SAMPLE_PATH.read_bytes())
    assert result.history.x[1] == {"rate": 0.25, "depth": 8, "kind": "b"}
    assert np.array_equal(result.history.fun[:5], [0.99, 0.75, np.nan, -np.inf, 0.9999], equal_nan=True)
    assert result.history.phase[:5] == ["probe", "design", "design", "cma", "given"]


def test_output_is_version_1_strict_json(path):
    values = iter([0.5, np.nan, -np.inf])

    def accuracy(p):
        return next(values)

    minimize(accuracy, SAMPLE_SPACE, 3, maximize=True, checkpoint=path)
    header, *entries = (json.loads(line, parse_constant=pytest.fail) for line in read_lines(path))
    assert (header | {"seed": 7}).items() >= json.loads(read_lines(SAMPLE_PATH)[0]).items()
    assert [entry["fun"] for entry in entries] == [0.5, "nan", "-inf"]


def test_fsync_frequency_depends_on_evaluation_time(path, fsync_calls, monkeypatch):
    for seconds, expected in ((2.0, 1 + 20 + 1), (1e-3, 1 + 1)):  # plus the header and close()
        fun = RecordingObjective()
        monkeypatch.setattr(time, "monotonic", lambda fun=fun, duration=seconds: duration * len(fun.points))
        minimize(fun, BOUNDS, 20, checkpoint=path.with_name(f"{seconds}.jsonl"))
        assert len(fsync_calls) == expected
        fsync_calls.clear()


def test_truncated_file_keeps_complete_lines(path):
    options = {"checkpoint": path, "solver": "de", "rng": 0}  # selecting a solver would double the time
    minimize(RecordingObjective(), [(-5, 5)], 3, **options)
    data, expected = path.read_bytes(), read_records(path)
    for length in range(len(data)):
        path.write_bytes(data[:length])
        fun = RecordingObjective()
        minimize(fun, [(-5, 5)], 3, **options)
        assert len(fun.points) == 3 - max(0, data[: length + 1].count(b"\n") - 1)
        assert read_records(path) == expected


@pytest.mark.parametrize(
    "encode",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"  \n\n"),
        lambda data: data + b"\0" * 500,
    ],
    ids=["BOM", "CRLF", "blank lines", "trailing null bytes"],
)
def test_encoding_variants_are_read(path, encode):
    path.write_bytes(encode(SAMPLE_PATH.read_bytes()))
    for _ in range(2):
        result = minimize(accuracy, SAMPLE_SPACE, 7, maximize=True, checkpoint=path)
        assert result.history.fun[:2].tolist() == [0.99, 0.75] and result.nfev == 7


def assert_rejected(path, message, fun=accuracy, bounds=SAMPLE_SPACE, **options):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message) as caught:
        minimize(fun, bounds, 20, checkpoint=path, **{"maximize": True} | options)
    assert not hasattr(caught.value, "hybridopt_result")  # so no evaluation had begun
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bounds": BOUNDS[:2]}, "3 parameters"),
        ({"bounds": SAMPLE_SPACE | {"depth": Integer(1, 9)}}, "depth"),
        ({"bounds": SAMPLE_SPACE | {"kind": Choice(["b", "a"])}}, "kind"),
        ({"maximize": False}, "maximize"),
        ({"constraints": NonlinearConstraint(lambda p: p["rate"], 0, 1)}, "constraints"),
        ({"fun": evaluate_quadratic}, "function is accuracy"),
    ],
)
def test_different_problem_is_rejected(path, change, message):
    shutil.copy(SAMPLE_PATH, path)
    assert_rejected(path, f"another problem.*{message}", **change)


def test_lambdas_are_distinguished_unless_function_is_null(path):
    minimize(lambda x: x.sum(), BOUNDS, 5, checkpoint=path)
    assert minimize(lambda x: x.sum(), BOUNDS, 6, checkpoint=path).nfev == 6
    assert_rejected(path, "fun has changed", lambda x: x.prod(), BOUNDS, maximize=False)
    path.write_text(path.read_text().replace('"<lambda>"', "null"))
    assert minimize(np.sum, BOUNDS, 7, checkpoint=path).nfev == 7


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer format 2"),
        ('"seed": 7, ', "", "first line"),
        ('"fun": 0.75', '"fun": 0.75,,', "line 3 is not JSON"),
        ('"given"}', '"given",}', "line 7 is not JSON"),
        (', "phase": "probe"}', "", "line 2 is not JSON"),
        ("\n", "\r", "a line of JSON"),
        ('"fun": 0.75, ', "", "line 3 .*no 'fun'"),
        ("[0.25, 8.0, 1.0]", "[0.25, 8.0]", "line 3 .*3 numbers"),
        ("[0.25, 8.0, 1.0]", "[0.25, 8.0, 2.0]", "line 3 is not in the search space"),
        ("[0.25, 8.0, 1.0]", "[0.25, 7.5, 1.0]", "line 3 is not in the search space"),
    ],
)
def test_newer_or_corrupt_file_is_rejected(path, old, new, message):
    path.write_text(SAMPLE_PATH.read_text().replace(old, new))
    assert_rejected(path, message)


@pytest.mark.parametrize(
    "data", [b"my notes", b"2027", b"x,y\n1,2\n", b'{"a": 1}\n', b"{\n}", b"\x80\x04K\x01.", b"[" * 99_999]
)
def test_non_checkpoint_file_is_rejected(path, data):
    path.write_bytes(data)
    assert_rejected(path, "does not begin as a hybridopt checkpoint")


def test_locked_file_is_rejected_until_run_ends(path):
    def open_second_run(best):
        assert_rejected(path, "in use by another run")

    minimize(accuracy, SAMPLE_SPACE, 2, maximize=True, checkpoint=path, callback=open_second_run)
    assert minimize(accuracy, SAMPLE_SPACE, 3, maximize=True, checkpoint=path).nfev == 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_worker_does_not_hold_lock(path):
    with Optimizer(BOUNDS, 5, checkpoint=path):
        pool = multiprocessing.get_context("fork").Pool(1)
        pool.apply(os.getpid)
    with pool:
        assert minimize(evaluate_quadratic, BOUNDS, 5, checkpoint=path).nfev == 5


def test_unwritable_path_fails_before_evaluation(tmp_path):
    fun = RecordingObjective()
    with pytest.raises(FileNotFoundError, match="missing"):
        minimize(fun, BOUNDS, 5, checkpoint=tmp_path / "missing" / "run.jsonl")
    with pytest.raises(ValueError, match="not a regular file"):
        minimize(fun, BOUNDS, 5, checkpoint=tmp_path)
    assert not fun.points


def test_full_disk_raises_with_result_and_resumable_file(path):
    fun, limits = RecordingObjective(), resource.getrlimit(resource.RLIMIT_FSIZE)
    minimize(evaluate_multimodal, BOUNDS, 100)  # so that nothing is imported or compiled under the limit
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as caught:
            minimize(fun, BOUNDS, 100, checkpoint=path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert caught.value.hybridopt_result.history.fun.tolist() == fun.values
    assert minimize(fun, BOUNDS, 100, checkpoint=path).nfev == len(read_records(path)) == len(fun.values) - 1


FUZZ_SETTINGS = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.just(10**400),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
RECORD_KEYS = "x fun phase constraints gradient together restart version seed parameters maximize function"


def assert_resumed_or_rejected(path, data):
    path.write_bytes(data)
    try:
        result = minimize(accuracy, SAMPLE_SPACE, 7, maximize=True, checkpoint=path, solver="de")
    except ValueError as error:
        assert "left as it is" in str(error) and path.read_bytes() == data
    else:
        assert result.nfev == 7
        assert minimize(accuracy, SAMPLE_SPACE, 1, maximize=True, checkpoint=path).nfev == 7


@FUZZ_SETTINGS
@given(st.integers(0, SAMPLE_PATH.stat().st_size), st.integers(0, 3), st.binary(max_size=3))
def test_mutated_bytes_are_resumed_or_rejected(path, start, length, new):
    data = SAMPLE_PATH.read_bytes()
    assert_resumed_or_rejected(path, data[:start] + new + data[start + length :])


@FUZZ_SETTINGS
@given(st.integers(0, 6), st.sampled_from(RECORD_KEYS.split()), JSON_VALUES)
def test_mutated_field_is_resumed_or_rejected(path, line, key, value):
    entries = [json.loads(line) for line in read_lines(SAMPLE_PATH)]
    entries[line][key] = value
    assert_resumed_or_rejected(path, "".join(json.dumps(entry) + "\n" for entry in entries).encode())
