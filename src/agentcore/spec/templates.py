"""Text with `{{ CEL }}` holes. It is split once, at load, so a value that holds braces stays text."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentcore.spec.expressions import Expression, ExpressionError

_TOKEN = re.compile(r"""[{}]|[rR]?(?:'''|\"\"\"|['"])""")


@dataclass(frozen=True, slots=True, eq=False)
class Template:
    text: str
    parts: tuple[str | Expression, ...]
    expressions: tuple[Expression, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "expressions", tuple(part for part in self.parts if isinstance(part, Expression)))

    def render(self, context: Mapping[str, Any], input: Any, now_ms: int) -> str:
        """Text is shown as it is, and any other value as JSON."""
        if not self.expressions:
            return self.text
        values = [part if isinstance(part, str) else part.evaluate(context, input, now_ms) for part in self.parts]
        return "".join([value if type(value) is str else json.dumps(value, ensure_ascii=False) for value in values])


def scan(text: str) -> Iterator[tuple[str, bool]]:
    """Each piece of `text`, and whether it is the inside of a hole."""
    position = 0
    while (start := text.find("{{", position)) >= 0:
        end = _hole_end(text, start + 2)
        if start > position:
            yield text[position:start], False
        yield text[start + 2 : end], True
        position = end + 2
    if position < len(text):
        yield text[position:], False


def _hole_end(text: str, position: int) -> int:
    """Braces inside a CEL map or string do not close the hole."""
    depth = 0
    while match := _TOKEN.search(text, position):
        token, position = match[0], match.end()
        if token == "{":
            depth += 1
        elif token != "}":
            position = _string_end(text, position, token)
        elif depth:
            depth -= 1
        elif text.startswith("}", position):
            return match.start()
    raise ExpressionError("A {{ is never closed. Add }}, or write {{ '{{' }} for the braces themselves.")


def _string_end(text: str, position: int, opening: str) -> int:
    quote = opening.lstrip("rR")
    while position < len(text) and not text.startswith(quote, position):
        position += 2 if text[position] == "\\" and quote == opening else 1
    return position + len(quote)
