"""What a script's answers mean to the reducer. Tests, the fuzzer and scripted runs all read them through this."""

from collections.abc import Iterator
from typing import Any

from agentcore.core import outcomes as o
from agentcore.core.agents import has_the_word
from agentcore.core.children import are_withdrawn
from agentcore.core.orders import open_to_people
from agentcore.core.pending import pending, wake_at
from agentcore.core.requests import WITHDRAWN, CallTool, RunChild
from agentcore.core.run import Question, Run
from agentcore.core.validator import by_name
from agentcore.errors import InputError
from agentcore.scenarios.answers import FORMS, LongForm, addressee, spelled_out
from agentcore.spec.durations import parse_duration_ms, parse_time_ms
from agentcore.spec.workflow import State, Workflow

SCRIPT = "script"  # the `by` of what a script says

_FAILURES: dict[str, o.FailureKind] = {"$error": "refused", "$unsent": "unsent", "$unknown": "unknown"}


class Player:
    """Reads a run and keeps its clock. Whoever uses it passes each outcome to the reducer before taking the next."""

    __slots__ = ("now", "run", "workflow")

    def __init__(self, workflow: Workflow, run: Run, now: int) -> None:
        self.workflow = workflow
        self.run = run
        self.now = now

    @property
    def state(self) -> State:
        return self.workflow.states[self.run.state]

    def open_questions(self) -> list[Question]:
        """The sources that can be answered now, in the order of the requirements."""
        questions = [question for question in self.run.questions.values() if self._is_open(question)]
        return sorted(questions, key=lambda question: question.step) if len(questions) > 1 else questions

    def play(self, answer: Any) -> Iterator[o.Outcome] | None:
        """The outcomes that an answer stands for, or None if the run is at no point where it could be given."""
        kind, long = spelled_out(answer)
        if self.is_for_a_source(kind):
            question = self.hearer(kind, long)
            return None if question is None else self._answered(kind, long, question)
        return self._happened(kind, long) if self._can_happen(kind) else None

    def is_for_a_source(self, kind: str) -> bool:
        return bool(FORMS[kind].sources) and not (kind == "$timeout" and self.state.timeout)

    def hearer(self, kind: str, answer: LongForm) -> Question | None:
        """The source that an answer comes from: the one it names, or else the first that could give it."""
        run, state, sources = self.run, self.state, FORMS[kind].sources
        named = addressee(state, answer) if state.parallel or "for" in answer or self.is_leaving() else None
        if named is not None and named.index in run.done and "for" not in answer:
            named = None
        for question in self.open_questions():
            source = "tool" if question.call is not None else question.source
            if source not in sources or (named is not None and named.index != question.step):
                continue
            if kind != "$answer":
                return question
            # A plain answer is no result of an agent's call, and for what is being withdrawn it may be a later visit's.
            if source == question.source and (named is not None or not self.is_leaving()):
                return question
        return None

    def by_itself(self) -> LongForm | None:
        """What happens when the script has nothing to say: withdrawn work is dropped, and a delay runs out."""
        run = self.run
        if run.questions and self.is_leaving():
            for request in pending(self.workflow, run):
                if isinstance(request, CallTool) and request.withdrawn:
                    question = next(q for q in run.questions.values() if q.call and q.call.key == request.id)
                    return self.addressed({"$unsent": WITHDRAWN}, question)
                if isinstance(request, RunChild) and request.withdrawn:
                    return self.addressed({"$error": "The child run was cancelled."}, run.questions[request.request])
        if wake_at(run) and (run.delayed is not None or any(question.until for question in run.questions.values())):
            return {"$wake": True}
        return None

    def addressed(self, answer: LongForm, question: Question) -> LongForm:
        """A long-form answer, with a `for` if it would otherwise go to another source."""
        if self.hearer(spelled_out(answer)[0], answer) is question:
            return answer
        return {**answer, "for": next(iter(self.state.steps[question.step].requirements))}

    def unanswered(self) -> Question | None:
        """A model, tool or child that the run cannot go on without."""
        for question in self.open_questions():
            if question.call is not None or not (question.external or question.source in ("user", "event")):
                return question
        return None

    def lack(self, question: Question) -> str:
        """What the script would have to give next."""
        where = f"in '{self.run.state}'"
        if question.call is not None and question.source == "agent":
            return f"The script has no `result` for the agent's call of '{question.call.tool}' {where}."
        fields = ", ".join(self.state.steps[question.step].requirements)
        return f"The script has no answer left {where}, where {question.source} '{question.name}' must give {fields}."

    def is_leaving(self) -> bool:
        run = self.run
        return bool(run.ended) or run.interrupt is not None or (run.failure is not None and run.blocked is None)

    def _is_open(self, question: Question) -> bool:
        run = self.run
        if question.call is not None:
            dropped = question.call.effect == "read" and self.is_leaving()
            return question.call.flying and run.blocked is None and not dropped
        if question.source == "agent":
            return has_the_word(run, question) and not question.until
        if question.children is not None:
            awaited = not self.is_leaving() or are_withdrawn(run, self.state)
            return bool(question.children.running) and run.blocked is None and awaited
        if question.source == "user":
            return question in open_to_people(run)
        return question.source == "event" and not self.is_leaving()

    def _can_happen(self, kind: str) -> bool:
        run = self.run
        match kind:
            case "$timeout" | "$deadline":
                due_at = run.timeout_at if kind == "$timeout" else run.deadline_at
                return bool(due_at) and run.blocked is None and not self.is_leaving()
            case "$wake":
                return bool(wake_at(run))
            case "$retry":
                return run.blocked is not None or (bool(run.ended) and not self.open_questions())
            case "$event" | "$cancel":
                return not run.ended
        return True

    def _happened(self, kind: str, answer: LongForm) -> Iterator[o.Outcome]:
        run = self.run
        if "at" in answer:
            self.now = parse_time_ms(answer["at"])
        match kind:
            case "$event":
                yield o.Signal(answer[kind], answer.get("payload"), answer.get("key", ""), SCRIPT)
            case "$wait":
                yield from self._wait_until(self.now + parse_duration_ms(answer[kind]))
            case "$wake" | "$timeout" | "$deadline" if "at" in answer:
                yield o.Tick()
            case "$wake":
                yield from self._wait_until(wake_at(run))
            case "$timeout" | "$deadline":
                yield from self._wait_until(run.timeout_at if kind == "$timeout" else run.deadline_at)
            case "$crash":
                yield o.Claim(SCRIPT, recovered=True)
            case "$halt":
                yield o.Halt(question.id if (question := self.unanswered()) else "", answer[kind])
            case "$retry":
                yield o.Retry(SCRIPT, "", answer.get("happened"), answer.get("result"), answer.get("values"))
            case "$cancel":
                yield o.Cancel(SCRIPT)
            case "$acknowledge":
                yield o.Acknowledge(SCRIPT)

    def _wait_until(self, until: int) -> Iterator[o.Outcome]:
        """Timers fire on the way. The wait belongs to this visit, and ends with it."""
        run, visit = self.run, self.run.visit
        while run.visit == visit:
            due_at = wake_at(run)
            if not 0 < due_at <= until:
                self.now = max(self.now, until)
                return
            self.now = max(self.now, due_at)
            yield o.Tick()

    def _answered(self, kind: str, answer: LongForm, question: Question) -> Iterator[o.Outcome]:
        if "at" in answer:
            self.now = parse_time_ms(answer["at"])
        if question.call is not None:
            yield _from_tool(kind, answer, question.call.key)
        elif question.source == "agent":
            yield from self._from_agent(kind, answer, question)
        elif question.source == "user":
            yield o.Answer(question.id, answer[kind], SCRIPT)
        elif question.source == "event":
            yield o.Signal(question.name, answer[kind], by=SCRIPT)
        else:
            yield from self._from_children(kind, answer, question)

    def _from_agent(self, kind: str, answer: LongForm, question: Question) -> Iterator[o.Outcome]:
        if kind in ("$error", "$timeout", "$outage"):
            reason = "The model timed out." if kind == "$timeout" else answer[kind]
            yield o.Outage(question.id, reason, permanent=answer.get("permanent", False))
            if kind == "$outage":
                yield from self._wait_until(question.outage_since + self.state.limits.max_outage_ms)
                if self.run.questions.get(question.id) is question and self._is_open(question):
                    yield o.Outage(question.id, reason)
            return
        reply = self._reply(answer, question)
        if kind == "$answer":
            reply.values = answer[kind]
        elif kind == "$call":
            reply.calls = (o.ToolUse(answer[kind], answer.get("args", {}), answer.get("problem", "")),)
        elif kind == "$calls":
            reply.calls = tuple(
                o.ToolUse(use["tool"], use.get("args", {}), use.get("problem", "")) for use in answer[kind]
            )
        else:
            reply.values, reply.problem, reply.hopeless = answer.get("said"), answer[kind], kind == "$refusal"
        yield reply
        if "result" in answer and question.call is not None and question.call.flying:
            yield o.Result(question.call.key, answer["result"], selected=True, by=SCRIPT)

    def _reply(self, answer: LongForm, question: Question) -> o.Reply:
        """As in a live run, each model of the nearest list has its own attempts."""
        models = self.workflow.models_for(self.state, question.name)
        labels = [SCRIPT] if question.external or len(models) < 2 else [f"{SCRIPT}:{model}" for model in models]
        left = [label for label in labels if label not in question.spent] or labels[-1:]
        by = f"{SCRIPT}:{answer['model']}" if "model" in answer else left[0]
        reply = o.Reply(question.id, by, last=answer.get("last", len(left) == 1))
        if "tokens" in answer or "costUsd" in answer:
            reply.usage = o.Usage(answer.get("tokens", 0), cost_usd=float(answer.get("costUsd", 0)))
        return reply

    def _from_children(self, kind: str, answer: LongForm, question: Question) -> Iterator[o.Outcome]:
        children, step = question.children, self.state.steps[question.step]
        assert children is not None and step.child is not None
        tokens, cost_usd = answer.get("tokens", 0), float(answer.get("costUsd", 0))
        if kind == "$answer":
            (name,), given = step.requirements, by_name(step, answer[kind])
            value = given.get(name, given or None)
            results = value if step.child.each else [value]
            if not isinstance(results, list) or len(results) != len(children.inputs):
                count = len(children.inputs)
                raise InputError(
                    f"'{self.run.state}' starts {count} child run(s), so {name} must list {count} results."
                )
            while children.running:
                yield o.ChildEnded(question.id, children.running[0], results[children.running[0]], "", tokens, cost_usd)
                tokens, cost_usd = 0, 0.0
            return
        value, problem = (None, answer[kind]) if kind == "$error" else (answer[kind], "")
        for index in [answer["index"]] if "index" in answer else children.running[: None if problem else 1]:
            if index not in children.running:
                raise InputError(f"Child {index} of '{self.run.state}' is not running.")
            yield o.ChildEnded(question.id, index, value, problem, tokens, cost_usd)


def _from_tool(kind: str, answer: LongForm, key: str) -> o.Result | o.Failure:
    if kind == "$timeout":
        return o.Failure(key, "unknown", "The call timed out.", SCRIPT)
    if kind in _FAILURES:
        return o.Failure(key, _FAILURES[kind], answer[kind], SCRIPT)
    if kind == "$unusable":
        return o.Result(key, answer.get("said"), problem=answer[kind], by=SCRIPT)
    return o.Result(key, answer[kind], selected=answer.get("selected", kind == "$answer"), by=SCRIPT)
