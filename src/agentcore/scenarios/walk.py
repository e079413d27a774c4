"""One run against sources that say anything: a garbage model, failing tools, absent people and stray events."""

from collections.abc import Sequence
from contextlib import suppress
from random import Random
from typing import Any

from agentcore.core.decision import Decision
from agentcore.core.moves import unresolved
from agentcore.core.orders import failed_step
from agentcore.core.run import Question
from agentcore.core.validator import Rejection, check
from agentcore.errors import InputError
from agentcore.scenarios.answers import LongForm, addressee, spelled_out
from agentcore.scenarios.format import Scenario
from agentcore.scenarios.garbage import INJECTIONS, Garbage
from agentcore.scenarios.hints import Hints, arguments_read
from agentcore.scenarios.invariants import flaw
from agentcore.scenarios.simulator import DEFAULT_NOW, Simulation
from agentcore.spec.workflow import Step, ToolSpec, Workflow

MAX_ANSWERS = 50_000
_PATIENCE = 120  # answers, after which people and other systems fall silent and the run must come to rest by itself
_HOSTILITY = (0.0, 0.05, 0.2, 0.2, 0.5, 0.9)  # calm runs reach deep states, and wild ones spend budgets
_TRIES = 8


class Walk:
    """`examples` lend it inputs and answers that it could not guess, such as an id that a rule looks up."""

    def __init__(self, workflow: Workflow, hints: Hints, seed: str | int, examples: Sequence[Scenario] = ()) -> None:
        self._workflow = workflow
        self._random = random = Random(seed)
        self._garbage = Garbage(hints, random, DEFAULT_NOW)
        self._hostility = random.choice(_HOSTILITY)
        self._example = random.choice(examples) if examples and random.random() < 0.3 else None
        self.simulation = self._begin(examples)

    def finish(self) -> Simulation:
        simulation = self.simulation
        while len(simulation.given) < MAX_ANSWERS and not flaw(simulation):
            self._garbage.now = simulation.now
            self._garbage.known = [simulation.run.input, simulation.run.context]
            patient = len(simulation.given) < _PATIENCE
            if patient and self._chance(self._hostility / 4) and simulation.give(self._mishap()):
                continue
            questions = simulation.open_questions() if patient else list(filter(None, [simulation.unanswered()]))
            natural = simulation.by_itself()
            if questions and (natural is None or self._chance(0.5)):
                question = self._random.choice(questions)
                simulation.give(simulation.addressed(self._answer(question), question))
            elif natural is not None:
                simulation.give(natural, by_itself=True)
            elif not (patient and self._chance(0.7) and simulation.give(self._retry())):
                break
        return simulation

    def _begin(self, examples: Sequence[Scenario]) -> Simulation:
        fields, problem = self._workflow.input, None
        for attempt in range(_TRIES):
            if self._example is not None:
                opening = Scenario(input=self._example.input, now=self._example.now)
            elif fields is None:
                opening = Scenario(
                    input=self._garbage.untyped("input") if "input" in self._garbage.hints.members else {}
                )
            else:
                opening = Scenario(input=self._garbage.members(fields))
            try:
                return Simulation(self._workflow, opening)
            except InputError as error:
                problem = error
                self._example = self._random.choice(examples) if examples and attempt else None
        raise InputError(f"No valid input could be made up ({problem}). Put a scenario with one beside the workflow.")

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _mishap(self) -> LongForm:
        """Something that happens to a run, whatever it is asking."""
        state, choice = self.simulation.state, self._random.choice
        mishaps: list[LongForm] = [{"$wait": choice(("1s", "1m", "1h", "2d"))}, {"$crash": True}]
        mishaps += [{"$timeout": True}] * 4 * bool(state.timeout)
        mishaps += [{"$deadline": True}] * bool(self.simulation.run.deadline_at)
        mishaps += [{"$cancel": True}] * self._chance(0.3)
        if self._workflow.events:
            name = choice(sorted(self._workflow.events))
            steps = [step for s in self._workflow.states.values() for step in s.steps if step.source == "event"]
            taker = next((step for step in steps if step.name == name), None)
            mishaps += [{"$event": name, **({"payload": self._fields(taker)} if taker else {})}] * 4
        return choice(mishaps)

    def _retry(self) -> LongForm:
        run, state = self.simulation.run, self.simulation.state
        if (question := unresolved(run)) is not None:
            verdicts = [{"happened": True, "result": self._result(question)}, {"happened": False}, {}]
            return {"$retry": True, **self._random.choice(verdicts)}
        if run.blocked is not None and (step := failed_step(run, state)) is not None and self._chance(0.5):
            return {"$retry": True, "values": self._accepted(step)}
        return {"$retry": True}

    def _answer(self, question: Question) -> LongForm:
        step, hostile = self.simulation.state.steps[question.step], self._chance(self._hostility)
        if question.call is not None:
            if hostile and self._chance(0.6):
                return self._tool_trouble(question, step)
            if question.source == "agent":
                return {"$result": self._result(question), "selected": True}
            return {"$answer": self._result(question)}
        if step.source == "agent":
            return self._from_model(step, hostile)
        if question.children is not None:
            return self._from_child(step, question.children.running, hostile)
        return {"$answer": self._spoiled(step) if hostile else self._accepted(step)}

    def _from_model(self, step: Step, hostile: bool) -> LongForm:
        state, policy, choice = self.simulation.state, self._workflow.policy, self._random.choice
        if not hostile:
            calls = state.tools and self._chance(0.45)
            answer = self._call(choice(state.tools)) if calls else {"$answer": self._accepted(step)}
        elif self._chance(0.55):
            answer = {"$answer": self._spoiled(step)}
        elif self._chance(0.25):
            return {choice(("$error", "$error", "$outage")): "The model is overloaded."}
        elif self._chance(0.35):
            answer = {choice(("$refusal", "$unusable")): "I cannot help with that.", "said": choice(INJECTIONS)}
        elif state.tools and self._chance(0.4):
            calls_made = [self._call(choice(state.tools)) for _ in range(choice((2, 3)))]
            answer = {"$calls": [{"tool": call["$call"], "args": call["args"]} for call in calls_made]}
        else:
            answer = self._call(choice([*self._workflow.tools, "deleteEverything"]), spoil=True)
        if policy.max_tokens and self._chance(self._hostility / 2):
            answer["tokens"] = policy.max_tokens // choice((1, 3))
        if policy.max_cost_usd and self._chance(self._hostility / 2):
            answer["costUsd"] = policy.max_cost_usd / choice((1, 3))
        return answer

    def _call(self, name: str, spoil: bool = False) -> LongForm:
        tool = self._workflow.tools.get(name)
        args = self._arguments(tool) if tool else {}
        if spoil and tool is not None and self._chance(0.6):
            # Without `parameters` it is the tool's signature that refuses a wrong argument, and no tool is loaded here.
            names = [*tool.args, *([*tool.parameters, "admin"] if tool.parameters is not None else ())]
            args.update({self._random.choice(names): self._garbage.junk()} if names else {})
        return {"$call": name, "args": args}

    def _arguments(self, tool: ToolSpec) -> dict[str, Any]:
        if tool.parameters is None:
            return {name: self._garbage.untyped(name) for name in arguments_read(tool)}
        return self._garbage.members(tool.open_parameters)

    def _result(self, question: Question) -> Any:
        assert question.call is not None
        if question.source != "agent":
            return self._accepted(self.simulation.state.steps[question.step])
        tool = self._workflow.tools[question.call.tool]
        written = {name: self._garbage.valid(field, name) for name, field in tool.writes.items() if self._chance(0.8)}
        return {"text": self._garbage.secret(tool.redact) or self._random.choice(INJECTIONS), **written}

    def _tool_trouble(self, question: Question, step: Step) -> LongForm:
        if self._chance(0.6):
            secret = self._garbage.secret(self._workflow.redact)
            return {self._random.choice(("$error", "$unknown", "$unknown", "$unsent")): f"It broke. {secret}".strip()}
        if question.source == "agent" or self._chance(0.4):
            return {"$result": self._garbage.junk()}
        return {"$answer": self._spoiled(step)}

    def _from_child(self, step: Step, running: list[int], hostile: bool) -> LongForm:
        ((name, field),), index = step.writable.items(), self._random.choice(running)
        assert step.child is not None
        if hostile and self._chance(0.5):
            return {"$error": "The child run was cancelled.", "index": index}
        part = field.of if step.child.each and field.of else field
        value = self._garbage.invalid(part, name) if hostile else self._garbage.valid(part, name)
        return {"$child": value, "index": index}

    def _fields(self, step: Step) -> dict[str, Any]:
        required = [name for name, requirement in step.requirements.items() if requirement.required]
        names = [name for name in step.writable if name in required or self._chance(0.7)]
        return {name: self._garbage.valid(step.writable[name], name) for name in names}

    def _accepted(self, step: Step) -> Any:
        """An answer that also passes `validate`, if one turns up in a few tries."""
        simulation = self.simulation
        if self._example is not None and self._chance(0.8):
            lent = [spelled_out(answer)[1] for answer in self._example.answers.get(simulation.run.state, ())]
            if lent := [
                answer for answer in lent if "$answer" in answer and addressee(simulation.state, answer) is step
            ]:
                return self._random.choice(lent)["$answer"]
        for _ in range(_TRIES):
            values = self._fields(step)
            with suppress(Rejection):
                check(Decision(self._workflow, simulation.run, simulation.now), step, values)
                break
        return values

    def _spoiled(self, step: Step) -> Any:
        values, choice, garbage = self._fields(step), self._random.choice, self._garbage
        name = choice(list(step.requirements))
        match self._random.randrange(6):
            case 0:
                values.pop(name, None)
            case 1:
                others = [other for other in self._workflow.context if other not in step.writable]
                values[choice([*others, "toState", "__proto__"])] = garbage.junk()
            case 2:
                return choice((garbage.junk(), choice(INJECTIONS)))
            case 3:
                pass  # right types, and perhaps against a rule
            case _:
                values[name] = garbage.invalid(step.writable[name], name)
        return values
