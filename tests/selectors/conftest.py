import pytest
from scenario_helpers import FILES


@pytest.fixture
def directory(tmp_path):
    """A scenario with 2 instances, 2 algorithms and all optional files."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path
