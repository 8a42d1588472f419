-- HwcIndexJoin, HwcIndexScan and HwcBitmapScan against stock, for random keys, indexes, dead rows,
-- join types, conditions and consumers.  Without workers or bitmaps, the order must agree too.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql
SET hwc.enable_replan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;

-- Table aN looks its keys up in table bN.  Each pair of types can be compared.
CREATE TABLE pairs AS
SELECT row_number() OVER () AS n, * FROM (VALUES
    ('s', 's', 'id', 'k1'),
    ('s::int8 - 9', 's', 'id / 3', 'k1, k2'),
    ('h', 'h::int8', 'id % 5000', 'k1, k2, id'),
    ('w >> (h & 63)', '(h % 32768)::int2', 'id', 'k1'),
    ('w', 'w', 'id % 7000', 'k1, k2'),
    ('s', 's', 'CASE WHEN id % 2 = 0 THEN 5 ELSE id END', 'k1'),
    ('s', 's', 'id / 700', 'k1, k2'),
    ('s', 's', 'id / 4', 'k1 DESC, k2 NULLS FIRST'),
    ('s', 's', 'id / 4', 'k1, k2 DESC'),
    ('s - 6000', 's - 6000', 'id', 'k1) INCLUDE (id, payload, padding'),
    ('s', 's', 'id / 5', 'k1, k2) INCLUDE (padding'),
    ($$(ARRAY[-9223372036854775808, 9223372036854775807, w, w])[least(1 + s, 4)]$$,
     $$(ARRAY[-9223372036854775808, 9223372036854775807, w, w])[least(1 + s, 4)]$$, 'id / 2', 'k1'),
    ($$date '2000-01-01' + s - 99$$, $$date '2000-01-01' + s - 99$$, 'id / 2', 'k1, k2'),
    ($$date '2000-01-01' + s$$, $$timestamp '2000-01-01' + s * interval '12 h'$$, 'id', 'k1'),
    ('h::text', 'h::text', 'id / 3', 'k1, k2'),
    ('md5(s::text)::uuid', 'md5(s::text)::uuid', 'id', 'k1'),
    ('s::numeric', 's / 2.0', 'CASE WHEN id % 9 = 0 THEN 6 ELSE id END', 'k1')
) p (outer_key, inner_key, number, columns);

\set ECHO none
SELECT format('CREATE TABLE a%s AS SELECT id, %s AS k1, %s AS k2 FROM generate_series(0, 1299) id', n,
              value_of(outer_key, pick(ARRAY['id', '(hashint4(id) & 2147483647) % 13000'])),
              value_of('s::int2', 'id % 3')),
       format('CREATE %s TABLE b%s WITH (fillfactor = 80, autovacuum_enabled = off) AS
               SELECT id, %s AS k1, %s AS payload, %s AS k2, rpad(id::text, 150) AS padding
               FROM generate_series(0, 11999) id', CASE WHEN n % 8 = 0 THEN 'TEMP' END, n,
              value_of(inner_key, number), value_of(pick(ARRAY['h', 'w::numeric', 'h::text']), 'id'),
              value_of('s', 'id % 4')),
       format('CREATE %s INDEX ON b%s (%s) WITH (fillfactor = %s)',
              CASE WHEN n IN (1, 10, 16) THEN 'UNIQUE' END, n, columns, pick(ARRAY[10, 90, 100])),
       format('CREATE INDEX ON b%s USING brin (id) WITH (pages_per_range = 3)', n),
       format('DELETE FROM b%s WHERE id BETWEEN 300 AND 900 OR id %% 11 = 0', n),
       format('UPDATE b%s SET padding = padding WHERE id %% 13 = 0', n),
       format('VACUUM ANALYZE a%s, b%s', n, n),
       format('UPDATE b%s SET k2 = k2 + id %% 2 WHERE id %% 17 = 0 AND id < 4000', n),
       format('DELETE FROM b%s WHERE id %% 19 = 0 AND id < 3000', n)
FROM pairs ORDER BY n \gexec
\set ECHO all

-- The nodes that a query's plan has, and whether hwc gets it right.
CREATE FUNCTION try_query(query text, OUT nodes text[], OUT failure text) LANGUAGE plpgsql AS $$
DECLARE
    settings text := concat_ws(', ', random_settings(),
        set_config('enable_memoize', pick(ARRAY['on', 'off']), true),
        set_config('enable_indexonlyscan', pick(ARRAY['on', 'on', 'off']), true));
    plan jsonb;
