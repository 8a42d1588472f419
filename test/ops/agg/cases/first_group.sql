-- Guards a sorted grouping whose reader takes one row: the later groups must raise no error.
CREATE TABLE t AS SELECT i AS id, i % 20 AS k FROM generate_series(1, 2000) i;
ANALYZE t;
CREATE FUNCTION selected_into() RETURNS numeric LANGUAGE plpgsql AS $$ DECLARE x numeric; BEGIN SELECT 10000 / sum(k - 7), count(DISTINCT id) INTO x FROM t GROUP BY k ORDER BY k; RETURN x; END $$;
SELECT selected_into();
CREATE FUNCTION first_row(OUT bigint, OUT bigint) LANGUAGE sql AS $$ SELECT sum(100 / (k - 7)), count(DISTINCT id) FROM t GROUP BY k ORDER BY k $$;
SELECT first_row();
-- Nor may a plan with a join for a subquery compute more rows than the first plan would.
CREATE TABLE u AS SELECT i % 20 AS k, i % 17 AS v FROM generate_series(1, 40) i;
CREATE INDEX ON t (id);
ANALYZE t, u;
CREATE FUNCTION first_joined(OUT x int) LANGUAGE plpgsql AS $$ BEGIN SELECT 1000 / (id - 500) INTO x FROM t WHERE k > (SELECT avg(v) - 100 FROM u WHERE u.k = t.k) ORDER BY id; END $$;
SELECT first_joined();
