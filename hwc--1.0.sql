\echo Use "CREATE EXTENSION hwc" to load this file. \quit

CREATE FUNCTION hwc_stats(OUT operator text, OUT executions bigint, OUT rows bigint,
                          OUT spills bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;

COMMENT ON FUNCTION hwc_stats() IS 'what hwc''s operators have done in this connection';

CREATE FUNCTION hwc_sort(anyarray, descending boolean DEFAULT false) RETURNS anyarray
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

COMMENT ON FUNCTION hwc_sort(anyarray, boolean) IS 'the array''s elements as ORDER BY would sort them';

CREATE FUNCTION hwc_status(OUT name text, OUT status text, OUT detail text, OUT remedy text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;

COMMENT ON FUNCTION hwc_status() IS 'whether hwc is active, and what this machine offers it';

CREATE FUNCTION hwc_enable() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_enable() IS 'load hwc in every new connection to this database';

CREATE FUNCTION hwc_disable() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_disable() IS 'stop loading hwc in new connections to this database';

-- The library removes its preload entry when the extension is dropped, so it has to be loaded
-- by then.  Not in C, which would load it where it is disabled, and fail where it is missing.
CREATE FUNCTION hwc_before_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_db_role_setting s, pg_database d, unnest(s.setconfig) setting
               WHERE s.setdatabase = d.oid AND d.datname = current_database()
                 AND setting ~ '^session_preload_libraries=.*[[:<:]]hwc[[:>:]]') THEN
        LOAD 'hwc';
    END IF;
EXCEPTION WHEN undefined_file THEN
    RAISE WARNING 'hwc''s library is missing, but this database still preloads it'
        USING HINT = 'Remove hwc from session_preload_libraries with ALTER DATABASE.';
END
$$;

COMMENT ON FUNCTION hwc_before_drop() IS 'internal: lets DROP EXTENSION undo hwc_enable()';
REVOKE ALL ON FUNCTION hwc_before_drop() FROM PUBLIC;

CREATE EVENT TRIGGER hwc_before_drop ON ddl_command_start
WHEN TAG IN ('DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED')
EXECUTE FUNCTION hwc_before_drop();

ALTER EVENT TRIGGER hwc_before_drop ENABLE ALWAYS;
