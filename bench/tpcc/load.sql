-- The nine tables of TPC-C in their initial state.  Variables: warehouses, items, customers (per
-- district, also the number of orders), delivered (orders per district), names (last names), seed.
SELECT setseed((hashint8(:seed) / 2147483648.0)::float8);

CREATE FUNCTION uniform(low integer, high integer) RETURNS integer
LANGUAGE sql RETURN low + floor(random() * (high - low + 1))::integer;

-- The specification's NURand, whose OR makes some keys much more likely than others.
CREATE FUNCTION skewed(mask integer, shift integer, low integer, high integer) RETURNS integer
LANGUAGE sql RETURN ((uniform(0, mask) | uniform(low, high)) + shift) % (high - low + 1) + low;

CREATE FUNCTION letters(shortest integer, longest integer) RETURNS text
LANGUAGE sql RETURN rpad('', uniform(shortest, longest), md5(float8send(random())));

CREATE FUNCTION description() RETURNS text
LANGUAGE sql RETURN CASE WHEN random() < 0.1 THEN letters(9, 21) || 'ORIGINAL' || letters(9, 21)
                         ELSE letters(26, 50) END;

CREATE FUNCTION last_name(number integer) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    syllable CONSTANT text[] = '[0:9]={BAR,OUGHT,ABLE,PRI,PRES,ESE,ANTI,CALLY,ATION,EING}';
BEGIN
    RETURN syllable[number / 100] || syllable[number / 10 % 10] || syllable[number % 10];
END $$;

CREATE TABLE warehouse (
    w_id integer, w_name varchar(10), w_street_1 varchar(20), w_street_2 varchar(20),
    w_city varchar(20), w_state char(2), w_zip char(9), w_tax numeric(4, 4), w_ytd numeric(15, 2)
);
CREATE TABLE district (
    d_w_id integer, d_id integer, d_name varchar(10), d_street_1 varchar(20),
    d_street_2 varchar(20), d_city varchar(20), d_state char(2), d_zip char(9),
    d_tax numeric(4, 4), d_ytd numeric(15, 2), d_next_o_id integer
);
CREATE TABLE customer (
    c_w_id integer, c_d_id integer, c_id integer, c_first varchar(16), c_middle char(2),
    c_last varchar(16), c_street_1 varchar(20), c_street_2 varchar(20), c_city varchar(20),
    c_state char(2), c_zip char(9), c_phone char(16), c_since timestamp, c_credit char(2),
    c_credit_lim numeric(15, 2), c_discount numeric(4, 4), c_balance numeric(15, 2),
    c_ytd_payment numeric(15, 2), c_payment_cnt integer, c_delivery_cnt integer, c_data varchar(500)
) WITH (fillfactor = 90);
CREATE TABLE history (
    h_c_w_id integer, h_c_d_id integer, h_c_id integer, h_w_id integer, h_d_id integer,
    h_date timestamp, h_amount numeric(6, 2), h_data varchar(24)
);
CREATE TABLE orders (
    o_w_id integer, o_d_id integer, o_id integer, o_c_id integer, o_entry_d timestamp,
    o_carrier_id integer, o_ol_cnt integer, o_all_local boolean
);
CREATE TABLE new_order (no_w_id integer, no_d_id integer, no_o_id integer);
CREATE TABLE order_line (
    ol_w_id integer, ol_d_id integer, ol_o_id integer, ol_number integer, ol_i_id integer,
    ol_supply_w_id integer, ol_delivery_d timestamp, ol_quantity integer, ol_amount numeric(6, 2),
    ol_dist_info char(24)
);
CREATE TABLE item (
    i_id integer, i_im_id integer, i_name varchar(24), i_price numeric(5, 2), i_data varchar(50)
);
CREATE TABLE stock (
    s_w_id integer, s_i_id integer, s_quantity integer, s_ytd integer, s_order_cnt integer,
    s_remote_cnt integer, s_dist char(240) /* 24 for each district */, s_data varchar(50)
) WITH (fillfactor = 90);

