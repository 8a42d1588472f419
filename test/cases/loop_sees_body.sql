-- Guards a FOR loop's query: a stable function in it sees what the body has done between fetches.
CREATE TABLE t AS SELECT i AS id, i % 3 AS k FROM generate_series(1, 200) i;
ANALYZE t;
CREATE FUNCTION note(n bigint) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN set_config('a.b', n::text, false); END $$;
CREATE FUNCTION noted() RETURNS bigint STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN current_setting('a.b'); END $$;
CREATE FUNCTION looped(dynamic bool) RETURNS bigint LANGUAGE plpgsql AS $$ DECLARE r record; total bigint := note(0); BEGIN IF dynamic THEN FOR r IN EXECUTE 'SELECT id, noted() AS n FROM t WHERE id > 0' LOOP total := total + r.n + note(r.id); END LOOP; ELSE FOR r IN SELECT id FROM t WHERE id > noted() LOOP total := total + note(r.id + 20); END LOOP; END IF; RETURN total; END $$;
SELECT looped(false);
SELECT looped(true);
SELECT sum(k) FROM t WHERE id > 0;
