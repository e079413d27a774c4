"""The results as Markdown."""

import os
import platform
import re
import sqlite3
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

from benchmarks.peers.rounds import Plan, Results
from benchmarks.peers.systems import SYSTEMS
from benchmarks.peers.workloads import FIGURES, Figure

START, END = "<!-- results -->", "<!-- end of results -->"


def values(results: Results, system: str, figure: Figure) -> list[float]:
    cell = results.get((system, figure.workload))
    return [sample[figure.measure] for sample in cell.samples] if cell else []


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def markdown(plan: Plan, results: Results) -> str:
    titles = [SYSTEMS[system].title for system in plan.systems]
    rows = [["", *titles, "against the best peer"], ["---", *["--:"] * (len(titles) + 1)]]
    for figure in FIGURES:
        if figure.workload in plan.workloads:
            cells = [_cell(plan, results, system, figure) for system in plan.systems]
            rows.append([f"{figure.label}, {figure.unit}", *cells, _advantage(plan, results, figure)])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join(filter(None, [table, _setups(results), _conditions(plan)]))


def with_results(page: str, text: str) -> str:
    return f"{page[: page.index(START)]}{START}\n\n{text}\n\n{page[page.index(END) :]}"


def _cell(plan: Plan, results: Results, system: str, figure: Figure) -> str:
    if not (found := values(results, system, figure)):
        return f"stopped at {plan.limit_seconds:g} s" if (system, figure.workload) in results else ""
    low, middle, high = number(min(found)), number(median(found)), number(max(found))
    return middle if low == high else f"{middle} ({low} to {high})"


def _advantage(plan: Plan, results: Results, figure: Figure) -> str:
    medians = {system: median(found) for system in plan.systems if (found := values(results, system, figure))}
    ours = medians.pop("agentcore", None)
    if not (ours and medians):
        return ""
    return f"{ours / max(medians.values()) if figure.more_is_better else min(medians.values()) / ours:.2f} x"


def _setups(results: Results) -> str:
    chosen: dict[str, list[str]] = {}
    for (system, workload), cell in results.items():
        if cell.setup:
            chosen.setdefault(f"{SYSTEMS[system].title} ran with its {cell.setup}", []).append(f"`{workload}`")
    return "\n".join(f"{choice} in {', '.join(workloads)}." for choice, workloads in chosen.items())


def _conditions(plan: Plan) -> str:
    systems = ", ".join(f"{SYSTEMS[name].title} {version(SYSTEMS[name].package)}" for name in plan.systems)
    scale = "" if plan.scale == 1 else f"**Every count is {plan.scale:g} times what its row says.** "
    return (
        f"{scale}Medians of up to {plan.repeats} samples, with the range.\n"
        f"{systems}; Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}.\n"
        f"{platform.system()} on {os.cpu_count()} cores of {_processor()}, "
        f"where writing 4 KB and syncing it takes {_sync_microseconds(plan.folder):,.0f} µs."
    )


def _processor() -> str:
    with suppress(OSError, IndexError):
        return str(re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0])
    return platform.machine()


def _sync_microseconds(folder: Path) -> float:
    durations = []
    with TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(200):
            began = time.perf_counter()
            file.write(bytes(4_096))
            os.fsync(file.fileno())
            durations.append(time.perf_counter() - began)
    return median(durations) * 1e6
