import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

from tests.server.site import ADMIN, ok

# Real names most of the time, so that requests get past the look-up.
CONFIG = """
[dictionaries.runs]
values = ["finance", "event", "tool", "effect", "escalate", "outside"]
[dictionaries.workflows]
values = ["desk", "refund"]
[dictionaries.requests]
values = ["finance.2", "tool.2", "outside.2"]
[parameters]
"path.run_id" = { dictionary = "runs", probability = 0.8 }
"path.workflow" = { dictionary = "workflows", probability = 0.8 }
"path.agent" = "coder"
"body.workflow" = { dictionary = "workflows", probability = 0.8 }
"body.run" = { dictionary = "runs", probability = 0.8 }
"body.request" = { dictionary = "requests", probability = 0.8 }
"body.event" = "news"
"""


async def test_schemathesis_finds_no_500_and_no_response_outside_the_schema(site, tmp_path):
    site.broken = True
    await site.canary()
    for way in ("finance", "event", "tool", "effect", "escalate", "outside"):
        await site.start(way, way)
    document = ok(await site.admin.get("/openapi.json"))
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", f"--url={site.url}", "--no-color"]
    command += [f"--checks={checks}", f"--header=Authorization: Bearer {ADMIN}", "--seed=1", "--max-examples=12"]
    command += ["--phases=coverage,fuzzing", "--exclude-path-regex=/stream$"]  # a stream of a waiting run never ends
    done = await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) == sum(map(len, document["paths"].values())) - 1
