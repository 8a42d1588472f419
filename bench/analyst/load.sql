-- A booking system's tables.  Text has an ICU collation, and all values come from hashing the id.
CREATE FUNCTION draw(id bigint, seed int, n int) RETURNS int IMMUTABLE
    RETURN ((hashint8extended(id, seed) & 2147483647) % n)::int;

-- Squaring a uniform draw makes the first airports and customers the busy ones.
CREATE FUNCTION skewed(id bigint, seed int, n int) RETURNS int IMMUTABLE
    RETURN floor(n * (draw(id, seed, 1000000) / 1e6::float8) ^ 2)::int;

CREATE COLLATION english (provider = icu, locale = 'en-US');
CREATE FUNCTION code(n int) RETURNS varchar(4) IMMUTABLE
    RETURN chr(65 + n * 7 % 26) || chr(65 + n / 26 % 26) || chr(65 + n / 676);

CREATE TABLE airports AS
SELECT code(n)::varchar(4) COLLATE english AS iata, ('Airport ' || n)::varchar(255) COLLATE english AS name,
       left(code(draw(n, 1, 52)), 2)::varchar(2) COLLATE english AS state
FROM generate_series(0, 2999) n;

CREATE TABLE flights WITH (autovacuum_enabled = off) AS
SELECT id, timestamptz '2001-01-01 UTC' + id * 260000 / :flights * interval '1 min' AS departed,
       skewed(id, 2, 60) * skewed(id, 3, 8) - draw(id, 4, 25) AS delay, 80 + skewed(id, 5, 2500) AS distance,
       code(skewed(id, 6, 230))::varchar(4) COLLATE english AS origin,
       code(skewed(id, 7, 230))::varchar(4) COLLATE english AS destination
FROM generate_series(1::bigint, :flights) id;

CREATE TABLE customers WITH (autovacuum_enabled = off) AS
SELECT id, (lower(given) || id || '@example.' || (ARRAY['com', 'org', 'net'])[1 + draw(id, 8, 3)])::varchar(255)
               COLLATE english AS email,
       (given || ' ' || family)::varchar(255) COLLATE english AS name,
       timestamptz '2000-01-01 UTC' + draw(id, 9, 30000000) * interval '1 s' AS created_at
FROM generate_series(1::bigint, :customers) id,
     LATERAL (SELECT (ARRAY['Ada', 'Björn', 'Chen', 'Dalia', 'Éva', 'Femi', 'Goran', 'Hana'])[1 + draw(id, 10, 8)],
                     (ARRAY['Oak', 'Núñez', 'Birch', 'Åsen', 'Reed', 'Lake', 'Stone'])[1 + draw(id, 11, 7)]
             ) names (given, family);

CREATE TYPE booking_status AS ENUM ('pending', 'paid', 'cancelled', 'refunded');
CREATE TABLE bookings WITH (autovacuum_enabled = off) AS
SELECT id, 1 + skewed(id, 12, :customers)::bigint AS customer_id,
       1 + draw(id, 13, :flights)::bigint AS flight_id,
       timestamptz '2001-01-01 UTC' + (id * 15000000 / :bookings + draw(id, 14, 10)) * interval '1 s' AS created_at,
       (CASE draw(id, 15, 10) WHEN 0 THEN 'pending' WHEN 1 THEN 'cancelled' ELSE 'paid' END)::booking_status AS status,
       (50 + draw(id, 16, 90000) / 100.0)::numeric(12, 2) AS amount,
       jsonb_build_object('channel', (ARRAY['web', 'phone', 'app', 'desk'])[1 + draw(id, 17, 4)],
                          'bags', draw(id, 18, 4),
                          'cabin', CASE draw(id, 19, 4) WHEN 0 THEN 'business' ELSE 'economy' END,
                          'utm', jsonb_build_object('source', 'source' || draw(id, 20, 5),
                                                    'campaign', 'c' || draw(id, 21, 200))) AS props
FROM generate_series(1::bigint, :bookings) id;

ALTER TABLE airports ADD PRIMARY KEY (iata);
ALTER TABLE flights ADD PRIMARY KEY (id);
ALTER TABLE customers ADD PRIMARY KEY (id);
ALTER TABLE bookings ADD PRIMARY KEY (id), ALTER customer_id SET NOT NULL;
CREATE INDEX ON flights (departed);
CREATE UNIQUE INDEX ON customers (email);
CREATE INDEX ON bookings (customer_id);
CREATE INDEX ON bookings (flight_id);
CREATE INDEX ON bookings (created_at);
