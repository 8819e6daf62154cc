"""Resuming a run from the snapshot beside its checkpoint."""

import json
import shutil
import stat
import zipfile
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest
from helpers import BOUNDS, PRUNING_SPACE, RecordingObjective, evaluate_multimodal, read_records, train_model
from scipy.optimize import NonlinearConstraint

from hybridopt import Optimizer, Status, minimize, minimize_residuals
from hybridopt.checkpoint import resume, snapshot
from hybridopt.checkpoint.object_graph import GraphDecoder, GraphEncoder
from hybridopt.core.counters import RunCounters
from hybridopt.portfolio import MEMBERS
from hybridopt.portfolio.search_ends import SearchEnd

BUDGET = 330
OPTIONS = {"bounds": BOUNDS[:2], "budget": BUDGET, "solver": "bfgs", "rng": 0}


@pytest.fixture(autouse=True)
def full_replays(monkeypatch):
    """Shorten the interval between snapshots, and list the record count of each full replay."""
    record_counts, replay_checkpoint = [], resume.replay_checkpoint

    def record_replay(checkpoint, *args):
        record_counts.extend([len(checkpoint.records)] if checkpoint.records else [])
        return replay_checkpoint(checkpoint, *args)

    monkeypatch.setattr(snapshot, "MIN_SNAPSHOT_INTERVAL", 50)
    monkeypatch.setattr(resume, "replay_checkpoint", record_replay)
    return record_counts


@pytest.fixture
def snapshot_path(path):
    return path.with_name("run.jsonl.snapshot")


def run_until(evaluation_count, path, fun=evaluate_multimodal, **options):
    return minimize(
        fun, **OPTIONS | options, checkpoint=path, callback=lambda best: best.nfev >= evaluation_count
    )


def assert_same_run(result, expected):
    np.testing.assert_equal(result.history.x, expected.history.x)
    assert result.history.phase == expected.history.phase
    for name in ("fun", "nfev", "nit", "njev", "status", "message", "solver", "reason", "features"):
        np.testing.assert_equal(result.get(name), expected.get(name))
    assert str(result.verdict) == str(expected.verdict)


def compute_gradient(x):
    return 2 * (x - 1) + 0.6 * (x - 1).sum() + 3 * np.sin(3 * (x - 1))


def compute_residuals(x):
    return np.append(x - 1 + np.sin(3 * x), x.sum())


