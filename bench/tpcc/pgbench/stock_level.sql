\set w :client_id % :warehouses + 1
\set d :client_id / :warehouses % 10 + 1
SELECT stock_level(:w, :d);
