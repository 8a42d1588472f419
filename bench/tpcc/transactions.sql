-- The five transactions, with load.sql's variables.  Each draws its own input, and takes its locks
-- in one order, so none deadlocks under READ COMMITTED.

CREATE FUNCTION other_warehouse(home integer) RETURNS integer
LANGUAGE sql RETURN (home - 1 + uniform(1, greatest(1, :warehouses - 1))) % :warehouses + 1;

CREATE FUNCTION pays_elsewhere() RETURNS boolean
LANGUAGE sql RETURN :warehouses > 1 AND random() < 0.15;

CREATE FUNCTION is_supplied_elsewhere(line integer) RETURNS boolean
LANGUAGE sql RETURN random() < 0.01;

-- By last name 60% of the time, taking the middle one of those who share it.
CREATE FUNCTION choose_customer(w integer, d integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    wanted text;
    namesakes integer[];
BEGIN
    IF random() >= 0.6 THEN
        RETURN skewed(1023, 259, 1, :customers);
    END IF;
    wanted = last_name(skewed(255, 223, 0, :names - 1));
    namesakes = ARRAY(SELECT c_id FROM customer
                      WHERE c_w_id = w AND c_d_id = d AND c_last = wanted ORDER BY c_first);
    RETURN namesakes[(cardinality(namesakes) + 1) / 2];
END $$;

-- Returns the order's total, or NULL for the 1% that end on an unknown item and must roll back.
CREATE FUNCTION new_order(w integer, d integer) RETURNS numeric
LANGUAGE plpgsql AS $$
DECLARE
    c integer = skewed(1023, 259, 1, :customers);
    line_count integer = uniform(5, 15);
    mistyped boolean = random() < 0.01;
    items integer[];
    suppliers integer[];
    o integer;
    district_tax numeric;
    factor numeric;
    quantity integer;
    price numeric;
    info text;
    total numeric = 0;
BEGIN
    SELECT array_agg(i ORDER BY i, supplier), array_agg(supplier ORDER BY i, supplier)
    INTO items, suppliers
    FROM (SELECT CASE WHEN mistyped AND n = 1 THEN :items + 1 ELSE skewed(8191, 7911, 1, :items) END,
                 CASE WHEN is_supplied_elsewhere(n) THEN other_warehouse(w) ELSE w END
          FROM generate_series(1, line_count) n) input (i, supplier);

    UPDATE district SET d_next_o_id = d_next_o_id + 1 WHERE d_w_id = w AND d_id = d
    RETURNING d_next_o_id - 1, d_tax INTO STRICT o, district_tax;
    SELECT (1 - c_discount) * (1 + w_tax + district_tax) INTO STRICT factor
    FROM customer JOIN warehouse ON w_id = c_w_id
    WHERE c_w_id = w AND c_d_id = d AND c_id = c;
    INSERT INTO orders VALUES (w, d, o, c, localtimestamp, NULL, line_count, w = ALL (suppliers));
    INSERT INTO new_order VALUES (w, d, o);

    FOR n IN 1 .. line_count LOOP
        SELECT i_price INTO price FROM item WHERE i_id = items[n];
        IF NOT FOUND THEN
            RETURN NULL;
        END IF;
        quantity = uniform(1, 10);
        UPDATE stock
        SET s_quantity = s_quantity - quantity + CASE WHEN s_quantity < quantity + 10 THEN 91 ELSE 0 END,
            s_ytd = s_ytd + quantity,
            s_order_cnt = s_order_cnt + 1,
            s_remote_cnt = s_remote_cnt + (s_w_id <> w)::integer
        WHERE s_w_id = suppliers[n] AND s_i_id = items[n]
        RETURNING substr(s_dist, 24 * d - 23, 24) INTO STRICT info;
        INSERT INTO order_line
        VALUES (w, d, o, n, items[n], suppliers[n], NULL, quantity, quantity * price, info);
        total = total + quantity * price;
    END LOOP;
    RETURN round(total * factor, 2);
END $$;

-- Returns the customer's new balance.
CREATE FUNCTION payment(w integer, d integer) RETURNS numeric
LANGUAGE plpgsql AS $$
DECLARE
    remote boolean = pays_elsewhere();
    customer_w integer = CASE WHEN remote THEN other_warehouse(w) ELSE w END;
    customer_d integer = CASE WHEN remote THEN uniform(1, 10) ELSE d END;
    c integer = choose_customer(customer_w, customer_d);
    amount numeric(6, 2) = uniform(100, 500000) / 100.0;
    warehouse_name text;
    district_name text;
    balance numeric;
BEGIN
    UPDATE warehouse SET w_ytd = w_ytd + amount WHERE w_id = w
    RETURNING w_name INTO STRICT warehouse_name;
    UPDATE district SET d_ytd = d_ytd + amount WHERE d_w_id = w AND d_id = d
    RETURNING d_name INTO STRICT district_name;
    UPDATE customer
    SET c_balance = c_balance - amount,
        c_ytd_payment = c_ytd_payment + amount,
        c_payment_cnt = c_payment_cnt + 1,
        c_data = CASE c_credit
                 WHEN 'BC' THEN left(concat_ws(' ', c, customer_d, customer_w, d, w, amount, c_data), 500)
                 ELSE c_data END
    WHERE c_w_id = customer_w AND c_d_id = customer_d AND c_id = c
    RETURNING c_balance INTO STRICT balance;
    INSERT INTO history
    VALUES (customer_w, customer_d, c, w, d, localtimestamp, amount,
            warehouse_name || '    ' || district_name);
    RETURN balance;
END $$;

-- A customer's latest order.
CREATE FUNCTION order_status(w integer, d integer)
RETURNS TABLE (balance numeric, entered timestamp, carrier integer, item integer,
               quantity integer, amount numeric, delivered timestamp)
LANGUAGE plpgsql AS $$
DECLARE
    c integer = choose_customer(w, d);
    latest orders;
BEGIN
    SELECT c_balance INTO STRICT balance FROM customer WHERE c_w_id = w AND c_d_id = d AND c_id = c;
    SELECT * INTO STRICT latest FROM orders WHERE o_w_id = w AND o_d_id = d AND o_c_id = c
    ORDER BY o_id DESC LIMIT 1;
    RETURN QUERY
    SELECT balance, latest.o_entry_d, latest.o_carrier_id, ol_i_id, ol_quantity,
           ol_amount::numeric, ol_delivery_d
    FROM order_line
    WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id = latest.o_id;
END $$;

-- Delivers each district's oldest open order, and returns how many there were.
CREATE FUNCTION delivery(w integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    carrier integer = uniform(1, 10);
    delivered integer = 0;
    o integer;
    c integer;
    total numeric;
BEGIN
    FOR d IN 1 .. 10 LOOP
        SELECT no_o_id INTO o FROM new_order WHERE no_w_id = w AND no_d_id = d
        ORDER BY no_o_id LIMIT 1 FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        DELETE FROM new_order WHERE no_w_id = w AND no_d_id = d AND no_o_id = o;
        UPDATE orders SET o_carrier_id = carrier WHERE o_w_id = w AND o_d_id = d AND o_id = o
        RETURNING o_c_id INTO STRICT c;
        WITH lines AS (UPDATE order_line SET ol_delivery_d = localtimestamp
                       WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id = o
                       RETURNING ol_amount)
        SELECT sum(ol_amount) INTO total FROM lines;
        UPDATE customer SET c_balance = c_balance + total, c_delivery_cnt = c_delivery_cnt + 1
        WHERE c_w_id = w AND c_d_id = d AND c_id = c;
        delivered = delivered + 1;
    END LOOP;
    RETURN delivered;
END $$;

-- How many items of the district's last 20 orders are running low.
CREATE FUNCTION stock_level(w integer, d integer) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    threshold integer = uniform(10, 20);
    next_order integer = (SELECT d_next_o_id FROM district WHERE d_w_id = w AND d_id = d);
BEGIN
    RETURN (SELECT count(DISTINCT s_i_id)
            FROM order_line JOIN stock ON s_w_id = w AND s_i_id = ol_i_id
            WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id >= next_order - 20 AND ol_o_id < next_order
              AND s_quantity < threshold);
END $$;
