"""The examples and the manual's code blocks run, and the files that the manual refers to exist."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from fork_server import start_fork_server
from manual_examples import ROOT, read_commands, read_script

PAGES = sorted(
    str(page.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "bench/**/*.md", "features/*.md", "portfolio/*.md", "selectors/*.md")
    for page in ROOT.glob(pattern)
)
PAGES_WITH_SERVER = {"docs/gui.md", "docs/openml.md"}  # tests/gui and tests/openml run their examples


@pytest.fixture(scope="module")
def run_python():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with start_fork_server(os.environ | {"MPLBACKEND": "agg", "PATH": path}) as run_in_fork:

        def assert_success(arguments, directory):
            exit_status, stderr = run_in_fork(arguments, directory)
            assert exit_status == 0, stderr

        yield assert_success


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["script.py"], "ZeroDivisionError"), (["-m", "hybridopt", "unknown"], "invalid choice")],
)
def test_failing_program_fails_the_test(arguments, message, run_python, tmp_path):
    (tmp_path / "script.py").write_text("if __name__ == '__main__':\n    1 / 0\n")
    with pytest.raises(AssertionError, match=message):
        run_python(arguments, tmp_path)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_script_runs(script, run_python, tmp_path):
    run_python([shutil.copy(script, tmp_path)], tmp_path)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page not in PAGES_WITH_SERVER and (read_script(page) or read_commands(page))],
)
def test_page_examples_run(page, run_python, tmp_path):
    """The commands run last, since they may read files that the Python blocks write."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if script := read_script(page):
        (tmp_path / "script.py").write_text(script)
        run_python(["script.py"], tmp_path)
    for arguments in read_commands(page):
        run_python(["-m", "hybridopt", *arguments], tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_no_code_block_escapes_the_tests(page):
    fences = re.findall(r"^```(.*)", (ROOT / page).read_text(), re.MULTILINE)
    assert set(fences[::2]) <= {"python", "sh", "text", "json"}


@pytest.mark.parametrize("page", PAGES)
def test_named_scripts_exist(page):
    for path in re.findall(r"\b(?:bench|examples|tests)/[\w/]+\.py", (ROOT / page).read_text()):
        assert (ROOT / path).exists() or (ROOT / "hybridopt" / path).exists(), path


@pytest.mark.parametrize("page", PAGES)
def test_link_targets_exist(page):
    page = ROOT / page
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], link
