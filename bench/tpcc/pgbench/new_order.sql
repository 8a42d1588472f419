\set w :client_id % :warehouses + 1
\set d random(1, 10)
BEGIN;
SELECT new_order(:w, :d) IS NOT NULL AS valid \gset
\if :valid
COMMIT;
\else
ROLLBACK;
\endif
