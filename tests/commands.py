"""The real command, in a real process."""

import json
import os
import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "agentcore"]


def environment(**extra):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AGENTCORE_", "ANTHROPIC_", "OPENAI_"))
    }
    return {**kept, **extra}


def agentcore(*arguments, cwd, exits=0, env=None, stdin=""):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=environment(**(env or {})),
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == exits, done.stdout + done.stderr
    return done


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def wait_until(condition, seconds=60):
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never held"
        time.sleep(0.02)
    return value
