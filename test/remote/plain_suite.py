"""The tests of other modules once more, against servers whose hwc is not used."""

import faults
import guards
import queries
import shards
import values
from plain import WithoutHwc


class Values(WithoutHwc, values.Values):
    pass


class CopiedValues(Values):
    def setUp(self) -> None:
        super().setUp()
        self.db.execute("SET hwc.force = on")  # COPY even for few rows


class Pushdown(WithoutHwc, queries.Pushdown):
    # These are about the remote hwc.  plain.py tests the key filter.
    test_server_encodes_from_hwc_scan = test_join_filter = None


class Scans(WithoutHwc, queries.Scans):
    pass


class Definitions(WithoutHwc, queries.Definitions):
    pass


class Faults(WithoutHwc, faults.Faults):
    test_extension_moves = test_mismatched_extension = test_damaged_packets = None
    CURSORS_OF_A_SHORT_SCAN = 0

    def start_endless_scan(self) -> int:
        """Only a backend that is waiting for its client can be seen to be frozen."""
        pid = super().start_endless_scan()
        self.eventually(lambda: self.remote_backends(f"pid = {pid} AND wait_event_type = 'Client'"))
        return pid


class ShardAggregates(WithoutHwc, shards.Aggregates):
    pass


class ShardJoins(WithoutHwc, shards.Joins):
    test_local_table_filters_the_shards = None  # with a Bloom filter


class ShardOrder(WithoutHwc, shards.Order):
    pass


class ShardTogether(WithoutHwc, shards.Together):
    pass


class ShardMeaning(WithoutHwc, shards.Meaning):
    pass


class Guards(WithoutHwc, guards.Queries):
    pass


class Strings(WithoutHwc, guards.Strings):
    pass
