"""A query for each way in which an operator can run, on tables of any size."""

import re
from typing import NamedTuple

from support import value

SETTINGS = """RESET ALL; SET hwc.force = on; SET hwc.enable_replan = off; SET jit = off;
    SET max_parallel_workers_per_gather = 0; SET enable_mergejoin = off; SET enable_nestloop = off;
    SET enable_indexscan = off; SET enable_bitmapscan = off; SET enable_memoize = off;
    SET hash_mem_multiplier = 1"""
PARALLEL = """SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
    SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"""
INDEXES = "SET enable_seqscan = off; SET enable_indexscan = on"
REPLAN = "SET hwc.enable_replan = on"
LOOPS = "SET enable_indexscan = on; SET enable_nestloop = on"

# The planner expects hardly any row to pass this, and all do.
UNFORESEEN = "a.id - a.id = 0 AND a.k - a.k = 0"


def create_tables(connection, rows, padding):
    """Column k is unique and in no order, g has a value for every eight rows, and few has 16."""
    connection.execute(
        f"""CREATE TABLE t WITH (autovacuum_enabled = off) AS
            SELECT i AS id, i * 2654435761 % 4294967291 AS k, i * 7919::int8 % {rows // 8} AS g,
                i % 16 AS few, (i * 31 % 100000 / 100.0)::numeric(8, 2) AS n,
                left(md5(i::text), 12) || repeat('x', {padding}) AS s
            FROM generate_series(1, {rows}) i;
        CREATE INDEX ON t (id)"""
    )
    connection.execute("VACUUM ANALYZE t")
    connection.execute("CHECKPOINT")


class Operator(NamedTuple):
    name: str
    plan: str  # a pattern for EXPLAIN ANALYZE
    rows: str
    settings: str = ""
    spills: bool = False
    parallel: bool = False
    for_stock: str = ""  # settings that keep its plan from taking quadratic time

    @property
    def query(self):
        return f"SELECT sum(hash_record(q)) FROM ({self.rows} OFFSET 0) q"

    def set_up(self, connection, little_memory, ample_memory):
        memory = little_memory if self.spills else ample_memory
        parallel = PARALLEL if self.parallel else ""
        connection.execute(f"{SETTINGS}; {parallel}; SET work_mem = '{memory}'; {self.settings}")

    def check_plan(self, connection):
        plan = "\n".join(
            line
            for (line,) in connection.execute(f"EXPLAIN (ANALYZE, BUFFERS, COSTS off) {self.query}")
        )
        assert re.search(self.plan, plan, re.DOTALL), plan
        assert bool(re.search("Spills: [1-9]|temp read", plan)) == self.spills, plan
        assert ("Gather" in plan) == self.parallel, plan

    def stock_answer(self, connection):
        with connection.transaction():
            connection.execute(f"SET LOCAL hwc.enable = off; {self.for_stock}")
            return value(connection, self.query)


JOIN = "SELECT a.id, b.s FROM t a FULL JOIN t b USING (k)"
INNER_JOIN = "SELECT a.s, b.s FROM t a JOIN t b USING (k)"
SORT = "SELECT s, k FROM t ORDER BY k"
PAGE = f"SELECT * FROM ({SORT} {{}}) page"
GROUPS = "SELECT k, count(*), sum(n), max(s) FROM t GROUP BY k"

