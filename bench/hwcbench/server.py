"""The connection to the server, and the benchmark's own database on it."""

import contextlib
import os
import platform
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql as pgsql

from .common import BenchError, progress

# Only a database with this comment is ever written to or dropped.
_OWN_DATABASE_COMMENT = "Made by hwc-bench, which may replace anything in it."
_RESTART_SECONDS = 60
_ICU_SUFFIX = "_icu"
_LIBC_SUFFIX = "_libc"
_MAX_NAME_BYTES = 63

_RECORDED_SETTINGS = """
    SELECT name, current_setting(name) FROM pg_settings
    WHERE name IN ('shared_buffers', 'work_mem', 'hash_mem_multiplier', 'huge_pages', 'jit',
                   'fsync', 'synchronous_commit', 'max_parallel_workers',
                   'max_parallel_workers_per_gather', 'shared_preload_libraries',
                   'hwc.cache_size')
       OR source NOT IN ('default', 'override') AND setting <> boot_val
          AND (name LIKE 'hwc.%' OR category ~ '^(Query Tuning|Resource Usage)'
               OR category ~ '^Write-Ahead Log / (Settings|Checkpoints)')
    ORDER BY name"""


class Server:
    """One connection in autocommit mode, found through libpq's environment variables."""

    def __init__(self, database: str | None = None) -> None:
        self.connection = _connect(database)
        self.database = self.connection.info.dbname
        self._schema: str | None = None

    def execute(self, statement: Any, parameters: Any = None) -> psycopg.Cursor[Any]:
        return self.connection.execute(statement, parameters)

    def value(self, statement: Any, parameters: Any = None) -> Any:
        row = self.execute(statement, parameters).fetchone()
        return None if row is None else row[0]

    def set_local(self, settings: Mapping[str, str]) -> None:
        for name, value in settings.items():
            self.execute("SELECT set_config(%s, %s, true)", (name, value))

    def has_setting(self, name: str) -> bool:
        return bool(self.value("SELECT count(*) FROM pg_settings WHERE name = %s", (name,)))

    def has_icu(self) -> bool:
        return bool(self.value("SELECT to_regcollation('\"en-US-x-icu\"') IS NOT NULL"))

    def load_hwc(self) -> None:
        if self.has_setting("hwc.enable"):
            return
        # LOAD needs a superuser; calling one of the extension's functions does not.
        with contextlib.suppress(psycopg.ProgrammingError):
            self.execute("SELECT FROM hwc_stats()")
            return
        try:
            self.execute("LOAD 'hwc'")
        except psycopg.Error as error:
            raise BenchError(
                f"could not load hwc ({message_of(error)}); install it on the server, and connect "
                f'as a superuser or have one run CREATE EXTENSION hwc in "{self.database}"'
            ) from None

    def find_functions(self, may_create: bool) -> None:
        """Lets function() name the extension's functions, whatever the search path."""
        if may_create:
            self.execute("CREATE EXTENSION IF NOT EXISTS hwc")
            current = "SELECT installed_version = default_version FROM pg_available_extensions"
            if not self.value(f"{current} WHERE name = 'hwc'"):
                self.execute("ALTER EXTENSION hwc UPDATE")
        self._schema = self.value(
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'hwc'"
        )
        if self._schema is None:
            raise BenchError(f'this option needs CREATE EXTENSION hwc in "{self.database}"')

    def function(self, name: str) -> str:
        return f"{self._schema}.{name}".replace("%", "%%")

    def reconnect(self) -> None:
        """After a crash, waits for the server to come back."""
        self.connection.close()
        deadline = time.monotonic() + _RESTART_SECONDS
        while True:
            time.sleep(0.5)
            try:
                self.connection = _connect(self.database)
                break
            except psycopg.OperationalError:
                if time.monotonic() > deadline:
                    raise
        self.load_hwc()

    def conninfo(self, options: str | None = None) -> str:
        """Leads psql or pgbench to the same database."""
        return psycopg.conninfo.make_conninfo(
            dbname=self.database, client_encoding="UTF8", options=options
        )

    def recorded_settings(self) -> dict[str, str]:
        return dict(self.execute(_RECORDED_SETTINGS).fetchall())

    @property
    def is_local(self) -> bool:
        host = self.connection.info.host
        return host.startswith(("/", "@")) or host in ("localhost", "127.0.0.1", "::1")

    def environment(self) -> dict[str, str]:
        machine = "Machine" if self.is_local else "Client machine (not the server)"
        hwc = "SELECT default_version FROM pg_available_extensions WHERE name = 'hwc'"
        collation = "SELECT datcollate FROM pg_database WHERE datname = current_database()"
        facts = {
            machine: _describe_machine(),
            "PostgreSQL": self.value("SHOW server_version"),
            "hwc": self.value(hwc) or "unknown",
            "Collation": self.value(collation),
        }
        if self._schema:
            status = f"SELECT detail FROM {self.function('hwc_status')}() WHERE name = %s"
            facts["Calibration"] = self.value(status, ("calibration",))
        return facts


