"""Experiments with real processes that the tests run small and `benchmarks/faults.py` runs at full size."""

import asyncio
import json
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import agentcore
from tests.commands import json_lines, wait_until
from tests.faults.limits import LIMITS
from tests.faults.shop import order
from tests.outside import ROOT


def kills(shop, effect, runs, count):
    """`kill -9` a worker again and again, each time at a random moment after it has made some calls."""
    chance = random.Random(0)
    shop.sells(order(effect, effect))
    shop.queue({f"run{number}": {} for number in range(runs)})
    for _ in range(count):
        worker = shop.spawn("work", "--forever", "--concurrency", 4)
        shop.wait_for_calls(len(shop.ledger) + chance.randint(1, 2 * runs // count), worker)
        time.sleep(chance.random() / 100)
        worker.kill()
        assert worker.wait() == -signal.SIGKILL
    unfinished = sum(standing == "running" for standing in shop.standings.values())
    assert unfinished, "the last kills met an idle worker"
    shop.command("work", "--once")
    standings = Counter(shop.standings.values())
    assert standings.keys() <= ({"finished", "effect"} if effect == "once" else {"finished"}), standings
    assert standings.total() == runs
    asyncio.run(_tell_the_truth(shop))
    assert Counter(shop.standings.values()) == {"finished": runs}
    effects = [line for line in shop.ledger if line[1] != "look"]
    assert len(set(effects)) == len({line[:2] for line in effects}) == 2 * runs, "a call was lost, or changed its key"
    repeated = len(effects) - 2 * runs
    assert effect != "once" or not repeated
    assert shop.sql("PRAGMA integrity_check") == [("ok",)]
    return {"kills": count, "runs": runs, "needed a person": standings["effect"], "made again with their key": repeated}


async def _tell_the_truth(shop):
    made = {key for _, _, key in shop.ledger}
    async with agentcore.Runtime(shop.db) as runtime:
        runtime.engine.stopping = True  # so that it only records: the tools write to the shop's own folder
        for item in await runtime.inbox():
            (request,) = (await runtime.get(item.id)).requests
            verdict = {"happened": True, "result": 0} if request.key in made else {"happened": False}
            await runtime.retry(item.id, about=request.about, wait=False, **verdict)
    shop.command("work", "--once")


def fan_out_killed_half_way(shop, children):
    shop.sells(order("idempotent", "idempotent"))
    (shop.folder / "input.json").write_text(json.dumps({"orders": [{"number": n} for n in range(children)]}))
    parent = shop.spawn("run", "orders.yaml", "--id", "parent", "--input", "@input.json", "--json")
    shop.wait_for_calls(3 * children // 2, parent)
    parent.kill()
    parent.wait()
    joined = len(shop.events("parent", "joined"))
    assert joined < children
    shop.command("work", "--once")
    assert shop.events("parent", "contributed")[0]["values"] == {"paid": list(range(children))}
    assert Counter(shop.standings.values()) == {"finished": children + 1}
    assert len(set(shop.ledger)) == 3 * children, "a child that is started twice has new keys"
    return {"children": children, "joined before the kill": joined}


def waiting_runs(shop, count):
    waits = order(approval=True) | {"initialState": "approve"}
    del waits["states"]["reserve"], waits["states"]["look"]
    shop.sells(waits)
    shop.queue({f"run{number}": {} for number in range(count)})
    worker = shop.spawn("work", "--forever")
    wait_until(lambda: "Working" in shop.output)
    time.sleep(1)
    used, began = _processor_seconds(worker), time.monotonic()
    page = json_lines(shop.command("inbox", "--json"))
    inbox_seconds = time.monotonic() - began
    assert [item["id"] for item in page] == [f"run{number}" for number in range(50)]
    time.sleep(count / 20_000)
    load = (_processor_seconds(worker) - used) / (time.monotonic() - began)
    status = dict(line.split(":") for line in Path(f"/proc/{worker.pid}/status").read_text().splitlines())
    peak_mb = int(status["VmHWM"].split()[0]) / 1024
    assert peak_mb < 100
    return {
        "waiting": count,
        "worker MB": round(peak_mb),
        "worker load": f"{load:.1%}",
        "inbox s": round(inbox_seconds, 2),
    }


def limits():
    """Each limit's refusal names it. Returns the processor time of the slowest."""
    done = subprocess.run([sys.executable, "-m", "tests.faults.limits"], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    refusals = {line["limit"]: line for line in json_lines(done)}
    for name, (_, words) in LIMITS.items():
        said = re.sub(r"(?m)^ *\d* \|.*$|^\S+:\d+:\d+:", "", refusals[name]["refusal"])  # without the quoted file
        assert words in said, f"{name}: {said[:500]}"
    slowest = max(refusals.values(), key=lambda line: line["seconds"])
    return {"limits": len(refusals), "slowest": slowest["limit"], "processor s": round(slowest["seconds"], 2)}


def _processor_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100
