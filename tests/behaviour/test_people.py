import asyncio

import pytest

import agentcore
from tests.workflows import Recorder, model, workflow

APPROVAL = workflow("""
    context:
      draft: { type: string }
      approved: { type: boolean }
      note: { type: string, redact: true }
      receipt: { type: string }
    states:
      start: { requires: [{ name: draft, from: agent }], transitions: [{ toState: review }] }
      review:
        description: "Send {{ context.draft }}?"
        requires:
          - { name: approved, from: { user: editor } }
          - { name: note, from: { user: editor }, required: false }
        transitions: [{ toState: send, guards: [context.approved] }, { toState: start }]
      send: { requires: [{ name: receipt, from: { tool: send } }], transitions: [{ toState: done }] }
      done: { terminal: true }
""")


async def test_an_approval_after_a_restart_finishes_the_run_and_repeats_nothing(opened):
    send = Recorder("sent")
    async with opened(model=model({"draft": "one"}), tools={"send": send}) as runtime:
        run = await runtime.run(APPROVAL)
    assert (run.status, run.requests[0].text, run.requests[0].source) == ("waiting", "Send one?", "editor")
    async with opened(model=model(), tools={"send": send}) as runtime:
        (item,) = await runtime.inbox(role="editor")
        assert (item.id, item.inbox, item.reason) == (run.id, "question", "Send one?")
        run = await runtime.answer(run.id, run.requests[0].id, {"approved": True}, by="ana")
        assert await runtime.inbox() == []
    assert (run.path, len(send.calls)) == (["start", "review", "send", "done"], 1)


async def test_an_old_request_cannot_approve_a_redraft(opened):
    async with opened(model=model({"draft": "one"}, {"draft": "two"}), tools={"send": Recorder("sent")}) as runtime:
        first = await runtime.run(APPROVAL)
        old = first.requests[0].id
        second = await runtime.answer(first.id, old, {"approved": False, "note": "ask bo@example.com"})
        assert (second.requests[0].text, second.context["note"]) == ("Send two?", "ask [REDACTED_EMAIL]")
        with pytest.raises(agentcore.RefusedError, match="no open request"):
            await runtime.answer(first.id, old, {"approved": True})
        done = await runtime.answer(first.id, second.requests[0].id, {"approved": True})
    assert "note" not in done.context


@pytest.mark.parametrize("values", [{"approved": "yes"}, {}, {"approved": True, "receipt": "forged"}, None])
async def test_an_ill_typed_answer_changes_nothing(opened, values):
    async with opened(model=model({"draft": "one"}), tools={"send": Recorder("sent")}) as runtime:
        run = await runtime.run(APPROVAL)
        before = await runtime.events(run.id)
        with pytest.raises(agentcore.InputError):
            await runtime.answer(run.id, run.requests[0].id, values)
        assert await runtime.events(run.id) == before


async def test_four_racing_answers_cause_one_effect(opened):
    send = Recorder("sent")
    settings = {"model": model({"draft": "one"}), "tools": {"send": send}}
    async with opened(**settings) as first, opened(**settings) as second:
        run = await first.run(APPROVAL)
        answers = [runtime.answer(run.id, run.requests[0].id, {"approved": True}) for runtime in (first, second) * 2]
        results = await asyncio.gather(*answers, return_exceptions=True)
    assert sorted(type(result).__name__ for result in results) == ["RefusedError"] * 3 + ["Run"]
    assert len(send.calls) == 1


async def test_parallel_questions_each_get_their_own_answer_across_a_restart(opened):
    both = workflow("""
        context: { legal: { type: string }, finance: { type: string } }
        states:
          start:
            parallel: true
            requires: [{ name: legal, from: { user: legal } }, { name: finance, from: { user: finance } }]
            transitions: [{ toState: done }]
          done: { terminal: true }
    """)
    async with opened() as runtime:
        run = await runtime.run(both)
        ids = {request.source: request.id for request in run.requests}
        with pytest.raises(agentcore.InputError, match="'legal' was not asked for"):
            await runtime.answer(run.id, ids["finance"], {"legal": "fine"})
        assert (await runtime.answer(run.id, ids["finance"], {"finance": "f"})).status == "waiting"
    async with opened() as runtime:
        run = await runtime.answer(run.id, ids["legal"], {"legal": "l"})
    assert (run.state, run.context) == ("done", {"finance": "f", "legal": "l"})


