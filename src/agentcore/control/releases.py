"""Which version a new run gets, and the changes to that: release, promote and roll back."""

import hashlib
from collections.abc import Sequence

from msgspec import Struct

from agentcore.control.evidence import Arm
from agentcore.errors import InputError, NotFoundError, RefusedError
from agentcore.runtime.ids import now_ms
from agentcore.spec.diagnostics import suggest
from agentcore.spec.workflow import Workflow
from agentcore.store import releases as stored
from agentcore.store.database import Conflict, Row
from agentcore.store.releases import Action, Change
from agentcore.store.store import Store

MIN_RUNS = 100  # that a canary must see before it is promoted by itself

_MAX_NOTE_CHARACTERS = 2_000


class Deployed(str):
    """A workflow's name that is only ever looked up among releases, even if a file of that name exists."""


class Canary(Struct):
    """A version on trial, and what a worker would do with it now."""

    version: str
    percent: float
    baked_at: int
    min_runs: int
    verdict: str  # rollback, promote or wait
    why: str
    own: Arm
    stable: Arm


class Release(Struct):
    """How a deployed workflow stands. `history` is newest first."""

    workflow: str
    stable: str
    canary: Canary | None
    history: list[Change]


def in_slice(name: str, run_id: str, percent: float) -> bool:
    """The same in every process, and a wider slice keeps the runs of a narrower one."""
    digest = hashlib.sha256(f"{name}/{run_id}".encode()).digest()
    return int.from_bytes(digest[:6]) < percent / 100 * 2**48


class Releases:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._workflows: dict[stored.Version, Workflow] = {}

    async def standing(self, name: str, seen: int | None = None) -> Change:
        """Read afresh each time, which is how a rollback reaches every process at once."""
        change = await stored.latest(self.store, name)
        if change is None:
            hint = suggest(name, await stored.names(self.store)) or " Deploy it with `agentcore deploy FILE`."
            raise NotFoundError(f"{name!r} is no workflow file, and no workflow of that name is deployed.{hint}")
        if seen not in (None, change.seq):
            raise _overtaken(name)
        return change

    async def workflow(self, name: str, number: str | int) -> Workflow:
        version = await stored.version(self.store, name, str(number)) if str(number).isprintable() else None
        if version is None:
            raise NotFoundError(f"Version {number!r} of '{name}' was never deployed. `agentcore releases` lists them.")
        if version not in self._workflows:
            from agentcore.spec.loader import load_pinned

            self._workflows[version] = load_pinned(*await self.store.workflow_text(version.hash), version.folder)
        return self._workflows[version]

    async def release(
        self,
        workflow: Workflow,
        was: Change | None,
        percent: float | None,
        bake_ms: int,
        min_runs: int,
        by: str,
        why: str,
    ) -> Change:
        """Make a version that has passed its gates the stable one, or the canary. `was` is what the gates saw."""
        name, number, seq = workflow.name, str(workflow.version), was.seq + 1 if was else 1
        rows = await stored.registration(self.store, workflow)
        trial = number, percent, bake_ms, min_runs
        if was is not None and (was.stable == number or trial == (was.canary, was.percent, was.bake_ms, was.min_runs)):
            await self.store.execute(rows)
            return was
        if was is None or percent is None:
            return await self._record(Change(name, seq, now_ms(), "deploy", number, number, by=by, why=why), rows)
        terms = number, percent, bake_ms, min_runs, await stored.last_run(self.store)
        return await self._record(Change(name, seq, now_ms(), "canary", number, was.stable, *terms, by, why), rows)

    async def promote(self, was: Change, by: str, why: str, also: Sequence[tuple[str, Row]] = ()) -> Change:
        if was.canary is None:
            raise RefusedError(f"'{was.workflow}' has no canary to promote. Its stable version is {was.stable}.")
        return await self._record(_after(was, "promote", was.canary, was.canary, by, why), also)

    async def rollback(self, was: Change, by: str, why: str, also: Sequence[tuple[str, Row]] = ()) -> Change:
        if was.canary is not None:
            return await self._record(_after(was, "rollback", was.canary, was.stable, by, why), also)
        earlier = _stable_versions(await stored.history(self.store, was.workflow))[:-1]
        if not earlier:
            raise RefusedError(f"'{was.workflow}' has no version before {was.stable} to go back to. Deploy another.")
        return await self._record(_after(was, "rollback", was.stable, earlier[-1], by, why), also)

    async def _record(self, change: Change, also: Sequence[tuple[str, Row]]) -> Change:
        check_notes(change.by, change.why)
        try:
            await self.store.execute([*also, stored.record(change)])
        except Conflict:
            raise _overtaken(change.workflow) from None
        return change


def check_notes(by: str, why: str) -> None:
    for name, text in (("by", by), ("why", why)):
        if len(text) > _MAX_NOTE_CHARACTERS or not "".join(text.split()).isprintable():
            raise InputError(f"`{name}` must be at most {_MAX_NOTE_CHARACTERS:,} printable characters.")


def _overtaken(name: str) -> RefusedError:
    return RefusedError(f"The release of '{name}' was changed meanwhile. See `agentcore releases`, then try again.")


def _after(was: Change, action: Action, version: str, stable: str, by: str, why: str) -> Change:
    return Change(was.workflow, was.seq + 1, now_ms(), action, version, stable, by=by, why=why)


def _stable_versions(history: Sequence[Change]) -> list[str]:
    """Oldest first, without those rolled back: a second rollback goes further back, never to the bad version."""
    versions: list[str] = []
    for change in reversed(history):
        if versions and versions[-1] == change.stable:
            continue
        if change.action == "rollback":
            versions = [version for version in versions if version != change.version]
        else:
            versions = [*(version for version in versions if version != change.stable), change.stable]
    return versions
