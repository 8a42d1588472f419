"""Gives a server a /dev/shm and control groups of its own, which nothing else sees."""

import unittest

from hwcbench.common import BenchError

from support import value

NAMESPACE = ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec"]
MOUNTS = """mount -t tmpfs -o size={size} tmpfs /dev/shm; mount -t tmpfs tmpfs /sys/fs/cgroup
    mkdir /sys/fs/cgroup/memory; exec "$0" "$@" """


def container(cluster, megabytes):
    """The wrapper to start the cluster with."""
    wrapper = [*NAMESPACE, MOUNTS.format(size=f"{megabytes}M").replace("\n", ";")]
    try:
        cluster.run(*wrapper, "true")
    except BenchError:
        raise unittest.SkipTest(
            "a small /dev/shm, since this user may not make a mount namespace"
        ) from None
    return wrapper


def shell(db, command):
    """Runs a command where the server runs, and returns its last line."""
    db.execute("CREATE TEMP TABLE IF NOT EXISTS output (line text); TRUNCATE output")
    db.execute(f"COPY output FROM PROGRAM $$({command}) | tail -n 1$$")
    return value(db, "SELECT max(line) FROM output")
