"""The compose file's services as plain processes, since the tests have no Docker engine."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from tests import commands
from tests.outside import ROOT
from tests.services import free_port, postgres_store, temporal_address

TOKEN = "a-token-of-more-than-twenty-characters"


def compose(**settings):
    temporal_address()  # the services bring docker-compose
    command = ["docker-compose", "--file", ROOT / "deploy/compose.yaml", "--env-file", os.devnull, "config"]
    env = {"PATH": os.environ["PATH"], **settings}
    return subprocess.run([*command, "--format=json"], env=env, capture_output=True, text=True)


@pytest.fixture
def services(tmp_path):
    url = postgres_store()
    password = urlsplit(url).password
    services = json.loads(compose(POSTGRES_PASSWORD=password, AGENTCORE_TOKEN=TOKEN).stdout)["services"]
    addresses = {"AGENTCORE_DB": url.replace(f":{password}@", "@"), "AGENTCORE_TEMPORAL": temporal_address()}
    for service in services["server"], services["worker"]:
        assert addresses.keys() <= service["environment"].keys()
        service["env"] = {name: value for name, value in service["environment"].items() if value} | addresses
        service["cwd"] = tmp_path / "app"
    # As in a mount, a link that leads out of the folder leads nowhere.
    shutil.copytree(services["worker"]["volumes"][0]["source"], tmp_path / "app", symlinks=True)
    return services


@contextmanager
def started(service, port=None):
    replacing = {"0.0.0.0": "127.0.0.1", "8000": port}
    command = [*commands.COMMAND, *(replacing.get(word, word) for word in service["command"])]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=service["cwd"], env=commands.environment(**service["env"]), **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.printed = process.communicate()[0]


def test_it_has_no_default_secret_and_publishes_only_the_server_on_loopback(services):
    refusal = compose()
    assert refusal.returncode and "POSTGRES_PASSWORD" in refusal.stderr
    assert "AGENTCORE_TOKEN" in compose(POSTGRES_PASSWORD="set").stderr
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())]
    assert published == [("server", "127.0.0.1")] and "AGENTCORE_TOKEN" not in services["worker"]["environment"]


def test_a_command_submits_the_worker_drives_and_the_server_takes_the_answer(services):
    worker, server, port = services["worker"], services["server"], str(free_port())
    password = worker["env"]["PGPASSWORD"]
    url = worker["env"]["AGENTCORE_DB"].replace("@", f":{password}@")
    run = ["run", "refund.yaml", "--script", "refund.test.yaml", "--id", "r", "--json"]
    run += ["--scenario", "one cent over the limit waits for finance", "--db", url, "--temporal", temporal_address()]
    with started(worker) as working:
        done = commands.agentcore(*run, cwd=worker["cwd"], exits=3)
    assert commands.json_lines(done)[0]["state"] == "approve" and "agentcore answer r" in done.stderr
    assert working.returncode == 0 and password not in done.stdout + done.stderr + working.printed

    with started(server, port) as serving:
        assert "Serving on" in serving.stdout.readline()
        subprocess.run([commands.COMMAND[0], "-c", server["healthcheck"]["test"][-1].replace("8000", port)], check=True)
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/api/runs", headers=headers, timeout=60) as api:
            answer = {"request": api.get("r").json()["requests"][0]["id"], "values": {"approved": False}}
            api.post("r/answer", json=answer).raise_for_status()
            commands.wait_until(lambda: api.get("r").json()["state"] == "declined")
    assert password not in serving.printed
