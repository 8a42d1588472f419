#!/usr/bin/python3
"""Scans and expressions avoid the work that core avoids, with default settings."""

import time

import psycopg
from support import connect, status_kb, value

TABLES = """
CREATE EXTENSION hwc;
CREATE TABLE doc (id int, tenant text, amount numeric, js jsonb, body text) WITH (fillfactor = 40);
ALTER TABLE doc ALTER js SET STORAGE EXTERNAL, ALTER body SET STORAGE EXTERNAL;
INSERT INTO doc
SELECT i, 'tenant' || i % 100, i, jsonb_build_object('status', 's' || i % 4, 'pad', repeat('x', 2500)),
       repeat(md5(i::text), 80)
FROM generate_series(1, 6000) i;
CREATE TABLE packed AS
SELECT i AS id, jsonb_build_object('ref', i::text, 'body', repeat(md5(i::text), 300)) AS js
FROM generate_series(1, 10000) i;
CREATE TABLE plain AS
SELECT i AS id, i % 50 AS region, md5(i::text) AS s FROM generate_series(1, 40000) i;
CREATE FUNCTION counted(x int) RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN x; END';
ANALYZE
"""

BLOCKS = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE oid >= 16384"
TOAST_BLOCKS = f"{BLOCKS} AND relnamespace = 'pg_toast'::regnamespace"
CALLS = "SELECT coalesce(pg_stat_get_xact_function_calls('counted'::regproc), 0)"
TUPLES = "SELECT pg_stat_get_xact_tuples_returned('plain'::regclass)"
SCANS = "SELECT executions FROM hwc_stats() WHERE operator = 'scan'"
FAULTS = r"SELECT split_part(pg_read_file('/proc/self/stat'), ') ', 2)"


def counter(sql):
    return lambda connection: int(value(connection, sql))


def page_faults(connection):
    return int(value(connection, FAULTS).split()[7])


def peak_kb(connection):
    return status_kb(connection, "VmHWM") - status_kb(connection, "RssShmem")


def compare(query, meter, prepare=None):
    """How far the meter moves on stock and with hwc, each in a new process."""
    answers, figures = [], []
    for enabled in False, True:
        with connect("hwc") as connection, connection.transaction(force_rollback=True):
            connection.execute("SET max_parallel_workers_per_gather = 0; SET jit = off")
            connection.execute(f"SET hwc.enable = {enabled}; SET track_functions = 'all'")
            connection.execute(prepare or "")
            scans, before = value(connection, SCANS), meter(connection)
            answers.append(connection.execute(query).fetchall())
            figures.append(meter(connection) - before)
            assert (value(connection, SCANS) > scans) == enabled, f"no HwcScan ran: {query}"
    assert answers[0] == answers[1], f"{query}: {answers}"
    return figures


def expect(query, meter, holds, prepare=None):
    stock, hwc = compare(query, meter, prepare)
    assert holds(stock, hwc), f"stock {stock}, hwc {hwc}: {query[:300]}"


def test_detoasts_no_more_than_core():
    for condition in [
        "tenant = 'tenant7' AND js ->> 'status' = 's3'",
        "tenant LIKE 'tenant7%' AND js @> '{\"status\": \"s3\"}'",
        "body NOT IN ('', 'n/a')",
        "body <> 'n/a'",
        "CASE body WHEN 'a' THEN 1 WHEN 'b' THEN 2 WHEN 'c' THEN 3 ELSE 4 END = 4",
    ]:
        query = f"SELECT count(*) FROM doc WHERE {condition}"
        expect(
            query, counter(BLOCKS), lambda stock, hwc: hwc <= stock, "SET hwc.enable_cache = off"
        )

        # A scan that fills the cache may visit some of the table's own pages twice.
        for _ in range(3):
            expect(query, counter(TOAST_BLOCKS), lambda stock, hwc: hwc <= stock)


def test_fields_share_one_unpacking():
    query = """SELECT js ->> 'status', js['status'], js #>> '{geo,city}', count(*) FROM doc
               WHERE js ? 'pad' AND js ->> 'status' > 's0' GROUP BY 1, 2, 3 ORDER BY 1"""
    expect(query, counter(TOAST_BLOCKS), lambda stock, hwc: hwc < 0.3 * stock)


def test_cheap_conditions_move_ahead():
    query = "SELECT count(*) FROM doc WHERE body LIKE '%0%' AND amount > 5990"
    expect(query, counter(BLOCKS), lambda stock, hwc: hwc < 0.75 * stock)


