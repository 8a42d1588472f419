-- Guards groupings over shards read by hwc_fdw: HAVING on what is not output, empty shards, averages and ROLLUP. With hwc off the queries read local partitions (needs password-free login to this same server).
\ir ../../support/self_server.sql
CREATE SCHEMA near;
CREATE SCHEMA far;
CREATE TABLE near.t (id int, g int, s text, w int2, big int8, n numeric, f float8, h float4, iv interval, ok bool) PARTITION BY RANGE (id);
CREATE TABLE far.t (LIKE near.t) PARTITION BY RANGE (id);
SELECT format('CREATE TABLE near.t%s PARTITION OF near.t FOR VALUES FROM (%s) TO (%s)', p, p * 500, p * 500 + 500),
  format('CREATE FOREIGN TABLE far.t%s PARTITION OF far.t FOR VALUES FROM (%s) TO (%s) SERVER self OPTIONS (schema_name ''near'')', p, p * 500, p * 500 + 500) FROM generate_series(0, 3) p \gexec
INSERT INTO near.t SELECT i, nullif(i % 9, 4), chr(65 + i % 5 + 32 * (i % 2)) || i % 3, CASE WHEN i > 600 THEN 32767 END, 9223372036854775807 - i,
  CASE WHEN i = 9 THEN 'Infinity' WHEN i = 10 THEN 'NaN' WHEN i = 1001 THEN '-Infinity' WHEN i = 1008 THEN '-Infinity' WHEN i % 9 <> 5 THEN round((i - 700) / 7.0, i / 500 * 3) END,
  (i % 9) * 0.25, i % 16, i * interval '1 hour', i % 9 > 2 FROM generate_series(1, 1499) i;
ANALYZE near.t, far.t;
SELECT FROM set_config('search_path', CASE current_setting('hwc.enable') WHEN 'on' THEN 'far' ELSE 'near' END, false);
SET enable_partitionwise_aggregate = on;
SET enable_partitionwise_join = on;
SELECT substr(s, 1, 1) FROM t GROUP BY 1 HAVING sum(id) > 112400 ORDER BY 1;
SELECT g FROM t GROUP BY g HAVING count(*) > 166 AND max(w) > 0 ORDER BY avg(big) DESC LIMIT 3;
SELECT g, count(*), count(w), sum(w), avg(w), avg(id), sum(big), avg(big), sum(n), avg(n), sum(f), avg(f), avg(h), sum(h), min(s), max(n), bool_or(ok), bit_xor(id) FROM t GROUP BY 1 ORDER BY 1;
SELECT count(*), avg(w), sum(big), avg(n), avg(f), every(ok), min(iv) FROM t WHERE g > 99;
SELECT avg(n) FILTER (WHERE id > 1100), sum(n) FILTER (WHERE id BETWEEN 11 AND 499), avg(w) FILTER (WHERE id < 3), sum(n * 0) FILTER (WHERE g = 3), sum(n * 1e-70) FILTER (WHERE g = 3) FROM t;
SELECT g, avg(iv), sum(iv), count(DISTINCT s), stddev(id) FROM t GROUP BY 1 ORDER BY 1;
SELECT g, ok, count(*) FROM t GROUP BY GROUPING SETS (g, ok) ORDER BY 1, 2, 3;
SELECT id, g, count(*) FROM t WHERE id % 400 = 0 GROUP BY ROLLUP (id, g) ORDER BY 1, 2;
SELECT g + 1, g * 2, count(*) FROM t GROUP BY g ORDER BY 3 DESC, 1 LIMIT 4;
SELECT g / 2, sum(g), sum(g / 2) FROM t GROUP BY g / 2 ORDER BY 1;
SELECT g FROM t GROUP BY g ORDER BY 1 DESC LIMIT 3;
SELECT g, count(*) FROM t WHERE g = 3 GROUP BY g;
SELECT g, count(*) FROM t WHERE g = 33 GROUP BY g;
SELECT id, sum(g) FROM t GROUP BY id HAVING sum(g) > 7 ORDER BY 2, 1 DESC LIMIT 3 OFFSET 2;
SELECT id FROM t ORDER BY n DESC NULLS LAST, id LIMIT 4;
SELECT x.g, count(y.id), avg(y.big) FROM t x LEFT JOIN t y ON y.id = x.id AND y.ok GROUP BY 1 ORDER BY 1;
SELECT coalesce(x.id, y.id) % 3, count(*) FROM t x FULL JOIN t y USING (id) GROUP BY 1 ORDER BY 1;
SELECT y.id, count(*) FROM t x LEFT JOIN t y ON y.id = x.id AND y.g = 1 GROUP BY 1 ORDER BY 1 DESC LIMIT 3;
SELECT k, (SELECT avg(id + k) FROM t WHERE g = k) FROM generate_series(3, 5) k ORDER BY 1;
SELECT sum(1), count(NULL), max('x'), avg(2.50) FROM t;
SELECT count(*) FROM t WHERE 1 / (id - 700) > 0;
-- Core's average of floats also tracks their squares, and fails if those overflow.
SELECT avg(CASE WHEN id = 1 THEN 1e200::float8 WHEN id = 2 THEN -1e200 ELSE f END) FROM t;
