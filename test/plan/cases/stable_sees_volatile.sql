-- Guards the order of calls: a stable function sees what the one volatile call has done for the same row.
CREATE TABLE t AS SELECT i AS id FROM generate_series(1, 5) i;
ANALYZE t;
SELECT set_config('a.b', id::text, true), current_setting('a.b') FROM t WHERE id > 0;
SELECT count(*) FROM t WHERE set_config('a.b', id::text, true) <> '' AND current_setting('a.b') = id::text;
-- The call and its observer in different nodes, in a subquery, or in the output function of a column.
CREATE FUNCTION note(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN set_config('a.b', n::text, false); END $$;
CREATE FUNCTION noted() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN current_setting('a.b'); END $$;
SELECT note(0);
SELECT note(id) FROM (SELECT id FROM t WHERE id = noted() + 1 OFFSET 0) s;
SELECT array_agg(noted()), sum(noted()) FROM t WHERE note(id) > 0;
SELECT note(id), (SELECT noted() + count(*) FROM t u WHERE u.id > t.id / 10) FROM t WHERE id > 0;
SELECT note(t.id + 10), n FROM t JOIN (SELECT id, noted() AS n FROM t OFFSET 0) u USING (id);
SELECT note(id), n FROM (SELECT id, noted() + count(*) AS n FROM (TABLE t ORDER BY id) o GROUP BY id OFFSET 0) s ORDER BY id;
SELECT set_config('bytea_output', (ARRAY['hex', 'escape'])[1 + id % 2], true), 'x'::bytea FROM t WHERE id > 0;
CREATE SEQUENCE numbers;
SELECT nextval('numbers'), (SELECT last_value FROM numbers WHERE t.id > 0) FROM t WHERE id > 0;
-- No call is made for the rows after an error.
SELECT nextval('numbers'), 1 / (3 - id) FROM t WHERE id > 0;
SELECT currval('numbers');
-- The call is made by a trigger, by RETURNING, or between a cursor's fetches.
CREATE TABLE copied (id int, seen int);
INSERT INTO copied SELECT id, noted() FROM t WHERE id > 0 RETURNING note(id), seen;
CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM note(new.id * 7); RETURN new; END $$;
CREATE TRIGGER noting BEFORE INSERT ON copied FOR EACH ROW EXECUTE FUNCTION note_row();
INSERT INTO copied SELECT id, noted() FROM t WHERE id > 0 RETURNING seen;
CREATE TABLE parts (id int, seen int) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF parts DEFAULT;
CREATE TRIGGER noting BEFORE INSERT ON part FOR EACH ROW EXECUTE FUNCTION note_row();
INSERT INTO parts SELECT id, noted() FROM t WHERE id > 0 RETURNING seen;
BEGIN;
DECLARE c NO SCROLL CURSOR FOR SELECT noted() FROM t JOIN t u USING (id);
FETCH c;
SELECT note(99);
FETCH c;
COMMIT;
-- What a sort has read before the first call may run in batches.
SELECT note(id), n FROM (SELECT id, noted() AS n FROM t WHERE id > 0 ORDER BY -id) s;
