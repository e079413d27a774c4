from agentcore import Runtime
from agentcore.runtime.outside import OutsideAgent

FIXED = 'import re\n\n\ndef slug(title):\n    return "-".join(re.findall(r"[a-z0-9]+", title.lower()))\n'


async def test_the_machine_runs_the_tests_and_a_person_reads_the_code(examples):
    folder = examples / "code-change"
    async with Runtime(None) as runtime:
        coder = OutsideAgent(runtime, folder / "code-change.yaml", "code-change", "coder")
        task = await coder.start({"task": "Drop punctuation."}, "c1")
        task = (await coder.submit("c1", task["request"], {"plan": "Use a pattern."}))["next"]
        task = (await coder.submit("c1", task["request"], {"summary": "It already works."}))["next"]
        assert task["state"] == "edit" and "test_punctuation_is_dropped" in task["objective"]

        for path in ("test_slug.py", "../workspace.py"):
            refusal = await coder.call_tool("c1", task["request"], "writeFile", {"path": path, "text": ""})
            assert not refusal["accepted"]
        for tool, args in (("readFile", {"path": "../workspace.py"}), ("writeFile", {"path": "re.py", "text": ""})):
            assert "no such file" in (await coder.call_tool("c1", task["request"], tool, args))["result"]
        assert sorted(path.name for path in (folder / "project").iterdir()) == ["slug.py", "test_slug.py"]

        await coder.call_tool("c1", task["request"], "writeFile", {"path": "slug.py", "text": FIXED})
        await coder.submit("c1", task["request"], {"summary": "Used a pattern."})
        (review,) = (await runtime.get("c1")).requests
        assert review.source == "reviewer" and FIXED in review.text
        run = await runtime.answer("c1", review.id, {"approved": True})
    assert run.path == ["plan", "edit", "test", "edit", "test", "review", "done"]
