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
