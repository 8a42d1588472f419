-- hwc_enable(), hwc_disable() and hwc_status(), as far as one connection can see.
\set ON_ERROR_STOP on
BEGIN;
SET client_min_messages = error;
CREATE EXTENSION pgtap;
CREATE EXTENSION hwc;
CREATE ROLE "hwc ""user";
SELECT no_plan();

CREATE VIEW stored AS
SELECT (SELECT substr(setting, length('session_preload_libraries=') + 1)
        FROM pg_db_role_setting, unnest(setconfig) setting
        WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
          AND setrole = 0 AND starts_with(setting, 'session_preload_libraries=')) AS list;
CREATE VIEW loading AS SELECT * FROM hwc_status() WHERE name = 'loaded for new connections';

SELECT set_eq('SELECT name FROM hwc_status()',
    ARRAY['loaded for new connections', 'this connection', 'CPU path', 'caches', 'huge pages',
          'statements', 'column cache', 'NUMA', 'counters', 'RDMA', 'memlock', 'calibration',
          'libpq', 'rdma-core', 'libnuma', 'libpfm4'], 'there is a row for each check');
SELECT is_empty($$SELECT * FROM hwc_status() WHERE (status = 'warning') <> (remedy IS NOT NULL)$$,
    'warnings, and only they, have a remedy');
SELECT set_eq($$SELECT name FROM hwc_status() WHERE status = 'unused' AND detail ~ 'does not'$$,
    ARRAY['NUMA'] || CASE WHEN NOT EXISTS (SELECT pg_ls_dir('/sys/class/infiniband', true, false))
                          THEN ARRAY['RDMA', 'memlock'] END, 'unused facilities say so');
SELECT is(substring(detail FROM 'pages: (.*)'),
          substring(pg_read_file('/sys/kernel/mm/transparent_hugepage/enabled', 0, 99, true)
                    FROM '\[(.*)\]'), 'the huge page mode is the kernel''s')
FROM hwc_status() WHERE name = 'huge pages';

SELECT results_eq('SELECT status, remedy FROM loading',
    $$VALUES ('warning', 'SELECT hwc_enable();')$$, 'CREATE EXTENSION alone does not preload');
SELECT lives_ok('SELECT hwc_enable(), hwc_enable()');
SELECT is(list, 'hwc', 'enabling twice makes one entry') FROM stored;
SELECT is(status, 'ok', 'the status follows at once') FROM loading;
SELECT lives_ok('SELECT hwc_disable(), hwc_disable()');
SELECT is(list, NULL, 'disabling leaves no setting behind') FROM stored;

SAVEPOINT enabled;
DO 'BEGIN PERFORM hwc_enable(); END';
ROLLBACK TO enabled;
SELECT is(list, NULL, 'enabling is transactional') FROM stored;

ALTER DATABASE :"DBNAME" SET session_preload_libraries = 'Odd, "name', 'it''s', 'hwc2', 'not_hwc';
SELECT list AS original FROM stored \gset
SELECT lives_ok('SELECT hwc_enable()');
SELECT is(list, :'original' || ', hwc', 'enabling keeps odd names') FROM stored;
SELECT lives_ok('SELECT hwc_disable()');
SELECT is(list, :'original', 'disabling keeps odd names') FROM stored;

ALTER DATABASE :"DBNAME" SET session_preload_libraries = '$libdir/hwc', 'other', 'hwc.so';
SELECT is(status, 'ok', 'a path to the library counts as hwc') FROM loading;
SELECT lives_ok('SELECT hwc_disable()');
SELECT is(list, 'other', 'disabling removes every spelling') FROM stored;
ALTER DATABASE :"DBNAME" RESET session_preload_libraries;

ALTER ROLE ALL SET session_preload_libraries = 'everyone';
SELECT lives_ok('SELECT hwc_enable()');
SELECT is(list, 'everyone, hwc', 'enabling keeps the entries of ALTER ROLE ALL') FROM stored;

ALTER ROLE "hwc ""user" SET session_preload_libraries = 'own';
SELECT alike(detail, 'yes for your role, but role "hwc ""user" has its own%',
    'a role''s own list is reported') FROM loading;
ALTER ROLE "hwc ""user" SET hwc.enable = off;
ALTER DATABASE :"DBNAME" SET hwc.enable = off;
SELECT alike(detail, 'no: hwc.enable is off in this database;%off for role "hwc ""user"',
    'off switches are reported') FROM loading;
SELECT remedy FROM loading \gexec
SELECT is(status, 'ok', 'the remedy removes every obstacle') FROM loading;

SET hwc.enable = off;
SELECT is(status, 'warning', 'this connection''s switch is reported')
FROM hwc_status() WHERE name = 'this connection';
SELECT is(status, 'ok', 'and does not concern new connections') FROM loading;
SET hwc.simd = portable;
SELECT alike(detail, 'portable%', 'the CPU path follows hwc.simd')
FROM hwc_status() WHERE name = 'CPU path';

SET ROLE "hwc ""user";
SELECT throws_ok('SELECT hwc_enable()', '42501');
SELECT throws_ok('SELECT hwc_disable()', '42501');
SELECT isnt_empty('SELECT * FROM hwc_status()', 'any user sees the status');
RESET ROLE;
SELECT throws_ok('SET transaction_read_only = on; SELECT hwc_disable()', '25006');

CREATE EXTENSION postgres_fdw;
DROP EXTENSION postgres_fdw;
SELECT is(list, 'everyone, hwc', 'dropping another extension changes nothing') FROM stored;
DROP EXTENSION hwc CASCADE;
SELECT is(list, NULL, 'DROP EXTENSION returns the database to the cluster''s list') FROM stored;
SELECT is_empty($$SELECT * FROM pg_db_role_setting WHERE setconfig::text ~ 'libraries=[^=]*hwc\M[^.]'$$,
    'and removes hwc from the lists of its roles');

SELECT * FROM finish();
ROLLBACK;
