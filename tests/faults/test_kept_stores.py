"""Every store format that was ever released still opens, replays and carries on."""

import json
import sqlite3
from contextlib import closing

import pytest

import agentcore
from agentcore.core.events import Event
from agentcore.core.outcomes import Reply
from agentcore.store.database import FORMAT
from agentcore.store.tokens import Tokens
from tests.faults.kept_store import STORES, clock
from tests.workflows import Recorder

STANDINGS = {
    ("finished", None): {"finished", "acknowledged", "judged", "fork", "children~2.0.1"},
    ("finished", "escalation"): {"escalated", "stopped"},
    ("cancelled", None): {"cancelled"},
    ("cancelled", "effect"): {"cancelled-in-doubt"},
    ("blocked", "blocked"): {"blocked"},
    ("blocked", "effect"): {"doubt"},
    ("waiting", "question"): {"question", "timeout", "mailed", "migrated", "chat", "children~2.0.0"},
    ("waiting", None): {"outside", "event", "delay", "children"},
    ("running", None): {"outage", "killed"},
}


@pytest.fixture(params=range(1, FORMAT + 1))
def db(request, tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as connection:
        connection.executescript((STORES / f"format-{request.param}.sql").read_text())
    return tmp_path / "runs.db"


async def test_it_opens_whole_and_replays(db):
    standings, kinds = {}, set()
    async with agentcore.Runtime(db) as runtime:
        for summary in await runtime.runs():
            run = await runtime.get(summary.id)
            assert (run.status, run.inbox, run.state) == (summary.status, summary.inbox, summary.state)
            standings.setdefault((run.status, run.inbox), set()).add(run.id)
            kinds |= {event["type"] for event in await runtime.events(run.id)}
        assert standings == STANDINGS
        replay = await runtime.replay()
        assert (replay.runs, replay.disagreements) == (sum(map(len, STANDINGS.values())), [])
        assert [token.name for token in await Tokens(runtime.store).all()] == ["reader"]
        assert (await runtime.released("kept")).version == 1
        with pytest.raises(agentcore.NotFoundError, match="pruned"):
            await runtime.get("pruned")
    assert len(kinds) >= 23 and kinds <= {kind.__name__.lower() for kind in Event.__args__}


async def test_its_unfinished_runs_carry_on(db):
    pay, book, model = Recorder(1), Recorder(1), agentcore.FakeLLMClient(respond=lambda request: {"n": 1})
    settings = {"tools": {"pay": pay, "book": book, "look": Recorder(1)}, "model": model}
    with clock(days_later=1.5):
        async with agentcore.Runtime(db, **settings) as runtime:
            await runtime.work()
            for run_id in ("question", "migrated", "chat", "children~2.0.0"):
                await runtime.answer(run_id, (await runtime.get(run_id)).requests[0].id, {"n": 1})
            await runtime.tell("outside", Reply("outside.2", "agent:visitor", {"n": 1}))
            await runtime.send("event", "shipped", {"n": 1})
            await runtime.retry("blocked")
            for run_id in ("doubt", "cancelled-in-doubt"):
                await runtime.retry(run_id, happened=True, result=1)
    with clock(days_later=3):
        async with agentcore.Runtime(db, **settings) as runtime:
            await runtime.work()
            ends = {run.id: run.state for run in await runtime.runs() if run.status != "cancelled"}
            assert {run_id for run_id, state in ends.items() if state != "done"} == {
                "escalated", "acknowledged", "stopped", "timeout",
            }  # fmt: skip
            assert (await runtime.get("children")).context["all"] == [1, 2]
            assert not (await runtime.replay()).disagreements
            first_key = next(event["key"] for event in await runtime.events("killed") if event["type"] == "called")
    assert ([call.run_id for call in pay.calls], book.keys) == (["blocked"], [first_key])


def test_it_names_no_folder(db):
    with closing(sqlite3.connect(db)) as connection:
        assert {json.loads(body)["folder"] for (body,) in connection.execute("SELECT body FROM bindings")} == {"/"}
