"""Each version's proofs, worked out once and off the event loop, so that no page waits for the solver."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from agentcore.runtime.engine import log
from agentcore.spec.workflow import Workflow

if TYPE_CHECKING:
    from agentcore.proof.report import Report


class Proofs:
    def __init__(self) -> None:
        self._solver = ThreadPoolExecutor(1, "agentcore-proof")  # one, so that runs keep their share
        self._reports: dict[str, asyncio.Future[Report | None]] = {}

    def results(self, workflow: Workflow) -> dict[str, str] | None:
        """Proved, refuted or unknown, by property. None while the solver is at work."""
        if not workflow.properties:
            return {}
        if workflow.hash not in self._reports:
            self._reports[workflow.hash] = asyncio.get_running_loop().run_in_executor(self._solver, _check, workflow)
        if not self._reports[workflow.hash].done():
            return None
        report = self._reports[workflow.hash].result()
        return {verdict.name: verdict.result for verdict in report.properties} if report else {}


def _check(workflow: Workflow) -> "Report | None":
    try:
        from agentcore.proof.check import check

        return check(workflow)
    except Exception:
        log.exception("The properties of %r could not be checked, and are shown as unknown.", workflow.name)
        return None
