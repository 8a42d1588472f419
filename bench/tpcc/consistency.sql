-- The numbers of the specification's twelve consistency conditions that do not hold.
WITH order_totals AS (
    SELECT o_w_id AS w, o_d_id AS d, max(o_id) AS last_order, sum(o_ol_cnt) AS lines_ordered,
           count(*) AS order_count
    FROM orders GROUP BY 1, 2),
open_orders AS (
    SELECT no_w_id AS w, no_d_id AS d, min(no_o_id) AS first_open, max(no_o_id) AS last_open,
           count(*) AS open_count
    FROM new_order GROUP BY 1, 2),
lines AS (
    SELECT ol_w_id AS o_w_id, ol_d_id AS o_d_id, ol_o_id AS o_id, count(*) AS line_count,
           count(ol_delivery_d) AS lines_delivered,
           sum(ol_amount) FILTER (WHERE ol_delivery_d IS NOT NULL) AS amount_delivered
    FROM order_line GROUP BY 1, 2, 3),
by_order AS (
    SELECT * FROM orders FULL JOIN lines USING (o_w_id, o_d_id, o_id)),
by_district AS (
    SELECT *
    FROM (SELECT d_w_id AS w, d_id AS d, d_ytd, d_next_o_id FROM district) districts
    LEFT JOIN order_totals USING (w, d)
    LEFT JOIN open_orders USING (w, d)
    LEFT JOIN (SELECT o_w_id, o_d_id, sum(line_count) FROM lines GROUP BY 1, 2) l (w, d, line_count) USING (w, d)
    LEFT JOIN (SELECT h_w_id, h_d_id, sum(h_amount) FROM history GROUP BY 1, 2) h (w, d, paid) USING (w, d)
    LEFT JOIN (SELECT c_w_id, c_d_id, sum(c_delivery_cnt) FROM customer GROUP BY 1, 2) c (w, d, deliveries) USING (w, d)),
by_warehouse AS (
    SELECT w_ytd, sum(d_ytd) AS districts_ytd, sum(paid) AS paid
    FROM warehouse LEFT JOIN by_district ON w = w_id GROUP BY w_id, w_ytd),
by_customer AS (
    SELECT c_balance, c_ytd_payment, coalesce(billed, 0) AS billed, coalesce(paid, 0) AS paid
    FROM customer
    LEFT JOIN (SELECT o_w_id, o_d_id, o_c_id, sum(amount_delivered) FROM by_order GROUP BY 1, 2, 3)
         o (c_w_id, c_d_id, c_id, billed) USING (c_w_id, c_d_id, c_id)
    LEFT JOIN (SELECT h_c_w_id, h_c_d_id, h_c_id, sum(h_amount) FROM history GROUP BY 1, 2, 3)
         h (c_w_id, c_d_id, c_id, paid) USING (c_w_id, c_d_id, c_id))
SELECT condition
FROM (VALUES
    (1, EXISTS (SELECT FROM by_warehouse WHERE w_ytd IS DISTINCT FROM districts_ytd)),
    (2, EXISTS (SELECT FROM by_district
                WHERE d_next_o_id - 1 IS DISTINCT FROM last_order OR last_open <> last_order)),
    (3, EXISTS (SELECT FROM by_district WHERE last_open - first_open + 1 <> open_count)),
    (4, EXISTS (SELECT FROM by_district WHERE lines_ordered IS DISTINCT FROM line_count)),
    (5, EXISTS (SELECT FROM orders
                FULL JOIN new_order ON no_w_id = o_w_id AND no_d_id = o_d_id AND no_o_id = o_id
                WHERE o_id IS NULL OR (o_carrier_id IS NULL) <> (no_o_id IS NOT NULL))),
    (6, EXISTS (SELECT FROM by_order WHERE o_ol_cnt IS DISTINCT FROM line_count)),
    (7, EXISTS (SELECT FROM by_order
                WHERE lines_delivered <> CASE WHEN o_carrier_id IS NULL THEN 0 ELSE line_count END)),
    (8, EXISTS (SELECT FROM by_warehouse WHERE w_ytd IS DISTINCT FROM paid)),
    (9, EXISTS (SELECT FROM by_district WHERE d_ytd IS DISTINCT FROM paid)),
    (10, EXISTS (SELECT FROM by_customer WHERE c_balance <> billed - paid)),
    (11, EXISTS (SELECT FROM by_district
                 WHERE order_count - coalesce(open_count, 0) IS DISTINCT FROM :delivered + deliveries)),
    (12, EXISTS (SELECT FROM by_customer WHERE c_balance + c_ytd_payment <> billed))
) checks (condition, violated)
WHERE violated;
