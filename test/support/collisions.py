"""Makes keys that collide under seed 0, by undoing the steps of src/kernel/hash.h."""

import struct
import uuid

MIX_A, MIX_B, WORD = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 2**64
UNDO_A, UNDO_B = pow(MIX_A, -1, WORD), pow(MIX_B, -1, WORD)


def mix(state, word):
    state = (state ^ word) * MIX_A % WORD
    return (state ^ state >> 32) * MIX_B % WORD


def unmix(result):
    """What state ^ word must have been."""
    state = result * UNDO_B % WORD
    return (state ^ state >> 32) * UNDO_A % WORD


def unhash_int32(hash_value):
    state = hash_value * 0xA5CB9243 % 2**32
    return (state ^ state >> 16) * 0x0E8B2F51 % 2**32


def signed(number, bits):
    return number - (number >> bits - 1 << bits)


def create_colliding_table(connection, rows):
    """Column narrow fills a join's first buckets.  Each of the others has one hash value."""
    connection.execute("CREATE TABLE colliding (narrow int, wide int8, bytes bytea, id uuid)")
    with connection.cursor().copy("COPY colliding FROM STDIN") as copy:
        for i in range(rows):
            code = unmix(i)
            first_half = unmix(unmix(unmix(code))) ^ 16
            copy.write_row(
                (
                    signed(unhash_int32(i), 32),
                    signed(code, 64),
                    struct.pack("<3Q", i, mix(24, i), 0),
                    uuid.UUID(bytes=struct.pack("<2Q", first_half, 0)),
                )
            )
    connection.execute("ANALYZE colliding")
