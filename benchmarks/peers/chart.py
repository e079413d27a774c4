"""The results as an SVG: a small bar chart for each figure, every one from zero."""

from html import escape
from statistics import median

from benchmarks.peers.report import number, values
from benchmarks.peers.rounds import Plan, Results
from benchmarks.peers.systems import SYSTEMS
from benchmarks.peers.workloads import FIGURES, Figure

_COLUMNS = 3
_PANEL_WIDTH = 320
_NAME_WIDTH = 76
_BAR_WIDTH = 170
_LINE_HEIGHT = 20
_MARGIN = 16


def svg(plan: Plan, results: Results) -> str:
    figures = [figure for figure in FIGURES if len(_shown(plan, results, figure)) > 1]
    panel_height = _LINE_HEIGHT * (len(plan.systems) + 3)
    width, height = _COLUMNS * _PANEL_WIDTH + _MARGIN, -(-len(figures) // _COLUMNS) * panel_height + _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">',
        "<title>agentcore beside its peers</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for position, figure in enumerate(figures):
        row, column = divmod(position, _COLUMNS)
        corner = f"{_MARGIN + column * _PANEL_WIDTH} {_MARGIN + row * panel_height}"
        lines += [f'<g transform="translate({corner})">', *_panel(figure, _shown(plan, results, figure)), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _shown(plan: Plan, results: Results, figure: Figure) -> dict[str, list[float]]:
    return {name: values(results, name, figure) for name in plan.systems if (name, figure.workload) in results}


def _panel(figure: Figure, shown: dict[str, list[float]]) -> list[str]:
    lines = [
        f'<text y="12" font-size="13" font-weight="600">{escape(figure.label)}</text>',
        f'<text y="28" fill="#59636e">{figure.unit}, {"more" if figure.more_is_better else "less"} is better</text>',
    ]
    longest = max((median(found) for found in shown.values() if found), default=0) or 1
    for position, (system, found) in enumerate(shown.items()):
        top, length = 36 + position * _LINE_HEIGHT, median(found) / longest * _BAR_WIDTH if found else 0
        colour = "#0969da" if system == "agentcore" else "#afb8c1"
        label = number(median(found)) if found else "stopped at the time limit"
        lines += [
            f'<text y="{top + 12}">{SYSTEMS[system].title}</text>',
            f'<rect x="{_NAME_WIDTH}" y="{top}" width="{length:.1f}" height="15" fill="{colour}"/>',
            f'<text x="{_NAME_WIDTH + length + 5:.1f}" y="{top + 12}">{label}</text>',
        ]
    return lines
