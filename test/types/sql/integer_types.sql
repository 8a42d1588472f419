-- Each type that its descriptor calls an integer, against stock in all that the descriptor speeds up.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql
SET hwc.force = on;
SET enable_mergejoin = off;
SET enable_memoize = off;
SET enable_bitmapscan = off;

-- A value for each n from -100 to 100.  Where a type has no sign, n < 0 sets its highest bit.
CREATE TABLE types (type text, recipe text, has_extremes bool DEFAULT true, hashes bool DEFAULT true);
INSERT INTO types VALUES
    ('int2', 'n'), ('int4', 'n'), ('int8', 'n'), ('oid', 'n'),
    ('date', $$date '2000-01-01' + n$$), ('time', $$time '12:00' + n * interval '1 us'$$),
    ('timestamp', $$timestamp '2000-01-01' + n * interval '1 us'$$),
    ('timestamptz', $$timestamptz '2000-01-01 UTC' + n * interval '1 us'$$),
    ('pg_lsn', $$pg_lsn '0/0' + (n + 2 ^ 64::numeric) % 2 ^ 64::numeric$$);
INSERT INTO types VALUES
    ('bool', 'n > 0', false, true), ('"char"', 'n', false, true), ('money', 'n', true, false);

CREATE TABLE queries (operator text, needs text, query text);
INSERT INTO queries VALUES
    ('scan', NULL, 'SELECT x = y, x <> y, x < y, x <= y, x > y, x >= y FROM t'),
    ('scan', NULL, 'SELECT id FROM t WHERE x = ANY (ARRAY(SELECT y FROM t WHERE id < 9))'),
    ('sort', NULL, 'SELECT array_agg(id) FROM (SELECT id FROM t ORDER BY x DESC, y, id) s'),
    ('window', NULL, 'SELECT id, rank() OVER (PARTITION BY x ORDER BY y) FROM t'),
    ('agg', 'extremes', 'SELECT min(x), max(x), min(y), max(y) FROM t'),
    ('agg', 'extremes', 'SELECT id % 70, min(x), max(x) FROM t GROUP BY 1'),
    ('agg', 'hashing', 'SELECT x, count(*) FROM t GROUP BY x'),
    ('join', 'hashing', 'SELECT a.id, b.id FROM t a JOIN t b ON a.x = b.y WHERE a.id < 200'),
    ('join', NULL, 'SELECT a.id, b.id FROM t a, LATERAL (SELECT id FROM t WHERE y = a.x) b WHERE a.id < 9');

-- Returns the join's strategy.  It can be "direct" only for a key that is known to be an integer.
CREATE FUNCTION try_type(t types, OUT failures text, OUT strategy text) LANGUAGE plpgsql AS $$
DECLARE
    q queries;
    before bigint;
    plan jsonb;
BEGIN
    SET LOCAL hwc.enable = off;
    EXECUTE format('CREATE TABLE t AS SELECT id,
                        (SELECT (%1$s)::%2$s FROM (SELECT hashint4(id) %% 101) s (n) WHERE id %% 9 > 0) AS x,
                        (SELECT (%1$s)::%2$s FROM (SELECT hashint4(-id) %% 101) s (n)) AS y
                    FROM generate_series(1, 3000) id', t.recipe, t.type);
    CREATE INDEX ON t (id);
    CREATE INDEX ON t (y);
    ANALYZE t;
    FOR q IN SELECT * FROM queries
             WHERE CASE needs WHEN 'extremes' THEN t.has_extremes WHEN 'hashing' THEN t.hashes ELSE true END
    LOOP
        PERFORM set_config('enable_hashjoin', (q.query NOT LIKE '%LATERAL%')::text, true),
                set_config('enable_nestloop', (q.query LIKE '%LATERAL%')::text, true),
                set_config('enable_seqscan', (q.query NOT LIKE '%LATERAL%')::text, true);
        before := executions(q.operator);
        IF outcome(q.query, true) <> outcome(q.query, false) OR executions(q.operator) = before THEN
            failures := concat_ws('; ', failures, q.query);
        END IF;
    END LOOP;
    IF t.hashes THEN
        SET LOCAL hwc.enable = on;
        SET LOCAL enable_hashjoin = on;
        SET LOCAL enable_nestloop = off;
        SET LOCAL enable_seqscan = on;
        EXPLAIN (ANALYZE, FORMAT json) SELECT FROM t a JOIN t b ON a.x = b.y WHERE a.id = 1 OR b.id = 1 INTO plan;
        strategy := plan -> 0 -> 'Plan' ->> 'Join Strategy';
    END IF;
    DROP TABLE t;
END $$;

SELECT type, r.* FROM types t, try_type(t) r;

SET client_min_messages = warning;
DROP SCHEMA integer_types CASCADE;