def _connect(database: str | None) -> psycopg.Connection[Any]:
    # Nothing is prepared: every timed run includes planning.
    return psycopg.connect(
        psycopg.conninfo.make_conninfo(dbname=database, client_encoding="UTF8"),
        autocommit=True,
        prepare_threshold=None,
    )


def message_of(error: psycopg.Error) -> str:
    return error.diag.message_primary or str(error).strip().split("\n")[0]


def _own_database_exists(server: Server, name: str) -> bool:
    row = server.execute(
        "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = %s::name",
        (name,),
    ).fetchone()
    if row is not None and row[0] != _OWN_DATABASE_COMMENT:
        raise BenchError(
            f'database "{name}" was not made by hwc-bench, so it is left alone; '
            "choose another name with --database"
        )
    return row is not None


def _companion_of(name: str, suffix: str) -> str:
    return name.encode()[: _MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix


def open_own_database(name: str, locale: str = "C", *, icu: bool = False) -> Server:
    first = Server()
    with first.connection:
        if not _own_database_exists(first, name):
            progress(f'creating database "{name}"')
            database = pgsql.Identifier(name)
            create = "CREATE DATABASE {} TEMPLATE template0 ENCODING 'UTF8' LOCALE {}"
            if icu:
                create += " LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
            first.execute(pgsql.SQL(create).format(database, locale))
            first.execute(
                pgsql.SQL("COMMENT ON DATABASE {} IS {}").format(database, _OWN_DATABASE_COMMENT)
            )
    server = Server(name)
    if not server.value("SELECT pg_try_advisory_lock(hashtext('hwc-bench'))"):
        raise BenchError(f'another hwc-bench is using database "{name}"')
    return server


def open_collated_database(name: str, libc_locale: str | None) -> Server:
    """The companion of a database, whose default collation is this locale's, or ICU's en-US."""
    if libc_locale is None:
        return open_own_database(_companion_of(name, _ICU_SUFFIX), icu=True)
    server = open_own_database(_companion_of(name, _LIBC_SUFFIX), libc_locale)
    if (found := server.environment()["Collation"]) != libc_locale:
        raise BenchError(
            f'database "{server.database}" has the locale {found}; '
            "choose another name with --database"
        )
    return server


def drop_own_database(name: str) -> None:
    server = Server()
    with server.connection:
        if not _own_database_exists(server, name):
            raise BenchError(f'there is no database "{name}"')
        own = server.execute(
            "SELECT datname FROM pg_database WHERE datname = ANY (%s::name[]) "
            "AND shobj_description(oid, 'pg_database') = %s",
            (
                [name, *(_companion_of(name, s) for s in (_ICU_SUFFIX, _LIBC_SUFFIX))],
                _OWN_DATABASE_COMMENT,
            ),
        )
        for (database,) in own.fetchall():
            server.execute(pgsql.SQL("DROP DATABASE {}").format(pgsql.Identifier(database)))


def _describe_machine() -> str:
    processor = platform.machine()
    with contextlib.suppress(OSError):
        if model := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = model[1]
    caches = [
        f"L{(index / 'level').read_text().strip()} {(index / 'size').read_text().strip()}"
        for index in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index[2-9]"))
        if (index / "size").exists()
    ]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    kernel = f"{platform.system()} {'.'.join(platform.release().split('.')[:2])}"
    return ", ".join([processor, f"{os.cpu_count()} CPUs", *caches, f"{memory:.0f} GiB", kernel])
