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

CREATE FUNCTION hwc_calibrate() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_calibrate() IS 'measure this machine, for predictions and plans';
REVOKE ALL ON FUNCTION hwc_calibrate() FROM PUBLIC;

CREATE FUNCTION hwc_machine_figures(OUT name text, OUT value float8, OUT unit text,
                                    OUT origin text, OUT description text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;

COMMENT ON FUNCTION hwc_machine_figures() IS 'internal: the rows of hwc_machine';

CREATE VIEW hwc_machine AS SELECT * FROM hwc_machine_figures();

COMMENT ON VIEW hwc_machine IS 'the figures that predictions are made from';
GRANT SELECT ON hwc_machine TO PUBLIC;

CREATE FUNCTION hwc_explain_perf(query text, runs integer DEFAULT 1, compare boolean DEFAULT false,
                                 format text DEFAULT 'text')
RETURNS SETOF text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 50;

COMMENT ON FUNCTION hwc_explain_perf(text, integer, boolean, text)
IS 'run a query, and report where its time went and how long it should have taken';

CREATE FUNCTION hwc_perf(query text, runs integer DEFAULT 1)
RETURNS TABLE (
    node_id integer, parent_id integer, depth integer, node text, node_type text, relation text,
    estimated_rows float8, rows float8, loops float8,
    self_ms float8, total_ms float8, first_ms float8, min_ms float8, max_ms float8,
    predicted_ms float8, formula text, estimated_ms float8, estimated_formula text,
    cpu_ms float8, cycles bigint, instructions bigint, branch_misses bigint, l1_misses bigint,
    l2_misses bigint, llc_misses bigint, tlb_misses bigint, slots bigint, retiring_slots bigint,
    frontend_slots bigint, backend_slots bigint, page_faults bigint, waits bigint, samples bigint,
    breakdown text, executing_ms float8, misprediction_ms float8, l2_ms float8, llc_ms float8,
    memory_ms float8, tlb_ms float8, page_fault_ms float8, io_ms float8, waiting_ms float8,
    bound_by text, operations_per_byte float8, balance float8, share_of_roof float8,
    spilled boolean, critical boolean, left_to_core text, phases jsonb, processes jsonb)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 10;

COMMENT ON FUNCTION hwc_perf(text, integer) IS 'run a query, and return a row for each plan node';

CREATE FUNCTION hwc_perf_timeline(query text)
RETURNS TABLE (slice integer, start_ms float8, end_ms float8, process text, node_id integer,
               node text, phase text, measure text, value float8, source text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_perf_timeline(text)
IS 'run a query, and return a row for each time slice, process, node, phase and measure';

CREATE FUNCTION hwc_enable() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_enable() IS 'load hwc in every new connection to this database';

CREATE FUNCTION hwc_disable() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_disable() IS 'stop loading hwc in new connections to this database';

CREATE FUNCTION hwc_fdw_handler() RETURNS fdw_handler
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_fdw_validator(text[], oid) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FOREIGN DATA WRAPPER hwc_fdw HANDLER hwc_fdw_handler VALIDATOR hwc_fdw_validator;

COMMENT ON FOREIGN DATA WRAPPER hwc_fdw IS 'reads tables on another server that has hwc';

CREATE FUNCTION hwc_publish(regclass) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

COMMENT ON FUNCTION hwc_publish(regclass)
IS 'keep a snapshot of the table in shared memory, for hwc_fdw to read';
REVOKE ALL ON FUNCTION hwc_publish(regclass) FROM PUBLIC;

CREATE FUNCTION hwc_unpublish(regclass) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

COMMENT ON FUNCTION hwc_unpublish(regclass) IS 'remove the table''s snapshot; did it have one?';

CREATE FUNCTION hwc_published_images(OUT relation regclass, OUT size bigint, OUT rows bigint,
                                     OUT snapshot_time timestamptz)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 10;

COMMENT ON FUNCTION hwc_published_images() IS 'internal: the rows of hwc_published';

CREATE VIEW hwc_published AS
SELECT *, clock_timestamp() - snapshot_time AS age FROM hwc_published_images();

COMMENT ON VIEW hwc_published IS 'this database''s published tables';
GRANT SELECT ON hwc_published TO PUBLIC;

-- What another server's hwc_fdw calls.  They run with the caller's rights.
CREATE FUNCTION hwc_remote_version() RETURNS integer
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_locale() RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_is_stopped(pid integer) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_listen(ring_size integer) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_accept(queue_pairs integer) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_open(cursor integer, query text, types bytea) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_filter(cursor integer, filter bytea) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_fetch(cursor integer, rows integer, bytes integer, request bigint)
RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_close(cursor integer) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_image_open(scan integer, version integer, relation text, columns text[],
                                      image bigint, keys boolean)
RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_image_read(scan integer, extents bytea, request bigint) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_image_close(scan integer) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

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