STREAMING = [
    Operator("scan", "HwcScan", "SELECT n * 2, upper(s), to_char(few, '99') FROM t WHERE few IN (1, 3, 5)"),
    Operator("index scan", "HwcIndexScan", "SELECT s FROM t WHERE id > 9", INDEXES),
    Operator("bitmap scan", "HwcBitmapScan", "SELECT s FROM t WHERE id > 9", "SET enable_seqscan = off; SET enable_bitmapscan = on"),
    Operator("parallel index scan", "Parallel Custom Scan .HwcIndexScan", "SELECT s FROM t WHERE id > 9", f"{INDEXES}; SET min_parallel_index_scan_size = 0", parallel=True),
    Operator("parallel bitmap scan", "Parallel Custom Scan .HwcBitmapScan", "SELECT s FROM t WHERE id > 9", "SET enable_seqscan = off; SET enable_bitmapscan = on", parallel=True),
    Operator("adaptive scan", "HwcAdaptiveScan.*Run-Time Choice", "SELECT sum(n) FROM t WHERE id BETWEEN (SELECT 9) AND (SELECT 999999999)", f"{REPLAN}; SET hwc.enable_join = off; SET enable_indexscan = on"),
    Operator("index join", "HwcIndexJoin", "SELECT a.id, b.n FROM t a JOIN t b USING (id) WHERE a.few < 8", "SET enable_indexscan = on; SET enable_nestloop = on; SET enable_hashjoin = off"),
    Operator("index join with a pass", "HwcIndexJoin.*Run-Time Choice", f"SELECT a.k, b.s FROM t a JOIN t b USING (id) WHERE {UNFORESEEN}", LOOPS),
    Operator("index join for an OR", "HwcIndexJoin.*Further Indexes", f"SELECT a.k, b.s FROM t a JOIN t b ON b.id = a.g OR b.id BETWEEN a.id AND a.id + 1 WHERE {UNFORESEEN}", f"{LOOPS}; SET enable_bitmapscan = on"),
    Operator("index join with a sweep", "HwcIndexJoin.*past the outer rows", "SELECT b.few, sum(a.n) FROM t a JOIN t b ON b.id BETWEEN a.id AND a.k WHERE a.id < 12 GROUP BY 1", f"{LOOPS}; SET work_mem = '256kB'"),
    Operator("function join", "HwcFunctionJoin.*Computed Sets", "SELECT id, w FROM t LEFT JOIN unnest(ARRAY[few::text, left(s, 1)]) w ON w > '3'", "SET enable_nestloop = on"),
    Operator("project set", "HwcProjectSet", "SELECT generate_series(1, few / 8), string_to_table(s, 'a') FROM t"),
    Operator("merge append", "HwcMergeAppend", "SELECT id, s FROM t UNION ALL SELECT id, s FROM t ORDER BY id", INDEXES),
    Operator("scan with look-ups", "look-ups in place of a pass", "SELECT a.s FROM t a JOIN t b USING (id) WHERE b.k % 1000 = 1", "SET enable_indexscan = on; SET enable_bitmapscan = on; SET hwc.enable_cache = off"),
    Operator("merge join", "HwcLoopJoin.*Merge Cond", "SELECT a.s, b.s FROM t a FULL JOIN t b USING (id)", f"{INDEXES}; SET enable_mergejoin = on; SET enable_hashjoin = off; SET enable_sort = off"),
    Operator("direct join", "Strategy: direct", "SELECT a.id, b.few FROM t a JOIN t b ON b.id = a.id + 1"),
    Operator("radix join", "Radix Passes: 2", INNER_JOIN, "SET hwc.join_strategy = radix; SET hwc.join_radix_bits = 12"),
    Operator("filtering join", "Key Filter: bloom", "SELECT a.id FROM t a JOIN t b USING (s) WHERE b.few = 1"),
    Operator("join with swapped sides", "Choice: built on the outer", "SELECT a.id, b.s FROM (SELECT * FROM t WHERE id <= few) a FULL JOIN (SELECT * FROM t WHERE (id > few) = (k > few)) b USING (k)", "SET work_mem = '256kB'"),
    Operator("join in pieces", "HwcRadixJoin.*Spill Depth: 2", "SELECT a.s, b.s FROM t a FULL JOIN t b ON (a.id = 1) = (b.id > 1)", spills=True),
    Operator("early grouping", "Partial Mode: Early", "SELECT b.few, sum(a.n), max(a.s) FROM t a JOIN t b ON b.id = a.g GROUP BY 1", "SET hwc.enable_replan = on"),
    Operator("unique", "HwcUnique", "SELECT DISTINCT ON (g) g, s FROM (SELECT * FROM t ORDER BY g, k OFFSET 0) o ORDER BY g, k"),
    Operator("recursion with UNION", "HwcRecursiveUnion.*built on the outer", "WITH RECURSIVE r (id, s) AS (SELECT 1, '' UNION SELECT t.id, t.s FROM t JOIN r ON t.id / 2 = r.id) SELECT * FROM r", REPLAN),
    Operator("page of results", "HwcLimit.*Fetched Last", "SELECT * FROM (SELECT * FROM t ORDER BY k LIMIT 20 OFFSET 100) page"),
    Operator("top-N sort", "top-N radix", f"{SORT} LIMIT 100"),
    Operator("incremental sort", "HwcSort.*Presorted", "SELECT * FROM (SELECT id, k FROM t ORDER BY id OFFSET 0) o ORDER BY id, k", INDEXES),
    Operator("parallel sort", "Merge Key.*HwcSort", PAGE.format("OFFSET 1"), spills=True, parallel=True),
    Operator("parallel top-N sort", "Merge Key.*Parallel Custom Scan .HwcSort", PAGE.format("LIMIT 100"), parallel=True),
    Operator("sort by ranges", "HwcSort.*Range Key", PAGE.format("OFFSET 1"), "SET enable_gathermerge = off", spills=True, parallel=True),
    Operator("divided window", "HwcGather.*HwcWindow.*HwcExchange", "SELECT s, rank() OVER (PARTITION BY few ORDER BY k) FROM t", spills=True, parallel=True),
    Operator("parallel aggregate", "Partial Mode", "SELECT g, sum(n), avg(k), max(s) FROM t GROUP BY g", "SET cpu_operator_cost = 1; SET enable_sort = off; SET hwc.enable_parallel = off", spills=True, parallel=True),
    Operator("aggregate in phases", "Finalize.*HwcExchange.*Partial", "SELECT g + 1, sum(n), avg(k), max(s) FROM t GROUP BY 1", spills=True, parallel=True),
    Operator("aggregate by shares", "HwcAgg.*HwcShare", "SELECT k, mode() WITHIN GROUP (ORDER BY s) FROM t GROUP BY k", parallel=True),
    Operator("divided distinct count", "Partial.*HwcExchange", "SELECT count(DISTINCT n * k) FROM t", spills=True, parallel=True),
    Operator("WITH query in workers", "HwcGather.*Parallel Custom Scan .HwcCteScan", "WITH c AS MATERIALIZED (SELECT k, s FROM t) SELECT count(*) FILTER (WHERE s > '8'), max(k) FROM c", REPLAN, parallel=True),
    Operator("spilling WITH query in workers", "HwcGather.*Parallel Custom Scan .HwcCteScan", "WITH c AS MATERIALIZED (SELECT k, s FROM t) SELECT count(*) FILTER (WHERE s > '8'), max(k) FROM c", REPLAN, spills=True, parallel=True),
    Operator("divided full join", "HwcGather.*Join Type: Full.*Exchanged Partitions", "SELECT count(a.id), max(b.s) FROM t a FULL JOIN t b USING (k)", spills=True, parallel=True),
    Operator("join with a repeated side", "HwcGather.*->  Custom Scan .HwcRadixJoin", "SELECT max(a.s), max(b.s) FROM t a JOIN t b USING (k)", "SET enable_parallel_hash = off", parallel=True),
    Operator("join whose inner side one process runs", "HwcGather.*Shared Build.*Limit", f"SELECT max(a.s), max(page.s) FROM t a LEFT JOIN ({SORT} LIMIT 1000) page USING (k)", parallel=True),
    Operator("divided index join", "HwcGather.*HwcIndexJoin", "SELECT max(a.s), sum(b.n) FROM t a JOIN t b ON b.id = a.g", f"{LOOPS}; SET enable_hashjoin = off", parallel=True),
    Operator("divided set operation", "HwcSetOp.*HwcExchange", "SELECT k, s FROM t EXCEPT ALL SELECT k, s FROM t WHERE few > 3", spills=True, parallel=True),
]  # fmt: skip

