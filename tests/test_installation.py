import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.commands import environment
from tests.outside import ROOT


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demos_run_once_installed_outside_the_checkout(tmp_path, source):
    copy = tmp_path / "copy"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=copy)
        (target,) = (copy / "dist").glob("*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"],
        ):
            run("git", *step, cwd=copy)
        target = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    python = tmp_path / "venv/bin/python"
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=tmp_path).strip()
    # The dependencies are borrowed from this environment, so the test needs no network.
    (tmp_path / packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", target, cwd=tmp_path)
    shutil.rmtree(copy)

    assert run(python, "-c", "import agentcore; print(agentcore.__file__)", cwd=tmp_path).startswith(packages)
    assert "finished" in run(tmp_path / "venv/bin/agentcore", "demo", cwd=tmp_path)
    assert "[REDACTED_EMAIL]" in run(python, "-m", "agentcore.demo", cwd=tmp_path)
