-- Guards volatile calls that the plan does not name: those of aggregates, domains and CHECK constraints.
\ir ../../support/notes.sql
CREATE FUNCTION step(total bigint, n bigint) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN PERFORM note(n + 1); RETURN total + n; END $$;
CREATE AGGREGATE stepping(bigint) (SFUNC = step, STYPE = bigint, INITCOND = 0);
CREATE AGGREGATE finishing(int) (SFUNC = int84pl, STYPE = bigint, INITCOND = 0, FINALFUNC = note);
SELECT note(0);
SELECT stepping(noted()) FROM t WHERE id > 0;
SELECT k, finishing(id), noted() FROM t WHERE id > 0 GROUP BY k ORDER BY k;
CREATE DOMAIN noting AS int CHECK (note(VALUE) > 0);
SELECT count(id::noting), sum(noted()) FROM t WHERE id > 0;
CREATE TABLE typed (id noting, seen bigint);
INSERT INTO typed SELECT id, noted() FROM t WHERE id > 0;
SELECT sum(seen) FROM typed;
CREATE TABLE checked (id int, seen bigint) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF checked (CHECK (note(id) > 0)) DEFAULT;
INSERT INTO checked SELECT id, noted() FROM t WHERE id > 0;
SELECT sum(seen) FROM checked;
