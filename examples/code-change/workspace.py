"""The files of project/, and no others. The tests run whatever is written there, so this is not a sandbox."""

from pathlib import Path

from agentcore import ToolError

PROJECT = Path(__file__).with_name("project")


def list_files() -> list[str]:
    """List the project's files."""
    return sorted(path.name for path in PROJECT.glob("*.py"))


def read_file(path: str) -> str:
    """Read one of the project's files."""
    return _existing(path).read_text(encoding="utf-8")


def write_file(path: str, text: str) -> str:
    """Replace the whole text of one of the project's files."""
    _existing(path).write_text(text, encoding="utf-8")
    return f"Wrote {path}."


def show_code() -> str:
    return "\n".join(f"--- {name}\n{read_file(name)}" for name in list_files() if not name.startswith("test"))


def _existing(path: str) -> Path:
    if path not in list_files():
        raise ToolError(f"The project has only {', '.join(list_files())}.")
    return PROJECT / path
