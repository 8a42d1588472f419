-- Calls that no filter or target list shows: in an index's conditions, a frame's bounds and a sample's size.
CREATE TABLE t AS SELECT i AS a, 1 AS g FROM generate_series(1, 3000) i;
CREATE TABLE few AS SELECT generate_series(1, 10) AS x;
CREATE SEQUENCE calls;
ANALYZE t, few;

SELECT sum((SELECT max(c) FROM (SELECT count(*) OVER (ORDER BY x ROWS nextval('calls') % 9 PRECEDING) AS c
                                FROM few WHERE x >= t.g) z)) FROM t;
SELECT sum((SELECT count(*) FROM few TABLESAMPLE bernoulli(nextval('calls') % 2 * 100) REPEATABLE (1)
            WHERE x >= t.g)) FROM t;
SELECT sum((SELECT count(*) FROM few WHERE ctid < format('(0,%s)', nextval('calls') % 9)::tid AND x >= t.g)) FROM t;
SELECT currval('calls');

CREATE FUNCTION secret(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 * 2; END';
CREATE INDEX ON t (secret(a));
REVOKE EXECUTE ON FUNCTION secret FROM PUBLIC;
SET enable_seqscan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_bitmapscan = off;
SET ROLE pg_read_all_data;
SELECT count(*), sum(g) FROM t WHERE secret(a) < 600;
SELECT count(*), sum(g) FROM few JOIN t ON secret(a) = x;
RESET ROLE;
