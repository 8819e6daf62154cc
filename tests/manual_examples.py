"""The examples in the manual's code blocks."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def read_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def read_script(page):
    return "\n".join(read_blocks(page, "python"))


def read_commands(page):
    """Return the arguments of each `hybridopt` command in the page's shell blocks."""
    lines = "".join(read_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("hybridopt ")]
