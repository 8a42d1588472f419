#!/usr/bin/python3
"""usage: scripts/with-server test/admin/upgrade.py NEW-PG-CONFIG

Upgrades the throw-away server with pg_upgrade, and checks that hwc works afterwards.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from hwcbench.cluster import Cluster
from support import ROOT, connect, other_cluster, value
from support.operators import OPERATORS, create_tables


def staged_programs():
    """The private copy has only the server's programs, and pg_upgrade wants all in one folder."""
    staged = Path(shutil.which("postgres")).parent
    for program in Path(shutil.which("pg_upgrade")).parent.iterdir():
        if not (staged / program.name).exists():
            (staged / program.name).symlink_to(program)
    return staged


def prepare_old_server(new_pg_config):
    with connect() as connection:
        create_tables(connection, 6000, 100)
        connection.execute(
            """CREATE EXTENSION hwc; SELECT hwc_enable(); SELECT hwc_publish('t');
            CREATE VIEW sorted AS SELECT hwc_sort(ARRAY[2, 1]);
            CREATE SERVER far FOREIGN DATA WRAPPER hwc_fdw;
            CREATE FOREIGN TABLE far (id int) SERVER far"""
        )
        data = value(connection, "SHOW data_directory")
        checksums = value(connection, "SHOW data_checksums")
    Cluster(Path(os.environ["PGHOST"])).stop()
    command = [ROOT / "scripts/with-server", __file__, staged_programs(), data, checksums]
    subprocess.run(command, env=os.environ | {"PG_CONFIG": new_pg_config}, check=True)


def upgrade(old_programs, old_data, checksums):
    new = other_cluster("new")
    new.create("--data-checksums")
    if checksums == "off":
        new.run("pg_checksums", "-D", new.data, "--disable", "--no-sync")
    clusters = ["-b", old_programs, "-d", old_data, "-B", staged_programs(), "-D", new.data]
    new.run("env", "-C", new.directory, "pg_upgrade", *clusters, "--no-sync", "-p5434", "-P5434")

    with new.running({}):
        with new.connect() as connection:
            connection.execute("ANALYZE t")
            for operator in OPERATORS:
                operator.set_up(connection, "64kB", "64MB")
                plan = str(connection.execute(f"EXPLAIN {operator.rows}").fetchall())
                assert "Hwc" in plan, plan
                assert value(connection, operator.query) == operator.stock_answer(connection)
            assert value(connection, "TABLE sorted") == [1, 2]
            assert value(connection, "SELECT count(*) FROM hwc_published") == 0
            connection.execute("DROP EXTENSION hwc CASCADE")
        with new.connect() as connection:
            assert value(connection, "SHOW session_preload_libraries") == ""
            assert value(connection, "SELECT count(*) FROM t") == 6000
            print("ok: upgraded to", value(connection, "SHOW server_version"))


if __name__ == "__main__":
    {2: prepare_old_server, 4: upgrade}.get(len(sys.argv), lambda *_: sys.exit(__doc__))(
        *sys.argv[1:]
    )
