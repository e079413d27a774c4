"""Finding scenario files and workflows, in folders that hold other programs' YAML too."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentcore.scenarios.files import read_scenarios
from agentcore.scenarios.format import SUFFIXES
from agentcore.spec.yamltext import parse_yaml, read_text

_FSM_KEY = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?fsm:")
_OUR_KEYS = re.compile(rb"(?i)\b(?:workflow|scenarios)[\"']? *:")
_YAML = (".yaml", ".yml")
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")


def holds_scenarios(path: Path) -> bool:
    """Other programs name files so too, such as `docker-compose.test.yaml`. Those have neither of our keys."""
    if not (_is_scenario_file(path) and _is_in_view(path)):
        return False
    return bool(_OUR_KEYS.search(path.read_bytes().replace(b"\0", b"")))


def scenarios_beside(workflow_path: str | Path) -> list[Path]:
    """The scenario files in a workflow's folder that name it. One that cannot be read may, so it raises."""
    target = Path(workflow_path)
    found = []
    for path in sorted(filter(holds_scenarios, target.parent.iterdir())):
        document = parse_yaml(read_text(path), str(path)).value
        named = document.get("workflow") if isinstance(document, dict) else None
        if not isinstance(named, str) or "\0" in named or (path.parent / named).resolve() == target.resolve():
            found.append(path)
    return found


def find_scenario_files(paths: Iterable[str | Path]) -> list[Path]:
    """A folder stands for the scenario files under it, and a workflow for those beside it."""
    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            found += filter(holds_scenarios, _files_under(path))
        else:
            found += scenarios_beside(path) if _is_workflow_file(path) else [path]
    return _distinct(found)


def find_workflow_files(paths: Iterable[str | Path]) -> list[Path]:
    """A folder stands for the workflows under it, and a scenario file for the one that it names."""
    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            found += (file for file in _files_under(path) if _is_workflow_file(file, named=False))
        elif _is_workflow_file(path):
            found.append(path)
        else:
            workflow = read_scenarios(path).workflow
            found.append(Path(os.path.relpath(workflow.folder / workflow.entry)))
    return _distinct(found)


def _is_scenario_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def _is_in_view(path: Path) -> bool:
    """Editors and macOS leave hidden copies of a file, and links that lead nowhere."""
    return path.name[0] != "." and path.is_file()


def _is_workflow_file(path: Path, named: bool = True) -> bool:
    """Of the files that nobody `named`, many are other programs' YAML, which need not even parse here."""
    if _is_scenario_file(path):
        return False
    if not named and not (path.suffix in _YAML and _is_in_view(path) and _FSM_KEY.search(path.read_bytes())):
        return False
    document = parse_yaml(read_text(path), str(path)).value
    return isinstance(document, dict) and "fsm" in document


def _files_under(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS)
        yield from (Path(folder, name) for name in sorted(names))


def _distinct(paths: list[Path]) -> list[Path]:
    return list({path.resolve(): path for path in paths}.values())