BEGIN
    IF query ~ 'LIMIT' THEN
        SET LOCAL max_parallel_workers_per_gather = 0;
    END IF;
    SET LOCAL hwc.enable = on;
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
    SET LOCAL hwc.enable = off;
    nodes := ARRAY(SELECT jsonb_path_query(plan, 'strict $.**."Custom Plan Provider"') #>> '{}');

    IF plan::text !~ 'Gather|Bitmap' THEN
        query := format('SELECT q.*, row_number() OVER () FROM (%s OFFSET 0) q', query);
    END IF;
    IF outcome(query, false) <> outcome(query, true) THEN
        failure := format('%s; %s', settings, query);
    END IF;
END $$;

CREATE FUNCTION random_join(n bigint) RETURNS text
    RETURN format(pick(ARRAY[
        'SELECT a.id, b.* FROM %s a JOIN %s b ON %s', 'SELECT a.*, b.k1 AS k FROM %s a JOIN %s b ON %s',
        'SELECT a.id, b.k1, b.payload FROM %s a, LATERAL (SELECT * FROM %s b WHERE %s OFFSET 0) b',
        'SELECT a.id, b.payload FROM %s a LEFT JOIN %s b ON %s',
        'SELECT a.id, b.k1 FROM %s a LEFT JOIN %s b ON %s WHERE coalesce(b.k2, a.id) %% 2 = 0',
        'SELECT a.id, b.id AS i FROM %s a LEFT JOIN %s b ON %s WHERE b.k1 IS NULL',
        'SELECT a.* FROM %s a WHERE EXISTS (SELECT FROM %s b WHERE %s)',
        'SELECT a.* FROM %s a WHERE NOT EXISTS (SELECT FROM %s b WHERE %s)',
        'SELECT count(*), sum(b.id) FROM %s a JOIN %s b ON %s',
        'SELECT (SELECT count(b.k1) FROM %s a JOIN %s b ON %s AND a.id < 500 * g)
         FROM generate_series(0, 2) g']),
        'a' || n, 'b' || n,
        'a.k1 = b.k1' || pick(ARRAY['', '', ' AND a.k2 = b.k2', ' AND b.k2 = 1', ' AND b.k2 > a.k2',
                                    ' AND b.k2 IN (0, 2)'])
                      || pick(ARRAY['', '', '', ' AND a.id <> b.id', ' AND b.id > 11000',
                                    ' AND b.payload IS NULL', ' AND 100 / (b.id - 1500) < 1']))
        || pick(ARRAY['', '', '', ' LIMIT 3', ' LIMIT 700']);

CREATE FUNCTION random_scan(n bigint) RETURNS text
    RETURN format(pick(ARRAY[
        'SELECT count(*), sum(id), count(payload) FROM %s WHERE %s',
        'SELECT k1, count(*) FROM %s WHERE %s GROUP BY k1 HAVING count(*) > 1 ORDER BY 1',
        'SELECT * FROM %s WHERE %s AND k2 <> 1',
        'SELECT k1 FROM %s WHERE %s AND k2 <> 1 ORDER BY k1 DESC']), 'b' || n,
        replace(pick(ARRAY['k1 > KEY', 'k1 <= KEY', 'k1 = KEY', 'k1 IS NULL', 'id BETWEEN 77 AND 5000',
                           '(k1 < KEY OR id > 11900)', 'k1 = ANY (ARRAY[KEY, KEY])']),
                'KEY', format('(SELECT k1 FROM b%s WHERE id = %s)', n, 1001 + draw(9))));

SET enable_seqscan = off;
SET enable_bitmapscan = off;
CREATE TABLE tried AS
SELECT t.* FROM pairs, generate_series(1, 16) i, try_query(random_join(n + 0 * i)) t;
BEGIN ISOLATION LEVEL SERIALIZABLE;
INSERT INTO tried SELECT t.* FROM pairs, generate_series(1, 2) i, try_query(random_join(n + 0 * i)) t;
COMMIT;
INSERT INTO tried SELECT t.* FROM pairs, generate_series(1, 4) i, try_query(random_scan(n + 0 * i)) t;
RESET enable_bitmapscan;
SET enable_indexscan = off;
INSERT INTO tried SELECT t.* FROM pairs, generate_series(1, 6) i, try_query(random_scan(n + 0 * i)) t;
RESET enable_indexscan;
RESET enable_seqscan;

SELECT count(*) AS cases, string_agg(failure, E'\n') AS failures,
       count(*) FILTER (WHERE 'HwcIndexJoin' = ANY (nodes)) > 150 AS joins,
       count(*) FILTER (WHERE 'HwcIndexScan' = ANY (nodes) AND 'HwcIndexJoin' <> ALL (nodes)) > 10 AS scans,
       count(*) FILTER (WHERE 'HwcBitmapScan' = ANY (nodes)) > 5 AS bitmaps
FROM tried;

SET client_min_messages = warning;
DROP SCHEMA index_random CASCADE;
