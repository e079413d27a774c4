"""What the store may assume of either database."""

import asyncio

import pytest

import agentcore
from agentcore.store import tallies
from agentcore.store.database import AMONG, Conflict, among, migration
from agentcore.store.store import open_database
from tests.services import postgres_store
from tests.workflows import Recorder, workflow

PUT = "INSERT INTO bindings VALUES (?, ?)"
ALL = "SELECT id, body FROM bindings ORDER BY id"


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    return tmp_path / "runs.db" if request.param == "sqlite" else postgres_store()


@pytest.fixture
async def connect(location):
    opened = []

    def another():
        opened.append(open_database(location))
        return opened[-1]

    yield another
    for database in opened:
        await database.close()


async def test_a_write_sees_itself_and_then_everyone_sees_it(connect):
    rows = [("a", "é 🙂 ' ? \\"), ("b", "")]
    assert await connect().write([(PUT, rows)], (ALL, ()), False) == rows
    assert await connect().fetch(ALL) == await connect().scan(ALL) == rows


async def test_a_conflict_keeps_nothing_and_the_next_write_works(connect):
    database = connect()
    await database.write([(PUT, [("a", "first")])], None, True)
    with pytest.raises(Conflict):
        await database.write([(PUT, [("b", "lost")]), (PUT, [("c", "lost"), ("a", "second")])], None, True)
    await database.write([(PUT, [("d", "kept")])], None, True)
    assert await database.fetch(ALL) == [("a", "first"), ("d", "kept")]


async def test_of_two_writers_that_meet_head_on_one_wins(connect):
    rows = [(f"{number:04}", "") for number in range(2000)]
    first, second = connect(), connect()
    await asyncio.gather(first.fetch(ALL), second.fetch(ALL))
    writes = first.write([(PUT, rows)], None, False), second.write([(PUT, rows[::-1])], None, False)
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert sorted(type(result).__name__ for result in results) == ["Conflict", "list"]


async def test_the_shared_spellings_mean_the_same(connect):
    database = connect()
    await database.write([(PUT, [("a", "what?"), ('"b"', "50%"), ("c", "instr(")])], None, True)

    async def ids(condition, *parameters):
        return sorted(id for (id,) in await database.fetch(f"SELECT id FROM bindings WHERE {condition}", parameters))

    assert await ids(f"id IN {AMONG}", among(['"b"', "c", "z"])) == ['"b"', "c"]
    assert await ids(f"id NOT IN {AMONG}", among([])) == ['"b"', "a", "c"]
    assert await ids("instr(body, ?) > 0", "%") == ['"b"']
    assert await ids("body IN ('what?', 'instr(') AND id <> ?", "z") == ["a", "c"]


async def test_sums_are_plain_numbers(connect):
    database, row = connect(), (2**40, "w", "1", "moved", "a", "", "b", 1, 2**33, 0.25, 7)
    await database.write([(tallies.ADD, [row, row])], None, True)
    (sums,) = await database.scan("SELECT sum(count), sum(tokens), sum(cost_usd), avg(latency_ms) FROM tallies")
    assert repr(sums) == repr((2, 2**34, 0.5, 14.0))


async def test_an_owner_is_live_until_it_closes(connect):
    first, second = connect(), connect()
    tokens = await asyncio.gather(first.owner(), second.owner(), first.owner())
    assert len(set(tokens)) == 2 and await first.live_owners() == set(tokens)
    await second.close()
    assert await first.live_owners() == {tokens[0]}


async def test_first_starts_at_the_same_moment_all_succeed(connect):
    await asyncio.gather(*(connect().write([(PUT, [(str(number), "")])], None, False) for number in range(8)))
    assert len(await connect().fetch(ALL)) == 8


async def test_a_nul_in_a_reason_stops_nothing(location):
    failing = workflow("""
        input: { text: { type: string } }
        context: { x: { type: string } }
        states:
          start: { requires: [{ name: x, from: { tool: t } }], transitions: [{ toState: done }] }
          done: { terminal: true }
    """)
    async with agentcore.Runtime(location, tools={"t": Recorder(agentcore.ToolError("a\0b"))}) as runtime:
        run = await runtime.run(failing, {"text": "t"}, caller="c\0d")
        assert [item.id for item in await runtime.inbox()] == [run.id]


def test_a_newer_store_is_refused():
    with pytest.raises(agentcore.StoreError, match="Upgrade"):
        migration(99, "here", "", "")
