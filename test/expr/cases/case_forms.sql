-- Guards CASE with many constants or with an argument, and IN lists over toasted values.
CREATE TABLE t AS SELECT i AS id, nullif(i % 9, 8) AS k, (i % 4 / 2.0)::numeric AS d, (i % 5)::text::char(3) AS c, CASE i % 4 WHEN 0 THEN repeat('ab', 3000 + i % 3) WHEN 1 THEN repeat('c', 200 + i % 3) WHEN 2 THEN 'x' END AS body FROM generate_series(1, 3000) i;
CREATE SEQUENCE calls;
ANALYZE t;
SELECT CASE k WHEN 1 THEN 'first' WHEN 1 THEN 'again' WHEN NULL THEN 'null' WHEN 0 THEN NULL WHEN 2 THEN (id % 2)::text ELSE 'other' END, count(*) FROM t GROUP BY 1 ORDER BY 1;
SELECT sum(CASE k WHEN 0 THEN 0 WHEN 1 THEN 10 / k WHEN 20 THEN 1 / (k - k) WHEN 3 THEN id ELSE 100 / k END) FROM t;
SELECT sum(CASE d WHEN 0.50 THEN 1.0 WHEN 1 THEN 2.00 WHEN 0 THEN d END), sum(CASE c WHEN '1  ' THEN 1 WHEN '2' THEN 2 WHEN ' 3' THEN 3 END) FROM t;
SELECT sum(CASE k WHEN 1 THEN 1 WHEN 3000000000 THEN 2 WHEN 2.0 THEN 3 WHEN id THEN 4 END), sum(CASE k > 3 WHEN true THEN 1 WHEN false THEN 2 END) FROM t;
SELECT sum(CASE CASE k WHEN 1 THEN 2 WHEN 2 THEN 3 END WHEN 2 THEN CASE id % 2 WHEN 0 THEN 5 WHEN k THEN 7 END WHEN 3 THEN 11 END) FROM t;
SELECT sum(CASE k WHEN 1 THEN 1 WHEN 2 THEN 2 END), sum(CASE id WHEN 1 THEN 1 WHEN 2 THEN 2 END), count(nullif(k, 1)), count(nullif(id, 1)) FROM t;
SELECT sum(CASE (SELECT max(id) % 4 FROM t u WHERE u.k = t.k) WHEN 0 THEN 1 WHEN t.k THEN 2 ELSE 3 END) FROM t WHERE id < 100;
SELECT sum(CASE nextval('calls') % 4 WHEN 0 THEN 1 WHEN 1 THEN 2 WHEN 2 THEN 3 END) FROM t;
SELECT currval('calls');
SELECT count(*) FILTER (WHERE body IN ('x', repeat('ab', 3001), repeat('c', 201))), count(*) FILTER (WHERE body NOT IN (repeat('ba', 3001), '')), count(body IN (repeat('ab', 3000), NULL)), count(*) FILTER (WHERE body <> repeat('ab', 3002)) FROM t;
SELECT CASE body WHEN repeat('ab', 3000) THEN 1 WHEN repeat('c', 202) THEN 2 WHEN 'x' THEN 3 END, count(*) FROM t GROUP BY 1 ORDER BY 1;
SELECT id FROM t WHERE body IN ('y', repeat('ab', 3001)) LIMIT 3;
SELECT format('SELECT sum(CASE %s END), sum(CASE id %s END) FROM t', string_agg(format('WHEN id < %s THEN %s', 7 * i, i), ' '), string_agg(format('WHEN %s THEN id - %s', 7 * i, i), ' ')) FROM generate_series(1, 300) i \gexec
SELECT format('SELECT sum(%s) FROM (SELECT %s FROM t WHERE k > 0 OFFSET 0) q', string_agg('c' || i, ' + '), string_agg(format('CASE WHEN id %% %s = 0 THEN d * k ELSE 0 END AS c%1$s', i), ', ')) FROM generate_series(1, 150) i \gexec
