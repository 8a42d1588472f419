-- A shop with many tenants: 4.4 million rows at scale 1.  All values come from hashing the id, and
-- the rows span the same months at every scale.
SET LOCAL timezone = 'UTC';

CREATE FUNCTION rnd(i bigint, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS 'SELECT ((hashint8extended(i, salt) & 9223372036854775807) % n)::int';
CREATE FUNCTION uid(i bigint) RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS 'SELECT encode(int8send(hashint8extended(i, 91)) || int8send(hashint8extended(i, 92)), ''hex'')::uuid';

-- One tenant has 30% of the users, four have 5% each, and 195 share the rest.
CREATE FUNCTION tenant_of(u bigint) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS 'SELECT CASE WHEN u % 10 < 3 THEN 1
                    WHEN u % 10 < 5 THEN 2 + (u / 10 % 4)::int
                    ELSE 6 + (u / 10 % 195)::int END';

CREATE TYPE order_status AS ENUM ('pending', 'paid', 'shipped', 'delivered', 'refunded', 'cancelled');
CREATE TYPE plan_tier AS ENUM ('free', 'starter', 'pro', 'enterprise');

CREATE TABLE tenants (id int, name text NOT NULL, plan plan_tier NOT NULL, tz text NOT NULL);
INSERT INTO tenants
SELECT i, 'Tenant ' || i, (enum_range(NULL::plan_tier))[1 + rnd(i, 1, 4)],
       (ARRAY['UTC', 'America/New_York', 'Europe/Berlin', 'Asia/Tokyo'])[1 + rnd(i, 2, 4)]
FROM generate_series(1, 200) i;

CREATE TABLE users (
    id uuid, tenant_id int NOT NULL, email varchar(254) NOT NULL, first_name varchar(150),
    last_name varchar(150), phone varchar(32), country char(2), referred_by uuid,
    is_active boolean NOT NULL, tags text[], settings jsonb, created_at timestamptz NOT NULL,
    last_login timestamptz, deleted_at timestamptz
) WITH (autovacuum_enabled = off);
INSERT INTO users
SELECT uid(i), tenant_of(i),
       'user' || i || '@' || (ARRAY['mail.example', 'Post.example', 'inbox.example', 'corp.example',
                                    'example.org'])[1 + rnd(i, 3, 5)],
       (ARRAY['Anna', 'Björn', 'Chloé', 'David', 'Émile', 'Fatima', 'Grace', 'Hiro', 'Iván', 'José',
              'Kim', 'liam'])[1 + rnd(i, 4, 12)],
       CASE WHEN rnd(i, 5, 10) > 0
            THEN initcap(translate(substr(md5(rnd(i, 6, 40000)::text), 1, 8), '0123456789', 'aeiounrstl')) END,
       CASE WHEN rnd(i, 7, 3) = 0 THEN '+1555' || lpad(rnd(i, 8, 10000000)::text, 7, '0') END,
       (ARRAY['US', 'US', 'US', 'DE', 'GB', 'FR', 'JP', 'BR', 'IN', 'CA', NULL])[1 + rnd(i, 9, 11)],
       CASE WHEN i > 100 AND rnd(i, 10, 3) = 0 THEN uid(1 + rnd(i, 11, i - 1)) END,
       rnd(i, 12, 10) > 0,
       CASE WHEN rnd(i, 13, 4) > 0
            THEN (ARRAY['vip', 'beta', 'newsletter', 'b2b', 'churn_risk',
                        'mobile'])[1 + rnd(i, 14, 4):3 + rnd(i, 15, 4)] END,
       jsonb_build_object('lang', (ARRAY['en', 'de', 'fr', 'ja'])[1 + rnd(i, 16, 4)],
                          'marketing', rnd(i, 17, 2) = 0),
       timestamptz '2024-01-01' + i * (interval '150 s' / :scale),
       CASE WHEN rnd(i, 18, 5) > 0 THEN timestamptz '2025-01-01' + rnd(i, 19, 15000000) * interval '1 s' END,
       CASE WHEN rnd(i, 20, 50) = 0 THEN timestamptz '2025-03-01' END
FROM generate_series(1, :users) i;

CREATE TABLE categories AS
SELECT i AS id, CASE WHEN i > 8 THEN i / 8 END AS parent_id, 'Category ' || i AS name
FROM generate_series(1, 500) i;

CREATE TABLE products (
    id bigint, category_id int, sku text NOT NULL, name text NOT NULL, price numeric(10, 2) NOT NULL,
    cost numeric(10, 2), tags text[]
);
INSERT INTO products
SELECT i, 1 + rnd(i, 21, 500), 'SKU-' || lpad(i::text, 6, '0'),
       (ARRAY['Red', 'Blue', 'Wireless', 'Organic', 'Pro', 'Mini'])[1 + rnd(i, 22, 6)] || ' ' ||
       (ARRAY['Shirt', 'Mouse', 'Coffee', 'Lamp', 'Chair', 'Cable', 'Bottle'])[1 + rnd(i, 23, 7)] || ' ' || i,
       (100 + rnd(i, 24, 20000)) / 100.0,
       CASE WHEN rnd(i, 25, 8) > 0 THEN (50 + rnd(i, 24, 20000) / 2) / 100.0 END,
       (ARRAY['sale', 'new', 'eco', 'gift'])[1 + rnd(i, 26, 3):2 + rnd(i, 27, 3)]
FROM generate_series(1, :products) i;

CREATE TABLE orders (
    id bigint, tenant_id int NOT NULL, user_id uuid NOT NULL, status order_status NOT NULL,
    channel varchar(20) NOT NULL, currency char(3) NOT NULL, total numeric(12, 2) NOT NULL,
    discount numeric(12, 2), tax numeric(12, 2), coupon text, note text, contact_email text,
    contact_phone text, created_at timestamptz NOT NULL, shipped_at timestamptz,
    updated_at timestamptz NOT NULL
) WITH (autovacuum_enabled = off);
INSERT INTO orders
SELECT i, tenant_of(u), uid(u),
       (enum_range(NULL::order_status))[(ARRAY[1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4, 4, 5, 6])[1 + rnd(i, 31, 14)]],
       (ARRAY['web', 'web', 'ios', 'android', 'pos', 'api'])[1 + rnd(i, 32, 6)],
       (ARRAY['USD', 'USD', 'USD', 'EUR', 'GBP', 'JPY'])[1 + rnd(i, 33, 6)],
       (500 + rnd(i, 34, 50000)) / 100.0,
       CASE WHEN rnd(i, 35, 5) = 0 THEN rnd(i, 36, 2000) / 100.0 END,
       CASE WHEN rnd(i, 37, 4) > 0 THEN rnd(i, 34, 50000) / 1200.0 END,
       CASE WHEN rnd(i, 35, 5) = 0 THEN 'SAVE' || rnd(i, 38, 50) END,
       CASE WHEN rnd(i, 39, 8) = 0
            THEN (ARRAY['Leave at the door', 'URGENT: gift wrap please', 'Call before delivery',
                        'Damaged last time, refund asked'])[1 + rnd(i, 40, 4)] || ' #' || i END,
       CASE WHEN rnd(i, 41, 4) = 0 THEN 'user' || u || '@mail.example' END,
       CASE WHEN rnd(i, 42, 4) = 0 THEN '+1555' || lpad(rnd(u, 8, 10000000)::text, 7, '0') END,
       t, CASE WHEN rnd(i, 31, 14) > 2 THEN t + rnd(i, 43, 400000) * interval '1 s' END, t + interval '1 h'
FROM (SELECT i, 1 + rnd(i, 29, 1 + rnd(i, 30, :users)) AS u,
             timestamptz '2024-07-01' + i * (interval '45 s' / :scale) AS t
      FROM generate_series(1, :orders) i OFFSET 0) s;

CREATE TABLE order_items (
    id bigint, order_id bigint NOT NULL, product_id bigint NOT NULL, quantity int NOT NULL,
    unit_price numeric(10, 2) NOT NULL, discount_pct numeric(4, 2)
);
INSERT INTO order_items
SELECT i, 1 + (i - 1) / 2, 1 + rnd(i, 44, 1 + rnd(i, 45, :products)), 1 + rnd(i, 46, 4),
       (100 + rnd(i, 47, 20000)) / 100.0, CASE WHEN rnd(i, 48, 6) = 0 THEN rnd(i, 49, 30) / 100.0 END
FROM generate_series(1, :order_items) i;

-- Five events in a row make a session.
CREATE TABLE events (
    id bigint, tenant_id int NOT NULL, user_id uuid, session_id uuid NOT NULL, name text NOT NULL,
    occurred_at timestamptz NOT NULL, url text, referrer text, user_agent text, ip inet, country char(2),
    utm_source text, utm_campaign text, duration_ms int, revenue numeric(12, 2), flags text[],
    properties jsonb
);
INSERT INTO events
SELECT i, tenant_of(u), CASE WHEN rnd(i / 5, 52, 10) > 0 THEN uid(u) END, uid(1000000 + i / 5), n,
       timestamptz '2025-04-01' + i * (interval '7.8 s' / :scale),
       'https://shop.example.com/' ||
       (ARRAY['products/', 'category/', 'blog/post-', 'checkout/step-', 'search?q='])[1 + rnd(i, 53, 5)] ||
       rnd(i, 54, :products),
       (ARRAY['https://search.example/search', 'https://link.example/abc', 'https://news.example/item',
              NULL, NULL])[1 + rnd(i / 5, 55, 5)],
       (ARRAY['Mozilla/5.0 (iPhone; CPU iPhone OS 17_4) Mobile Safari/604.',
              'Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/124.',
              'Mozilla/5.0 (Linux; Android 14) Mobile Chrome/123.',
              'Mozilla/5.0 (Macintosh) Firefox/125.',
              'Googlebot/2.'])[1 + rnd(i / 5, 56, 5)] || rnd(i / 5, 57, 40),
       '10.0.0.0'::inet + rnd(i / 5, 58, 16000000),
       (ARRAY['US', 'US', 'DE', 'GB', 'FR', 'JP', 'BR', NULL])[1 + rnd(u, 59, 8)],
       (ARRAY['google', 'facebook', 'email', NULL, NULL, NULL])[1 + rnd(i / 5, 60, 6)],
       CASE WHEN rnd(i / 5, 60, 6) < 3 THEN 'camp_' || rnd(i / 5, 61, 60) END,
       CASE WHEN rnd(i, 62, 5) > 0 THEN rnd(i, 63, 1 + rnd(i, 64, 8000)) END,
       CASE WHEN n = 'purchase' THEN rnd(i, 65, 30000) / 100.0 END,
       (ARRAY['exp_a', 'exp_b', 'exp_c'])[1 + rnd(u, 66, 3):3],
       jsonb_build_object('device', (ARRAY['mobile', 'desktop', 'tablet'])[1 + rnd(i / 5, 67, 3)],
                          'product_id', 1 + rnd(i, 54, :products),
                          'value', (rnd(i, 68, 30000) / 100.0)::numeric(8, 2),
                          'geo', jsonb_build_object('city', 'City ' || rnd(u, 69, 300)),
                          'logged_in', rnd(i / 5, 52, 10) > 0)
FROM (SELECT i, 1 + rnd(i / 5, 50, 1 + rnd(i / 5, 70, :users)) AS u,
             (ARRAY['page_view', 'page_view', 'page_view', 'page_view', 'page_view', 'product_view',
                    'product_view', 'product_view', 'search', 'add_to_cart', 'add_to_cart', 'checkout',
                    'purchase'])[1 + rnd(i, 51, 13)] AS n
      FROM generate_series(1, :events) i OFFSET 0) s;

CREATE TABLE metrics (
    ts timestamptz NOT NULL, tenant_id int NOT NULL, host text NOT NULL, metric text NOT NULL, value float8
) PARTITION BY RANGE (ts);
DO $$
BEGIN
    FOR w IN 0..12 LOOP
        EXECUTE format('CREATE TABLE metrics_w%s PARTITION OF metrics FOR VALUES FROM (%L) TO (%L)', w,
                       timestamptz '2025-04-01' + w * interval '7 d',
                       timestamptz '2025-04-01' + (w + 1) * interval '7 d');
    END LOOP;
END $$;
INSERT INTO metrics
SELECT timestamptz '2025-04-01' + i * (interval '7.8 s' / :scale), tenant_of(rnd(i, 71, :users)),
       'web-' || rnd(i, 72, 20), (ARRAY['cpu', 'mem', 'latency', 'rps'])[1 + i % 4],
       rnd(i, 73, 10000) / 4.0::float8
FROM generate_series(1, :metrics) i;

CREATE TABLE fx_rates AS
SELECT c::char(3) AS currency, d AS valid_from, d + interval '1 d' AS valid_to,
       (0.5 + rnd(extract(epoch FROM d)::bigint, ascii(c), 1000) / 1000.0)::numeric(10, 4) AS rate
FROM unnest(ARRAY['USD', 'EUR', 'GBP', 'JPY']) c,
     generate_series(timestamptz '2024-07-01', '2025-07-01', '1 d') d;

CREATE TABLE campaigns AS
SELECT i AS id, 'camp_' || i AS name, timestamptz '2024-07-01' + i * interval '12 d' AS starts_at,
       timestamptz '2024-07-01' + (i * 12 + 3 + rnd(i, 74, 20)) * interval '1 d' AS ends_at
FROM generate_series(0, 29) i;

CREATE TABLE subscriptions AS
SELECT i::bigint AS id, uid(i * 2) AS user_id, (enum_range(NULL::plan_tier))[1 + rnd(i, 75, 4)] AS plan,
       (rnd(i, 75, 4) * 29)::numeric(8, 2) AS mrr, date '2024-01-01' + rnd(i, 76, 500) AS started_on,
       CASE WHEN rnd(i, 77, 3) = 0
            THEN date '2024-01-01' + rnd(i, 76, 500) + 30 + rnd(i, 78, 200) END AS ended_on
FROM generate_series(1, :subscriptions) i;

ALTER TABLE tenants ADD PRIMARY KEY (id);
ALTER TABLE users ADD PRIMARY KEY (id);
ALTER TABLE categories ADD PRIMARY KEY (id);
ALTER TABLE products ADD PRIMARY KEY (id);
ALTER TABLE orders ADD PRIMARY KEY (id);
ALTER TABLE order_items ADD PRIMARY KEY (id);
ALTER TABLE events ADD PRIMARY KEY (id);
ALTER TABLE subscriptions ADD PRIMARY KEY (id);
ALTER TABLE fx_rates ADD PRIMARY KEY (currency, valid_from);
CREATE UNIQUE INDEX ON users (email);
CREATE INDEX ON users (tenant_id);
CREATE INDEX ON users (referred_by);
CREATE INDEX ON orders (user_id);
CREATE INDEX ON orders (tenant_id, created_at);
CREATE INDEX ON orders (created_at);
CREATE INDEX ON order_items (order_id);
CREATE INDEX ON order_items (product_id);
CREATE INDEX ON events (tenant_id, occurred_at);
CREATE INDEX ON events (user_id);
CREATE INDEX ON metrics (ts);
CREATE INDEX ON subscriptions (user_id);

CREATE FUNCTION net_amount(total numeric, discount numeric, tax numeric) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT total - coalesce(discount, 0) - coalesce(tax, 0)';
CREATE FUNCTION order_band(total numeric) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN total < 50 THEN 'small' WHEN total < 250 THEN 'medium' ELSE 'large' END;
END $$;

-- It is volatile by default, as most applications' functions are.
CREATE FUNCTION safe_div(a numeric, b numeric) RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN b = 0 THEN NULL ELSE round(a / b, 4) END;
END $$;

CREATE FUNCTION current_tenant() RETURNS int LANGUAGE sql STABLE
    AS $$ SELECT coalesce(nullif(current_setting('app.tenant_id', true), ''), '1')::int $$;
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
ALTER TABLE users ENABLE ROW LEVEL SECURITY;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
CREATE POLICY tenant ON orders USING (tenant_id = current_tenant());
CREATE POLICY tenant ON users USING (tenant_id = current_tenant());
CREATE POLICY tenant ON events USING (tenant_id = current_tenant());

-- Row security applies to whoever reads these views, since their owner does not own the tables.
-- A predefined role serves, so that nothing outlives the database.
CREATE VIEW my_orders AS SELECT * FROM orders;
CREATE VIEW my_users AS SELECT * FROM users;
CREATE VIEW my_events AS SELECT * FROM events;
GRANT CREATE ON SCHEMA :schema TO pg_database_owner;
GRANT SELECT ON orders, users, events TO pg_database_owner;
ALTER VIEW my_orders OWNER TO pg_database_owner;
ALTER VIEW my_users OWNER TO pg_database_owner;
ALTER VIEW my_events OWNER TO pg_database_owner;

-- A summary that a nightly job keeps up to date, with one row in twenty out of date and as many missing.
CREATE TABLE daily AS
SELECT o.tenant_id, o.created_at::date AS d,
       sum(i.quantity * i.unit_price) + (min(o.id) % 20 = 0)::int AS rev, count(*) AS n
FROM orders o JOIN order_items i ON i.order_id = o.id
GROUP BY 1, 2 HAVING min(o.id) % 20 <> 1;
ALTER TABLE daily ADD PRIMARY KEY (tenant_id, d);
