"""Small random workflows that are thick with what a proof can get wrong: guards, writes, loops and every kind of edge."""

import json
import random
import re

from agentcore.spec.diagnostics import WorkflowError
from agentcore.spec.loader import load_pinned

_CONTEXT = {
    "a": {"type": "int", "min": 0, "max": 9},
    "b": {"type": "int"},
    "turns": {"type": "int", "default": 0},
    "score": {"type": "number", "min": 0, "max": 1},
    "flag": {"type": "boolean"},
    "kind": {"type": "enum", "values": ["red", "green", "blue"]},
    "note": {"type": "string", "maxLength": 30},
    "log": {"type": "list", "of": "string", "append": True},
    "tags": {"type": "list", "of": {"type": "enum", "values": ["x", "y"]}, "append": False, "maxItems": 4},
    "order": {"type": "object", "fields": {"qty": {"type": "int"}, "gift": {"type": "boolean", "required": False}}},
    "due": {"type": "timestamp"},
    "extra": {"type": "json"},
}
_DEFAULTS = {"a": 2, "b": 0, "score": 0.5, "flag": False, "kind": "red", "note": "none", "order": {"qty": 1}}
# {c} is a comparison, {n} a small number and {k} a kind.
_TESTS = {
    "a": ["context.a {c} {n}", "context.a {c} input.limit", "context.a % 2 == 0", "context.a + context.turns {c} {n}"],
    "b": ["context.b {c} {n}", "context.b {c} context.a", "context.b / 2 {c} {n}", "6 / context.b {c} 2"],
    "turns": ["context.turns {c} {n}", "context.turns < 2"],
    "score": ["context.score {c} 0.{n}", "context.score * 2.0 {c} 1.0"],
    "flag": ["context.flag", "!context.flag", "has(context.flag)", "context.flag == input.vip"],
    "kind": ["context.kind == '{k}'", "context.kind != '{k}'", "context.kind in ['red', 'blue']"],
    "note": [
        "context.note == 'none'",
        "context.note.contains('ok')",
        "size(context.note) {c} {n}",
        "context.note.lowerAscii().startsWith('a')",
        "context.note.matches('^[0-9]+$')",
    ],
    "log": [
        "size(context.log) {c} {n}",
        "'ok' in context.log",
        "context.log.exists(it, it == 'none')",
        "context.log.all(it, size(it) > 2)",
    ],
    "tags": ["'x' in context.tags", "context.tags.all(it, it == 'y')", "context.tags[0] == 'x'", "context.tags == []"],
    "order": ["context.order.qty {c} {n}", "has(context.order.gift)", "context.order.gift"],
    "due": ["context.due < now", "now - context.due <= duration('1h')"],
    "extra": ["has(context.extra.id)", "context.extra == {n}", "context.extra.id == 'ok'"],
}
_WRITES = {
    "a": ["{n}", "context.a + 1", "context.flag ? 1 : 8"],
    "b": ["context.a - {n}", "size(context.log)", "{{'red': 1, 'green': 2}}[context.kind]"],
    "turns": ["context.turns + 1"],
    "score": ["0.{n}"],
    "flag": ["true", "false", "context.a > {n}"],
    "kind": ["'{k}'"],
    "note": ["'ok'", "context.kind", "context.note + '!'"],
    "log": ["'ok'", "context.note", "['none', 'none']"],
    "tags": ["['x']", "context.tags + ['y']"],
    "order": ["{{'qty': context.a}}"],
    "due": ["now", "now + duration('30m')"],
    "extra": ["context.a", "{{'id': context.note}}"],
}
_CHILD = {"name": "child", "version": 1, "initialState": "end", "states": {"end": {"terminal": True}}}
_ENDS = ["done", "failed"]


def generated(seed):
    chance = random.Random(seed)
    while True:
        files = {"w.yaml": _Writer(chance).workflow(), "child.yaml": _CHILD}
        try:
            return load_pinned("w.yaml", {name: json.dumps({"fsm": it}, indent=1) for name, it in files.items()}, "/")
        except WorkflowError as error:
            if "at the same time" not in str(error):  # a parallel source that reads another's value
                raise


