-- Guards rows with a NULL key, which has the code of 0: they belong to no outer row, and displace none of key 0's first rows.
CREATE TABLE a AS SELECT i AS id, nullif(i % 4, 3) AS k FROM generate_series(1, 120) i;
CREATE TABLE b AS SELECT i AS id, CASE WHEN i > 10 THEN i % 4 END AS k FROM generate_series(1, 2000) i;
ANALYZE a, b;
SELECT a.id, l.id FROM a, LATERAL (SELECT id FROM b WHERE b.k = a.k ORDER BY id LIMIT 1) l ORDER BY 1;
SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k) FROM a ORDER BY 1;
