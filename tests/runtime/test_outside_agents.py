"""The official MCP client, against `agentcore mcp` in its own process."""

import shutil

import pytest
from mcp import Client, StdioServerParameters

import agentcore
from agentcore.runtime.outside import OutsideAgent
from tests.commands import COMMAND, environment
from tests.outside import ROOT
from tests.workflows import workflow

FIXED = "import re\n\n\ndef slug(title):\n    return '-'.join(re.findall(r'\\w+', title.lower()))\n"


async def test_an_agent_takes_a_change_to_its_end_and_can_neither_skip_the_tests_nor_approve_it(tmp_path):
    shutil.copytree(ROOT / "examples/code-change", tmp_path, dirs_exist_ok=True)
    arguments = [*COMMAND[1:], "mcp", "code-change.yaml", "--db", "runs.db"]
    server = StdioServerParameters(command=COMMAND[0], args=arguments, cwd=tmp_path, env=environment())

    async def accepted(verb, **arguments):
        result = await client.call_tool(verb, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def refused(verb, **arguments):
        result = await client.call_tool(verb, arguments)
        assert result.is_error
        return result.content[0].text

    async with Client(server) as client, agentcore.Runtime(tmp_path / "runs.db") as reviewer:
        verbs = {tool.name for tool in (await client.list_tools()).tools}
        assert verbs == {"start_run", "next_objective", "call_tool", "submit"}
        told = await accepted("start_run", input={"task": "Drop punctuation."}, run="change-1")
        plan = {"run": "change-1", "request": told["request"]}
        assert [tool["name"] for tool in told["tools"]] == ["listFiles", "readFile"]
        assert "def slug" in (await accepted("call_tool", **plan, tool="readFile", args={"path": "slug.py"}))["result"]
        write = {"tool": "writeFile", "args": {"path": "slug.py", "text": FIXED}}
        assert "no tool 'writeFile' in this state" in await refused("call_tool", **plan, **write)
        told = (await accepted("submit", **plan, values={"plan": "Keep only words."}))["next"]

        edit = {"run": "change-1", "request": told["request"]}
        assert "'exitCode' was not asked for" in await refused("submit", **edit, values={"summary": "s", "exitCode": 0})
        no_tests = {"path": "test_slug.py", "text": ""}
        assert "not yours to edit" in await refused("call_tool", **edit, tool="writeFile", args=no_tests)
        told = (await accepted("submit", **edit, values={"summary": "Done, and the tests pass."}))["next"]
        assert (told["state"], "FAILED" in told["objective"]) == ("edit", True)
        assert "not asking you" in await refused("submit", **edit, values={"summary": "An old request."})

        edit = {"run": "change-1", "request": (await accepted("next_objective"))["request"]}
        await accepted("call_tool", **edit, **write)
        told = (await accepted("submit", **edit, values={"summary": "Kept only words."}))["next"]
        assert (told["status"], "request" in told) == ("waiting", False)
        (question,) = (await reviewer.get("change-1")).requests
        assert "not asking you" in await refused(
            "submit", run="change-1", request=question.id, values={"approved": True}
        )

        run = await reviewer.answer("change-1", question.id, {"approved": True})
        assert run.path == ["plan", "edit", "test", "edit", "test", "review", "done"]
        assert (await accepted("next_objective", run="change-1"))["text"] == "Tested and approved in round 2."


TWO_AGENTS = workflow("""
    context: { a: { type: int }, b: { type: int } }
    agents: { first: { external: true, canTransition: [start] }, second: { external: true, canTransition: [next] } }
    states:
      start: { requires: [{ name: a, from: agent }], transitions: [{ toState: next }] }
      next: { requires: [{ name: b, from: agent }], transitions: [{ toState: done }] }
      done: { terminal: true }
""")


async def test_an_agent_answers_only_for_itself_and_within_its_attempts():
    async with agentcore.Runtime() as runtime:
        first, second = (OutsideAgent(runtime, TWO_AGENTS, "sample", name) for name in ("first", "second"))
        told = await first.start()
        with pytest.raises(agentcore.RefusedError):
            await second.submit(told["run"], told["request"], {"a": 1})
        with pytest.raises(agentcore.NotFoundError):
            await OutsideAgent(runtime, TWO_AGENTS, "another", "first").objective(told["run"])
        verdicts = [await first.submit(told["run"], told["request"], {"a": "one"}) for _ in range(3)]
    assert [verdict["next"]["status"] for verdict in verdicts] == ["waiting", "waiting", "blocked"]
