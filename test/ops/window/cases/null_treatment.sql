-- Guards IGNORE NULLS and RESPECT NULLS, which are syntax errors before PostgreSQL 19.
\set VERBOSITY terse
CREATE TABLE t AS SELECT i AS id, i % 3 AS g, CASE WHEN i % 4 = 0 THEN i END AS v FROM generate_series(1, 60) i;
ANALYZE t;
SELECT id, lag(v) OVER w FROM t WINDOW w AS (PARTITION BY g ORDER BY id) ORDER BY id;
SELECT id, lag(v) OVER w, lag(v) IGNORE NULLS OVER w, lead(v, 2) IGNORE NULLS OVER w, first_value(v) IGNORE NULLS OVER w,
       last_value(v) IGNORE NULLS OVER w, nth_value(v, 2) IGNORE NULLS OVER w
  FROM t WINDOW w AS (PARTITION BY g ORDER BY id) ORDER BY id;
SELECT id, lead(v) RESPECT NULLS OVER (ORDER BY id) FROM t ORDER BY id;
-- expect error: a ranking function takes neither
SELECT id, rank() RESPECT NULLS OVER (ORDER BY id) FROM t ORDER BY id;
SELECT * FROM (SELECT id, row_number() IGNORE NULLS OVER (PARTITION BY g ORDER BY id) AS n FROM t) q WHERE n = 1 ORDER BY id;
