-- Guards the dictionaries and scaled numerics of a published table, read directly and through another query, in every operator. Needs password-free login to this same server.
\ir ../../support/self_server.sql
CREATE TABLE base AS SELECT i, nullif(i % 7, 3)::text AS d, nullif('v' || i % 40, 'v5') AS f, md5((i % 9)::text)::uuid AS u,
  repeat('w', i % 3 * 200) AS l, nullif(i % 500 / 100.0, 1)::numeric(9, 2) AS n, CASE WHEN i % 4 = 0 THEN 'NaN' ELSE i % 4 / 3.0 END AS nn,
  (i % 2 = 0)::text AS b, jsonb_build_object('a', i % 3) AS j FROM generate_series(1, 5000) i;
SELECT hwc_publish('base') \g /dev/null
CREATE VIEW near AS SELECT i, d::int AS d, f, u, l, n, nn, b::bool AS b, j FROM base;
CREATE FOREIGN TABLE image (i int, d int, f text, u uuid, l text, n numeric(9, 2), nn numeric, b bool, j jsonb) SERVER self OPTIONS (table_name 'base', published 'true');
CREATE FOREIGN TABLE relayed (i int, d int, f text, u uuid, l text, n numeric(9, 2), nn numeric, b bool, j jsonb) SERVER self OPTIONS (table_name 'image');
SET hwc.enable_pushdown = off;
SELECT format('SELECT count(*), md5(string_agg(x::text, '','' ORDER BY x::text)) FROM (%s OFFSET 0) x',
              replace(query, '@', CASE current_setting('hwc.enable') WHEN 'on' THEN far ELSE 'near' END))
FROM unnest('{image, relayed}'::text[]) WITH ORDINALITY t (far, a), unnest(ARRAY[
  'SELECT * FROM @', 'SELECT * FROM @ WHERE b',
  $$SELECT i, NOT b, b AND d > 2, b IS TRUE, CASE WHEN b THEN f END, coalesce(d, 0), nullif(f, 'v1') FROM @ WHERE i % 50 = 0$$,
  'SELECT * FROM @ ORDER BY f, i', 'SELECT * FROM @ ORDER BY n DESC, i LIMIT 77',
  'SELECT d, f, u, b, sum(n), max(nn), min(l), count(DISTINCT j) FROM @ GROUP BY 1, 2, 3, 4',
  'SELECT x.*, y.* FROM @ x JOIN @ y ON x.i = y.i + 1',
  'SELECT x.*, y.* FROM @ x FULL JOIN (SELECT * FROM @ WHERE d = 1) y ON x.i = y.i + 1',
  'SELECT x.i, y.d, y.u FROM @ x JOIN (SELECT * FROM @ WHERE i < 41) y USING (f)',
  'SELECT *, sum(n) OVER w, lag(d) OVER w, first_value(u) OVER w FROM @ WINDOW w AS (PARTITION BY f ORDER BY i)',
  'SELECT DISTINCT d, u, nn FROM @', 'SELECT f, d, sum(n) FROM @ GROUP BY ROLLUP (f, d)',
  'WITH c AS MATERIALIZED (SELECT * FROM @) SELECT * FROM c a JOIN c b USING (i)',
  'SELECT d, u, count(*), sum(n) FROM (SELECT * FROM @ UNION ALL SELECT * FROM @ WHERE b) s GROUP BY 1, 2',
  $$SELECT f, percentile_disc(0.5) WITHIN GROUP (ORDER BY n), string_agg(d::text, '' ORDER BY i), bool_or(b), count(*) FILTER (WHERE b) FROM @ GROUP BY 1$$
]) WITH ORDINALITY q (query, b) ORDER BY a, b \gexec
SELECT hwc_unpublish('base');
