"""A workflow as a picture: its states, and how often each edge was taken."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from agentcore.proof.graph import condition
from agentcore.server.console.layout import NODE_HEIGHT, Layout, Link, Route, lay_out
from agentcore.spec.workflow import Edge, State, Workflow

MAX_DRAWN_STATES = 80
_MAX_DRAWN_LINKS = 300
_NAME_CHARACTERS = 28
_COLUMN_WIDTH = 620
_SOURCES = {"agent": "model", "tool": "tool", "user": "person", "event": "event", "workflow": "child runs"}


@dataclass(frozen=True)
class Node:
    state: State
    label: str
    caption: str
    x: float
    y: float
    width: float
    visited: bool
    height: int = NODE_HEIGHT


@dataclass(frozen=True)
class Arrow:
    """All the edges from one state to another."""

    source: str
    target: str
    conditions: list[str]
    exceptional: bool  # none of them is an ordinary transition
    timed: bool  # one of them is the state's time-out
    times: int
    thickness: float
    route: Route | None


@dataclass(frozen=True)
class Graph:
    """`layout` is None for a workflow too large to be legible as a picture."""

    layout: Layout | None
    nodes: list[Node]
    arrows: list[Arrow]

    @property
    def wide(self) -> bool:
        """Too wide to shrink into a column."""
        return self.layout is not None and self.layout.width > _COLUMN_WIDTH


def draw(workflow: Workflow, traffic: Mapping[Link, int], started: bool) -> Graph:
    layout, busiest = _layout(workflow), max(traffic.values(), default=1)
    arrows = []
    for link, edges in _links(workflow).items():
        times, exceptional = traffic.get(link, 0), all(edge.kind != "transition" for edge in edges)
        thickness = round(1.25 + 1.25 * math.sqrt(times / busiest), 2)
        conditions = [condition(workflow.states[link[0]], edge) or "always" for edge in edges]
        timed, route = any(edge.kind == "timeout" for edge in edges), layout.routes[link] if layout else None
        arrows.append(Arrow(*link, conditions, exceptional, timed, times, thickness, route))
    visited = {name for link in traffic for name in link} | ({workflow.initial_state} if started else set())
    nodes = []
    for name, box in layout.boxes.items() if layout else ():
        state = workflow.states[name]
        nodes.append(Node(state, _label(name), _caption(workflow, state), box.x, box.top, box.width, name in visited))
    return Graph(layout, nodes, arrows)


def _links(workflow: Workflow) -> dict[Link, list[Edge]]:
    links: dict[Link, list[Edge]] = {}
    for state in workflow.states.values():
        for edge in state.edges:
            links.setdefault((state.name, edge.to_state), []).append(edge)
    return links


@functools.lru_cache(maxsize=64)
def _layout(workflow: Workflow) -> Layout | None:
    links = list(_links(workflow))
    if len(workflow.states) > MAX_DRAWN_STATES or len(links) > _MAX_DRAWN_LINKS:
        return None
    widths = {
        name: float(round(max(68, len(_label(name)) * 7.6, len(_caption(workflow, state)) * 5.8) + 24))
        for name, state in workflow.states.items()
    }
    return lay_out(widths, links, workflow.initial_state)


def _label(name: str) -> str:
    return name if len(name) <= _NAME_CHARACTERS else f"{name[: _NAME_CHARACTERS - 1]}…"


def _caption(workflow: Workflow, state: State) -> str:
    """Who contributes here."""
    if state.terminal:
        return "to the inbox" if state.escalate else "end"
    givers = [
        "outside agent" if step.source == "agent" and workflow.agents[step.name].external else _SOURCES[step.source]
        for step in state.steps
    ]
    return " · ".join(dict.fromkeys(givers)) or "rules"
