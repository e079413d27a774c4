"""The geometry of the dashboard's charts, in percent of the plot, so that they stretch and their text does not."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from agentcore.control.stats import Point
from agentcore.server.console.rendering import clock, compact, count, dollars, percent

OUTCOMES = ("finished", "escalated", "blocked", "cancelled")

_HOUR_MS = 3_600_000
_TICK_STEPS_MS = [round(hours * _HOUR_MS) for hours in (0.25, 0.5, 1, 2, 6, 12, 24, 48, 168, 336)]
_TICKS = 5


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    step_ms: int

    def x(self, at: float) -> float:
        return round((at - self.start) / (self.end - self.start) * 100, 3)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        step = next(step for step in _TICK_STEPS_MS if (self.end - self.start) / step <= _TICKS)
        pattern = "%b %d" if step >= 24 * _HOUR_MS else "%H:%M"
        times = range(self.start - self.start % step + step, self.end, step)
        return [(self.x(at), clock(at, pattern)) for at in times if self.x(at) < 97]


@dataclass(frozen=True)
class Column:
    """One step of time. Each of `bars` is a kind, a top and a height."""

    x: float
    width: float
    title: str
    bars: list[tuple[str, float, float]] = field(default_factory=list)
    dot: float | None = None


@dataclass(frozen=True)
class Chart:
    span: Span
    levels: list[tuple[float, str]]
    columns: list[Column]
    lines: list[list[tuple[float, float]]] = field(default_factory=list)


def rejection_rate(span: Span, points: Sequence[Point]) -> Chart:
    """The line breaks where nothing was offered, since there was no rate then."""
    points = [point for point in points if point.offered]
    top, levels = _scale(max([0.05, *(point.rate for point in points)]), lambda rate: f"{round(rate * 100, 1):g}%")
    columns, lines, last_at = [], list[list[tuple[float, float]]](), -math.inf
    for point in points:
        y = round(100 - point.rate / top * 100, 2)
        if point.at - last_at > span.step_ms:
            lines.append([])
        lines[-1].append((span.x(point.at + span.step_ms / 2), y))
        told = f"{percent(point.rate)}, {count(point.rejected)} of {count(point.offered)} rejected"
        columns.append(Column(*_slot(span, point, told), dot=y))
        last_at = point.at
    return Chart(span, levels, columns, lines)


def outcomes(span: Span, points: Sequence[Point]) -> Chart:
    return _stacked(span, points, OUTCOMES, 4, compact, lambda kind, amount: f"{count(amount)} {kind}")


def cost(span: Span, points: Sequence[Point]) -> Chart:
    def level(amount: float) -> str:
        return f"${compact(amount)}" if amount >= 5 or not amount else f"${amount:.2f}"

    return _stacked(span, points, ("cost_usd",), 0.04, level, lambda _, amount: dollars(amount))


def _stacked(
    span: Span,
    points: Sequence[Point],
    kinds: Sequence[str],
    least: float,
    level: Callable[[float], str],
    tell: Callable[[str, float], str],
) -> Chart:
    stacks = [{kind: getattr(point, kind) for kind in kinds if getattr(point, kind)} for point in points]
    top, levels = _scale(max([least, *(sum(stack.values()) for stack in stacks)]), level)
    columns = []
    for point, stack in zip(points, stacks, strict=True):
        bars, y = [], 100.0
        for kind, amount in stack.items():
            y -= amount / top * 100
            bars.append((kind, round(y, 2), round(amount / top * 100, 2)))
        if bars:
            columns.append(Column(*_slot(span, point, ", ".join(map(tell, stack, stack.values()))), bars))
    return Chart(span, levels, columns)


def _slot(span: Span, point: Point, told: str) -> tuple[float, float, str]:
    return span.x(point.at), span.x(span.start + span.step_ms), f"{clock(point.at, '%b %d %H:%M UTC')}: {told}"


def _scale(highest: float, label: Callable[[float], str]) -> tuple[float, list[tuple[float, str]]]:
    """A round top, and up to four even steps to it."""
    magnitude = 10 ** math.floor(math.log10(highest / 4))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor * 4 >= highest)
    steps = math.ceil(round(highest / step, 9))
    return steps * step, [(round(100 - index / steps * 100, 2), label(index * step)) for index in range(steps + 1)]
