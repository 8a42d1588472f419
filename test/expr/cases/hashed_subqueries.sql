-- Guards IN and NOT IN over a subquery that core hashes, once enough rows have come to search it in batches.
CREATE TABLE t AS SELECT i AS id, nullif(i % 50 - 25, 7)::int2 AS k, (i % 40)::text::varchar AS s, (i % 30 / 2.0)::numeric AS d, CASE WHEN i % 100 = 0 THEN repeat('ab', 3000 + i % 3) ELSE 'x' END AS body FROM generate_series(1, 6000) i;
CREATE TABLE few AS SELECT i AS id, (i % 9 - 4)::int8 AS k, nullif(i % 9, 3) AS n, (i * 3)::text AS s, round(i / 2.0, 3) AS d, repeat('ab', 3000 + i) AS body FROM generate_series(1, 20) i;
ANALYZE t, few;
SELECT count(*) FROM t WHERE k IN (SELECT k FROM few) OR s IN (SELECT s FROM few) OR d IN (SELECT d FROM few WHERE id > 15);
SELECT k IN (SELECT n FROM few), k NOT IN (SELECT k FROM few), k IN (SELECT k FROM few WHERE id < 0), k IN (SELECT n FROM few WHERE n IS NULL), count(*) FROM t GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4;
SELECT count(*) FROM t WHERE id < 5 OR k NOT IN (SELECT n FROM few);
SELECT count(*) FROM t WHERE id < 5 OR body IN (SELECT body FROM few);
SELECT count(*) FROM t WHERE id < 5 OR (k, s) IN (SELECT k, s FROM few) OR k + 1 IN (SELECT k FROM few);
-- The table is built again whenever its parameter changes.
SELECT g, (SELECT count(*) FROM t WHERE id < 5 OR s IN (SELECT s FROM few WHERE id % 4 = g)) FROM generate_series(0, 4) g ORDER BY 1;
SELECT count(*) FROM t WHERE id < 5 OR upper(s) || id % 2 IN (SELECT s FROM few) OR d * 2 IN (SELECT d FROM few);
SELECT count(*) FROM t WHERE id < 5 OR 1 / (id - 5000) IN (SELECT k FROM few WHERE id < 0);
-- A subquery that no row reaches is never run.
SELECT count(*) FROM t WHERE id > 0 OR k IN (SELECT 1 / (id - 1) FROM few);

-- Core hashes these as if they were an IN, but EXISTS is never unknown.
CREATE TABLE sometimes AS SELECT nullif(i % 40, 3) AS k, nullif(i % 40, 4)::text AS s FROM generate_series(1, 9000) i;
CREATE TABLE known AS SELECT nullif(i, 2) AS k, i::text AS s FROM generate_series(0, 19) i;
ANALYZE sometimes, known;
SELECT EXISTS (SELECT FROM known WHERE k = o.k), EXISTS (SELECT FROM known WHERE k = o.k AND k < 5),
       EXISTS (SELECT FROM known WHERE s = o.s), count(*)
FROM sometimes o GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;
SELECT count(*) FROM sometimes o WHERE s = '1' OR NOT EXISTS (SELECT FROM known WHERE k = o.k);
