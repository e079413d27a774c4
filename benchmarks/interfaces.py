"""Times every command, Python call, HTTP route and MCP verb, on a usual input and on a larger one.

Usage: python -m benchmarks.interfaces [--write] [--cpu] [--times N] [--only REGEX]
A case is a line of a table: its name, what grows, and what is done. `$name` is filled by `World.name`, untimed.
"""

import argparse
import ast
import asyncio
import http.client
import inspect
import itertools
import json
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing, contextmanager
from pathlib import Path

import agentcore
from benchmarks.server import served
from benchmarks.world import TRIAGED, World
from tests.commands import COMMAND, environment

USUAL = {"states": 20, "KB": 10, "turns": 100, "rows": 100, "runs": 1_000, "children": 50, "scenarios": 20}

COMMANDS = """
python -c pass        |           | -c pass
import agentcore      |           | -c 'import agentcore'
--help                |           | --help
demo                  |           | demo
init                  |           | init $id
schema                |           | schema
check                 | states    | check chain.yaml
graph                 | states    | graph chain.yaml
fuzz                  | states    | fuzz chain.yaml --runs 100
test                  | scenarios | test job.test.yaml
eval                  | rows      | eval job.yaml rows.csv
run                   | states    | run chain.yaml
run --input           | KB        | run job.yaml --input @input.json
run, a fan-out        | children  | run fan.yaml --input @items.json
run --each            | rows      | run job.yaml --each rows.csv --db $id.db
triage                | rows      | triage tickets.csv --script tickets.test.yaml --db $id.db
work                  | rows      | work --once --db $unfinished
runs                  | runs      | runs
runs --where          | runs      | runs --where 'context.size < 0'
show                  | turns     | show chat
show --events         | turns     | show chat --events
show --as-test        | turns     | show chat --as-test
replay                | runs      | replay --workflow job
fork                  | turns     | fork chat --at chat
stats                 | runs      | stats --last all
inbox                 | runs      | inbox
answer                | turns     | answer chat $request reply=yes
send                  | turns     | send chat nudge
retry                 | KB        | retry $blocked --values '{"size": 1}'
retry --cause         | runs      | retry --cause tool --db $spare
cancel                | children  | cancel $parent
cancel --status       | runs      | cancel --status waiting --db $spare
acknowledge           | KB        | acknowledge $escalated
prune                 | runs      | prune --older-than 1ms --db $spare
deploy                | states    | deploy $new_chain
releases              | runs      | releases $canary
promote               | runs      | promote $canary
rollback              | runs      | rollback $canary
backtest              | runs      | backtest $new_job
migrate               | runs      | migrate --workflow job --to $new_job --db $spare
token create          |           | token create $id --scope read
"""

CALLS = """
load                  | states    | agentcore.load("chain.yaml")
run, in a loop        | rows      | for _ in range($rows): agentcore.run("job.yaml", {"text": "t"})
triage, in a loop     | rows      | for _ in range($rows): agentcore.triage(model, agentcore.Ticket("1", "Hi", "Help"))
Runtime.run           | states    | await runtime.run("chain.yaml")
Runtime.run           | KB        | await runtime.run("job", {"text": "$text"})
Runtime.run           | children  | await runtime.run("fan", {"items": ["done"] * $children})
Runtime.start         | KB        | await runtime.start("job", {"text": "$text"})
Runtime.trigger       | rows      | await runtime.trigger("job", $payload)
Runtime.work          | rows      | async with agentcore.Runtime("$unfinished") as other: await other.work()
Runtime.get           | turns     | await runtime.get("chat")
Runtime.events        | turns     | await runtime.events("chat")
Runtime.runs          | runs      | await runtime.runs()
Runtime.inbox         | runs      | await runtime.inbox()
Runtime.answer        | turns     | await runtime.answer("chat", "$request", {"reply": "yes"})
Runtime.send          | turns     | await runtime.send("chat", "nudge")
Runtime.retry         | KB        | await runtime.retry("$blocked", values={"size": 1})
Runtime.cancel        | children  | await runtime.cancel("$parent")
Runtime.acknowledge   | KB        | await runtime.acknowledge("$escalated")
Runtime.retry_all     | runs      | async with agentcore.Runtime("$spare") as other: await other.retry_all()
Runtime.cancel_all    | runs      | async with agentcore.Runtime("$spare") as other: await other.cancel_all(inbox="any")
Runtime.prune         | runs      | async with agentcore.Runtime("$spare") as other: await other.prune("1ms")
Runtime.deploy        | states    | await runtime.deploy("$new_chain")
Runtime.releases      | runs      | await runtime.releases("$canary")
Runtime.promote       | runs      | await runtime.promote("$canary")
Runtime.rollback      | runs      | await runtime.rollback("$canary")
Runtime.replay        | turns     | await runtime.replay("chat")
Runtime.backtest      | runs      | await runtime.backtest("$new_job")
Runtime.fork          | turns     | await runtime.fork("chat", "chat")
Runtime.migrate       | turns     | await runtime.migrate("chat", to="$new_job", dry_run=True)
Runtime.evaluate      | rows      | await runtime.evaluate("job.yaml", "rows.csv")
Runtime.stats         | runs      | await runtime.stats()
Runtime.trend         | runs      | await runtime.trend()
"""

