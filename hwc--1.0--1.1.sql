\echo Use "ALTER EXTENSION hwc UPDATE TO '1.1'" to load this file. \quit

COMMENT ON VIEW hwc_published IS 'the published tables of this database that you may read';

-- The long forms of the reports.  Those of 1.0 stay, for the views and grants that refer to them.
-- Here "query" is varchar, so that a call that fits both forms is not ambiguous: text is preferred.
-- A long form also checks the right to its short one, so there is no need to revoke it.
CREATE FUNCTION hwc_explain_perf(query varchar, runs integer DEFAULT 1,
                                 compare boolean DEFAULT false, format text DEFAULT 'text',
                                 parameters text[] DEFAULT NULL, verbose boolean DEFAULT false)
RETURNS SETOF text
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 50;

COMMENT ON FUNCTION hwc_explain_perf(varchar, integer, boolean, text, text[], boolean)
IS 'run a query with parameters, and report where its time went and how long it should have taken';

CREATE FUNCTION hwc_perf(query varchar, runs integer DEFAULT 1, parameters text[] DEFAULT NULL)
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

COMMENT ON FUNCTION hwc_perf(varchar, integer, text[])
IS 'run a query with parameters, and return a row for each plan node';

CREATE FUNCTION hwc_perf_timeline(query varchar, parameters text[] DEFAULT NULL)
RETURNS TABLE (slice integer, start_ms float8, end_ms float8, process text, node_id integer,
               node text, phase text, measure text, value float8, source text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_perf_timeline(varchar, text[])
IS 'run a query with parameters, and return a row for each slice, process, node, phase and measure';

GRANT EXECUTE ON FUNCTION hwc_explain_perf(varchar, integer, boolean, text, text[], boolean),
    hwc_perf(varchar, integer, text[]), hwc_perf_timeline(varchar, text[]) TO PUBLIC;

CREATE FUNCTION hwc_cache(regclass, columns text[] DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_cache(regclass, text[])
IS 'put these columns of the table, or all, into the column cache now';

CREATE FUNCTION hwc_uncache(regclass) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT;

COMMENT ON FUNCTION hwc_uncache(regclass) IS 'drop the table''s columns from the column cache';

CREATE FUNCTION hwc_cached_columns(OUT relation regclass, OUT attname name, OUT bytes bigint,
                                   OUT pages bigint, OUT hits bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 100;

COMMENT ON FUNCTION hwc_cached_columns() IS 'internal: the rows of hwc_cached';

CREATE VIEW hwc_cached AS SELECT * FROM hwc_cached_columns();

COMMENT ON VIEW hwc_cached IS 'the cached columns of this database that you may read';
GRANT SELECT ON hwc_cached TO PUBLIC;

-- What one shard calls on another, and a coordinator on a shard, so that shards can exchange rows.
CREATE FUNCTION hwc_remote_neighbours() RETURNS text[]
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_has_inbox(ticket text) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_deliver(packet bytea, request bigint, ticket text, sender integer)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_listen_for_packets(ring_size integer, OUT answer text, OUT problem text)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_accept_packets(OUT answer text, OUT problem text)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_define(server name, role name, options text[], mapping_options text[])
RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_undefine(server name) RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_reach(server name, OUT destination text, OUT detail text)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION hwc_mesh(sharded regclass DEFAULT NULL, servers name[] DEFAULT NULL,
                         for_role regrole DEFAULT NULL)
RETURNS TABLE (shard text, peer text, ok boolean, detail text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 20;

COMMENT ON FUNCTION hwc_mesh(regclass, name[], regrole)
IS 'define the shards on each other, so that they can exchange rows, and check each pair';

CREATE FUNCTION hwc_unmesh(sharded regclass DEFAULT NULL, servers name[] DEFAULT NULL)
RETURNS TABLE (shard text, peer text, ok boolean, detail text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 20;

COMMENT ON FUNCTION hwc_unmesh(regclass, name[]) IS 'drop what hwc_mesh() has defined on the shards';

-- The steps through which a coordinator leads its shards to exchange rows, and a shard's share.
CREATE FUNCTION hwc_remote_shuffle_begin(shuffle integer, setup bytea) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_shuffle_keys(shuffle integer, input integer, words integer) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_shuffle_send(shuffle integer, orders bytea) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_shuffle_fetch(shuffle integer, input integer, destination integer)
RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_shuffle_deliver(shuffle integer, input integer, sender integer,
                                           packet bytea, request bigint)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_shuffle_end(shuffle integer) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_shuffle_usage(shuffle integer) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_share_support(internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_share(shuffle integer, input integer, rows bigint, keys bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED SUPPORT hwc_remote_share_support;

-- The size of a published table, for another server's planner.
CREATE FUNCTION hwc_remote_image_rows(relation regclass) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE TABLE hwc_commit_log (
    id uuid NOT NULL,
    local_xid xid NOT NULL,
    server oid NOT NULL,
    writer oid NOT NULL,
    committed boolean NOT NULL,
    remote_pid integer NOT NULL,
    remote_xid xid NOT NULL,
    remote_start bigint NOT NULL
) USING heap;

COMMENT ON TABLE hwc_commit_log IS 'internal: the fate of remote transactions that may be prepared';

CREATE FUNCTION hwc_resolve(OUT server text, OUT gid text, OUT decision text,
                            OUT resolved boolean, OUT problem text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 10;

COMMENT ON FUNCTION hwc_resolve() IS 'finish the remote transactions that a fault has left in doubt';
REVOKE ALL ON FUNCTION hwc_resolve() FROM PUBLIC;

-- For hwc_fdw on another server: inserting rows that come in frames, and reading past its own writes
CREATE FUNCTION hwc_remote_insert(packet bytea, request bigint, relation text, columns text,
                                  types oidvector, encoding name, skip_conflicts boolean,
                                  OUT inserted bigint, OUT keeps_all boolean)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_shape(relation regclass) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT;
CREATE FUNCTION hwc_remote_command() RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION hwc_remote_open(cursor integer, query text, types bytea, as_of bigint) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- What hwc does for each statement, and turning it on or off for one role
CREATE FUNCTION hwc_statement_statistics(
    OUT userid oid, OUT dbid oid, OUT queryid bigint, OUT query text,
    OUT hwc_calls bigint, OUT hwc_total_ms float8, OUT hwc_mean_ms float8,
    OUT hwc_planning_ms float8,
    OUT stock_calls bigint, OUT stock_total_ms float8, OUT stock_mean_ms float8,
    OUT stock_planning_ms float8,
    OUT gain float8, OUT accelerated_calls bigint, OUT cached_pages bigint, OUT heap_pages bigint,
    OUT spills bigint, OUT left_to_core text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;

COMMENT ON FUNCTION hwc_statement_statistics() IS 'internal: the rows of hwc_stat_statements';

CREATE VIEW hwc_stat_statements AS SELECT * FROM hwc_statement_statistics();

COMMENT ON VIEW hwc_stat_statements IS 'each statement''s calls and time, with hwc and without';
GRANT SELECT ON hwc_stat_statements TO PUBLIC;

CREATE FUNCTION hwc_stat_reset() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_stat_reset() IS 'empty hwc_stat_statements, for the whole server';
REVOKE ALL ON FUNCTION hwc_stat_reset() FROM PUBLIC;

CREATE FUNCTION hwc_enable(role regrole) RETURNS void
AS 'MODULE_PATHNAME', 'hwc_enable_role' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_enable(regrole) IS 'turn hwc on for this role in this database';

CREATE FUNCTION hwc_disable(role regrole) RETURNS void
AS 'MODULE_PATHNAME', 'hwc_disable_role' LANGUAGE C VOLATILE;

COMMENT ON FUNCTION hwc_disable(regrole) IS 'turn hwc off for this role in this database, at once';
COMMENT ON FUNCTION hwc_disable() IS 'turn hwc off in this database, at once';
