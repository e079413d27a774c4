"""A workflow as a diagram's text. States get made-up ids, and all that a user wrote goes into escaped labels."""

import re

from agentcore.spec.durations import format_duration
from agentcore.spec.workflow import Edge, State, Workflow

_LABEL_CHARACTERS = 200


def condition(state: State, edge: Edge) -> str:
    """When the edge is taken, in words."""
    if edge.kind == "timeout":
        return f"after {format_duration(edge.after_ms)}"
    if edge.kind != "transition":
        return f"on the event {edge.event}" if edge.kind == "on" else "on an error"
    texts = [
        f"({it.text})" if len(edge.guards) > 1 and re.search(r"\|\||\?", it.text) else it.text for it in edge.guards
    ]
    return " && ".join(texts) or ("otherwise" if state.transitions[1:] else "")


def mermaid(workflow: Workflow) -> str:
    def quoted(text: str) -> str:
        # Mermaid reads HTML, Markdown, icons, formulas and its own directives inside a label.
        return (
            '"' + re.sub(r"[^\w .,'()=!+/-]|(?<![^\W_])_|_(?![^\W_])", lambda it: f"#{ord(it[0])};", _plain(text)) + '"'
        )

    ids = _ids(workflow)
    lines = ["flowchart TD", f'start((" ")) --> {ids[workflow.initial_state]}']
    for name, state in workflow.states.items():
        lines.append(f"{ids[name]}([{quoted(name)}])" if state.terminal else f"{ids[name]}[{quoted(name)}]")
    for name, state in workflow.states.items():
        for edge in state.edges:
            arrow, label = "-->" if edge.kind == "transition" else "-.->", condition(state, edge)
            lines.append(f"{ids[name]} {arrow}{f'|{quoted(label)}|' if label else ''} {ids[edge.to_state]}")
    return "\n  ".join(lines) + "\n"


def dot(workflow: Workflow) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", _plain(text)).replace("&", "&amp;") + '"'

    ids = _ids(workflow)
    lines = [f"digraph {quoted(workflow.name)} {{", "node [shape=box, style=rounded];", "start [shape=point];"]
    for name, state in workflow.states.items():
        lines.append(f"{ids[name]} [label={quoted(name)}{', peripheries=2' * state.terminal}];")
    lines.append(f"start -> {ids[workflow.initial_state]};")
    for name, state in workflow.states.items():
        for edge in state.edges:
            style = ", style=dashed" * (edge.kind != "transition")
            lines.append(f"{ids[name]} -> {ids[edge.to_state]} [label={quoted(condition(state, edge))}{style}];")
    return "\n  ".join(lines) + "\n}\n"


def _ids(workflow: Workflow) -> dict[str, str]:
    return {name: f"s{number}" for number, name in enumerate(workflow.states)}


def _plain(text: str) -> str:
    line = " ".join("".join(it if it.isprintable() else " " for it in text).split())
    return line if len(line) <= _LABEL_CHARACTERS else f"{line[: _LABEL_CHARACTERS - 1]}…"
