-- Spilled rows of every storage class, read by cursors far apart, rewound, and sought backwards.
CREATE TABLE t AS SELECT i AS id, nullif(i % 3, 0) = 1 AS b, (nullif(i % 11, 0) - 5)::int2 AS s,
    -i * 1000000007::int8 AS l, nullif(i % 13, 0) / -4::float4 AS f, (i % 100)::int::"char" AS c,
    CASE WHEN i % 5 > 0 THEN md5(i::text)::uuid END AS u, (i || ' min')::interval AS v,
    ('08:00:2b:01:02:' || lpad((i % 99)::text, 2, '0'))::macaddr AS m,
    CASE WHEN i % 7 > 0 THEN repeat('x', CASE WHEN i % 17 = 0 THEN 130 + i % 9 ELSE i % 9 END) END AS x,
    CASE WHEN i % 4 = 0 THEN ARRAY[i, -i]::float8[] END AS a, nullif(i % 19, 0) * 0.25 AS n
FROM generate_series(1, 12003) i;
ANALYZE t;

WITH c AS MATERIALIZED (SELECT *, x || 'y' AS y FROM t)
SELECT md5(string_agg(concat_ws(',', p.b, p.s, p.l, p.f, p.c, q.u, q.v, q.m, q.x, q.a, q.n, q.y), ';' ORDER BY p.id))
FROM c p JOIN c q ON p.id = q.id + 3;

-- Constants, dictionaries that a join has made of them, and scaled numerics of each width.
WITH c AS MATERIALIZED (
    SELECT t.id, 'one'::text AS k, -7 AS j, NULL::text AS z, d.label, n * 2 AS small, n * 1e10 AS large,
        n * l * l / 1000 AS huge, CASE WHEN b THEN n * 1.5 ELSE -n END AS mixed,
        CASE WHEN b THEN n * 1.5e12 + 0.001 ELSE n * l END AS mixed_large, CASE WHEN b THEN n * l * l ELSE n + 1 END AS mixed_huge
    FROM t LEFT JOIN (SELECT id, 'even'::text AS label FROM t WHERE id % 2 = 0
        UNION ALL SELECT id, repeat('third', 40) FROM t WHERE id % 6 = 3 OFFSET 0) d ON t.id = d.id)
SELECT md5(string_agg(concat_ws(',', id, k, j, z, label, small, large, huge, mixed, mixed_large, mixed_huge), ';' ORDER BY id)),
    (SELECT sum(small + large + mixed + mixed_large + mixed_huge) FROM c WHERE label = 'even')
FROM c;

-- A dictionary whose codes need two bytes.
CREATE TABLE one AS SELECT 0 AS zero;
DO $$BEGIN
    EXECUTE 'CREATE VIEW labels AS ' || (SELECT string_agg(format('SELECT zero + %s AS id, %L::text AS label FROM one', i, 'label ' || i), ' UNION ALL ')
        FROM generate_series(0, 299) i);
END$$;
ANALYZE one;
WITH c AS MATERIALIZED (SELECT t.id, label FROM t JOIN labels d ON t.id % 300 = d.id)
SELECT md5(string_agg(label, ',' ORDER BY id)) FROM c;

-- The space behind the slowest cursor is reused while the others still read and write.
SELECT md5(string_agg(concat_ws(',', w.*), ';' ORDER BY id))
FROM (SELECT id, b, s, f, lag(x, 2500) OVER w, lag(u, 1100) OVER w AS u, lead(a, 1500) OVER w,
        min(v) OVER (w ROWS BETWEEN 20 PRECEDING AND CURRENT ROW)
    FROM t WINDOW w AS (PARTITION BY id / 9000 ORDER BY id)) w;

-- Each outer row goes back over a large group of a sorted run that several merges have made.
SET enable_hashjoin = off;
SET enable_nestloop = off;
SET enable_material = off;
SELECT o.id, count(q.id), sum(length(q.x))
FROM (SELECT id, id % 3 AS k FROM t WHERE id < 10) o LEFT JOIN t q ON o.k = q.id % 3
GROUP BY 1 ORDER BY 1;

-- Rows that arrive one by one are merged behind the leading scan, wherever the others stand.
CREATE VIEW trickle AS SELECT *, to_char(id, '99999') AS z, 'one'::text AS k, n * 2 AS twice,
    CASE WHEN id % 2500 = 0 THEN repeat('long', 3000) END AS long FROM t;
WITH c AS MATERIALIZED (SELECT * FROM trickle)
SELECT md5(string_agg(s::text, ';')) FROM (
    (SELECT * FROM c LIMIT 5) UNION ALL (SELECT * FROM c LIMIT 700) UNION ALL
    (SELECT * FROM c LIMIT 9000) UNION ALL SELECT * FROM c LIMIT 21000) s;
WITH c AS MATERIALIZED (SELECT * FROM trickle)
SELECT md5(string_agg(s::text, ';')) FROM (
    SELECT p.*, (SELECT q::text FROM c q WHERE q.id = p.id + 150 LIMIT 1)
    FROM c p WHERE p.id % 97 = 0 LIMIT 100) s;
SELECT (WITH c AS MATERIALIZED (SELECT * FROM trickle WHERE id > g)
    SELECT md5(string_agg(s::text, ';')) FROM (
        (SELECT * FROM c LIMIT 301) UNION ALL SELECT * FROM c LIMIT 1500) s)
FROM generate_series(0, 12000, 2950) g;
WITH c AS MATERIALIZED (SELECT FROM t WHERE to_char(id, '99999') <> '')
SELECT count(*) FROM (SELECT FROM c UNION ALL SELECT FROM c LIMIT 20000) s;
