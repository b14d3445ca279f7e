"""Each page's `python` blocks run in order, and so do the `markovgames` commands in its `console` blocks.

A block that follows `<!-- file: NAME -->` is saved under that name instead.
"""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import markovgames as mg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCKS = re.compile(r"(?:<!-- file: (\S+) -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def page_name(page):
    return str(page.relative_to(ROOT))


def has_examples(page):
    return any(kind in ("python", "console") for _, kind, _ in BLOCKS.findall(page.read_text("utf-8")))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch, cli):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for file, kind, body in BLOCKS.findall(page.read_text("utf-8")):
        if file:
            Path(file).write_text(body, "utf-8")
        elif kind == "python":
            exec(compile(body, str(page), "exec"), names)
        elif kind == "console":
            for command in re.findall(r"^\$ markovgames (.*)", body, re.MULTILINE):
                status, _, errors = cli(*shlex.split(command, comments=True))
                assert status == 0, f"{command}: {errors}"


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    prose = BLOCKS.sub("", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    listed = set(
        re.findall(
            r"`(\w+)`",
            (ROOT / "docs" / "api.md").read_text("utf-8") + (ROOT / "docs" / "gallery.md").read_text("utf-8"),
        )
    )
    packages = [mg, *filter(inspect.ismodule, (getattr(mg, name) for name in mg.__all__))]
    assert {name for package in packages for name in package.__all__} - listed == set()
