"""Problems in a file, each with its place and, where one is known, its fix."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from agentcore.errors import AgentcoreError
from agentcore.spec.limits import MAX_DIAGNOSTICS, MAX_NAME_CHARS

_EXCERPT_CHARS = 140


@dataclass(frozen=True, slots=True, order=True)
class Place:
    """Lines and columns count from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


NOWHERE = Place("<code>", 1, 1)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    place: Place
    message: str
    hint: str = ""

    def __str__(self) -> str:
        return f"{self.place}: {self.message} {self.hint.strip()}".rstrip()


class WorkflowError(AgentcoreError):
    """A file cannot be loaded. `sources` holds the text of files, by their name in a `Place`."""

    def __init__(self, diagnostics: Iterable[Diagnostic], sources: Mapping[str, str] | None = None) -> None:
        self.diagnostics = tuple(sorted(dict.fromkeys(diagnostics), key=lambda diagnostic: diagnostic.place))
        self.sources = dict(sources or {})
        super().__init__(self.diagnostics, self.sources)

    def __str__(self) -> str:
        lines = {file: text.split("\n") for file, text in self.sources.items()}
        shown = []
        for diagnostic in self.diagnostics[:MAX_DIAGNOSTICS]:
            shown.append(_printable(str(diagnostic)))
            shown.extend(_excerpt(lines.get(diagnostic.place.file, []), diagnostic.place))
        if len(self.diagnostics) > MAX_DIAGNOSTICS:
            shown.append(f"... and {len(self.diagnostics) - MAX_DIAGNOSTICS} more.")
        return "\n".join(shown)


def _printable(text: str) -> str:
    """A file's control characters must not reach the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _excerpt(lines: list[str], place: Place) -> list[str]:
    if place.line > len(lines):
        return []
    start = 0 if place.column < _EXCERPT_CHARS else place.column - _EXCERPT_CHARS // 2
    text = _printable(lines[place.line - 1][start : start + _EXCERPT_CHARS])
    return [f"{place.line:>5} | {text}".rstrip(), f"      | {' ' * (place.column - 1 - start)}^"]


def nearest(word: str, options: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The option that `word` most likely misspells, whatever its letter case."""
    folded = {option.casefold(): option for option in options}
    matches = get_close_matches(word[:MAX_NAME_CHARS].casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggest(word: str, options: Iterable[str]) -> str:
    match = nearest(word, options)
    return "" if match is None else f" Did you mean {match!r}?"


def suggest_or_list(word: str, options: Iterable[str]) -> str:
    """The nearest option, or else the first few."""
    names = list(options)
    listing = f" Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}" if names else ""
    return suggest(word, names) or listing
