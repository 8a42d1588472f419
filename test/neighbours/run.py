#!/usr/bin/python3
"""usage: scripts/with-server test/neighbours/run.py [CLASS[.TEST]]...

Compares hwc with stock beside those of its neighbours that are installed for $PG_CONFIG.
scripts/test-neighbours installs them.
"""

import os
import subprocess
import unittest

from data_types import Pgvector, PostGIS
from neighbour import LIBRARIES, installed_versions, server_with
from observers import HypoPG, Pgaudit, PgauditAfterHwc, Qualstats, QualstatsAfterHwc
from pooling import PgBouncer
from support import ROOT, main

__all__ = [
    "HypoPG",
    "PgBouncer",
    "Pgaudit",
    "PgauditAfterHwc",
    "Pgvector",
    "PostGIS",
    "Qualstats",
    "QualstatsAfterHwc",
]


class Cases(unittest.TestCase):
    def test_with_all_neighbours_loaded(self):
        versions = installed_versions()
        for name in LIBRARIES:
            print(
                f"{name} {versions[name]}" if name in versions else f"skip: the cases with {name}"
            )
        options = "-c pgaudit.log=all -c pg_qualstats.sample_rate=1"
        with server_with("all", [LIBRARIES[name] for name in versions]) as cluster:
            subprocess.run(
                [ROOT / "test/support/compare", *sorted(ROOT.glob("test/**/cases/*.sql"))],
                env=os.environ | {"PGHOST": str(cluster.directory), "PGOPTIONS": options},
                check=True,
            )


if __name__ == "__main__":
    main()
