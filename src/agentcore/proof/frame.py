"""A point in one visit to a state: what has changed since entry, what must hold to get there, and how to play it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from agentcore.proof import typed
from agentcore.proof import values as v
from agentcore.proof.encode import Record, Slot, encode
from agentcore.proof.memory import LAST_NOW, Memory
from agentcore.proof.terms import FALSE, IF, TRUE, Substitution, Term, conjuncts, variable
from agentcore.proof.values import Value
from agentcore.spec.expressions import Expression
from agentcore.spec.fields import Field
from agentcore.spec.workflow import Edge, Property, State, Step

if TYPE_CHECKING:
    from agentcore.proof.stage import Stage

Act = Callable[["Stage"], object]


@dataclass(frozen=True, slots=True)
class Frame:
    memory: Memory
    changed: Mapping[Term, Term] = field(default_factory=dict)
    needs: tuple[Term, ...] = ()  # true of every real run that gets here: proofs rest on these alone
    plays: tuple[Term, ...] = ()  # what the script needs besides
    script: tuple[Act, ...] = ()
    exhausts: bool = False  # the script spends this state's exchanges

    def __getitem__(self, term: Term) -> Term:
        return self.changed.get(term, term)

    @property
    def is_impossible(self) -> bool:
        return FALSE in self.needs

    def needing(self, *terms: Term) -> Frame:
        return replace(self, needs=self.needs + _parts(terms))

    def playing(self, *terms: Term) -> Frame:
        return replace(self, plays=self.plays + _parts(terms))

    def acting(self, act: Act) -> Frame:
        return replace(self, script=(*self.script, act))

    def setting(self, changes: Mapping[Term, Term]) -> Frame:
        return replace(self, changed={**self.changed, **changes})

    def slot(self, name: str) -> Slot:
        present, value = self.memory.context[name]
        return Slot(self[present], Value(self[value.tag], self[value.data], FALSE, value.field))

    def writing(self, name: str, new: Slot, when: Term = TRUE) -> Frame:
        present, value = self.memory.context[name]
        pairs = ((present, new.present), (value.tag, new.value.tag), (value.data, new.value.data))
        return self.setting({old: IF(when, it, self[old]) for old, it in pairs if old.value is None})

    def clearing(self, name: str, when: Term = TRUE) -> Frame:
        is_list = self.memory.workflow.context[name].type == "list"
        return self.writing(name, Slot(FALSE, typed.list_of([]) if is_list else self.slot(name).value), when)

    def dropping(self, steps: Iterable[Step], when: Term = TRUE) -> Frame:
        """A value belongs to one visit."""
        stale = [name for step in steps for name, it in step.requirements.items() if not it.field.append]
        for name in stale:
            self = self.clearing(name, when)
        return self

    def putting(self, name: str, value: Value, when: Term = TRUE) -> tuple[Frame, Term]:
        """Writes a value that has passed its field, or adds a list's items. Also says whether the list then fits."""
        declared, fits = self.memory.workflow.context[name], TRUE
        if declared.append:
            value = Value(v.LIST, v.CONCATENATED(self.slot(name).value.data, value.data))
            fits = when.implies(typed.Bounds.of(declared).allow(value.data))
        return self.writing(name, Slot(TRUE, value), when), fits

    def blurring(self, names: Iterable[str]) -> Frame:
        """These fields may hold anything, in an order of events that no script plays."""
        odd = choice("odd order")
        for name in names:
            declared = self.memory.workflow.context[name]
            anything = typed.fresh(name, declared, "local", self.memory.bounds[name])
            self = self.writing(name, Slot(choice(f"has {name}"), anything), odd).playing(~odd)
        return self

    def waiting(self, when: Term = TRUE, scripted: bool = False) -> Frame:
        """Any time passes."""
        now = self.memory.now
        wait = variable("wait", "Int", "local", lambda it: it.between(0, LAST_NOW // typed.MILLISECOND), _short)
        later = self.setting({now: self[now] + IF(when, wait, v.ZERO) * typed.MILLISECOND})
        return self if not self.memory.reads_time else later if scripted else later.playing(wait <= 0)

    def evaluate(self, expression: Expression, **others: Value | Record) -> Value:
        memory = self.memory
        now = Value(v.TIME, self[memory.now], FALSE, typed.TIMESTAMP)
        scope = {"context": Record(memory.context, self.slot), "input": memory.input, "now": now, **others}
        return encode(expression.tree, scope)


@dataclass(frozen=True, slots=True, eq=False)
class Move:
    """One way to take an edge. Its frame includes that the target's properties let the run in."""

    state: State
    frame: Frame
    edge: Edge


@dataclass(frozen=True, slots=True, eq=False)
class Goal:
    """Something that may happen in a visit to `state`."""

    state: State
    frame: Frame
    kind: Literal["fires", "hole", "raises", "reads", "breaks", "blocks"]
    subject: Edge | State | Expression | Property | None


def choice(name: str, wish: bool = False) -> Term:
    return variable(name, "Bool", "local", wish=lambda it: it if wish else ~it)


def offer(name: str, declared: Field) -> Value:
    """Any value that a source may give for the field."""
    return typed.fresh(name, typed.items_of(declared) if declared.append else declared, "local")


def likely(error: Term) -> Term:
    """The error, where it needs no overflow, no JSON of an unexpected shape, and nothing that is not modelled."""
    return _marked(error, FALSE)


def _marked(term: Term, truth: Term) -> Term:
    has_marks = v.ODD in term.variables or v.FAR in term.variables
    return Substitution({v.ODD: truth, v.FAR: truth})(term) if has_marks else term


def _parts(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(part for term in terms for part in conjuncts(_marked(term, TRUE)))


def _short(wait: Term) -> Term:
    return (wait <= 400 * 86_400_000) & (wait <= 86_400_000) & (wait <= 0)
