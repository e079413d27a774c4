"""Questions about a graph of states, given as each state's successors."""

from collections.abc import Iterable, Mapping

Graph = Mapping[str, Iterable[str]]


def distances(graph: Graph, starts: Iterable[str]) -> dict[str, int]:
    """The fewest edges to each state that can be reached, nearest first."""
    found = dict.fromkeys(starts, 0)
    queue = list(found)
    for state in queue:
        for target in graph.get(state, ()):
            if target not in found:
                found[target] = found[state] + 1
                queue.append(target)
    return found


def reverse(graph: Graph) -> dict[str, list[str]]:
    sources: dict[str, list[str]] = {state: [] for state in graph}
    for state, targets in graph.items():
        for target in targets:
            sources.setdefault(target, []).append(state)
    return sources


def components(graph: Graph) -> dict[str, str]:
    """A label for each state, shared by those that can reach one another (Kosaraju's method)."""
    finished, seen = [], set()
    stack = [("", iter(graph))]
    while stack:
        target = next((it for it in stack[-1][1] if it not in seen), None)
        if target is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(target)
            stack.append((target, iter(graph.get(target, ()))))
    sources = reverse(graph)
    labels: dict[str, str] = {}
    for root in reversed(finished[:-1]):
        queue = [root]
        for state in queue:
            if state not in labels:
                labels[state] = root
                queue += sources[state]
    return labels


def on_cycles(graph: Graph) -> set[str]:
    labels = components(graph)
    return {state for state, targets in graph.items() if any(labels[it] == labels[state] for it in targets)}
