-- Opens a regress test: loads hwc, and makes a schema that has the test's name and the collations.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS hwc;
LOAD 'hwc';
RESET client_min_messages;
-- pg_regress calls its connection pg_regress/NAME.
SELECT split_part(current_setting('application_name'), '/', -1) AS schema \gset
CREATE SCHEMA :schema;
SET search_path = :schema, public;
SET max_parallel_workers_per_gather = 0;
SET jit = off;
\ir collations.sql
