\set w :client_id % :warehouses + 1
SELECT delivery(:w);
