"""The ```python blocks of a page run in order, in one namespace. A fragment that should not run is marked ```py."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    text, script = page.read_text(encoding="utf-8"), ModuleType("__main__")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", script)  # as in a reader's script, whose classes may be pickled
    for block in re.finditer(r"^ *```python\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback shows the page's line
        exec(compile(padding + textwrap.dedent(block[1]), page, "exec"), vars(script))


@each_page
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
