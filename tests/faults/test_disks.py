"""A store that is full, read-only, damaged, too new or being backed up."""

import ctypes
import os
import resource
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import pytest

from tests.commands import wait_until
from tests.faults.shop import Shop, order

_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS = 24, 1
_NO_LIMIT = resource.RLIM_INFINITY


def obey_permissions():
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS) == 0


def fill_the_disk(shop, process):
    """No file of this process may grow past what the log is now."""
    size = shop.db.with_name("runs.db-wal").stat().st_size
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, _NO_LIMIT))


def test_on_a_full_disk_no_call_is_made_without_its_intent_and_nothing_is_lost(shop):
    shop.queue({f"run{number}": {"look": "gate"} for number in range(20)})
    worker = shop.spawn("work", "--once")
    wait_until(lambda: len(shop.calls("look")) == 20)
    fill_the_disk(shop, worker)
    shop.open_gate()
    assert worker.wait() == 2
    assert "cannot be used" in shop.output and "free space" in shop.output
    assert not shop.calls("pay")
    shop.command("work")
    assert Counter(shop.standings.values()) == {"finished": 20}
    assert shop.calls("pay") == shop.calls("reserve") == Counter(shop.standings.keys())


def test_a_worker_carries_on_by_itself_once_there_is_space(shop):
    shop.queue({"a": {"look": "gate"}})
    worker = shop.spawn("work", "--forever")
    wait_until(lambda: shop.calls("look"))
    fill_the_disk(shop, worker)
    shop.open_gate()
    wait_until(lambda: "cannot be used" in shop.output)
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (_NO_LIMIT, _NO_LIMIT))
    wait_until(lambda: shop.standings == {"a": "finished"})
    assert shop.calls("pay") == {"a": 1}


@pytest.mark.parametrize("folder_too", [False, True])
def test_a_read_only_store_is_named_and_no_tool_is_called(shop, folder_too):
    shop.queue({"a": {}})
    before = shop.db.read_bytes()
    shop.db.chmod(0o444)
    shop.db.parent.chmod(0o555 if folder_too else 0o755)
    for command in (("work", "--once"), ("run", "order.yaml", "--input", "{}")):
        process = shop.spawn(*command, preexec_fn=obey_permissions, stderr=subprocess.PIPE, text=True)
        assert "runs.db cannot be used" in (said := process.communicate()[1]) and "--db" in said
        assert process.returncode == 2
    assert not shop.ledger and shop.db.read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "fix"),
    [
        (lambda data: b"Dear diary" * 100, "Choose another file"),
        (lambda data: data[: len(data) // 2], "Restore it from a backup"),
        (lambda data: data[:8192] + b"\xa5" * (len(data) - 8192), "Restore it from a backup"),
    ],
    ids=["no database", "cut short", "overwritten"],
)
def test_a_corrupt_file_is_named_and_left_as_it_is(shop, damage, fix):
    shop.queue({"a": {}})
    shop.db.write_bytes(damaged := damage(shop.db.read_bytes()))
    assert fix in shop.command("work", "--once", exits=2).stderr
    assert not shop.ledger and shop.db.read_bytes() == damaged


@pytest.mark.parametrize(
    "damage",
    ["UPDATE events SET body = replace(body, 'called', 'c?lled')", "DELETE FROM events"],
    ids=["garbled", "lost"],
)
def test_a_damaged_journal_fails_loudly_and_holds_up_no_other_run(shop, damage):
    shop.queue({"a": {}, "b": {}})
    shop.sql(f"{damage} WHERE run = 'a'")
    assert "The journal of run 'a' is damaged" in shop.command("work", "--once").stderr
    assert "The journal of run 'a' is damaged" in shop.command("show", "a", exits=2).stderr
    assert {run for run, _, _ in shop.ledger} == {"b"} and shop.standings["b"] == "finished"


@pytest.mark.parametrize(
    ("change", "message"), [("user_version = 99", "store format 99"), ("application_id = 7", "another program's")]
)
def test_a_newer_or_foreign_store_is_refused_and_left_as_it_is(shop, change, message):
    shop.queue({"a": {}})
    shop.sql(f"PRAGMA {change}")
    before = shop.db.read_bytes()
    assert message in shop.command("work", "--once", exits=2).stderr
    assert not shop.ledger and shop.db.read_bytes() == before


def test_a_backup_of_a_busy_store_is_whole_and_carries_on(shop, tmp_path_factory):
    shop.sells(order("idempotent", "idempotent"))
    shop.queue({f"run{number}": {} for number in range(299)} | {"last": {"pay": "gate"}})
    worker = shop.spawn("work", "--once", "--concurrency", 10)
    shop.wait_for_calls(100, worker)
    with Shop(tmp_path_factory.mktemp("restored")) as restored:
        restored.db.parent.mkdir()
        with closing(sqlite3.connect(shop.db)) as live:
            live.execute("VACUUM INTO ?", (str(restored.db),))
        shop.open_gate()
        restored.open_gate()
        assert worker.wait() == 0
        assert "running" in restored.standings.values()
        restored.command("work", "--once")
        assert Counter(restored.standings.values()) == {"finished": 300}
        assert restored.sql("PRAGMA journal_mode") == [("wal",)], "or else a reader would fail its writers"
        assert set(restored.ledger) <= set(shop.ledger), "the calls that it makes again have their old keys"