def test_only_leakproof_conditions_overtake_a_policy():
    prepare = """
        CREATE ROLE reader; GRANT SELECT ON doc TO reader; ALTER TABLE doc ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON doc USING (body LIKE '%0%'); SET ROLE reader"""
    query = "SELECT count(*) FROM doc WHERE amount > 5990"
    expect(query, counter(TOAST_BLOCKS), lambda stock, hwc: hwc == stock > 0, prepare)


def test_repeated_expressions_are_evaluated_once():
    for expression in [
        "CASE counted(id) WHEN 1 THEN 1 WHEN region THEN 2 ELSE 3 END",
        "CASE counted(id) WHEN 1 THEN 1 WHEN 2 THEN 2 WHEN 3 THEN 3 END",
        "CASE WHEN counted(id) % 2 = 0 THEN 1 WHEN counted(id) % 3 = 0 THEN counted(id) END",
    ]:
        query = f"SELECT sum({expression}) FROM plain"
        expect(query, counter(CALLS), lambda stock, hwc: hwc == 40000)


def test_scans_that_stop_early_read_no_further():
    query = """SELECT count(*) FROM doc WHERE id < 0 OR EXISTS (
        SELECT FROM plain WHERE region = doc.id % 50 AND plain.id > doc.id % 7)"""
    expect(query, counter(TUPLES), lambda stock, hwc: hwc == stock, "SET hwc.enable_replan = off")
    expect(query, counter(TUPLES), lambda stock, hwc: hwc <= stock)


def test_scans_go_on_in_batches():
    query = """SELECT sum((SELECT id FROM plain WHERE id > doc.id % 30 * 50 AND region = 7 LIMIT 1))
        FROM doc WHERE id < 200"""
    expect(query, counter(TUPLES), lambda stock, hwc: hwc < 2 * stock)
    query = "SELECT id, s FROM plain WHERE region < 40 LIMIT 39000"
    expect(query, counter(TUPLES), lambda stock, hwc: hwc == stock)


def test_key_filter_resumes_after_a_stretch_of_matches():
    query = """EXPLAIN (ANALYZE, FORMAT JSON)
        SELECT count(a.s) FROM plain a JOIN plain b USING (id) WHERE b.id BETWEEN 2001 AND 15000"""
    with connect("hwc") as connection:
        connection.execute("SET max_parallel_workers_per_gather = 0; SET hwc.force = on")
        join = value(connection, query)[0]["Plan"]["Plans"][0]
    assert join["Rows Removed by Key Filter"] > 10000, join


def test_memory_is_bounded():
    grown = "CASE WHEN id BETWEEN 3001 AND 3300 THEN 30000 ELSE 1 END"
    sums = ", ".join(f"sum(id * {n}.5)" for n in range(300))
    for query in [
        f"SELECT sum(length(x)) FROM (SELECT repeat(s, {grown}) AS x FROM plain OFFSET 0) q",
        f"SELECT count(*) FROM plain WHERE length(repeat(s, {grown} + (random() * 0)::int)) > 32",
        f"SELECT sum(cardinality(array_fill(id, ARRAY[4 * {grown}]))) FROM plain",
        f"SELECT {sums} FROM plain WHERE id < 3000",
    ]:
        expect(query, peak_kb, lambda stock, hwc: hwc < stock + 8192)


def test_detoasted_values_reuse_their_memory():
    query = "SELECT count(js ->> 'ref'), count(js -> 'none') FROM packed"
    expect(query, page_faults, lambda stock, hwc: hwc < stock + 500, prepare=query)


def test_long_expressions_can_be_cancelled():
    """The timeout has no chance unless it is noticed within a batch."""
    chain = " OR ".join(f"line ILIKE '%z{n}%'" for n in range(3000))
    lines = "SELECT lower(rpad(s, 900)) AS line FROM plain OFFSET 0"
    query = f"SELECT count(*) FROM ({lines}) q WHERE {chain}"
    with connect("hwc") as connection:
        connection.execute("SET max_parallel_workers_per_gather = 0; SET jit = off")
        connection.execute(f"PREPARE long AS {query}; EXPLAIN EXECUTE long")
        clock = ~connection.info.backend_pid << 3 | 2
        start = time.clock_gettime(clock)
        connection.execute("SET statement_timeout = 500")
        try:
            connection.execute("EXECUTE long")
            raise AssertionError("the query was not cancelled")
        except psycopg.errors.QueryCanceled:
            assert time.clock_gettime(clock) - start < 0.8


if __name__ == "__main__":
    with connect() as admin:
        admin.execute(TABLES)
    for name, test in list(globals().items()):
        if name.startswith("test_"):
            test()
