import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import agentcore
from benchmarks.peers import stubs
from benchmarks.peers.chart import svg
from benchmarks.peers.filling import fill
from benchmarks.peers.measure import ROOT, WARM_UP_RUNS, measure
from benchmarks.peers.report import END, START, markdown, with_results
from benchmarks.peers.rounds import Cell, Plan
from benchmarks.peers.workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
async def test_every_workload_gives_its_expected_results(name, tmp_path):
    workload = WORKLOADS[name].scaled(0.001)
    measures = await measure("agentcore", replace(workload, delay_seconds=min(workload.delay_seconds, 0.001)), tmp_path)
    assert measures["seconds"] > 0
    assert (tmp_path / "runs.db").exists() == workload.durable


async def test_the_copies_in_a_big_store_are_whole_runs(tmp_path):
    await measure("agentcore", WORKLOADS["serial"].scaled(0.001), tmp_path)
    fill(tmp_path / "runs.db", 30)
    async with agentcore.Runtime(tmp_path / "runs.db") as runtime:
        runs = await runtime.runs()
        newest = await runtime.get(runs[0].id)
    assert len(runs) == WARM_UP_RUNS + 1 + 30
    assert newest.path == ["grade", "diagnose", "mend", "probe", "probe", "report", "resolved"]


async def test_a_wrong_result_stops_the_measurement(tmp_path, monkeypatch):
    right = stubs.operate
    monkeypatch.setattr(stubs, "operate", lambda state, probes: right(state, 1))  # skips the second probe
    with pytest.raises(AssertionError, match="Wrong result"):
        await measure("agentcore", WORKLOADS["memory"].scaled(0.001), tmp_path)


def test_the_table_compares_with_the_fastest_setup_of_the_best_peer(tmp_path, monkeypatch):
    def rates(*found):
        return [{"seconds": 1 / rate, "runs_per_second": rate} for rate in found]

    monkeypatch.setattr("benchmarks.peers.report.version", lambda package: "1")
    plan = Plan(["agentcore", "burr", "dbos"], ["concurrent"], 1, 3, 60, tmp_path)
    results = {
        ("agentcore", "concurrent"): Cell({"": rates(900, 1200, 1000)}),
        ("burr", "concurrent"): Cell({"sync persister": rates(700, 200, 300), "async persister": rates(500, 500, 500)}),
        ("dbos", "concurrent"): Cell({"": []}),
    }
    text = markdown(plan, results)
    assert "runs/s | 1,000 (900 to 1,200) | 500 | stopped at 60 s | 2.00 x |" in text
    assert "Burr ran with its async persister in `concurrent`." in text
    bars = ElementTree.fromstring(svg(plan, results)).findall("{*}g/{*}rect")
    assert [float(bar.get("width")) for bar in bars] == [170, 85, 0]


def test_new_results_replace_only_what_is_between_the_markers():
    page = Path(ROOT, "docs", "benchmarks.md").read_text(encoding="utf-8")
    assert with_results(page, "new") == f"{page.split(START)[0]}{START}\n\nnew\n\n{END}{page.split(END)[1]}"


def test_the_command_prints_a_table(tmp_path):
    options = ["--systems=agentcore", "--workloads=serial", "--scale=0.01", "--repeats=1", f"--folder={tmp_path}"]
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.peers", *options], cwd=ROOT, encoding="utf-8")
    assert "| durable, one at a time, runs/s | " in printed
    assert list(tmp_path.iterdir()) == []
