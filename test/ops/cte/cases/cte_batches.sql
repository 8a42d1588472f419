-- WITH queries stored as batches: several readers at different places, spilling, changing
-- parameters, readers that stop early, and rows that are wide or have no columns.
CREATE TABLE t AS SELECT i AS id, i % 7 AS g, nullif(i % 50, 0) * 1.5 AS v,
    CASE WHEN i % 999 = 0 THEN repeat('w', 90000) ELSE 'n' || i % 90 END AS name
FROM generate_series(1, 20000) i;
ANALYZE t;

WITH c AS (SELECT id, g, v, name || '' AS name FROM t WHERE g < 5)
SELECT a.g, count(*), sum(b.v), max(length(b.name)) FROM c a JOIN c b ON a.id = b.id + 7 GROUP BY 1 ORDER BY 1;
WITH c AS (SELECT g, sum(v) AS total FROM t GROUP BY g), d AS MATERIALIZED (SELECT * FROM c WHERE g > 1)
SELECT * FROM d WHERE total = (SELECT max(total) FROM c) OR g = (SELECT min(g) FROM d) ORDER BY g;
WITH c AS MATERIALIZED (SELECT FROM t) SELECT count(*), (SELECT count(*) FROM c) FROM c;
WITH c AS MATERIALIZED (SELECT id, v FROM t)
SELECT n, (SELECT v FROM c WHERE id > n * 3000 LIMIT 1), EXISTS (SELECT FROM c WHERE id + 0 = n * 4000 OFFSET 0)
FROM generate_series(0, 7) n;
SELECT n, (WITH c AS (SELECT id FROM t WHERE id < n * 900) SELECT count(*) + (SELECT max(id) FROM c) FROM c)
FROM generate_series(0, 5) n;
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r), c AS MATERIALIZED (SELECT n FROM r)
SELECT sum(n) FROM (SELECT n FROM c LIMIT 3000) s;
WITH c AS MATERIALIZED (SELECT ROW(g, v) AS r, id FROM t) SELECT r FROM c WHERE id = 9;

-- The first stops before the row that divides by zero, and the second does not.
WITH c AS MATERIALIZED (SELECT 100 / (id - 1500) AS q FROM t) SELECT sum(q) FROM (SELECT q FROM c LIMIT 1499) s;
WITH c AS MATERIALIZED (SELECT 100 / (id - 1500) AS q FROM t) SELECT sum(q) FROM (SELECT q FROM c LIMIT 1500) s;
-- A grouping is run ahead of its scans, but a later group's error must not show.
CREATE TABLE grouped AS SELECT i % 50 AS k FROM generate_series(1, 3000) i;
ANALYZE grouped;
WITH c AS MATERIALIZED (SELECT k, 100 / (rank() OVER (ORDER BY k) - 40) AS q FROM grouped GROUP BY k) SELECT * FROM c LIMIT 3;
WITH c AS MATERIALIZED (SELECT k, count(*) AS n FROM grouped GROUP BY k UNION ALL SELECT -k, 100 / (count(*) - 60) FROM grouped GROUP BY k) SELECT n FROM c LIMIT 50;
