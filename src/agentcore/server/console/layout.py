"""A layered drawing of a directed graph, top to bottom, after Sugiyama.

Links that close a loop are turned round, nodes get a layer, and a link that skips layers passes through a lane in
each. Links to the same node share their lanes, so twenty edges to `escalate` become one line and not twenty.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

Link = tuple[str, str]

NODE_HEIGHT = 42
_LAYER_GAP = 38
_NODE_GAP = 20
_LANE_WIDTH = 6
_LOOP_WIDTH = 44
_MARGIN = 10
_ARROW = 7
_SWEEPS = 8


@dataclass(eq=False)
class Box:
    """A node, or a lane. `x` is its middle."""

    width: float
    layer: int
    lane: bool = False
    extra: float = 0  # room on its right for a link to itself
    x: float = 0
    above: list["Box"] = field(default_factory=list)
    below: list["Box"] = field(default_factory=list)

    @property
    def top(self) -> int:
        return _MARGIN + self.layer * (NODE_HEIGHT + _LAYER_GAP)


@dataclass(frozen=True)
class Route:
    path: str
    arrow: str
    label: tuple[float, float]


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    boxes: Mapping[str, Box]
    routes: Mapping[Link, Route]


def lay_out(widths: Mapping[str, float], links: Sequence[Link], first: str) -> Layout:
    between = [link for link in links if link[0] != link[1]]
    order, backward = _walk([first, *widths], between)
    downward = {link: (link[1], link[0]) if link in backward else link for link in between}
    higher: dict[str, list[str]] = {name: [] for name in order}
    for upper, lower in downward.values():
        higher[lower].append(upper)
    depths: dict[str, int] = {}
    for name in TopologicalSorter(higher).static_order():
        depths[name] = max((depths[upper] + 1 for upper in higher[name]), default=0)
    looping = {source for source, target in links if source == target}
    boxes = {name: Box(widths[name], depths[name], extra=_LOOP_WIDTH * (name in looping)) for name in order}

    lanes: dict[tuple[str, bool, int], Box] = {}
    chains = {}
    for link, (upper, lower) in downward.items():
        through = [
            lanes.setdefault((link[1], link in backward, layer), Box(_LANE_WIDTH, layer, lane=True))
            for layer in range(depths[upper] + 1, depths[lower])
        ]
        chains[link] = [boxes[upper], *through, boxes[lower]]
        for high, low in pairwise(chains[link]):
            if low not in high.below:
                high.below.append(low)
                low.above.append(high)

    everything = [*boxes.values(), *lanes.values()]
    layers: list[list[Box]] = [[] for _ in range(max(depths.values()) + 1)]
    for box in everything:
        layers[box.layer].append(box)
    _order(layers)
    _place(layers)
    left = min(box.x - box.width / 2 for box in everything) - _MARGIN
    for box in everything:
        box.x = round(box.x - left)
    for layer in layers:
        for box in layer:  # a link that is almost straight looks like a mistake
            box.x = next((high.x for high in box.above if abs(high.x - box.x) <= 2), box.x)
    routes = _routes(chains, backward) | {(name, name): _loop(boxes[name]) for name in looping}
    width = max(box.x + box.width / 2 + box.extra for box in everything) + _MARGIN
    return Layout(round(width), layers[-1][0].top + NODE_HEIGHT + _MARGIN, boxes, routes)


def _walk(roots: Sequence[str], links: Sequence[Link]) -> tuple[list[str], set[Link]]:
    """The nodes in depth-first order, and the links that lead back to a node on the way."""
    targets = defaultdict(list)
    for source, target in links:
        targets[source].append(target)
    seen: dict[str, None] = {}
    backward = set()
    for root in roots:
        way = {} if root in seen else {root: iter(targets[root])}
        seen.setdefault(root)
        while way:
            source = next(reversed(way))
            following = next(way[source], None)
            if following is None:
                del way[source]
            elif following in way:
                backward.add((source, following))
            elif following not in seen:
                seen[following], way[following] = None, iter(targets[following])
    return list(seen), backward


def _order(layers: list[list[Box]]) -> None:
    """Sort each layer by where its neighbours stand, down and up, and keep the order with the fewest crossings."""
    best, fewest = layers[:], None
    position = {box: index / len(layer) for layer in layers for index, box in enumerate(layer, 1)}
    for sweep in range(_SWEEPS):
        down = sweep % 2 == 0
        for depth in range(len(layers))[:: 1 if down else -1]:
            near = {box: (box.above if down else box.below) or [box] for box in layers[depth]}
            pull = {box: fmean(position[other] for other in others) for box, others in near.items()}
            layers[depth] = sorted(pull, key=pull.__getitem__)
            position |= {box: index / len(pull) for index, box in enumerate(layers[depth], 1)}
        crossings = 0
        for layer in layers:
            ends = [(position[box], position[low]) for box in layer for low in box.below]
            crossings += sum(a < c and b > d for a, b in ends for c, d in ends)
        if fewest is None or crossings < fewest:
            best, fewest = layers[:], crossings
    layers[:] = best


def _place(layers: list[list[Box]]) -> None:
    """Draw each box towards its neighbours. Nodes follow nodes and lanes follow lanes, so both run straight."""
    for sweep in range(_SWEEPS * 4 + 1):
        down = sweep % 2 == 0
        for layer in layers[:: 1 if down else -1]:
            wanted = []
            for box in layer:
                near = (box.above if down else box.below) or box.above or box.below or [box]
                alike = [other for other in near if other.lane == box.lane]
                wanted.append(fmean(other.x for other in alike or near))
            _pack(layer, wanted)


def _pack(layer: list[Box], wanted: list[float]) -> None:
    """The nearest places that keep the order and the gaps: boxes that would overlap move as one block."""
    offsets = [0.0]
    for left, right in pairwise(layer):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + left.extra + _NODE_GAP)
    blocks: list[tuple[float, float, int]] = []  # shift, weight, boxes
    for box, x, offset in zip(layer, wanted, offsets, strict=True):
        shift, weight, count = x - offset, 0.01 if box.lane else 1.0, 1
        while blocks and blocks[-1][0] > shift:
            other_shift, other_weight, other_count = blocks.pop()
            shift = (shift * weight + other_shift * other_weight) / (weight + other_weight)
            weight, count = weight + other_weight, count + other_count
        blocks.append((shift, weight, count))
    shifts = [shift for shift, _, count in blocks for _ in range(count)]
    for box, shift, offset in zip(layer, shifts, offsets, strict=True):
        box.x = shift + offset


def _routes(chains: Mapping[Link, list[Box]], backward: set[Link]) -> dict[Link, Route]:
    # Links meet a node's side in the order of where they come from, so that they do not cross there.
    sides: dict[tuple[Box, bool], set[tuple[float, bool]]] = defaultdict(set)
    for link, chain in chains.items():
        sides[chain[0], True].add((chain[1].x, link in backward))
        sides[chain[-1], False].add((chain[-2].x, link in backward))

    def port(box: Box, bottom: bool, towards: Box, back: bool) -> float:
        if box.lane:
            return box.x
        meeting = sorted(sides[box, bottom])
        straight = [index for index, (x, _) in enumerate(meeting) if abs(x - box.x) < 2]
        middle = fmean(straight) if straight else (len(meeting) - 1) / 2
        step = min(18, (box.width / 2 - 12) / max(middle, len(meeting) - 1 - middle, 1))
        return round(box.x + (meeting.index((towards.x, back)) - middle) * step)

    routes = {}
    for link, chain in chains.items():
        back = link in backward
        points: list[tuple[float, float]] = []
        for high, low in pairwise(chain):
            points += [(port(high, True, low, back), high.top + NODE_HEIGHT), (port(low, False, high, back), low.top)]
        points, heading = (points[::-1], -1) if back else (points, 1)
        tip_x, tip_y = points[-1]
        points[-1] = tip_x, tip_y - heading * _ARROW
        path = f"M{points[0][0]} {points[0][1]}"
        for (from_x, from_y), (x, y) in pairwise(points):
            path += f"C{from_x} {(from_y + y) / 2} {x} {(from_y + y) / 2} {x} {y}"
        label = (points[0][0] + points[1][0]) / 2, (points[0][1] + points[1][1]) / 2
        routes[link] = Route(path, f"M{tip_x} {tip_y}l-4 {-heading * (_ARROW + 1)}h8z", label)
    return routes


def _loop(box: Box) -> Route:
    x, y = box.x + box.width / 2, box.top + NODE_HEIGHT / 2
    path = f"M{x} {y - 10}h14a10 10 0 0 1 0 20h{_ARROW - 14}"
    return Route(path, f"M{x} {y + 10}l{_ARROW + 1} -4v8z", (x + 29, y))
