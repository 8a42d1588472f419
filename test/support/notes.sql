-- Opens a case on the order of calls: the stable noted() shows the last call of the volatile note().
CREATE TABLE t AS SELECT i AS id, i % 3 AS k FROM generate_series(1, 200) i;
ANALYZE t;
CREATE FUNCTION note(n bigint) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN set_config('a.b', n::text, false); END $$;
CREATE FUNCTION noted() RETURNS bigint STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN current_setting('a.b'); END $$;