INSERT INTO warehouse
SELECT w, letters(6, 10), letters(10, 20), letters(10, 20), letters(10, 20), letters(2, 2),
       uniform(1000, 9999) || '11111', uniform(0, 2000) / 10000.0, 100 * :customers
FROM generate_series(1, :warehouses) w;

INSERT INTO district
SELECT w_id, d, letters(6, 10), letters(10, 20), letters(10, 20), letters(10, 20), letters(2, 2),
       uniform(1000, 9999) || '11111', uniform(0, 2000) / 10000.0, 10 * :customers, :customers + 1
FROM warehouse, generate_series(1, 10) d
ORDER BY 1, 2;

INSERT INTO customer
SELECT d_w_id, d_id, c, letters(8, 16), 'OE',
       last_name(CASE WHEN c <= :names THEN c - 1 ELSE skewed(255, 157, 0, :names - 1) END),
       letters(10, 20), letters(10, 20), letters(10, 20), letters(2, 2),
       uniform(1000, 9999) || '11111', uniform(10000000, 99999999)::text || uniform(10000000, 99999999),
       '2020-01-01', CASE WHEN random() < 0.1 THEN 'BC' ELSE 'GC' END,
       50000, uniform(0, 5000) / 10000.0, -10, 10, 1, 0, letters(300, 500)
FROM district, generate_series(1, :customers) c
ORDER BY 1, 2, 3;

INSERT INTO history
SELECT c_w_id, c_d_id, c_id, c_w_id, c_d_id, c_since, 10, letters(12, 24) FROM customer;

INSERT INTO orders
SELECT c_w_id, c_d_id, o, c_id, c_since, CASE WHEN o <= :delivered THEN uniform(1, 10) END,
       uniform(5, 15), true
FROM (SELECT c_w_id, c_d_id, c_id, c_since,
             row_number() OVER (PARTITION BY c_w_id, c_d_id ORDER BY random()) AS o
      FROM customer) shuffled;

INSERT INTO new_order SELECT o_w_id, o_d_id, o_id FROM orders WHERE o_carrier_id IS NULL;

INSERT INTO order_line
SELECT o_w_id, o_d_id, o_id, n, uniform(1, :items), o_w_id,
       CASE WHEN o_id <= :delivered THEN o_entry_d END, 5,
       CASE WHEN o_id <= :delivered THEN 0 ELSE uniform(1, 999999) / 100.0 END, letters(24, 24)
FROM orders, generate_series(1, o_ol_cnt) n;

INSERT INTO item
SELECT i, uniform(1, 10000), letters(14, 24), uniform(100, 10000) / 100.0, description()
FROM generate_series(1, :items) i;

INSERT INTO stock
SELECT w_id, i_id, uniform(10, 100), 0, 0, 0, letters(240, 240), description()
FROM warehouse, item
ORDER BY 1, 2;

ALTER TABLE warehouse ADD PRIMARY KEY (w_id);
ALTER TABLE district ADD PRIMARY KEY (d_w_id, d_id);
ALTER TABLE customer ADD PRIMARY KEY (c_w_id, c_d_id, c_id);
ALTER TABLE orders ADD PRIMARY KEY (o_w_id, o_d_id, o_id);
ALTER TABLE new_order ADD PRIMARY KEY (no_w_id, no_d_id, no_o_id);
ALTER TABLE order_line ADD PRIMARY KEY (ol_w_id, ol_d_id, ol_o_id, ol_number);
ALTER TABLE item ADD PRIMARY KEY (i_id);
ALTER TABLE stock ADD PRIMARY KEY (s_w_id, s_i_id);
CREATE INDEX ON customer (c_w_id, c_d_id, c_last, c_first);
CREATE INDEX ON orders (o_w_id, o_d_id, o_c_id, o_id);
