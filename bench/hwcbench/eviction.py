"""Takes a schema's tables and indexes out of shared buffers and out of the kernel's cache."""

import os
from pathlib import Path

from .server import Server

_RELATIONS = "FROM pg_class WHERE relnamespace = %s::regnamespace AND relkind IN ('r', 'i')"
_FIRST_VERSION_THAT_EVICTS = 170000


def obstacle(server: Server) -> str:
    """Why this server's shared buffers cannot be emptied; empty if they can."""
    if server.connection.info.server_version < _FIRST_VERSION_THAT_EVICTS:
        return "evicting shared buffers needs PostgreSQL 17 or later"
    if server.value("SHOW is_superuser") != "on":
        return "evicting shared buffers needs a superuser"
    if not server.value("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_buffercache'"):
        return "evicting shared buffers needs the extension pg_buffercache"
    return ""


def evict(server: Server, schema: str) -> str:
    """Returns a caveat if the kernel keeps its copy.  Needs pg_buffercache in "public"."""
    server.execute(
        "SELECT count(public.pg_buffercache_evict(bufferid)) FROM public.pg_buffercache "
        "WHERE reldatabase = (SELECT oid FROM pg_database WHERE datname = current_database()) "
        f"AND relfilenode IN (SELECT relfilenode {_RELATIONS})",
        (schema,),
    )
    kept = "evicted from shared buffers only, since "
    if not server.is_local:
        return kept + "the server is on another machine"
    directory = Path(server.value("SHOW data_directory"))
    paths = server.execute(f"SELECT pg_relation_filepath(oid) {_RELATIONS}", (schema,))
    try:
        for (path,) in paths:
            first = directory / path
            for segment in [first, *first.parent.glob(f"{first.name}.*")]:
                if not _drop_from_kernel(segment):
                    return kept + "the file system keeps the files in memory"
    except OSError as error:
        return kept + f"the server's files are out of reach ({error.strerror})"
    return ""


def _drop_from_kernel(path: Path) -> bool:
    with path.open("rb", buffering=0) as file:
        descriptor = file.fileno()
        os.fsync(descriptor)  # The kernel drops only clean pages.
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        return _has_storage(descriptor)


def _has_storage(descriptor: int) -> bool:
    device = os.fstat(descriptor).st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    return not any(
        mount.split()[2] == number
        and mount.partition(" - ")[2].startswith(("tmpfs", "ramfs", "zfs"))
        for mount in Path("/proc/self/mountinfo").read_text().splitlines()
    )
