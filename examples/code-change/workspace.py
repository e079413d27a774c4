"""The files of project/, and no others. The tests run whatever is written there, so this is not a sandbox."""

from pathlib import Path

PROJECT = Path(__file__).with_name("project")


def list_files() -> list[str]:
    """List the project's files."""
    return sorted(path.name for path in PROJECT.glob("*.py"))


def read_file(path: str) -> str:
    """Read one of the project's files."""
    return (PROJECT / path).read_text(encoding="utf-8") if path in list_files() else _no_such_file()


def write_file(path: str, text: str) -> str:
    """Replace the whole text of one of the project's files."""
    if path not in list_files():
        return _no_such_file()
    (PROJECT / path).write_text(text, encoding="utf-8")
    return f"Wrote {path}."


def show_code() -> str:
    return "\n".join(f"--- {name}\n{read_file(name)}" for name in list_files() if not name.startswith("test"))


def _no_such_file() -> str:
    """A result and not a `ToolError`, which would fail the state over a slip that the agent can correct."""
    return f"There is no such file. The project has {', '.join(list_files())}."
