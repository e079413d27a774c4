"""What a worker does besides driving runs. Each duty has its own task, so a slow one holds up nothing else."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from agentcore.control.canary import judge_all
from agentcore.control.notifier import Notifier
from agentcore.control.releases import Releases
from agentcore.control.spikes import look_for_spikes
from agentcore.errors import AgentcoreError
from agentcore.runtime.engine import log

_REST_FACTOR = 20  # on a large store, a look takes at most a twentieth of the time
_LONGEST_REST_SECONDS = 60


class Duty(NamedTuple):
    name: str
    do: Callable[[], Awaitable[None]]
    rest_seconds: float


def of_a_worker(releases: Releases, notifier: Notifier | None) -> list[Duty]:
    duties = [Duty("judge canaries", lambda: judge_all(releases), 1)]
    if notifier is not None:
        duties.append(Duty("look for spikes", lambda: look_for_spikes(releases.store), 15))
        duties.append(Duty("send notices", notifier.send, 1))
    return duties


async def attempt(duty: Duty) -> None:
    try:
        await duty.do()
    except AgentcoreError as error:
        log.warning("The worker could not %s, and will try again: %s", duty.name, error)
    except Exception:
        log.exception("The worker could not %s, and will try again.", duty.name)


async def repeat(duty: Duty) -> None:
    while True:
        began = time.monotonic()
        await attempt(duty)
        await asyncio.sleep(
            max(duty.rest_seconds, min(_REST_FACTOR * (time.monotonic() - began), _LONGEST_REST_SECONDS))
        )
