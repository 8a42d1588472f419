\echo Use "CREATE EXTENSION hwc" to load this file. \quit

CREATE FUNCTION hwc_stats(OUT operator text, OUT executions bigint, OUT rows bigint,
                          OUT spills bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;

COMMENT ON FUNCTION hwc_stats() IS 'what hwc''s operators have done in this connection';
