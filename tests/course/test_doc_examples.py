"""Run each page's ```python blocks in order, in an empty folder. A ```py block is not run."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def script(page):
    """The page's code, on the same line numbers as in the page."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n"))
        code += textwrap.dedent(block[1])
    return code


@pytest.mark.parametrize("page", list(filter(script, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    file, folder = tmp_path / f"{page.stem}_examples.py", tmp_path / "empty"
    file.write_text(script(page), encoding="utf-8")
    folder.mkdir()
    # In a process of its own, so that a page can't lean on another, or change the tests' state.
    command = [sys.executable, "-X", "utf8", file]
    result = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
