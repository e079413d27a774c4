"""A stored run whose sources are a script. It never calls a tool or a model that its binding does not name as live."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentcore.core import outcomes as o
from agentcore.core.apply import fold
from agentcore.core.events import Event
from agentcore.core.pending import wake_at
from agentcore.core.recorded import decisions, outcome_of
from agentcore.core.reducer import decide
from agentcore.core.requests import AskModel, CallTool, ToolOffer
from agentcore.core.run import Question, Run
from agentcore.errors import InputError, RefusedError, SetupError
from agentcore.runtime.ids import now_ms
from agentcore.runtime.setups import Setup
from agentcore.scenarios.answers import addressee, spelled_out, without_models
from agentcore.scenarios.player import SCRIPT, Player
from agentcore.spec.workflow import McpBinding, ToolSpec
from agentcore.tools.toolbox import BoundTools, Toolbox, declared_offer

_REFUSABLE = (o.Answer, o.Signal, o.Retry, o.Cancel, o.Acknowledge)


class ScriptedSources:
    """Everything scripted is volunteered, in the simulator's order. `ask` and `call` serve only what is live."""

    def __init__(self, setup: Setup, events: Sequence[Event]) -> None:
        script = setup.binding.script
        assert script is not None
        self._setup = setup
        self._live_models = script.live_models
        self._answers: dict[str, list[Any]] = {}  # those still to come
        self._results: dict[str, list[tuple[str, Any]]] = {}  # for a live model's own calls, with the tool of each
        for name, state in setup.workflow.states.items():
            # A stored run starts at the real time, so a script's fixed times mean nothing to it.
            answers = [_without_time(answer) for answer in script.answers.get(name, ())]
            self._answers[name], self._results[name] = (
                without_models(setup.workflow, state, answers) if script.live_models else (answers, [])
            )
        self._player = Player(setup.workflow, Run(""), 0)
        self._playing: Iterator[o.Outcome] = iter(())
        self._real_keys: set[str] = set()
        self._owed_ms = 0  # of a back-off that was skipped, and that a live model or tool must still get
        self._described: dict[str, BoundTools | None] = {}
        self._catch_up(events)
        self._ahead_ms = max(0, max((event.at for event in events), default=0) - now_ms())

    def now(self) -> int:
        return now_ms() + self._ahead_ms

    def volunteer(self, run: Run) -> o.Outcome | None:
        player = self._player
        player.run = run
        player.now = before = self.now()
        outcome = self._next()
        self._ahead_ms += player.now - before
        return outcome

    async def ask(self, request: AskModel, memory: dict[Any, Any]) -> o.Reply | o.Outage:
        await self._back_off()
        offers: list[ToolOffer] = []
        for name in request.state.tools:
            spec = request.workflow.tools[name]
            if (tools := self._describer(spec)) is not None:
                try:
                    offers += await tools.offers(replace(request.state, tools=(name,)))
                except SetupError as error:
                    return o.Outage(request.id, str(error))
            else:
                offers.append(declared_offer(spec))
        reply = await self._setup.router.ask(request, offers, memory)
        if isinstance(reply, o.Reply):
            checkers = [self._described.get(use.tool) for use in reply.calls]
            reply.calls = tuple(t.checked(use) if t else use for t, use in zip(checkers, reply.calls, strict=True))
        return reply

    async def call(self, request: CallTool) -> o.Result | o.Failure:
        self._real_keys.add(request.id)
        await self._back_off()
        return await self._setup.call(request)

    async def _back_off(self) -> None:
        owed_ms, self._owed_ms = self._owed_ms, 0
        if owed_ms:
            await asyncio.sleep(owed_ms / 1000)
            self._ahead_ms = max(0, self._ahead_ms - owed_ms)

    def _describer(self, spec: ToolSpec) -> BoundTools | None:
        """A live model is offered a scripted tool as it would be the real one, where that starts no server."""
        if spec.name not in self._described:
            self._described[spec.name] = None
            if spec.name in self._setup.binding.hosted:
                self._described[spec.name] = self._setup.tools
            elif spec.binding is not None and not isinstance(spec.binding, McpBinding):
                with suppress(SetupError):
                    alone = replace(self._setup.workflow, tools={spec.name: spec})
                    self._described[spec.name] = Toolbox().bind(alone, {})
        return self._described[spec.name]

    def _catch_up(self, events: Sequence[Event]) -> None:
        """Play the script along the journal, so that no answer is given twice."""
        player = self._player
        for decision in decisions(events):
            if _may_be_scripted(outcome_of(decision[0])):
                player.now = player.run.now
                self._next()
            fold("", decision, player.run)
        self._playing, self._owed_ms = iter(()), 0

    def _next(self) -> o.Outcome | None:
        while True:
            try:
                for outcome in self._playing:
                    if not isinstance(outcome, _REFUSABLE) or self._is_taken(outcome):
                        return self._setup.checked(outcome) if isinstance(outcome, o.Reply) else outcome
            except InputError as error:
                return o.Halt("", f"The script does not fit the run: {error}")
            if (playing := self._choose()) is None:
                return None if self._live_questions() else self._run_out()
            self._playing = playing

    def _run_out(self) -> o.Outcome | None:
        player = self._player
        if (question := player.unanswered()) is None:
            return None
        if question.call is not None and player.is_leaving():  # a state that is being left cannot fail again
            return o.Failure(question.call.key, "unsent", player.lack(question), SCRIPT)
        return o.Halt(question.id, player.lack(question))

    def _is_taken(self, outcome: o.Outcome) -> bool:
        player = self._player
        try:
            return bool(decide(player.workflow, player.run.copy(), outcome, player.now))
        except (InputError, RefusedError):
            return False

    def _choose(self) -> Iterator[o.Outcome] | None:
        player, run = self._player, self._player.run
        results, answers = self._results[run.state], self._answers[run.state]
        for question in player.open_questions() if results else ():
            for position, (tool, result) in enumerate(results):
                if question.source == "agent" and question.call is not None and question.call.tool == tool:
                    del results[position]
                    return iter([o.Result(question.call.key, result, selected=True, by=SCRIPT)])
        live = self._live_questions()
        if answers and (kind := spelled_out(answers[0])[0]) != "$stop":
            hearer = player.hearer(*spelled_out(answers[0])) if player.is_for_a_source(kind) else None
            if (not live or (hearer is not None and hearer not in live)) and (playing := player.play(answers[0])):
                del answers[0]
                return playing
        if live or (answer := player.by_itself()) is None:
            return None
        if any(question.until and self._can_be_live(question) for question in run.questions.values()):
            self._owed_ms = max(0, wake_at(run) - player.now)
        return player.play(answer)

    def _live_questions(self) -> list[Question]:
        return [q for q in self._player.open_questions() if self._can_be_live(q) and not self._is_scripted(q)]

    def _can_be_live(self, question: Question) -> bool:
        if (call := question.call) is None:
            return question.source == "agent" and self._live_models and not question.external
        reconcile = self._setup.workflow.tools[call.tool].reconcile
        return (reconcile if call.reconciling else call.tool) in self._setup.binding.hosted

    def _is_scripted(self, question: Question) -> bool:
        """Whether the next answer is for this call of a tool that could run for real."""
        player, answers = self._player, self._answers[self._player.run.state]
        if question.call is None or question.call.key in self._real_keys or not answers:
            return False
        kind, answer = spelled_out(answers[0])
        named = addressee(player.state, answer)
        for_another = named is not None and named.index != question.step
        return not for_another and player.is_for_a_source(kind) and player.hearer(kind, answer) is question


def _without_time(answer: Any) -> Any:
    long = spelled_out(answer)[1]
    return {key: value for key, value in long.items() if key != "at"} if long is answer else answer


def _may_be_scripted(outcome: o.Outcome | None) -> bool:
    by = outcome.owner if isinstance(outcome, o.Claim) else getattr(outcome, "by", SCRIPT)
    return outcome is not None and by.partition(":")[0] == SCRIPT
