import itertools
from types import SimpleNamespace

from hybridopt.gui import deadline
from hybridopt.gui.analysis import FeatureSettings
from hybridopt.gui.batch import BatchSettings, compute_batch

SETTINGS = BatchSettings(
    ("Sphere", "Branin", "BBOB f3"), "2-3", "1, 4", 1, None, "lhs", 0, FeatureSettings(("basic",))
)


def test_skipped_samples_become_warnings():
    batch = compute_batch(SETTINGS, deadline.Deadline())

    assert len(batch.rows) == 2 + 1 + 4
    assert batch.warnings == ["Skipped Branin, d=3: Branin has 2 variables, but Variables is 3"]


def test_timeout_keeps_the_finished_rows(monkeypatch):
    clock = itertools.count(step=deadline.TIMEOUT / 2.5)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=clock.__next__))
    batch = compute_batch(SETTINGS, deadline.Deadline())

    assert len(batch.rows) == 2
    assert batch.warnings[0].startswith("Only 2 of 8 samples finished")
