"""The snapshot beside a checkpoint: the state between two searches, from which only the rest is replayed.

It is a cache. It is ignored unless the checkpoint's first bytes, the run's arguments and the package's source
are those with which it was written, and the search then requests all the later records.
"""

import contextlib
import hashlib
import json
import math
import os
import zipfile
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import scipy

from hybridopt.checkpoint.file import CheckpointFile, LogPosition
from hybridopt.checkpoint.object_graph import GraphDecoder, GraphEncoder
from hybridopt.checkpoint.replay import AskNextBatch, EngineFactory, replay_tail
from hybridopt.core.options import RandomSeed, RunOptions, create_generator
from hybridopt.core.problem import Problem
from hybridopt.engine.engine import BoundaryState, Engine

SNAPSHOT_SUFFIX = ".snapshot"
MIN_SNAPSHOT_INTERVAL = 2000  # evaluations
SNAPSHOT_INTERVAL_FRACTION = 0.03  # of the evaluations so far, since a snapshot holds all of them


class SnapshotCache:
    """`seed` identifies the user's `rng`, and is None if there is none."""

    def __init__(
        self, checkpoint: CheckpointFile, create_engine: EngineFactory, seed: int | None, timeout: float
    ) -> None:
        self._checkpoint, self._create_engine = checkpoint, create_engine
        self._seed, self._timeout = seed, timeout
        self._path = Path(os.path.abspath(os.fsdecode(checkpoint.path)) + SNAPSHOT_SUFFIX)
        self._saved_count = 0  # evaluations at the latest snapshot, or at the latest attempt
        self._resumed_count = 0

    def restore_engine(self, rng: RandomSeed, budget: int, ask_next_batch: AskNextBatch) -> Engine | None:
        """Return the engine that a replay of the whole checkpoint would, or None without a valid snapshot."""
        if not os.path.isfile(self._path):
            return None
        generator = create_generator(rng)
        initial_state = generator.bit_generator.state
        # Whatever the error is, the full replay does not have it, or reports it with its line number.
        with contextlib.suppress(Exception):
            state, position = self._read_snapshot(generator)
            self._checkpoint.read_records(position)
            saved_count = state.scheduler.state.counters.evaluation_count
            if engine := replay_tail(self._checkpoint, state, budget, ask_next_batch, self._timeout):
                self._saved_count = saved_count
                return engine
        generator.bit_generator.state = initial_state  # it may be the user's, which the full replay needs
        return None

    def watch_engine(self, engine: Engine) -> None:
        """Write snapshots while the engine, which holds the checkpoint's records, continues."""
        self._resumed_count = engine.counters.evaluation_count
        if engine.counters.budget > MIN_SNAPSHOT_INTERVAL:
            with contextlib.suppress(OSError):
                _hash_package()  # it is cached now, since an upgrade during the run would replace the files
            engine.set_boundary_listener(self._save_if_due)

    def _save_if_due(self, state: BoundaryState) -> None:
        count = state.scheduler.state.counters.evaluation_count
        if count - self._saved_count < max(MIN_SNAPSHOT_INTERVAL, SNAPSHOT_INTERVAL_FRACTION * count):
            return
        # An evaluation that raised is counted but not logged, so no replay reaches the state after it.
        if 0 < self._checkpoint.appended_count == count - self._resumed_count:
            self._saved_count = count
            # The state may hold a paused search or an object of the user's solver, or the disk may be full.
            with contextlib.suppress(TypeError, ValueError, RecursionError, OSError):
                self._write_snapshot(state)

    def _write_snapshot(self, state: BoundaryState) -> None:
        search_state = state.scheduler.state
        options, generator = search_state.options, search_state.rng
        encoder = GraphEncoder(_list_external_objects(search_state.problem, options, generator))
        graph = encoder.encode_value((state, generator.bit_generator.state))
        header = {"key": self._key, "position": self._checkpoint.get_position(), "budget": options.budget}
        temporary_path = self._path.with_name(f"{self._path.name}.tmp")
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch(0o600, exist_ok=False)  # the checkpoint may be private
        try:
            with zipfile.ZipFile(temporary_path, "w") as file:
                file.writestr("header.json", json.dumps(header))
                file.writestr("graph.json", json.dumps(graph))
                with file.open("arrays.bin", "w", force_zip64=True) as member:
                    member.writelines(encoder.buffers)
            temporary_path.replace(self._path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def _read_snapshot(self, generator: np.random.Generator) -> tuple[BoundaryState, LogPosition]:
        if self._path.stat().st_uid != self._checkpoint.get_file_status().st_uid:
            raise ValueError("the snapshot and the checkpoint have different owners")
        with zipfile.ZipFile(self._path) as file:
            if any(member.compress_type != zipfile.ZIP_STORED for member in file.infolist()):
                raise ValueError("the snapshot is compressed, so its size is not bounded by the file's")
            header = json.loads(file.read("header.json"))
            position = LogPosition(*header["position"])
            if header["key"] != self._key or self._checkpoint.hash_prefix(position.size) != position.digest:
                raise ValueError("the snapshot is from another run")
            graph, array_data = json.loads(file.read("graph.json")), file.read("arrays.bin")
        engine = self._create_engine(0, header["budget"])
        decoder = GraphDecoder(_list_external_objects(engine.problem, engine.options, generator), array_data)
        state, generator.bit_generator.state = decoder.decode_value(graph)
        return state, position

    @cached_property
    def _key(self) -> str:
        """A hash of all that determines the replay besides the checkpoint's contents.

        A new scheduler holds the solver, the selector, the worker count and the supplied evaluations. The
        inode excludes a snapshot that arrived with a copy of the checkpoint: its state is not validated.
        """
        engine = self._create_engine(0, 1)
        problem, options = engine.problem, engine.options
        encoder = GraphEncoder(_list_external_objects(problem, options, engine.state.rng))
        arguments = replace(options, max_time=math.inf), problem.space.x0, problem.gradient_source
        graph = encoder.encode_value((engine.scheduler, arguments, self._seed, self._timeout))
        environment = (
            _hash_package(),
            np.__version__,
            scipy.__version__,
            self._checkpoint.get_file_status().st_ino,
        )
        return hashlib.sha256(
            b"".join([json.dumps([graph, environment]).encode(), *encoder.buffers])
        ).hexdigest()


def _list_external_objects(
    problem: Problem, options: RunOptions, generator: np.random.Generator
) -> list[object]:
    """Return the objects that a resumed run takes from its arguments."""
    return [problem, problem.space, problem.loss, options, generator]


@cache
def _hash_package() -> str:
    digest, directory = hashlib.sha256(), Path(__file__).parents[1]
    for path in sorted([*directory.glob("**/*.py"), *directory.glob("**/*.npz")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
