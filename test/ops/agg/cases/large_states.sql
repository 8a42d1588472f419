-- Guards aggregates whose states and results come in portions, arguments that are evaluated after grouping, wide rows, and keys that are long or toasted.
CREATE TABLE t AS SELECT i AS id, nullif(hashint4(i) & 255, 7) AS g, nullif(i / 3, 0) AS h, round(i / 7.0, 2) AS n,
  CASE WHEN i % 11 > 0 THEN repeat(md5(i::text), CASE WHEN i % 97 = 0 THEN 3000 ELSE i % 9 END) END AS s FROM generate_series(1, 2500) i;
CREATE TABLE k (id int, g int, inline text, outside text);
ALTER TABLE k ALTER outside SET STORAGE external;
INSERT INTO k SELECT i, i % 5, v, v FROM generate_series(1, 600) i, LATERAL (SELECT CASE WHEN i > 300 THEN repeat('x', 3000 + i % 2) END || i % 3) q(v);
CREATE FUNCTION blow_up(int) RETURNS text LANGUAGE sql AS $$SELECT repeat(nullif($1 % 5, 0)::text, 9000)$$;
CREATE AGGREGATE blown_up(int) (sfunc = int4pl, stype = int, finalfunc = blow_up);
CREATE AGGREGATE appended(anycompatible) (sfunc = array_append, stype = anycompatiblearray);
SELECT format('CREATE TABLE wide AS SELECT i AS id, %s FROM generate_series(1, 1500) i', string_agg(format('nullif(i %% %s, 0) > 1 AS b%1$s', j), ', ')) FROM generate_series(2, 150) j \gexec
ANALYZE t, k, wide;

SELECT format('SET enable_hashagg = %s', hashed), format('SET enable_sort = %s', NOT hashed),
  $$SELECT g, count(*), length(string_agg(s, ',')), cardinality(array_agg(s)), md5(max(s)), length(jsonb_agg(s)::text), sum(n) FROM t GROUP BY g ORDER BY 1$$,
  $$SELECT h, count(s), md5(blown_up(id)), cardinality(appended(s)), md5(string_agg(s, '' ORDER BY id)) FROM t GROUP BY h HAVING min(id) % 4 > 0 ORDER BY 1$$,
  $$SELECT h, g, count(*), md5(min(s || id)), max(upper(s) || 'x') FILTER (WHERE id % 9 = 1 AND id % 97 > 0), count(DISTINCT s || g) FROM t GROUP BY h, g ORDER BY 1, 2$$,
  $$SELECT g, sum(n), sum(n * 2), sum(n * 3), avg(n + 4), sum(id + 5), min(id - 6), max(-n), sum(n * n), count(nullif(h, 9)), stddev(n - 1) FROM t GROUP BY g ORDER BY 1$$,
  $$SELECT p, (SELECT md5(string_agg(m, '' ORDER BY m)) FROM (SELECT max(s || p) AS m, count(*) FROM t WHERE id < 400 GROUP BY g) q WHERE count > 0) FROM generate_series(1, 3) p$$,
  $$SELECT g, md5(inline), md5(outside), count(*) FROM k GROUP BY g, inline, outside ORDER BY 1, 2, 3$$
FROM (VALUES (true), (false)) v(hashed) \gexec
RESET enable_hashagg;
RESET enable_sort;

SELECT DISTINCT ON (g, outside) id FROM k ORDER BY g, outside, id DESC;
SELECT id, rank() OVER (ORDER BY inline, outside) FROM k ORDER BY 1;
SELECT count(*), sum(a.id) FROM k a JOIN (SELECT * FROM k WHERE id % 30 = 1) b ON a.outside = b.inline;
SELECT id FROM t ORDER BY repeat('a', 300) || repeat('b', id % 40) || id % 3, id LIMIT 20;
SELECT id FROM t ORDER BY repeat('a', 300) || repeat('b', id % 40) DESC, -id LIMIT 70;
SELECT id FROM t ORDER BY (repeat('a', 70) || repeat(' ', id % 9))::bpchar, g, s, id LIMIT 5 OFFSET 40;
SELECT md5(string_agg(id::text, ',')) FROM (SELECT id, s || '' FROM t ORDER BY g, id OFFSET 0) q WHERE id > 0;

SET enable_mergejoin = off;
SELECT md5(string_agg(q::text, '' ORDER BY a, b)) FROM (SELECT * FROM wide x(a) FULL JOIN wide y(b) ON a = b + 700 OFFSET 0) q;
WITH c AS MATERIALIZED (SELECT * FROM wide) SELECT count(*), sum(id), count(b150), count(*) FILTER (WHERE b77) FROM c;