ROUTES = """
| KB       | POST /api/runs {"workflow": "job", "input": {"text": "$text"}}
| runs     | GET /api/runs
| turns    | GET /api/runs/chat
| turns    | GET /api/runs/chat/events
| turns    | GET /api/runs/ended/stream
| turns    | POST /api/runs/chat/answer {"request": "$request", "values": {"reply": "yes"}, "wait": true}
| turns    | POST /api/runs/chat/send {"event": "nudge", "wait": true}
| KB       | POST /api/runs/$blocked/retry {"values": {"size": 1}, "wait": true}
| children | POST /api/runs/$parent/cancel {"wait": true}
| KB       | POST /api/runs/$escalated/acknowledge
| runs     | GET /api/inbox
| runs     | GET /api/workflows
| runs     | GET /api/releases
| runs     | POST /api/releases/$canary/promote
| runs     | POST /api/releases/$canary/rollback
| runs     | GET /api/stats
| KB       | POST /api/agents/job/helper/start {"input": {"text": "$text", "then": "help"}}
| KB       | GET /api/agents/job/helper/objective?run=$helped
| KB       | POST /api/agents/job/helper/call {"run": "$helped", "request": "help.2", "tool": "measure"}
| KB       | POST /api/agents/job/helper/submit {"run": "$helped", "request": "help.2", "values": {"reply": "$text"}}
| runs     | GET /healthz
| runs     | GET /metrics
|          | GET /openapi.json
| runs     | GET /
| runs     | GET /runs
| turns    | GET /runs/chat
| children | GET /runs/$parent
| runs     | GET /inbox
| runs     | GET /workflows
| states   | GET /workflows/chain
| rows     | POST /api/webhooks/job $payload
| runs     | POST /api/inbox/retry
"""

VERBS = """
start_run             | KB        | start_run {"input": {"text": "$text", "then": "help"}}
next_objective        | runs      | next_objective {}
call_tool             | KB        | call_tool {"run": "$helped", "request": "help.2", "tool": "measure"}
submit                | KB        | submit {"run": "$helped", "request": "help.2", "values": {"reply": "$text"}}
"""

_PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


@contextmanager
def commands(world):
    def perform(text):
        command = [*([sys.executable] if text.startswith("-c") else COMMAND), *shlex.split(text)]
        done = subprocess.run(command, env=environment(AGENTCORE_DB="runs.db"), input=b"", capture_output=True)
        assert done.returncode in (0, 3), (text, done.stdout[-500:], done.stderr[-500:])

    yield perform, None


