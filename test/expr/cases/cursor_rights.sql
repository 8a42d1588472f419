-- Guards a cursor that another role has opened: the rights to call functions are the opener's, however late hwc compiles the calls.
CREATE TABLE t AS SELECT i AS id, i % 50 AS k, md5(i::text) AS s FROM generate_series(1, 30000) i;
ANALYZE t;
CREATE FUNCTION secret(text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN length($1); END $$;
CREATE ROLE cursor_rights_reader;
REVOKE EXECUTE ON FUNCTION secret, textlike FROM PUBLIC;
BEGIN;
DECLARE fused NO SCROLL CURSOR FOR SELECT sum(secret(repeat(s, 200))) FROM t WHERE k = 1;
-- Only a scan that is not forced starts with single tuples.
SET LOCAL hwc.force = off;
DECLARE late NO SCROLL CURSOR FOR SELECT DISTINCT ON (1) i, id FROM (VALUES (1), (2)) v (i), LATERAL (SELECT id FROM t WHERE k = i AND s LIKE 'a%' OFFSET 0) x ORDER BY 1, 2;
SET LOCAL ROLE cursor_rights_reader;
SAVEPOINT first;
FETCH ALL fused;
ROLLBACK TO first;
FETCH ALL late;
COMMIT;
GRANT EXECUTE ON FUNCTION textlike TO PUBLIC;
DROP ROLE cursor_rights_reader;
