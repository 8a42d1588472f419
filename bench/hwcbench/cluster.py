"""Python's handle on scripts/cluster, which makes, starts and stops every scratch cluster."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from .common import BENCH_DIR, BenchError, Settings

_LAUNCHER = BENCH_DIR.parent / "scripts" / "cluster"
_SOCKET_ONLY_PORT = 5432


@dataclass
class Cluster:
    directory: Path
    bindir: Path | None = None  # of the server's programs, unless they are first on PATH
    port: int = _SOCKET_ONLY_PORT
    namespace: str | None = None  # the file of the network namespace that it runs in

    @property
    def data(self) -> Path:
        return self.directory / "data"

    @property
    def log(self) -> Path:
        return self.directory / "log"

    @property
    def postmaster(self) -> int:
        return int((self.data / "postmaster.pid").read_text().split()[0])

    def create(self, *initdb_options: str) -> None:
        self._launch("create", self.directory, *initdb_options)

    def copy(self, *basebackup_options: str) -> None:
        """Makes the cluster from the server that libpq's environment variables name."""
        self._launch("copy", self.directory, *basebackup_options)

    @contextlib.contextmanager
    def running(
        self, settings: Settings, *, address: str = "", wrapper: Sequence[str] = ()
    ) -> Iterator[None]:
        """With an address, the server also listens there, on a port that is free."""
        self.port = _free_port(address) if address else _SOCKET_ONLY_PORT
        settings = settings | {"listen_addresses": address, "port": str(self.port)}
        pairs = [f"{name}={value}" for name, value in settings.items()]
        self._launch("start", self.directory, *pairs, "--", *wrapper)
        try:
            yield
        finally:
            self.stop()

    def restart(self, *pg_ctl_options: str) -> None:
        self._launch("restart", self.directory, *pg_ctl_options)

    def stop(self) -> None:
        """Raises an error if a server process has crashed."""
        self._launch("stop", self.directory)

    def run(self, *command: str | Path) -> str:
        """Runs a command as the server's user, and returns its output."""
        return self._launch("run", *command)

    def conninfo(self, database: str = "postgres", user: str = "postgres") -> str:
        """Through the socket.  The empty hostaddr keeps PGHOSTADDR from leading elsewhere."""
        return psycopg.conninfo.make_conninfo(
            host=str(self.directory), hostaddr="", port=self.port, dbname=database, user=user
        )

    def connect(
        self, database: str = "postgres", user: str = "postgres"
    ) -> psycopg.Connection[Any]:
        conninfo = f"{self.conninfo(database, user)} client_encoding=UTF8"
        return psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)

    def _launch(self, action: str, *arguments: str | Path) -> str:
        env = dict(os.environ)
        if self.bindir:
            env["PATH"] = f"{self.bindir}:{env['PATH']}"
        command: list[str | Path] = [_LAUNCHER, action, *arguments]
        if self.namespace:
            command = ["nsenter", f"--net={self.namespace}", *command]
        done = subprocess.run(command, env=env, capture_output=True, errors="replace", check=False)
        if done.returncode != 0:
            output = (done.stdout + done.stderr).strip()
            raise BenchError(f"scripts/cluster {action} {arguments[0]} failed: {output}")
        return done.stdout


def _free_port(address: str) -> int:
    with socket.create_server((address, 0)) as probe:
        return int(probe.getsockname()[1])
