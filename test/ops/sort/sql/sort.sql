-- HwcSort in each of its places in a plan.  sort_random.sql covers the order itself.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/schema.sql
\set ECHO all

CREATE TABLE t AS
SELECT i AS id, hashint4(i) AS k, nullif(hashint4(-i) % 20, 0) AS few, md5(i::text) AS name,
       (ARRAY['pear', 'Apple', 'fig'])[1 + i % 3] COLLATE icu_order AS fruit
FROM generate_series(1, 20000) i;
CREATE TABLE small AS SELECT * FROM t WHERE id <= 20;
ANALYZE t, small;

-- The HwcSort nodes of a query, after running it.
CREATE FUNCTION sort_nodes(query text) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY SELECT jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "HwcSort")');
END $$;

-- Whether the rows and their order are stock's, and what the sorts did.
CREATE FUNCTION try(query text, OUT same bool, OUT methods text, OUT within_work_mem bool)
LANGUAGE plpgsql AS $$
DECLARE
    digest text := format('SELECT md5(string_agg(q::text, '','')) FROM (%s) q', query);
    expected text;
    actual text;
BEGIN
    SET LOCAL hwc.enable = off;
    EXECUTE digest INTO expected;
    SET LOCAL hwc.enable = on;
    EXECUTE digest INTO actual;
    same := actual = expected;
    SELECT string_agg(concat(CASE WHEN node ? 'Presorted Key' THEN 'incremental ' END,
                             node->>'Sort Method'), ', '),
           -- The table of first rows can overshoot by a batch.
           bool_and(((node->'Peak Memory Usage')::int - 64 * (node ? 'Rows per Group')::int) * 1024
                    <= pg_size_bytes(current_setting('work_mem')))
    INTO methods, within_work_mem FROM sort_nodes(digest) node;
END $$;

-- Without hwc.force: only where it pays.
SELECT * FROM try('SELECT id FROM t ORDER BY k, id');
SELECT * FROM try('SELECT id FROM t ORDER BY k, id LIMIT 1 OFFSET 10');
SELECT * FROM try('SELECT * FROM (SELECT id / 9 AS g, k FROM t ORDER BY 1 OFFSET 0) s ORDER BY g, k');
SELECT * FROM try('SELECT id FROM small ORDER BY k, id');
SELECT * FROM try('SELECT id FROM t ORDER BY upper(name) COLLATE icu_order LIMIT 5');
-- Unless the scan can apply the cutoff, as it can to a column.
SELECT * FROM try('SELECT id FROM t ORDER BY name COLLATE icu_order LIMIT 5');
SET hwc.enable_sort = off;
SELECT * FROM try('SELECT id FROM t ORDER BY k, id');
RESET hwc.enable_sort;
SET hwc.force = on;

-- Keys are shown as core shows them.
SET hwc.enable_scan = off;
EXPLAIN (COSTS OFF)
SELECT id FROM t ORDER BY k DESC, few NULLS FIRST, name COLLATE "POSIX" DESC NULLS LAST,
                          name USING ~>~, id + 1;
EXPLAIN (COSTS OFF) SELECT * FROM (SELECT k, id FROM t ORDER BY k OFFSET 0) s ORDER BY k, id;
RESET hwc.enable_scan;

-- Few distinct collated values are sorted once.  With many, every row is compared.
SELECT node->'Ranked Values' AS ranked, node->'Compared Rows' AS compared
FROM sort_nodes('SELECT id FROM t ORDER BY fruit, k') node;
SELECT node->'Ranked Values' AS ranked, node->'Compared Rows' AS compared
FROM sort_nodes('SELECT id FROM t ORDER BY name COLLATE icu_order') node;

CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
    ('order by', 'SELECT * FROM t ORDER BY few DESC, name'),
    ('distinct', 'SELECT DISTINCT few, k % 100 FROM t ORDER BY 1, 2'),
    ('aggregate', 'SELECT few, count(*), min(name) FROM t GROUP BY few ORDER BY few'),
    ('window', 'SELECT id, row_number() OVER (PARTITION BY few ORDER BY k, id) FROM t'),
    ('merge join', 'SELECT count(*), sum(a.k::int8 # b.k) FROM t a JOIN t b ON a.id / 7 = b.k & 2047'),
    ('long duplicates', 'SELECT count(*), sum(a.k::int8 # b.k) FROM small a JOIN t b ON a.id % 4 = b.k & 3'),
    ('sorted inner', 'SELECT count(*), sum(a.k::int8 # b.k) FROM small a JOIN t b ON a.id % 4 = b.id / 5000'),
    ('equal strings', 'SELECT md5((id % 3)::text) FROM t ORDER BY 1'),
    ('nested prefixes', $$SELECT repeat('a', least(id, 200)) || 'z' FROM t WHERE id < 1500 ORDER BY 1$$),
    ('widening rows', $$SELECT id, repeat('a', id / 2000 * 50) FROM t ORDER BY k, id$$),
    ('late NaN', $$SELECT n, ARRAY(SELECT id FROM t WHERE id <= n
                                  ORDER BY CASE id WHEN n THEN 'NaN' ELSE k::numeric END, id)
                   FROM generate_series(1100, 4000, 150) n$$),
    ('growing input', 'SELECT n, ARRAY(SELECT id FROM t WHERE id < n ORDER BY name COLLATE icu_order)
                       FROM unnest(ARRAY[300, 400, 9000]) n'),
    ('limit', 'SELECT * FROM t ORDER BY few, k LIMIT 10 OFFSET 5'),
    ('falling limit', 'SELECT * FROM t ORDER BY id DESC LIMIT 3'),
    ('large limit', 'SELECT * FROM t ORDER BY name LIMIT 5000'),
    ('with ties', 'SELECT few FROM t ORDER BY few FETCH FIRST 3 ROWS WITH TIES'),
    ('changing limit', 'SELECT n, id FROM unnest(ARRAY[2, 2, 900, 1, 0, NULL]) n,
                        LATERAL (SELECT id FROM t ORDER BY k, id LIMIT n) s'),
    ('volatile limit', 'SELECT id FROM t ORDER BY k, id LIMIT 3 + (random() * 0)::int'),
    ('limit over union', '(SELECT k FROM t ORDER BY k) UNION ALL (SELECT id FROM t ORDER BY id DESC) LIMIT 7'),
    ('changing input', 'SELECT n, ARRAY(SELECT id FROM t WHERE few < n ORDER BY k, id) FROM generate_series(1, 3) n'),
    ('incremental', 'SELECT * FROM (SELECT id / 9 AS g, * FROM t ORDER BY 1 OFFSET 0) s ORDER BY g, k, id'),
    ('large groups', 'SELECT * FROM (SELECT (id / 7000)::text COLLATE icu_order AS g, * FROM t
                                     ORDER BY 1 OFFSET 0) s ORDER BY g, k, id'),
    ('wide rows', 'SELECT id, repeat(name, id % 50 * 20) AS wide FROM t WHERE id < 400 ORDER BY 2, 1');
SET enable_hashagg = off;
SET enable_hashjoin = off;
SET enable_material = off;
SET hwc.enable_agg = off;
SET hwc.enable_join = off;
SET hash_mem_multiplier = 1;
SET work_mem = '16MB';
SELECT name, try.* FROM queries, try(query);
SET work_mem = '64kB';
SELECT name, try.* FROM queries, try(query);

-- A rescan replays the result, from disk too: the input is read once.
SET enable_mergejoin = off;
SELECT memory, node->>'Sort Method' AS method, node->'Actual Loops' AS loops,
       node->'Plans'->0->'Actual Loops' AS input_loops
FROM unnest(ARRAY['64kB', '16MB']) memory, set_config('work_mem', memory, false) AS setting,
     sort_nodes('SELECT * FROM generate_series(1, 3) n LEFT JOIN
                 (SELECT * FROM t ORDER BY k OFFSET 0) s ON n = few -- ' || setting) node;
SET work_mem = '64kB';
SELECT * FROM try('SELECT * FROM generate_series(1, 3) n LEFT JOIN
                   (SELECT * FROM t ORDER BY k, id OFFSET 0) s ON n = few');
RESET enable_mergejoin;

-- Sorted input spills as one run.
SELECT node->'Sorted Runs' AS runs FROM sort_nodes('SELECT * FROM t ORDER BY id') node;
SET temp_file_limit = '100kB';
\set VERBOSITY sqlstate
SELECT * FROM t ORDER BY k OFFSET 20000;
\set VERBOSITY default
RESET temp_file_limit;
RESET work_mem;

-- A limit that is a parameter.
SET plan_cache_mode = force_generic_plan;
PREPARE first_rows(int, int) AS SELECT id FROM t ORDER BY k LIMIT $1 OFFSET $2;
SELECT arguments, node->>'Sort Method' AS method, (node->'Actual Rows')::numeric::int AS rows
FROM unnest(ARRAY['2, 1', '2, NULL', 'NULL, 19999']) arguments,
     sort_nodes(format('EXECUTE first_rows(%s)', arguments)) node;
EXECUTE first_rows(-1, 0);
RESET plan_cache_mode;

-- An incremental sort reads no row that stock would not.
CREATE INDEX ON t ((id / 100));
SET enable_seqscan = off;
SELECT * FROM try('SELECT id FROM t WHERE 1 / (id - 300) < 9 ORDER BY id / 100, k LIMIT 150');
RESET enable_seqscan;

-- A cursor that may move backwards keeps core's Sort.
BEGIN;
DECLARE both_ways CURSOR FOR SELECT id FROM t ORDER BY id DESC;
FETCH 2 FROM both_ways;
FETCH BACKWARD FROM both_ways;
COMMIT;
SELECT count(*) FROM sort_nodes('DECLARE forwards NO SCROLL CURSOR FOR SELECT id FROM t ORDER BY k');

-- In each worker under Gather Merge, where the bound reaches too.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
SELECT * FROM try('SELECT id, name FROM t ORDER BY few, k, id');
SELECT * FROM try('SELECT id, name FROM t ORDER BY few, k, id LIMIT 5');
SET plan_cache_mode = force_generic_plan;
PREPARE first_in_parallel(int) AS SELECT id FROM t ORDER BY k LIMIT $1;
SELECT node->>'Sort Method' AS method FROM sort_nodes('EXECUTE first_in_parallel(2)') node;
EXECUTE first_in_parallel(2);
SELECT node->'Plans'->0->'Parallel Aware' AS divided_input
FROM sort_nodes('SELECT id FROM t ORDER BY k') node;

SET client_min_messages = warning;
DROP SCHEMA sort CASCADE;
