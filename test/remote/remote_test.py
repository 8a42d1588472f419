#!/usr/bin/python3
"""usage: scripts/with-server test/remote/remote_test.py [TEST...] | --prepare DIRECTORY

Tests hwc_fdw between two servers: over TCP, or as two_servers.py describes.  A TEST is a
module in this folder, a class or a method, such as faults.Faults.test_cancel.
"""

import signal
import sys
from pathlib import Path

import two_servers
from support import main

signal.signal(signal.SIGTERM, signal.default_int_handler)
if sys.argv[1:2] == ["--prepare"]:
    two_servers.prepare(Path(sys.argv[2]))
    sys.exit()

# In the emulated guest most of these take too long, and run only if they are named.
slow = [
    "exchange",
    "guards",
    "lookups",
    "mesh",
    "plain",
    "shards",
    "spread",
    "writes",
    "crashes.Quick",
    "benchmark",
]
if two_servers.IN_GUEST:
    slow = [
        "exchange.Rows.test_explain",
        "lookups.LookUps.test_kinds_of_join",
        "mesh.Delivery.test_a_stopped_receiver",
        "mesh.Delivery.test_many_peers_share_one_pool",
        "mesh.Packets",
        "shards.Together.test_a_slow_shard_holds_up_no_other",
        "writes.Commands.test_shards",
    ]
names = sys.argv[1:] or [
    "values",
    "queries",
    "access",
    "faults",
    "transports",
    "published",
    "transactions",
    *slow,
]
with two_servers.running_clusters():
    main(module=None, argv=[sys.argv[0], *names])