@contextmanager
def calls(world):
    model = agentcore.FakeLLMClient(respond=lambda request: TRIAGED[request.state])
    names = {"agentcore": agentcore, "runtime": world.runtime, "model": model}

    async def perform(text):
        code = compile(text, "case", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        # A blocking call gets a thread with no event loop, as in a script.
        await (eval(code, names) if "await " in text else asyncio.to_thread(eval, code, names))

    yield perform, None


@contextmanager
def routes(world):
    with served("--db=runs.db", cwd=".") as (process, told):

        def perform(text):
            method, path, *body = text.split(" ", 2)
            with closing(http.client.HTTPConnection(told["url"].removeprefix("http://"))) as connection:
                connection.request(method, path, "".join(body), {"Authorization": f"Bearer {told['token']}"})
                answer = (response := connection.getresponse()).read()
            assert response.status < 300 and b'"accepted":false' not in answer, (path, answer[:500])

        yield perform, process.pid


@contextmanager
def verbs(world):
    command = [*COMMAND, "mcp", "job", "--db=runs.db"]
    with subprocess.Popen(command, env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def send(method, parameters, **number):
            process.stdin.write(
                json.dumps({"jsonrpc": "2.0", "method": method, "params": parameters} | number).encode()
            )
            process.stdin.write(b"\n")
            process.stdin.flush()
            return number and json.loads(process.stdout.readline())["result"]

        def perform(text):
            name, arguments = text.split(" ", 1)
            result = send("tools/call", {"name": name, "arguments": json.loads(arguments)}, id=1)
            assert not result.get("isError"), result

        client = {"name": "benchmark", "version": "1"}
        send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=0)
        send("notifications/initialized", {})
        yield perform, process.pid


# The title, the cases, what performs one, and how many times it is timed.
GROUPS = (
    ("command", COMMANDS, commands, 2),
    ("Python", CALLS, calls, 2),
    ("HTTP", ROUTES, routes, 3),
    ("MCP", VERBS, verbs, 3),
)


def cpu_seconds(server):
    """Of the server if there is one, by Linux's clock for a process. Otherwise of this process and its commands."""
    if server:
        return time.clock_gettime(~server << 3 | 2)
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cases(table, only):
    for line in table.strip().splitlines():
        name, grows, text = (cell.strip() for cell in line.split("|"))
        name = name or re.sub(r"\$\w+|(?<=runs/)(chat|ended)", "ID", " ".join(text.split(" ")[:2]).partition("?")[0])
        if re.search(only, f"{name} {grows}"):
            yield name, grows, text


async def measure(times, options):
    """The least time of each case, in ms, with every size multiplied by `times`."""
    found, clock = {}, cpu_seconds if options.cpu else lambda server: time.perf_counter()
    async with agentcore.Runtime("runs.db") as runtime:
        world = World(runtime, {name: size * times for name, size in USUAL.items()})
        await world.build()
        for title, table, performer, repeats in GROUPS:
            if not (wanted := [case for case in cases(table, options.only) if case[1] or times == 1]):
                continue
            with performer(world) as (perform, server):
                for name, grows, text in wanted:
                    samples = []
                    for _ in range(repeats):
                        ready = await world.filled(text)
                        await runtime.work()  # so that no case pays for what an earlier one left under way
                        began = clock(server)
                        if inspect.isawaitable(work := perform(ready)):
                            await work
                        samples.append((clock(server) - began) * 1000)
                    found[title, name, grows] = min(samples)
                    print(f"{times}x {title}, {name}: {min(samples):,.1f} ms", file=sys.stderr)
    return found


def markdown(usual, larger, options):
    def shown(ms):
        return f"{ms:,.{1 if ms < 10 else 0}f}"

    lines, unit = [], "ms of CPU" if options.cpu else "ms"
    for title, keys in itertools.groupby(usual, lambda key: key[0]):
        lines += ["", f"| {title} | usual size | usual, {unit} | {options.times} times the size, {unit} | ratio |"]
        lines.append("|---|---|--:|--:|--:|")
        for key in keys:
            _, name, grows = key
            size, more = (f"{USUAL[grows]:,} {grows}", larger[key]) if grows else ("", 0)
            growth = f"{shown(more)} | {more / usual[key]:.1f}" if grows else "|"
            lines.append(f"| `{name}` | {size} | {shown(usual[key])} | {growth} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the tables into docs/benchmarks.md")
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a busy machine")
    parser.add_argument("--times", type=int, default=10, help="how much larger the larger input is")
    parser.add_argument("--only", default="", metavar="REGEX", help="cases whose name and size, as 'show turns', match")
    options, results = parser.parse_args(), []
    for times in (1, options.times):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            results.append(asyncio.run(measure(times, options)))
    print(tables := markdown(*results, options))
    if options.write:
        before, start, rest = _PAGE.read_text(encoding="utf-8").partition("<!-- interfaces -->\n")
        _PAGE.write_text(f"{before}{start}{tables}\n\n{rest[rest.index('<!-- end of interfaces') :]}", encoding="utf-8")


if __name__ == "__main__":
    main()
