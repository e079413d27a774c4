"""Durable starts a second through the API, and how long each page takes on a store of a million runs.

Usage: python -m benchmarks.server [starts] [pages] [--store PATH|URL]
The store is built by benchmarks.big_store, or reused if it has runs. CPU time is read from /proc.
"""

import argparse
import asyncio
import json
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.big_store import build
from benchmarks.cluster import cpu_seconds
from tests.commands import COMMAND, agentcore, environment

SECONDS = 20
CONNECTIONS = 64
LOADS = 5

ORDER = """
fsm:
  name: order
  version: 1
  initialState: price
  input: { item: { type: string } }
  context: { cents: { type: int }, approved: { type: boolean } }
  tools: { price: { python: "shop.py:price", effect: idempotent } }
  states:
    price: { requires: [{ name: cents, from: { tool: price } }], transitions: [{ toState: approve }] }
    approve: { requires: [{ name: approved, from: { user: finance } }], transitions: [{ toState: done }] }
    done: { terminal: true }
"""
PAGES = (
    "/", "/?last=30d", "/runs", "/runs?after=500000", "/runs?status=blocked", "/runs?workflow=refund&version=2",
    "/runs?edge=approve>declined", "/runs?status=cancelled", "/runs?state=nowhere", "/runs?workflow=none",
    "/runs?parent=run-0500000", "/runs?edge=pay>nowhere", "/runs/run-0500000", "/inbox", "/inbox?kind=escalation",
    "/workflows", "/workflows/refund", "/workflows/refund?last=30d",
)  # fmt: skip


@contextmanager
def served(*arguments, cwd):
    command = [*COMMAND, "serve", "--port=0", "--json", *map(str, arguments)]
    with subprocess.Popen(command, cwd=cwd, env=environment(), stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.terminate()


async def post_until(end, port, token, name, latencies):
    """Plain sockets, because an HTTP library would cost more than the server that shares its two cores."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST /api/runs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: "
    while (began := time.perf_counter()) < end:
        body = json.dumps({"workflow": "order", "id": f"{name}-{len(latencies)}", "input": {"item": "kettle"}})
        writer.write(f"{head}{len(body)}\r\n\r\n{body}".encode())
        headers = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(headers.partition(b"content-length: ")[2].partition(b"\r")[0]))
        assert headers.startswith(b"HTTP/1.1 201"), answer
        latencies.append(time.perf_counter() - began)
    writer.close()


def starts(folder):
    (folder / "order.yaml").write_text(ORDER)
    (folder / "shop.py").write_text("async def price():\n    return 3900\n")
    agentcore("deploy", "order.yaml", "--db=starts.db", cwd=folder)
    token = agentcore("token", "create", "shop", "--scope=start", "--db=starts.db", cwd=folder).stdout.strip()
    latencies = []

    async def load(port):
        end = time.perf_counter() + SECONDS
        await asyncio.gather(*(post_until(end, port, token, name, latencies) for name in range(CONNECTIONS)))

    with served("--db=starts.db", cwd=folder) as (process, told):
        began, cpu_before = time.perf_counter(), cpu_seconds(process.pid)
        asyncio.run(load(int(told["url"].rpartition(":")[2])))
        seconds, cpu = time.perf_counter() - began, cpu_seconds(process.pid) - cpu_before
        process.kill()
    with closing(sqlite3.connect(folder / "starts.db")) as database:
        stored, asking = database.execute("SELECT count(*), sum(status = 'waiting') FROM runs").fetchone()
    assert stored == len(latencies), "an acknowledged run was lost"
    print(f"{stored / seconds:,.0f} starts a second, and {cpu / stored * 1000:.2f} ms of the server's CPU for each")
    percentiles = statistics.quantiles(latencies, n=100)
    print(f"latency: median {percentiles[49] * 1000:.0f} ms, 99th percentile {percentiles[98] * 1000:.0f} ms")
    print(f"after kill -9, all {stored:,} are stored, and {asking:,} had called their tool and asked their question")


def pages(folder, store):
    store = store or folder / "million.db"
    asyncio.run(build(store))
    with served("--db", store, cwd=folder) as (process, told), sync_playwright() as playwright:
        arguments = ["--disable-background-networking"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments).new_page()
        page.set_extra_http_headers({"Authorization": f"Bearer {told['token']}"})
        print(f"{'ms':32}  first  median  of which the server  its CPU")
        for path in PAGES:
            timings, cpu_before = [], cpu_seconds(process.pid)
            for _ in range(LOADS):
                assert page.goto(told["url"] + path).status == 200, path
                timings.append(page.evaluate("performance.getEntriesByType('navigation')[0].toJSON()"))
            cpu_ms = (cpu_seconds(process.pid) - cpu_before) * 1000 / LOADS
            loads = [timing["loadEventStart"] for timing in timings]
            server = statistics.median(timing["responseEnd"] - timing["requestStart"] for timing in timings)
            print(f"{path:32} {loads[0]:6.0f} {statistics.median(loads):7.0f} {server:20.0f} {cpu_ms:8.0f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["starts", "pages"])
    parser.add_argument("--store", type=lambda text: text if "://" in text else Path(text).resolve())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "starts" in options.parts:
            starts(Path(scratch))
        if "pages" in options.parts:
            pages(Path(scratch), options.store)
