"""A journal on a terminal: states at the margin, what happened in each beneath it."""

from collections.abc import Sequence

from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from agentcore.cli.common import safe
from agentcore.core.events import Called, Event, Finished, Moved
from agentcore.core.explain import Line, Tone, describe
from agentcore.core.run import Run
from agentcore.runtime.engine import Listener
from agentcore.spec.workflow import Workflow

_MARKS: dict[Tone, tuple[str, str]] = {
    "value": ("✓", "green"),
    "call": ("›", "cyan"),  # noqa: RUF001
    "wait": ("…", "yellow"),
    "refused": ("✗", "red"),
    "person": ("●", "magenta"),
    "note": ("·", "dim"),
}


def print_line(out: Console, event: Event, line: Line, margin: str = "") -> None:
    is_move = isinstance(event, Moved)  # its reasons belong to the state that is being left
    if not is_move:
        _print_head(out, line, margin)
    indent = " " * (len(margin) + (2 if line.tone == "state" and not is_move else 4))
    for detail in line.details:
        print_text(out, indent, detail, "red" if line.tone == "refused" else "dim")
    if is_move:
        _print_head(out, line, margin)


def _print_head(out: Console, line: Line, margin: str) -> None:
    if line.tone == "state":
        print_text(out, margin, line.text, "bold")
    else:
        mark, colour = _MARKS[line.tone]
        lead = Text.assemble((margin, "dim"), (f"  {mark} ", colour))
        print_text(out, lead, line.text, colour if line.tone == "refused" else "")


def print_text(out: Console, lead: Text | str, text: str, style: str = "") -> None:
    """Later lines hang behind a rule, so that a customer's text cannot pass for an entry, a value or a command.

    Only a terminal gets wrapped lines.
    """
    rule, text = f"{' ' * len(lead)}│ ", safe(text).rstrip()
    if not out.is_terminal:  # laying text out would take most of a long story's time
        lines = (f"{rule if number else lead}{part}".rstrip() for number, part in enumerate(text.split("\n")))
        out.print(Segments([Segment("\n".join(lines).expandtabs()), Segment.line()]), soft_wrap=True)
        return
    first = Text(lead, "dim") if isinstance(lead, str) else lead
    for number, part in enumerate(Text(text, style).wrap(out, max(out.width - len(rule), 20))):
        line = Text.assemble(Text(rule, "dim") if number else first, part)
        line.rstrip()
        out.print(line, soft_wrap=True)


def live_trace(out: Console) -> Listener:
    """For `Runtime.watch`. It leaves calls' keys to `show`, a child to its parent's lines, and the end to a report."""

    def listen(workflow: Workflow, run: Run, events: Sequence[Event]) -> None:
        for event in () if run.origin.parent else events:
            if not isinstance(event, Finished) and (line := describe(event)) is not None:
                print_line(out, event, line._replace(details=()) if isinstance(event, Called) else line)

    return listen
