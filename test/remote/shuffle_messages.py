"""Messages of src/remote/exchange/protocol.c, for tests that play the coordinator."""

import struct
from collections.abc import Sequence

INT4, TEXT, UTF8, NOBODY = 23, 25, 6, -1
PRESENT = 2**32 - 1  # InvalidCommandId


def strings(*texts: str) -> bytes:
    return b"".join(text.encode() + b"\0" for text in texts)


def setup_message(
    queries: Sequence[str], keys: Sequence[int] = (), place: int = 0, places: int = 1
) -> bytes:
    """For two partitions, and one input of an integer and a text that participant 0 sends."""
    return (
        struct.pack("!iiqi??Ii", places, place, 22, 1, False, False, PRESENT, 1)
        + struct.pack(f"!6i{len(keys)}i?", 2, INT4, -1, TEXT, -1, len(keys), *keys, False)
        + struct.pack(f"!{places + 2}i", UTF8, *[NOBODY] * places, len(queries))
        + strings(*queries)
    )
