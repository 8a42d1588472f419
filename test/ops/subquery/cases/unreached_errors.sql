-- Guards what counts as harmless: each subquery raises an error only for key 0, which no outer row has.
CREATE TABLE a AS SELECT i AS k FROM generate_series(1, 5) i;
CREATE TABLE b AS SELECT i AS id, i % 6 AS k, CASE i % 6 WHEN 0 THEN -1 ELSE 1 END AS n,
  CASE i % 6 WHEN 0 THEN 9e131071 ELSE i END AS huge, CASE i % 6 WHEN 0 THEN timestamp '294276-12-31' ELSE '2020-01-01' END AS late,
  CASE i % 6 WHEN 0 THEN ARRAY['1'::json] END AS documents, i::text COLLATE "C" AS c, i::text COLLATE "POSIX" AS posix
  FROM generate_series(1, 60) i;
CREATE INDEX ON b (k);
ANALYZE a, b;
SELECT k, (SELECT count((SELECT count(*) FROM (SELECT FROM a z LIMIT b.n) l)) FROM b WHERE b.k = a.k) FROM a ORDER BY 1;
SELECT k, (SELECT (SELECT count(*) FROM (SELECT FROM a z LIMIT b.n) l) FROM b WHERE b.k = a.k ORDER BY 1 LIMIT 1) FROM a ORDER BY 1;
SELECT k, (SELECT (SELECT count(*) FROM (SELECT FROM a z OFFSET b.n) l) FROM b WHERE b.k = a.k ORDER BY 1 LIMIT 1) FROM a ORDER BY 1;
SELECT k, (SELECT (SELECT max(w) FROM (SELECT count(*) OVER (ORDER BY z.k ROWS b.n PRECEDING) AS w FROM a z) l)
           FROM b WHERE b.k = a.k ORDER BY 1 LIMIT 1) FROM a ORDER BY 1;
SELECT k, (SELECT (SELECT max(w) FROM (SELECT count(*) OVER (ORDER BY z.late RANGE BETWEEN CURRENT ROW AND '1 year' FOLLOWING) AS w
                                       FROM b z WHERE z.k = b.k) l)
           FROM b WHERE b.k = a.k ORDER BY 1 LIMIT 1) FROM a ORDER BY 1;
SELECT k, (SELECT sum(huge) FROM b WHERE b.k = a.k) FROM a ORDER BY 1;
SELECT k, (SELECT avg(huge) FROM b WHERE b.k = a.k), (SELECT var_pop(huge) FROM b WHERE b.k = a.k) FROM a ORDER BY 1;
SELECT k, (SELECT CASE WHEN n < 0 THEN now() + interval '300000 years' END FROM b WHERE b.k = a.k ORDER BY 1 LIMIT 1) FROM a ORDER BY 1;
SELECT k, (SELECT CASE WHEN n < 0 THEN to_date('soon', 'YYYY') END FROM b WHERE b.k = a.k ORDER BY 1 LIMIT 1) FROM a ORDER BY 1;
SELECT k, (SELECT CASE WHEN n < 0 THEN date_trunc('eon', now()) END FROM b WHERE b.k = a.k ORDER BY 1 LIMIT 1) FROM a ORDER BY 1;
SELECT k, (SELECT max(documents) FROM b WHERE b.k = a.k) FROM a ORDER BY 1;
SELECT k, (SELECT max(CASE WHEN n < 0 THEN coalesce(c, posix) END) FROM b WHERE b.k = a.k) FROM a ORDER BY 1;
