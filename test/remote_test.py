#!/usr/bin/python3
"""usage: test/remote_test.py [TEST...] | --prepare DIRECTORY

Tests hwc_fdw between two servers: over TCP, or as remote/clusters.py describes.  A TEST is a
module in remote/, a class or a method, such as faults.Faults.test_cancel.
"""

import signal
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("remote")))

import clusters

signal.signal(signal.SIGTERM, signal.default_int_handler)
if sys.argv[1:2] == ["--prepare"]:
    clusters.prepare(Path(sys.argv[2]))
    sys.exit()

# In the emulated guest most of these take too long, and run only if they are named.
slow = ["guards", "shards", "benchmark"]
if clusters.IN_GUEST:
    slow = ["shards.Together.test_a_slow_shard_holds_up_no_other"]
names = sys.argv[1:] or ["values", "queries", "access", "faults", "transports", "published", *slow]
with clusters.running_clusters():
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromNames(names))
for reason in sorted({reason for _, reason in result.skipped}):
    print(f"skipped: {reason}")
sys.exit(not result.wasSuccessful())