# Each of these is run in memory and spilling.
BLOCKING = [
    Operator("CTE", "HwcCteScan", "WITH c AS MATERIALIZED (SELECT k, s FROM t) SELECT * FROM c UNION ALL SELECT * FROM c"),
    Operator("recursion", "HwcRecursiveUnion", "WITH RECURSIVE r AS (SELECT few, s FROM t UNION ALL SELECT few / 4, s FROM r WHERE few > 0) SELECT * FROM r"),
    Operator("set operation", "HwcSetOp", "SELECT k, s FROM t EXCEPT ALL SELECT k, s FROM t WHERE few < 8"),
    Operator("join", "HwcRadixJoin", JOIN),
    Operator("loop join", "HwcLoopJoin", "SELECT a.id, b.s FROM t a LEFT JOIN t b ON a.g = b.g AND a.id >= b.id AND a.k < b.k", "SET enable_nestloop = on; SET enable_hashjoin = off", for_stock="SET LOCAL enable_hashjoin = on"),
    Operator("shared join", "Shared Build", INNER_JOIN, parallel=True),
    Operator("sort", "HwcSort", SORT),
    Operator("text sort", "HwcSort", "SELECT s FROM t ORDER BY few, s"),
    Operator("comparing sort", "HwcSort.*Compared Rows", "SELECT id FROM t ORDER BY ARRAY[k]"),
    Operator("first rows", "Rows per Group", "SELECT DISTINCT ON (g) g, k, s FROM t ORDER BY g, k"),
    Operator("aggregate", "HwcAgg.*Group Key: t.k", GROUPS),
    Operator("DISTINCT aggregate", "HwcAgg.*Group Key: t.few", "SELECT few, count(DISTINCT k) FROM t GROUP BY few"),
    Operator("ordered aggregate", "HwcAgg.*Group Key: t.g", "SELECT g, array_agg(id ORDER BY k) FROM t GROUP BY g"),
    Operator("percentile", "HwcAgg.*HwcAgg", "SELECT percentile_disc(ARRAY[0.1, 0.5]) WITHIN GROUP (ORDER BY k) FROM t"),
    Operator("grouping sets", "Grouping Sets", "SELECT g, few, count(DISTINCT id) FROM t GROUP BY ROLLUP (few, g)"),
    Operator("kept scan", "HwcKeptScan.*searches", "SELECT ARRAY(SELECT b.s FROM t b WHERE b.k = a.k) FROM t a WHERE a.id < 4", REPLAN),
    Operator("first rows of a subquery", "HwcFirstRows.*searches", "SELECT ARRAY(SELECT b.s FROM t b WHERE b.k = a.k ORDER BY b.id LIMIT 2) FROM t a WHERE a.id < 4", REPLAN),
    Operator("lateral join", "HwcLateralJoin.*searches", "SELECT a.id, l.s FROM t a, LATERAL (SELECT b.s FROM t b WHERE b.id <= a.id ORDER BY b.id DESC LIMIT 2) l", f"{REPLAN}; {INDEXES}; SET enable_nestloop = on"),
    Operator("subquery", "HwcSubquery.*one pass", "SELECT (SELECT s FROM t b WHERE b.id = a.id) FROM t a", "SET hwc.enable_replan = on; SET enable_indexscan = on"),
    Operator("window", "HwcWindow", "SELECT s, percent_rank() OVER w, lead(k) OVER w, sum(n) OVER w FROM t WINDOW w AS (ORDER BY k)"),
]  # fmt: skip

OPERATORS = [
    *STREAMING,
    *BLOCKING,
    *(each._replace(name=f"spilling {each.name}", spills=True) for each in BLOCKING),
]
