import asyncio
import json
import os
import subprocess
import sys

import pytest

from agentcore.errors import SetupError
from tests.tools.bench import KEY, until


def python(script, *words):
    return [sys.executable, "-S", "-c", f"import json, os, sys\n{script}", *words]


async def test_any_exit_code_is_a_result(bind):
    outcome = await bind(command=["sh", "-c", "echo out; echo err >&2; exit 3"])()
    assert outcome.value == {"exitCode": 3, "stdout": "out\n", "stderr": "err\n"}


@pytest.mark.parametrize("value", ["a b; echo c", "$(echo x) `echo y`", "${HOME} {text}", "*", "", "é\n'\""])
async def test_a_value_is_one_argument(bind, value):
    assert (await bind(command=["printf", "[%s]", "{text}"])(text=value)).value["stdout"] == f"[{value}]"


async def test_a_value_cannot_become_an_option(bind):
    for words, args in [(["{a}"], {"a": "-n"}), (["{a}-{b}"], {"a": "", "b": "n"}), (["--{a}"], {"a": "help"})]:
        assert (await bind(command=["echo", *words])(**args)).kind == "refused"
    assert "option" in bind(command=["echo", "{a}"]).checked(a="--help").problem
    outcome = await bind(command=["printf", "%s ", "--name={a}", "--", "{a}"])(a="-n")
    assert outcome.value["stdout"] == "--name=-n -- -n "


@pytest.mark.parametrize(
    "argv", [["{program}"], ["sh", "-c", "echo {a}"], ["env", "bash", "-lc", "{a}"], python("{a}")]
)
async def test_a_value_cannot_become_code(bind, argv):
    with pytest.raises(SetupError):
        bind(command=argv)


async def test_doubled_braces_stay_text(bind):
    assert (await bind(command=["echo", "{{print}}", '{"a": {"b": 1}}'])()).value[
        "stdout"
    ] == '{print} {"a": {"b": 1}}\n'


async def test_the_program_gets_its_key_folder_input_and_no_other_secrets(bind, monkeypatch, tmp_path):
    monkeypatch.setenv("OTHER_KEY", "not for this tool")
    monkeypatch.setenv("SHOP_KEY", "planted-secret")
    (tmp_path / "sub").mkdir()
    argv = python("print(json.dumps([dict(os.environ), os.getcwd(), os.getsid(0), json.load(sys.stdin)]))")
    tool = bind(command={"argv": argv, "cwd": "sub", "env": {"TOKEN": "${SHOP_KEY}", "WHO": "{who}"}})
    environment, folder, session, given = json.loads((await tool(who="ann", cents=5)).value["stdout"])
    assert [environment.get(name) for name in ("AGENTCORE_KEY", "TOKEN", "WHO", "OTHER_KEY")] == [
        KEY, "${SHOP_KEY}", "ann", None
    ]  # fmt: skip
    assert (folder, given) == (str(tmp_path / "sub"), {"cents": 5})
    assert session != os.getsid(0)


async def test_long_output_keeps_its_start_and_end(bind):
    tool = bind(
        command=python("for n in range(200_000): print(n); print(n, '\\0', file=sys.stdout)"), maxResultBytes=1000
    )
    outcome = await tool()
    assert not outcome.problem
    assert outcome.value["stdout"].startswith("0\n0 \ufffd\n")
    assert outcome.value["stdout"].endswith("199999 \ufffd\n")
    assert "output cut" in outcome.value["stdout"]


@pytest.mark.parametrize("repeats", [40, 400, 40_000])
async def test_cutting_output_leaves_no_part_of_a_secret(bind, monkeypatch, repeats):
    monkeypatch.setenv("K", "z" + "q" * 60 + "z")
    tool = bind(command=python(f"print(sys.argv[1] * {repeats})", "${K}"), maxResultBytes=1000)
    assert "q" not in (await tool()).value["stdout"]


async def test_a_program_that_did_not_start_is_unsent_and_a_killed_one_unknown(bind):
    assert (await bind(command=["./absent"])()).kind == "unsent"
    assert (await bind(command=["true"], cwd="absent")()).kind == "unsent"
    assert (await bind(command=["sh", "-c", "kill -9 $$"])()).kind == "unknown"


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


async def test_cancelling_ends_the_whole_group_even_if_it_ignores_the_request(bind, tmp_path):
    pids = tmp_path / "pids"
    tool = bind(command=["sh", "-c", "trap '' TERM; sleep 100 & echo $$ $! > new; mv new pids; wait"])
    task = asyncio.create_task(tool())
    await until(pids.exists)
    assert all(map(is_running, pids.read_text().split()))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(lambda: not any(map(is_running, pids.read_text().split())))


async def test_a_time_out_is_unknown(bind):
    failure = await bind(command=["sleep", "100"], timeout="50ms")()
    assert (failure.kind, failure.reason) == ("unknown", "No answer came: timed out after 0.05 s")


async def test_a_background_child_does_not_hold_up_the_result(bind):
    pid = (await bind(command=["sh", "-c", "sleep 100 & echo $!"])()).value["stdout"].strip()
    assert is_running(pid)
    os.kill(int(pid), 9)
