"""The control plane through the real command, with a real worker and a model on loopback."""

import json
import subprocess
from functools import partial

import pytest

from tests.commands import COMMAND, agentcore, environment, json_lines
from tests.control.shop import LOWER_LIMIT, approved
from tests.loopback_providers import Providers
from tests.services import until

FILE_TOOL = "pay: { effect", "pay: { python: 'tools.py:pay', effect"
TOOLS = """\
import pathlib

def pay(cents: int) -> str:
    with pathlib.Path(__file__).with_name("paid").open("a") as ledger:
        ledger.write(f"{cents}\\n")
    return "R-1"
"""


@pytest.fixture
def command(shop):
    (shop.folder / "tools.py").write_text(TOOLS)
    return partial(agentcore, cwd=shop.folder, env={"AGENTCORE_DB": "runs.db"})


async def test_a_worker_in_another_process_rolls_a_canary_back(shop, command):
    too_tight = "amount <= 900", "amount <= 20 || context.amount > 50"
    async with shop.runtime() as runtime:
        await runtime.deploy(shop.file(1, FILE_TOOL))
        await runtime.deploy(shop.file(2, FILE_TOOL, too_tight), canary=50)
    (shop.folder / "rows.csv").write_text("id,cents\n" + "".join(f"r{n},30\n" for n in range(30)))
    worker = subprocess.Popen([*COMMAND, "work", "--forever", "--db", "runs.db"], cwd=shop.folder, env=environment())
    try:
        with Providers() as server:
            server.script("*", lambda request: {"amount": 10 if "must hold" in request.text else 30})
            model = "--model", "openai:any", "--base-url", server.openai_url
            runs = json_lines(command("run", "refund", "--each", "rows.csv", *model, "--json"))
        assert {run["version"] for run in runs} == {1, 2}
        async with shop.runtime(tools={}) as runtime:

            async def withdrawn():
                return (await runtime.releases())[0].canary is None

            await until(withdrawn)
            assert {(await runtime.run("refund", {"cents": 5}, run_id=f"later{n}")).version for n in range(8)} == {1}
    finally:
        worker.terminate()
        worker.wait()
    assert "rollback 2, by the canary's judge" in command("releases").stdout
    stats = json.loads(command("stats", "--json").stdout)
    assert stats["rejected"] == sum(run["version"] == 2 for run in runs)


async def test_backtest_migrate_and_fork(shop, command):
    with Providers() as server:
        server.script("*", {"amount": 30}, {"amount": 100})
        async with shop.runtime(tools={}, model="openai:any", base_url=server.openai_url) as runtime:
            await runtime.run(shop.version(1, FILE_TOOL), {"cents": 30}, run_id="small")
            await approved(runtime, shop.version(1, FILE_TOOL), "large")
            await runtime.run(shop.version(1, FILE_TOOL), {"cents": 100}, run_id="waits")
    shop.file(2, FILE_TOOL, LOWER_LIMIT)
    (report,) = json_lines(command("backtest", "refund.yaml", "--json", exits=1))
    assert report["runs"] == 3
    assert [[found[key] for key in ("id", "state", "was", "now")] for found in report["diverged"]] == [
        ["small", "decide", "pay", "approve"]
    ]
    moves = json_lines(command("migrate", "waits", "small", "--to", "refund.yaml", "--json", exits=1))
    assert [(move["id"], move["refused"]) for move in moves] == [("waits", ""), ("small", "It is finished.")]
    (fork,) = json_lines(command("fork", "large", "--at", "pay", "--json"))
    assert (fork["state"], fork["forkOf"]) == ("done", "large")
    assert (shop.folder / "paid").read_text().split() == ["30", "100"]


def test_eval_prints_its_report_and_a_missed_threshold_exits_1(shop, command):
    shop.file(1, FILE_TOOL)
    (shop.folder / "cases.csv").write_text("cents,amount,state,receipt\n30,30,done,R\n60,60,approve,R\n")
    with Providers() as server:
        server.script("*", {"amount": 30})
        model = "--model", "openai:any", "--base-url", server.openai_url
        done = command("eval", "refund.yaml", "cases.csv", *model, "--min-accuracy", 0.9, exits=1)
    printed = " ".join(done.stdout.split())
    assert "accuracy of amount 50.0% (1/2)" in printed
    assert "Too loose: 1 let through in decide" in printed
    assert "below 90.0%" in done.stderr
    assert not (shop.folder / "paid").exists()
    assert not (shop.folder / "runs.db").exists()
