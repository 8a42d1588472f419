-- Reports over the tables that the transactions are changing.

-- mixed.line_totals
SELECT ol_number, count(*), count(ol_delivery_d), sum(ol_quantity), sum(ol_amount), avg(ol_amount)
FROM order_line
GROUP BY 1
ORDER BY 1;

-- mixed.best_customers
SELECT c_w_id, c_d_id, c_id, c_last, sum(ol_amount) AS spent
FROM customer
JOIN orders ON o_w_id = c_w_id AND o_d_id = c_d_id AND o_c_id = c_id
JOIN order_line ON ol_w_id = o_w_id AND ol_d_id = o_d_id AND ol_o_id = o_id
GROUP BY 1, 2, 3, 4
ORDER BY spent DESC, 1, 2, 3
LIMIT 20;

-- mixed.low_stock
SELECT s_quantity, count(*), sum(ol_quantity * i_price)
FROM order_line
JOIN stock ON s_w_id = ol_supply_w_id AND s_i_id = ol_i_id
JOIN item ON i_id = ol_i_id
WHERE s_quantity < 30
GROUP BY 1
ORDER BY 1;

-- mixed.unsold
SELECT count(*), sum(s_quantity)
FROM stock
WHERE NOT EXISTS (SELECT FROM order_line
                  WHERE ol_supply_w_id = s_w_id AND ol_i_id = s_i_id AND ol_amount > 0);

-- mixed.ranked_lines
SELECT count(*), sum(place * ol_i_id)
FROM (SELECT ol_i_id, row_number() OVER (ORDER BY ol_amount DESC, ol_i_id) AS place
      FROM order_line) ranked;
