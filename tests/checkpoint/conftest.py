import os

import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture(autouse=True)
def fsync_calls(monkeypatch):
    """Record the calls of `os.fsync` without performing them."""
    calls = []
    monkeypatch.setattr(os, "fsync", calls.append)
    return calls
