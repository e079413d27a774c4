import json
import os
import shlex
from importlib.resources import files
from pathlib import Path

import click

from agentcore.cli.common import emit, json_option, say
from agentcore.errors import RefusedError

# Each file of a new project, and its source in starter/.
_FILES = {
    "workflow.yaml": "workflow.yaml",
    "workflow.test.yaml": "scenarios.yaml",
    "tools.py": "tools.py.txt",
    "README.md": "README.md",
    ".gitignore": "gitignore.txt",
    ".github/workflows/agentcore.yml": "ci.yml",
}
_OPTIONAL = ("README.md", ".gitignore")  # a repository's own stay, and the project works without ours


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@json_option
def init(folder: Path, as_json: bool) -> None:
    """Write a working project into DIR: a workflow, its tools, its scenarios and a CI file. Nothing is overwritten."""
    from agentcore.spec.document import workflow_schema

    starter = files("agentcore.cli") / "starter"
    contents = {name: (starter / source).read_bytes() for name, source in _FILES.items()}
    contents["workflow.schema.json"] = f"{json.dumps(workflow_schema(), indent=2)}\n".encode()
    existing = [name for name in contents if os.path.lexists(folder / name)]
    if clashes := [name for name in existing if name not in _OPTIONAL]:
        raise RefusedError(f"{folder} already holds {', '.join(clashes)}, so nothing was written. Name a new folder.")
    written = [name for name in contents if name not in existing]
    for name in written:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name in written:
        with (folder / name).open("xb") as file:
            file.write(contents[name])
    if as_json:
        emit({"folder": str(folder), "written": written, "kept": existing})
        return
    say(f"Wrote {', '.join(written)} in {folder}.")
    if existing:
        say(f"Kept your {' and '.join(existing)}. Runs are stored in .agentcore/, which git should ignore.")
    say(f"\nNext, with no key and no network:\n  cd {shlex.quote(str(folder))}")
    say("  agentcore check workflow.yaml\n  agentcore test\n  agentcore run workflow.yaml --script workflow.test.yaml")
