-- Guards what PostgreSQL 19 plans differently: groupings below joins, deduplicated sides of semi
-- joins, NOT IN as an anti join, and FOR PORTION OF, which is a syntax error before.
\set VERBOSITY terse
CREATE TABLE fact AS SELECT i AS id, i % 50 AS k, i % 7 AS j, (i % 13)::int8 AS v FROM generate_series(1, 9000) i;
CREATE TABLE dim AS SELECT i % 40 AS k, i % 5 AS g FROM generate_series(1, 80) i;
CREATE TABLE tag AS SELECT i AS g, 'tag ' || i % 3 AS name FROM generate_series(0, 4) i;
ALTER TABLE fact ALTER k SET NOT NULL;
ALTER TABLE dim ALTER k SET NOT NULL;
ANALYZE fact, dim, tag;
SELECT g, sum(v), avg(-v), stddev(id), count(*) FROM fact JOIN dim USING (k) GROUP BY 1 ORDER BY 1;
SELECT name, j, sum(v), max(id) FROM fact JOIN dim USING (k) JOIN tag USING (g) GROUP BY 1, 2 ORDER BY 1, 2;
SELECT g, sum(v) FROM fact LEFT JOIN dim USING (k) GROUP BY 1 HAVING count(v) > 1 ORDER BY 1;
SELECT k, sum(v) FROM fact WHERE k IN (SELECT k FROM dim JOIN tag USING (g)) GROUP BY 1 ORDER BY 1;
SELECT g, count(*) FROM dim WHERE k IN (SELECT j FROM fact) GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM fact WHERE k NOT IN (SELECT k FROM dim);

CREATE TABLE price AS SELECT i AS id, i % 50 AS k, int4range(0, 100) AS valid, i AS cents FROM generate_series(1, 500) i;
UPDATE price FOR PORTION OF valid FROM 10 TO 20 SET cents = 0 WHERE k IN (SELECT k FROM dim WHERE g = 1);
DELETE FROM price FOR PORTION OF valid FROM 15 TO 50 WHERE k IN (SELECT j FROM fact);
SELECT valid, count(*), sum(cents) FROM price GROUP BY 1 ORDER BY 1;
