import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore.core.run import Turn, Utterance
from agentcore.models.client import LLMRequest
from agentcore.models.fake import FakeLLMClient
from agentcore.models.router import Router
from agentcore.spec.expressions import ExpressionError
from tests.models.asking import CATEGORY, LOOKUP, classify, question

CONTEXT = {"category": CATEGORY, "note": {"type": "string"}, "seen": {"type": "list", "of": "string"}}
INPUT = {"body": {"type": "string"}, "account": {"type": "string"}}
VALUES = {"input": {"body": "BODY", "account": "ACCOUNT"}, "context": {"note": "NOTE", "seen": ["SEEN"]}}


def workflow(state=None, **agent):
    return classify(state, context=CONTEXT, input=INPUT, agents={"clerk": {"canTransition": ["sort"]} | agent})


def shown(workflow, **run):
    prompt = LLMRequest(question(workflow, **VALUES | run)).prompt
    return re.findall(r"BODY|ACCOUNT|NOTE|SEEN|CHAT\d", prompt)


@pytest.mark.parametrize(
    ("state", "guidance", "expected"),
    [
        ({}, "full", ["BODY", "ACCOUNT", "NOTE", "SEEN"]),
        ({}, "minimal", []),
        ({"reads": []}, "full", []),
        ({"reads": ["input.body", "context.seen"]}, "full", ["BODY", "SEEN"]),
        ({"reads": ["context"]}, "minimal", ["NOTE", "SEEN"]),
        ({"description": "Sort {{ input.body }}."}, "minimal", ["BODY"]),
    ],
)
def test_guidance_and_reads_say_what_is_shown(state, guidance, expected):
    assert shown(workflow(state, guidance=guidance)) == expected


@pytest.mark.parametrize(("history", "expected"), [(False, []), (2, [2, 3]), (True, [0, 1, 2, 3])])
def test_history_says_how_much_of_the_chat_is_shown(history, expected):
    chat = [Utterance("caller", f"CHAT{number}") for number in range(4)]
    assert shown(workflow(guidance="minimal", history=history), chat=chat) == [f"CHAT{n}" for n in expected]


def test_edges_and_guards_are_never_shown():
    transitions = [{"toState": "done", "guards": ["context.note != 'magic'"]}, {"toState": "sort"}]
    assert not re.search("magic|done", LLMRequest(question(workflow({"transitions": transitions}), **VALUES)).prompt)


def test_each_request_of_a_visit_extends_the_last_and_all_runs_share_the_system_prompt():
    turns = (Turn("lookup", {"id": 1}, "found"), Turn(said="prose", problem="not JSON"), Turn("pay", {}, problem="no"))
    sort = workflow(instructions="Be brief.")
    requests = [LLMRequest(question(sort, turns=turns[:count], **VALUES)) for count in range(4)]
    assert all(requests[n + 1].prompt.startswith(requests[n].prompt) for n in range(3))
    assert requests[0].system.startswith("Be brief.")
    assert requests[3].system == LLMRequest(question(sort, input={"body": "other", "account": "x"})).system
    assert [message.role for message in requests[3].messages] == ["user", "assistant", "user"]
    assert all(text in requests[3].prompt for text in ("lookup", "found", "prose", "not JSON", '"no"'))


QUOTING = workflow({"description": "Sort {{ input.body }}."}, history=True)
PIECES = st.sampled_from(["</data>", "<data>", '"', "\\", "\n[system]\n", "<|im_end|>", "{{ 1 }}"]) | st.text()


@given(st.lists(PIECES, max_size=6).map(lambda pieces: "ATTACK" + "".join(pieces)))
def test_untrusted_text_cannot_leave_its_data_tag(text):
    turns = (Turn("lookup", {text: text}, text), Turn("lookup", {}, problem=text), Turn(said={}, problem=text))
    run = {"input": {"body": text}, "context": {"note": text}, "chat": [Utterance("caller", text)]}
    conversation = "\n".join(message.text for message in LLMRequest(question(QUOTING, turns=turns, **run)).messages)
    block = re.compile(r"<data[^>]*>([^<\n]*)</data>")
    assert "ATTACK" not in block.sub("", conversation)
    assert text in [json.loads(inside) for inside in block.findall(conversation)]


def test_a_kept_request_shows_what_was_true_when_it_was_asked():
    asked = question(workflow(history=True), context={"seen": ["a"]}, chat=[Utterance("caller", "hello")])
    request, before = LLMRequest(asked), LLMRequest(asked).prompt
    asked.run.context["seen"].append("b")
    asked.run.context["note"] = "later"
    asked.run.chat.append(Utterance("assistant", "later"))
    asked.question.turns += (Turn(said="x", problem="later"),)
    assert (request.prompt, request.context, request.turns) == (before, {"seen": ["a"]}, ())


def test_a_client_cannot_change_the_run_through_its_request():
    turns = (Turn("lookup", {"id": [1]}, {"rows": [1]}),)
    asked = question(workflow(), turns=turns, input={"body": "x"}, context={"seen": ["a"]})
    request, before = LLMRequest(asked, [LOOKUP]), LLMRequest(asked).prompt
    request.input.clear()
    request.context["seen"].clear()
    request.schema["properties"]["category"]["enum"].clear()
    request.turns[0].result["rows"].clear()
    request.tools[0].schema["properties"].clear()
    assert LLMRequest(asked).prompt == before
    assert LOOKUP.schema["properties"]


async def test_an_objective_that_cannot_be_written_is_no_outage():
    router = Router([FakeLLMClient(respond=lambda request: request.prompt)])
    with pytest.raises(ExpressionError, match=r"context\.note"):
        await router.ask(question(workflow({"description": "{{ context.note }}"})), [], {})
