-- Guards a FOR loop's query: a stable function in it sees what the body has done between fetches.
\ir ../../support/notes.sql
CREATE FUNCTION looped(dynamic bool) RETURNS bigint LANGUAGE plpgsql AS $$ DECLARE r record; total bigint := note(0); BEGIN IF dynamic THEN FOR r IN EXECUTE 'SELECT id, noted() AS n FROM t WHERE id > 0' LOOP total := total + r.n + note(r.id); END LOOP; ELSE FOR r IN SELECT id FROM t WHERE id > noted() LOOP total := total + note(r.id + 20); END LOOP; END IF; RETURN total; END $$;
SELECT looped(false);
SELECT looped(true);
SELECT sum(k) FROM t WHERE id > 0;
