-- Guards a published table's block skipping: an operand that no row reaches raises no error. Needs password-free login to this same server.
\ir ../../support/self_server.sql
CREATE TABLE near AS SELECT i AS a, i AS b FROM generate_series(2, 20000, 2) i;
SELECT hwc_publish('near');
CREATE FOREIGN TABLE far (a int, b int) SERVER self OPTIONS (table_name 'near', published 'true');
SELECT CASE current_setting('hwc.enable') WHEN 'on' THEN 'far' ELSE 'near' END AS t \gset
SET plan_cache_mode = force_generic_plan;
PREPARE guarded(int) AS SELECT count(*) FROM :t WHERE a = 5 AND b = 100 / $1;
EXECUTE guarded(0);
SET guard.last = 0;
SELECT set_config('guard.last', (a + 5000)::text, false) FROM :t WHERE a > current_setting('guard.last')::int;
SELECT hwc_unpublish('near');