class _Writer:
    def __init__(self, chance):
        self.chance = chance
        self.fields = ["a", "turns", *chance.sample([it for it in _CONTEXT if it not in ("a", "turns")], 3)]
        self.states = [f"s{number}" for number in range(chance.randint(2, 5))]
        self.used = []  # conditions in guards and rules. A property made of one often holds

    def sometimes(self, probability):
        return self.chance.random() < probability

    def maybe(self, probability, key, make):
        return {key: make()} if self.sometimes(probability) else {}

    def workflow(self):
        context = {name: dict(field) for name, field in _CONTEXT.items()}
        for name, default in _DEFAULTS.items():
            context[name] |= self.maybe(0.7, "default", lambda default=default: default)
            context[name] |= self.maybe(0.4, "fallback", lambda default=default: default)
        fsm = {
            "name": "generated",
            "version": 1,
            "initialState": "s0",
            "input": {"limit": {"type": "int", "min": 0}, "vip": {"type": "boolean", "default": False}},
            "context": context,
            "tools": {name: self.tool() for name in ("pay", "ask")},
            "states": {name: self.state(at) for at, name in enumerate(self.states)}
            | {it: {"terminal": True} for it in _ENDS},
            "policy": {
                "maxExchangesPerStage": self.chance.choice((6, 20)),
                "maxAttempts": self.chance.choice((1, 2)),
                **self.maybe(0.4, "onError", lambda: "failed"),
                **self.maybe(0.1, "deadline", lambda: "3d"),
                **self.maybe(0.1, "maxTokens", lambda: 1000),
            },
            **self.maybe(0.1, "on", lambda: [{"event": "stop", **self.edge(0)}]),
        }
        return fsm | {"properties": [{"name": f"p{number}", **self.claim()} for number in range(3)]}

    def filled(self, template):
        choice = self.chance.choice
        return template.format(
            c=choice(("<", "<=", ">", ">=", "==", "!=")), n=choice(range(6)), k=choice(("red", "blue"))
        )

    def condition(self, names=None):
        name = self.chance.choice(names or self.fields)
        text = self.filled(self.chance.choice(_TESTS[name]))
        if self.sometimes(0.3):
            text = f"has(context.{name}) && {text}"
        if names is None and self.sometimes(0.25):
            text = f"({text}) {self.chance.choice(('&&', '||'))} ({self.condition()})"
        self.used.append(text)
        return text

    def tool(self):
        writable = [it for it in self.fields if it != "turns"]
        return {
            "effect": self.chance.choice(("read", "idempotent", "once")),
            "parameters": {"amount": {"type": "int", "min": 0}},
            "args": self.maybe(0.5, "amount", lambda: self.chance.choice(("context.a", "input.limit"))),
            "writes": self.chance.sample(writable, self.chance.choice((0, 0, 1))),
            **self.maybe(
                0.3, "guards", lambda: [self.chance.choice((self.condition(), "has(args.amount) && args.amount < 4"))]
            ),
            **self.maybe(0.3, "maxCalls", lambda: self.chance.choice((1, 2))),
        }

    def requirement(self, name):
        sources = ["agent", "agent", {"tool": "pay"}, {"tool": "ask"}, {"user": "clerk"}, {"event": f"{name}Came"}]
        each = {"each": "[1, 2]"} if name in ("log", "tags") else {}
        return {
            "name": name,
            "from": {"workflow": "child.yaml", **each} if self.sometimes(0.08) else self.chance.choice(sources),
            **self.maybe(0.15, "required", lambda: False),
            **self.maybe(0.25, "validate", lambda: [self.own_condition(name)]),
        }

    def own_condition(self, name):
        while set(re.findall(r"context\.(\w+)", text := self.condition([name]))) - {name}:
            pass
        return text

    def state(self, position):
        names = self.chance.sample([it for it in self.fields if it != "turns"], self.chance.choice((0, 1, 1, 1, 2, 3)))
        requires = [self.requirement(name) for name in names]
        transitions = [
            {
                "guards": [self.condition(names if self.sometimes(0.6) else None)],
                **self.edge(position),
                **self.maybe(0.1, "delay", lambda: "1h"),
            }
            for _ in range(self.chance.randint(0, 2))
        ]
        transitions += [self.edge(position)] if not transitions or self.sometimes(0.85) else []
        has_agent = any(it["from"] == "agent" for it in requires)
        calls_tools = any("tool" in it["from"] for it in requires)
        parallel = len(requires) > 1 and self.sometimes(0.15 if calls_tools else 0.4)
        return {
            "requires": requires,
            "transitions": transitions,
            "parallel": parallel,
            **self.maybe(
                0.35 * has_agent, "tools", lambda: self.chance.sample(("pay", "ask"), self.chance.choice((1, 2)))
            ),
            **self.maybe(0.2, "timeout", lambda: {"after": "1d", **self.edge(position)}),
            **self.maybe(0.15, "on", lambda: [{"event": "poke", **self.edge(position)}]),
            **self.maybe(0.15, "onError", lambda: self.edge(position)),
        }

    def edge(self, position):
        onward = [*self.states[position + 1 : position + 3] * 2, *_ENDS]
        target = self.chance.choice(self.states if self.sometimes(0.2) else onward)
        return {"toState": target, **self.maybe(0.35, "onTransition", lambda: [self.action()])}

    def action(self):
        name = self.chance.choice(self.fields)
        if self.sometimes(0.15):
            return {"assign": {name: None}}
        return {"set": {name: self.filled(self.chance.choice(_WRITES[name]))}}

    def claim(self):
        choice, states = self.chance.choice, [*self.states[1:], *_ENDS]
        text = choice(self.used) if self.used and self.sometimes(0.7) else self.condition()
        text = f"!({text})" if self.sometimes(0.25) else text
        tool, (reach, through) = choice(("pay", "ask")), self.chance.sample(states, 2)
        return choice(
            [
                {"reach": reach, "onlyThrough": through},
                {"in": choice(states), "always": text},
                {"in": choice(states), "always": text},
                {"tool": tool, "onlyWhen": choice((text, "args.amount <= 4"))},
                {"tool": tool, "atMost": choice((1, 2)), **self.maybe(0.3, "per", lambda: "context.a")},
                {"endsIn": choice((_ENDS, _ENDS, ["done"]))},
            ]
        )
