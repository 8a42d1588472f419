"""Servers on this machine that hold the shards, for as long as a benchmark runs."""

import contextlib
import os
import pwd
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from .common import BenchError, find_program

ADDRESS = "127.0.0.1"


@dataclass(frozen=True)
class ShardServer:
    port: int
    password: str
    directory: Path

    def conninfo(self) -> str:
        """Through the socket in its private directory."""
        return psycopg.conninfo.make_conninfo(
            host=str(self.directory), port=self.port, user="postgres", dbname="postgres"
        )

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self.conninfo(), autocommit=True)


def _owner() -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _run(program: str, *arguments: str | Path) -> None:
    command = [find_program(program, "the PostgreSQL server"), *arguments]
    done = subprocess.run(command, cwd="/", capture_output=True, text=True, check=False, **_owner())
    if done.returncode != 0:
        raise BenchError(f"{program} failed: {done.stderr.strip()}")


@contextlib.contextmanager
def _running(data: Path, settings: dict[str, str]) -> Iterator[ShardServer]:
    if not data.exists():
        data.mkdir(mode=0o700)
        if owner := _owner():
            os.chown(data, owner["user"], owner["group"])
        _run("initdb", "-D", data, "-Upostgres", "-EUTF8", "--locale=C", "--no-sync",
             "--auth-local=trust", "--auth-host=scram-sha-256")  # fmt: skip
    with socket.create_server((ADDRESS, 0)) as probe:
        server = ShardServer(probe.getsockname()[1], secrets.token_hex(16), data)
    options = [f"-p {server.port} -h {ADDRESS} -k '{data}'"]
    options += [f"-c {name}={value}" for name, value in settings.items()]
    _run("pg_ctl", "-D", data, "-l", data / "log", "-o", " ".join(options), "-w", "start")
    try:
        with server.connect() as connection:
            connection.execute(f"ALTER ROLE postgres PASSWORD '{server.password}'")
            connection.execute("CREATE EXTENSION IF NOT EXISTS hwc")
        yield server
    finally:
        _run("pg_ctl", "-D", data, "-mfast", "-w", "stop")


@contextlib.contextmanager
def shard_servers(
    count: int, directory: Path | None, settings: dict[str, str]
) -> Iterator[list[ShardServer]]:
    """Their data stays in the directory for the next run.  Without one, it is removed."""
    with contextlib.ExitStack() as stack:
        if directory is None:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hwc-shards.")))
            directory.chmod(0o711)
        directory.mkdir(parents=True, exist_ok=True)
        places = [directory.resolve() / f"shard{n}" for n in range(count)]
        yield [stack.enter_context(_running(place, settings)) for place in places]