async def test_an_answer_reaches_a_run_that_another_process_is_driving(opened):
    both = workflow("""
        context: { slow: { type: string }, note: { type: string, redact: true } }
        states:
          start:
            parallel: true
            requires: [{ name: slow, from: { tool: slow } }, { name: note, from: { user: clerk } }]
            transitions: [{ toState: done }]
          done: { terminal: true }
    """)
    slow = Recorder("s", gate=asyncio.Event())
    async with opened(tools={"slow": slow}) as owner, opened(tools={"slow": slow}) as outsider:
        run = await owner.start(both)
        await slow.entered.wait()
        heard = await outsider.answer(run.id, run.requests[0].id, {"note": "bo@example.com"}, wait=False)
        assert heard.context == {"note": "[REDACTED_EMAIL]"}
        slow.gate.set()
        assert (await outsider.run(both, run_id=run.id)).state == "done"


async def test_a_chat_outlasts_the_exchange_budget_and_the_agent_sees_recent_turns(opened):
    chat = workflow("""
        context: { said: { type: string }, reply: { type: string, default: Hello } }
        agents: { helper: { history: 3, guidance: minimal } }
        states:
          start:
            description: "{{ context.reply }}"
            requires: [{ name: said, from: { user: caller } }]
            transitions: [{ toState: think }]
          think: { requires: [{ name: reply, from: agent }], transitions: [{ toState: start }] }
        policy: { maxExchangesPerStage: 2, checkpointEvery: 3 }
    """)
    prompts = []

    def respond(request):
        prompts.append(request.prompt)
        return {"reply": f"reply-{len(prompts)}"}

    async with opened(model=agentcore.FakeLLMClient(respond=respond)) as runtime:
        run = await runtime.run(chat)
        for turn in range(1, 7):
            run = await runtime.answer(run.id, run.requests[0].id, f"line-{turn}")
        assert (await runtime.get(run.id)).path == run.path
    assert (run.status, run.requests[0].text, len(run.path)) == ("waiting", "reply-6", 13)
    assert [word in prompts[-1] for word in ("reply-4", "line-5", "reply-5", "line-6")] == [False, True, True, True]


async def test_an_escalation_stays_in_the_inbox_until_it_is_acknowledged(opened):
    giving_up = workflow("""
        states:
          start: { transitions: [{ toState: escalate }] }
          escalate: { terminal: true, description: Over to you. }
    """)
    async with opened() as runtime:
        run = await runtime.run(giving_up)
        assert [(item.inbox, item.reason) for item in await runtime.inbox()] == [("escalation", "Over to you.")]
        await runtime.acknowledge(run.id)
        assert await runtime.inbox() == []


async def test_runs_blocked_by_one_cause_are_retried_or_cancelled_together(opened):
    fetching = workflow("""
        input: { kind: { type: string } }
        context: { value: { type: string } }
        states:
          start: { requires: [{ name: value, from: { tool: fetch } }], transitions: [{ toState: done }] }
          done: { terminal: true }
    """)
    broken = True

    async def fetch(call):
        if broken:
            raise agentcore.ToolError(f"no {call.input['kind']} today")
        return "v"

    async with opened(tools={"fetch": fetch}) as runtime:
        await asyncio.gather(*(runtime.run(fetching, {"kind": kind}) for kind in ["tea"] * 8 + ["milk"] * 3))
        broken = False
        assert await runtime.retry_all(reason="no tea") == 8
        assert await runtime.cancel_all(cause="tool") == 3
        assert sorted(item.status for item in await runtime.runs()) == ["cancelled"] * 3 + ["finished"] * 8
