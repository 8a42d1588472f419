"""Draws a set of tables: their sizes, indexes and partitions, and statistics that mislead.

All tables have the same columns.  A few rows are poisoned: z is 0, x is no number, and their id
occurs twice.  Their keys match no other table's, so most plans drop them before anything can fail.
"""

from typing import NamedTuple

COLUMNS = ("id", "a", "b", "c", "n", "d", "s", "k", "z", "x")
SIZES = ((0, 1, 3, 3), (8, 15), (40, 70), (150, 300), (600,), (1100, 2500))
POISONED_C = 9

# Column k has one of these types, made from the number v.  Equal values print alike.
KEYS = (
    "v::int2",
    "v::int8 << 33",
    "(v / 8.0)::numeric(9, 3)",
    "CASE v WHEN 3 THEN 'NaN' ELSE v / 4.0 END::float8",
    "md5(v::text)::uuid",
    "v::text::char(7)",
    "repeat('long prefix ', 4) || v",
    "timestamptz '2020-01-01 UTC' + v * interval '7 h'",
    "v * interval '1 min'",
    "ARRAY[v % 3, v]",
)
INDEXES = ("id", "id", "a", "b", "b, c", "a, d", "c, id", "d", "s", "k")
PARTITIONS = {
    "HASH (id)": [f"FOR VALUES WITH (MODULUS 3, REMAINDER {i})" for i in range(3)],
    "RANGE (b)": ["FOR VALUES FROM (0) TO (9)", "FOR VALUES FROM (9) TO (300)", "DEFAULT"],
    "LIST (c)": ["FOR VALUES IN (0, NULL)", "FOR VALUES IN (1, 2)", "FOR VALUES IN (8)", "DEFAULT"],
}


class Table(NamedTuple):
    name: str
    rows: int


def _rows(rng, number, count, key):
    def spread(values):
        return f"(hashint4(i + {rng.randrange(10**6)}) & 1073741823) % {values}"

    def column(usual, poisoned):
        nulls = rng.choice(["false", "false", f"{spread(12)} = 0"])
        return f"CASE WHEN bad THEN {poisoned} WHEN NOT ({nulls}) THEN {usual} END"

    is_bad = f"i % 40 IN (5, 6) AND i > {rng.choice([0, 0, count // 2, count])}"
    apart = f"{-1000 * (number + 1)} - i / 40"
    order = rng.choice(["i", "i", spread(10**6)])
    return f"""
        SELECT CASE WHEN bad THEN {apart} ELSE i END AS id,
            {column(f"{spread(60)} * ({spread(60)}) / 60", apart)} AS a,
            ({column(rng.choice([spread(600), f"i * 600 / {count + 1}"]), apart)})::int8 AS b,
            {column(spread(6), POISONED_C)} AS c,
            ({column(f"{spread(20000)} / 100.0", apart)})::numeric(8, 2) AS n,
            date '2020-01-01' + {column(spread(400), apart)} AS d,
            'w' || {column(spread(50), apart)} AS s,
            {key} AS k,
            CASE WHEN bad THEN 0 ELSE 1 + i % 3 END AS z,
            CASE WHEN bad THEN 'n/a' ELSE (i % 30)::text END AS x
        FROM (SELECT i, bad, {column(spread(100), apart)} AS v
              FROM (SELECT i, {is_bad} AS bad FROM generate_series(1, {count}) i) i) v
        ORDER BY {order}, i"""


def _statements(rng, number, table, key):
    name, rows = table.name, _rows(rng, number, table.rows, key)
    no_vacuum = "WITH (autovacuum_enabled = off)"
    yield f"CREATE TEMP TABLE wanted AS {rows}"
    scheme = rng.choice([None] * 9 + list(PARTITIONS))
    if scheme:
        yield f"CREATE TABLE {name} (LIKE wanted) PARTITION BY {scheme}"
        for i, bounds in enumerate(PARTITIONS[scheme]):
            yield f"CREATE TABLE {name}_{i} PARTITION OF {name} {bounds} {no_vacuum}"
    else:
        yield f"CREATE TABLE {name} (LIKE wanted) {no_vacuum}"
    for columns in sorted(set(rng.sample(INDEXES, rng.choice([0, 2, 6, 10, 10])))):
        yield f"CREATE INDEX ON {name} ({columns})"

    # What ANALYZE sees: the truth, keys that never repeat and are out of range, or a single key.
    seen = rng.choice(
        [
            "*",
            "id + 9000, id + 9000, id + 9000, id + 9000, id + 9000, d + 9000, 'v' || id, k, z, x",
            "1, 1, 1, 1, 1, date '2020-01-01', 'w1', first_value(k) OVER (), z, x",
        ]
    )
    if rng.randrange(8):
        yield f"INSERT INTO {name} SELECT {seen} FROM wanted"
        yield f"ANALYZE {name}"
        yield f"DELETE FROM {name}"
        if rng.randrange(3):
            yield f"VACUUM (TRUNCATE off) {name}"
    yield f"INSERT INTO {name} TABLE wanted"
    yield "DROP TABLE wanted"
    if rng.randrange(2):
        yield f"VACUUM {name}"
    factor = rng.choice([0.001, 0.05, 1, 1, 30, 1000])
    yield f"""UPDATE pg_class SET reltuples = ceil({table.rows * factor}), relpages = greatest(relpages, 1)
        WHERE relname ~ '^{name}(_[0-9])?$' AND relkind = 'r' AND reltuples >= 0"""
    if not scheme and rng.randrange(2):
        yield f"SELECT hwc_cache('{name}')"


def draw_tables(rng, scale):
    """Returns the tables, and the statements that make them."""
    key = rng.choice(KEYS)
    tables = [
        Table(f"t{i}", rng.choice(sizes) * (scale if i > 3 else 1)) for i, sizes in enumerate(SIZES)
    ]
    return tables, [s for i, table in enumerate(tables) for s in _statements(rng, i, table, key)]
