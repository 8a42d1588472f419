-- Guards results that suddenly grow: the batch is cut short, and no row is lost, repeated or evaluated in vain.
CREATE TABLE t AS SELECT i AS id, md5(i::text) AS s, CASE WHEN i % 700 BETWEEN 300 AND 340 OR i % 211 = 0 THEN 3000 ELSE 1 END AS n, repeat(md5(i::text), 28) AS line FROM generate_series(1, 3000) i;
CREATE SEQUENCE calls;
CREATE FUNCTION loud(x text) RETURNS int LANGUAGE plpgsql STABLE AS $$BEGIN IF x IS NULL THEN RAISE 'called on NULL'; END IF; RETURN length(x); END$$;
CREATE FUNCTION never() RETURNS text LANGUAGE plpgsql STABLE AS $$BEGIN RAISE 'reached'; END$$;
ANALYZE t;
SELECT count(*), sum(id), sum(hashtext(x)), sum(hashtext(y)) FROM (SELECT id, repeat(s, n) AS x, lpad(s, 20 * n) AS y FROM t OFFSET 0) q;
SELECT count(*), sum(id) FROM t WHERE hashtext(repeat(s, n)) > 0 AND id % 3 > 0 AND length(rpad(s, 30 * n)) < 90001;
SELECT count(*), sum(id) FROM t WHERE repeat(s, n) IS NULL OR id % 2 = 0;
SELECT sum(loud(repeat(s, n))), sum(length(coalesce(repeat(s, n), never()))), sum(100 / coalesce(length(repeat(s, n)), 0)) FROM t;
SELECT sum(CASE WHEN repeat(s, n) IS NULL THEN (SELECT 1 / (min(id) - 1) FROM t) ELSE id END) FROM t;
SELECT count(*), sum(a.id) FROM t a JOIN t b ON a.id = b.id + 1 AND hashtext(repeat(a.s, b.n)) > 0;
SELECT id % 3, sum(cardinality(array_fill(id, ARRAY[10 * n]))), max(length(ARRAY[repeat(s, n), s]::text)) FROM t GROUP BY 1 ORDER BY 1;
SELECT sum(hashtext(line || s || line)), count(nullif(line || line, s)), sum(CASE line || line || s WHEN s THEN 1 WHEN line THEN 2 ELSE length(line || line || s) END) FROM t;
-- Many kernels that each copy a string.
SELECT sum(hashtext(a) # hashtext(b) # hashtext(c) # hashtext(d)) FROM (SELECT upper(line) AS a, substr(line, 2) AS b, lower(substr(line, 3)) AS c, substr(line, 4) AS d FROM t OFFSET 0) q;
SELECT count(*) FROM t WHERE upper(line) > substr(line, 2) AND lower(substr(line, 3)) <> upper(substr(line, 3));
-- A volatile call is made once for each row, wherever the cut falls.
SELECT sum(id * k), sum(length(x)) FROM (SELECT id, nextval('calls') AS k, repeat(s, n) AS x FROM t OFFSET 0) q;
SELECT sum(id * length(x)) FROM (SELECT id, repeat(s, n + nextval('calls')::int % 7) AS x FROM t OFFSET 0) q;
SELECT sum(id * length(x)) FROM (SELECT id, repeat(s, n) AS x FROM t WHERE nextval('calls') % 3 = 0 OFFSET 0) q;
SELECT currval('calls');
