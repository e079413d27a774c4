"""PostgreSQL and Temporal for the tests. `source .ci/services` starts one of each; without them those tests skip."""

import asyncio
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.commands import wait_until


def _setting(name, service):
    if not os.environ.get(name):
        pytest.skip(f"needs {service}: run `source .ci/services` first")
    return os.environ[name]


def temporal_address():
    return _setting("TEST_TEMPORAL", "Temporal")


def psql(url, sql):
    command = ["psql", url.partition("?")[0], "--no-psqlrc", "-qAt", "-v", "ON_ERROR_STOP=1", "-c", sql]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def postgres_store():
    """The URL of an empty store. It goes away with the server."""
    url, schema = _setting("TEST_POSTGRES", "PostgreSQL"), f"test_{secrets.token_hex(6)}"
    psql(url, f"CREATE SCHEMA {schema}")
    return f"{url}?search_path={schema}"


async def until(condition, seconds=60):
    """The first true value of an async condition."""
    async with asyncio.timeout(seconds):
        while not (value := await condition()):
            await asyncio.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class _Server:
    """A process on loopback with a folder of its own. It can be stopped and started again with its data."""

    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="agentcore-service-"))
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd=self.folder, user=self.user)

        def is_ready():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return subprocess.run(self.probe(), capture_output=True).returncode == 0

        wait_until(is_ready)

    def stop(self):
        """As in a crash: nothing is flushed and no client is told."""
        if self.process is not None:
            self.process.send_signal(self.crash)
            self.process.wait()


class PostgresServer(_Server):
    crash = signal.SIGQUIT
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root

    def __init__(self):
        super().__init__()
        password = secrets.token_hex(8)
        self.url = f"postgresql://agentcore:{password}@127.0.0.1:{self.port}/postgres"
        (self.folder / "password").write_text(password)
        if self.user:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, self.user)
        create = ["initdb", "-Ddata", "-Uagentcore", "-Amd5", "--pwfile=password", "-EUTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, cwd=self.folder, user=self.user)

    def command(self):
        return ["postgres", "-Ddata", "-h127.0.0.1", f"-p{self.port}", "-k", "", "-N200"]

    def probe(self):
        return ["pg_isready", "-h127.0.0.1", f"-p{self.port}"]


class TemporalServer(_Server):
    crash = signal.SIGKILL

    def __init__(self, on_disk=False):
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        disk = ["--db-filename=temporal.db", "--sqlite-pragma=journal_mode=wal", "--sqlite-pragma=synchronous=normal"]
        self._storage = disk if on_disk else []

    def command(self):
        listen = ["--headless", "--ip=127.0.0.1", f"--port={self.port}", "--namespace=second"]
        quiet = ["--log-level=error", "--dynamic-config-value=frontend.enableServerVersionCheck=false"]
        return ["temporal", "server", "start-dev", *listen, *quiet, *self._storage]

    def probe(self):
        return ["temporal", "workflow", "count", f"--address={self.address}", "--namespace=second"]


@contextmanager
def own_postgres():
    """For a test that stops the server."""
    _setting("TEST_POSTGRES", "PostgreSQL")
    with PostgresServer() as server:
        yield server


@contextmanager
def own_temporal():
    temporal_address()
    with TemporalServer(on_disk=True) as server:
        yield server


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with PostgresServer() as postgres, TemporalServer() as temporal:
        print(postgres.url, temporal.address, flush=True)
        signal.pause()
