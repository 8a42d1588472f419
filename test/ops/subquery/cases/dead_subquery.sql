-- Guards subqueries that core drops before planning them (a constant CASE or OR, an unused output): computing them for all keys must raise no error.
CREATE TABLE a AS SELECT i AS id, i % 50 AS k FROM generate_series(1, 300) i;
CREATE TABLE b AS SELECT i AS id, i % 40 AS k, i % 17 AS v, date '2020-01-01' + i AS d FROM generate_series(1, 2000) i;
ANALYZE a, b;
SELECT sum(CASE WHEN k >= 0 THEN 7 ELSE (SELECT 1 / (v - v) FROM b WHERE b.k = a.k ORDER BY id LIMIT 1) END) FROM a;
SELECT sum(CASE WHEN false THEN (SELECT 1 / 0 FROM b WHERE b.k = a.k ORDER BY id LIMIT 1) ELSE k END) FROM a;
PREPARE latest(int) AS SELECT sum(CASE WHEN $1 > 0 THEN (SELECT v FROM b WHERE b.k = a.k AND b.v > 100 / $1 ORDER BY id LIMIT 1) ELSE 0 END) FROM a;
EXECUTE latest(20);
EXECUTE latest(0);
PREPARE counted(int) AS SELECT sum(CASE WHEN $1 > 0 THEN (SELECT count(*) FROM b WHERE b.k = a.k AND b.v > 100 / $1) ELSE 0 END) FROM a;
EXECUTE counted(0);
PREPARE optional(text) AS SELECT count(*) FROM a WHERE $1 = '' OR (SELECT v FROM b WHERE b.k = a.k AND b.v = $1::int ORDER BY id LIMIT 1) > 0;
EXECUTE optional('');
PREPARE missing(int) AS SELECT count(*) FROM a WHERE $1 > 0 AND k NOT IN (SELECT k FROM b WHERE v > 100 / $1);
EXECUTE missing(0);
-- A view's column that the reader does not ask for, on a table that the reader may not read.
CREATE ROLE dead_subquery_reader;
CREATE VIEW hidden AS SELECT * FROM b;
CREATE VIEW summary WITH (security_invoker) AS SELECT id, k, (SELECT v FROM hidden h WHERE h.k = a.k ORDER BY id LIMIT 1) AS first_v FROM a;
CREATE VIEW totals WITH (security_invoker) AS SELECT id, k, (SELECT count(*) FROM b WHERE b.k = a.k) AS n FROM a;
GRANT SELECT ON a, summary, totals TO dead_subquery_reader;
SET ROLE dead_subquery_reader;
SELECT sum(k) FROM summary;
SELECT sum(k) FROM totals;
RESET ROLE;
DROP OWNED BY dead_subquery_reader;
DROP ROLE dead_subquery_reader;
-- A subquery that is planned, but whose conditions core has folded away, and one in a join that has no rows.
PREPARE folded(int) AS SELECT sum((SELECT count(*) FROM b WHERE $1 > 0 AND b.k = a.k + 100 / $1)) FROM a;
EXECUTE folded(0);
PREPARE joined(int) AS SELECT count(*) FROM a LEFT JOIN LATERAL (SELECT v FROM b WHERE b.k = a.k + 100 / $1 ORDER BY id LIMIT 1) l ON $1 > 0;
EXECUTE joined(0);
WITH w AS MATERIALIZED (TABLE b) SELECT sum(CASE WHEN false THEN (SELECT count(*) FROM w WHERE w.k = a.k AND v > 1 / 0) END) FROM a;
WITH w AS (SELECT k FROM b WHERE v > 1 / 0) SELECT count(*) FROM a WHERE false AND k NOT IN (TABLE w);