PROBLEMS = {
    "auto": (minimize, evaluate_multimodal, {"solver": "auto", "budget": 700}),
    "open bounds": (minimize, evaluate_multimodal, {"bounds": None, "x0": [30.0, -8.0], "budget": 800}),
    "integers": (minimize, evaluate_multimodal, {"integrality": [True, False], "maximize": True}),
    "gradient": (minimize, evaluate_multimodal, {"jac": compute_gradient}),
    "constraints": (minimize, evaluate_multimodal, {"constraints": NonlinearConstraint(np.prod, 2, np.inf)}),
    "residuals": (minimize_residuals, compute_residuals, {}),
    "pruning": (minimize, train_model, {"bounds": PRUNING_SPACE, "budget": 220}),
    "vectorized": (minimize, lambda X: np.apply_along_axis(evaluate_multimodal, 1, X), {"vectorized": True}),
} | {
    name: (minimize, evaluate_multimodal, {"solver": name, "budget": 400})
    for name in ("cma", "rsm", "funnel")  # these keep objects in their memory
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_restored_run_matches_uninterrupted_run(path, full_replays, name):
    run, fun, options = PROBLEMS[name]
    options = OPTIONS | options
    for evaluation_count in (0.7 * options["budget"], 0.9 * options["budget"]):
        run(fun, **options, checkpoint=path, callback=lambda best, n=evaluation_count: best.nfev >= n)
    assert_same_run(run(fun, **options, checkpoint=path), run(fun, **options))
    assert not full_replays and len(read_records(path)) == options["budget"]


def test_larger_budget_continues_as_after_full_replay(path, tmp_path, full_replays):
    run_until(BUDGET, path)
    copy_path = shutil.copy(path, tmp_path / "copy.jsonl")
    restored = run_until(700, path, budget=700)
    assert not full_replays
    assert_same_run(restored, run_until(700, copy_path, budget=700))
    assert path.read_bytes() == copy_path.read_bytes()


def test_optimizer_is_restored(path, full_replays):
    for evaluation_count in (300, BUDGET - 300):
        with Optimizer(**OPTIONS, checkpoint=path) as optimizer:
            for _ in range(evaluation_count):
                (x,) = optimizer.ask()
                optimizer.tell(x, evaluate_multimodal(x))
    points = [record["x"] for record in read_records(path)]
    assert not full_replays and points == minimize(evaluate_multimodal, **OPTIONS).history.x.tolist()


def test_generator_of_the_user_ends_in_the_same_state(path, full_replays):
    generators = [np.random.Generator(np.random.MT19937(0)) for _ in range(2)]
    for generator in generators:
        run_until(BUDGET, path, rng=generator)
    assert not full_replays and generators[0].random() == generators[1].random()


@pytest.mark.parametrize(
    "options",
    [{"rng": 1}, {"solver": "de"}, {"target": 1.0}, {"x0": [2.0, 2.0]}, {"evaluated": ([[0.5, 0.5]], [9.0])}],
)
def test_other_arguments_ignore_the_snapshot(path, full_replays, options):
    run_until(300, path)
    assert run_until(BUDGET, path, **options).nfev >= 300 and full_replays == [300]


@pytest.mark.parametrize("change", ["truncated", "flipped bit", "directory", "copied", "other source"])
def test_invalid_snapshot_is_ignored(path, snapshot_path, tmp_path, full_replays, monkeypatch, change):
    run_until(300, path)
    data = bytearray(snapshot_path.read_bytes())
    if change == "truncated":
        snapshot_path.write_bytes(data[:-100])
    elif change == "flipped bit":
        data[-1000] ^= 1
        snapshot_path.write_bytes(data)
    elif change == "directory":
        snapshot_path.unlink()
        snapshot_path.mkdir()
    elif change == "copied":
        shutil.copy(path, tmp_path / "copy").replace(path)
    else:
        monkeypatch.setattr(snapshot, "_hash_package", str)
    assert_same_run(run_until(BUDGET + 1, path), minimize(evaluate_multimodal, **OPTIONS))
    assert full_replays == [300] and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("kept_count", [0, 20])
def test_shortened_checkpoint_overrides_the_snapshot(path, full_replays, kept_count):
    run_until(300, path, RecordingObjective())
    path.write_text("".join(path.read_text().splitlines(keepends=True)[: 1 + kept_count]) + '{"x": [0.')
    fun = RecordingObjective()
    assert run_until(BUDGET, path, fun).nfev == BUDGET == kept_count + len(fun.points)
    full_replays.clear()
    assert run_until(BUDGET, path, fun).nfev == BUDGET and not full_replays


@pytest.mark.parametrize("line_number", [5, 300])
def test_damaged_line_is_reported_with_its_number(path, line_number):
    run_until(300, path)
    lines = path.read_text().splitlines(keepends=True)
    lines[line_number - 1] = lines[line_number - 1].replace('"fun"', '"fan"')
    path.write_text("".join(lines))
    with pytest.raises(ValueError, match=f"line {line_number} is no evaluation"):
        run_until(BUDGET, path)


def test_unrequested_record_causes_full_replay_with_the_initial_generator(path, full_replays):
    first = run_until(300, path, rng=np.random.default_rng(0))
    with path.open("a") as file:
        file.write('{"x": [0.25, 0.5], "fun": 99.0, "phase": "de"}\n')
    result = run_until(302, path, rng=np.random.default_rng(0))
    assert full_replays == [301] and result.history.fun[300] == 99 and result.nit >= first.nit


def test_changed_function_is_refused(path):
    run_until(300, path, lambda x: evaluate_multimodal(x))
    with pytest.raises(ValueError, match="at its best point"):
        run_until(BUDGET, path, lambda x: evaluate_multimodal(x) + 1)


def test_solver_with_foreign_objects_resumes_exactly(path, monkeypatch):
    def run_random_search(context):
        context.memory["function"] = print
        yield context.rng.random((20, context.d))

    monkeypatch.setitem(MEMBERS, "random", run_random_search)
    run_until(300, path, solver="random")
    expected = minimize(evaluate_multimodal, **OPTIONS | {"solver": "random"})
    assert_same_run(run_until(BUDGET + 1, path, solver="random"), expected)


def test_snapshot_is_private_and_holds_no_pickle(path, snapshot_path):
    run_until(300, path)
    assert stat.S_IMODE(snapshot_path.stat().st_mode) == 0o600
    with zipfile.ZipFile(snapshot_path) as file:
        assert file.namelist() == ["header.json", "graph.json", "arrays.bin"]


def test_graph_keeps_types_and_shared_references():
    external, matrix = object(), np.asfortranarray(np.arange(6.0).reshape(2, 3))
    values = [
        *(Counter(a=1), OrderedDict({(1, "a"): b"\0"}), defaultdict(float, b=np.inf), deque([{2}], 3)),
        *(
            np.float32(0.1),
            np.True_,
            2**100,
            Status.BUDGET,
            SearchEnd(1, True),
            RunCounters(5),
            np.zeros((4, 0)),
        ),
        *(external, matrix, matrix),
    ]
    encoder = GraphEncoder([external])
    graph = json.loads(json.dumps(encoder.encode_value(values)))
    decoded = GraphDecoder([external], b"".join(encoder.buffers)).decode_value(graph)
    assert repr(decoded) == repr(values)
    assert decoded[-1] is decoded[-2] and decoded[-1].flags.f_contiguous and decoded[-1].flags.writeable


@pytest.mark.parametrize(
    "names",
    [
        ("subprocess", "Popen"),
        ("hybridopt.execution.subprocess_pool", "SubprocessPool"),
        ("hybridopt.scheduling.allocators", "Path"),
        ("hybridopt.scheduling.allocators", "load_selector"),
    ],
)
def test_graph_cannot_name_other_classes(names):
    with pytest.raises(ValueError, match="is not a class of the search's state"):
        GraphDecoder([], b"").decode_value(["instance", *names, None])
