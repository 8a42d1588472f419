-- Guards a subquery that each arm of an OR repeats: core factors it out, and runs it once.
CREATE TABLE a AS SELECT i AS id, i % 50 AS k FROM generate_series(1, 300) i;
CREATE TABLE b AS SELECT i AS id, i % 17 AS v FROM generate_series(1, 200) i;
ANALYZE a, b;
CREATE SEQUENCE calls;
SELECT count(*) FROM a WHERE (k = 1 AND id < 100 * (SELECT nextval('calls') FROM b LIMIT 1)) OR (k = 2 AND id < 100 * (SELECT nextval('calls') FROM b LIMIT 1));
SELECT currval('calls');
SELECT count(*) FROM a WHERE NOT ((k <> 1 OR id > 100 * (SELECT nextval('calls') FROM b LIMIT 1)) AND (k <> 2 OR id > 100 * (SELECT nextval('calls') FROM b LIMIT 1)));
SELECT currval('calls');
-- Once it stands alone, it keeps the other conditions from rows on which they would fail.
SELECT count(*) FROM a WHERE (10 / k > 0 AND EXISTS (SELECT FROM b WHERE v > 99)) OR (id > 2 AND EXISTS (SELECT FROM b WHERE v > 99));
SELECT sum(k) FROM a WHERE id > 0;
