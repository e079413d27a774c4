"""Runs the examples in the README and the manual. Each page runs top to bottom in a folder of its own.

- A block with `title="name"` is written to that file, and a workflow must load.
- Any other `python` block is executed.
- In a `console` block each `$ command` is run. It must exit 0, or N after `# exit N`, and print the lines shown,
  where `...` stands for anything.
"""

import ast
import asyncio
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import agentcore
from tests.commands import environment
from tests.outside import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def run_commands(block):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, *shown = part.replace("\\\n", "").splitlines()
        done = subprocess.run(
            ["bash", "-c", command],
            env=environment(PATH=path, COLUMNS="120"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        exits = re.search(r"# exit (\d+)$", command)
        assert done.returncode == (int(exits[1]) if exits else 0), f"$ {command}\n{done.stdout}"
        printed = " ".join(done.stdout.split())
        for line in shown:
            pattern = ".*".join(re.escape(" ".join(piece.split())) for piece in line.split("..."))
            assert re.search(pattern, printed), f"$ {command}\ndid not print: {line}\n{done.stdout}"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns(".agentcore"))
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    workflows = []
    for language, title, block in BLOCK.findall(page.read_text()):
        is_workflow = language == "yaml" and re.search("^fsm:", block, re.MULTILINE)
        if title or is_workflow:
            path = Path(title or f"untitled-{len(workflows)}.yaml")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block)
            workflows += [path] if is_workflow else []
        elif language == "python":
            result = eval(compile(block, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
            if inspect.iscoroutine(result):
                asyncio.run(result)
        elif language == "console":
            run_commands(block)
    for path in workflows:
        assert agentcore.load(path).states


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?://)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor
