-- Guards a top-N sort whose best rows come last in each batch, with ties, NULLs and shared prefixes.
CREATE TABLE t AS SELECT i AS id, i / 700 AS step, CASE WHEN i % 1024 BETWEEN 5 AND 1020 THEN i END AS gaps,
  CASE WHEN i % 3 > 0 THEN (i - 3000) * 3000000000000000 END AS large, 'common-' || lpad(i::text, 5, '0') AS name,
  i / 8.0 AS amount FROM generate_series(1, 6000) i;
ANALYZE t;
SELECT id FROM t ORDER BY id DESC LIMIT 3;
SELECT id FROM t ORDER BY step DESC, id LIMIT 3;
SELECT id FROM t ORDER BY gaps DESC, id DESC LIMIT 12;
SELECT id FROM t ORDER BY gaps DESC NULLS LAST LIMIT 3 OFFSET 2;
SELECT id FROM t ORDER BY gaps NULLS FIRST, id LIMIT 50;
SELECT id FROM t ORDER BY large DESC NULLS LAST LIMIT 3;
SELECT id FROM t ORDER BY name COLLATE "C" DESC LIMIT 3;
SELECT id FROM t ORDER BY amount DESC LIMIT 1;
