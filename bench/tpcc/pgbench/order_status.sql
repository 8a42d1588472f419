\set w :client_id % :warehouses + 1
\set d random(1, 10)
SELECT * FROM order_status(:w, :d);
