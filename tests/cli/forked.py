"""The real command in a process of its own, forked from one that has the imports loaded: they are most of its cost."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from agentcore.cli import main
from tests.commands import environment

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pytest",
        *(f"agentcore.{name}" for name in ("cli.run", "control.api", "scenarios.fuzz", "spec.loader", "support")),
    ]
)
_STREAMS = ("stdin", "stdout", "stderr")


def agentcore(*arguments, cwd, exits=0, env=None, stdin=""):
    """As `tests.commands.agentcore`."""
    arguments = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in _STREAMS]
        paths[0].write_text(stdin, encoding="utf-8")
        process = _FORKS.Process(target=_become_command, args=(arguments, cwd, environment(**(env or {})), paths))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        printed = [path.read_text(encoding="utf-8") for path in paths[1:]]
    done = subprocess.CompletedProcess(arguments, process.exitcode, *printed)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == exits, done.stdout + done.stderr
    return done


def _become_command(arguments, cwd, variables, paths):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    for number, (name, path, mode) in enumerate(zip(_STREAMS, paths, "rww", strict=True)):
        setattr(sys, name, path.open(mode, encoding="utf-8"))
        os.dup2(getattr(sys, name).fileno(), number)
    sys.argv = ["agentcore", *arguments]
    main()
