-- Loaded on both servers, so that each foreign table has a local twin.
SET client_min_messages = warning;
CREATE EXTENSION hwc;
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE SCHEMA data;
SET search_path = data, public;
SELECT setseed(0.8);

CREATE TABLE facts AS
SELECT i AS id, hashint4(i) AS k, nullif(i % 1000, 7) AS dim, (i / 100.0)::numeric(12, 2) AS amount,
       left(md5(i::text), i % 23) AS name, date '2020-01-01' + i % 900 AS day
FROM generate_series(1, 60000) i;
CREATE INDEX ON facts (id);
CREATE TABLE dims AS SELECT i AS id, left(md5(i::text), i % 23) AS name FROM generate_series(1, 1000) i;
CREATE TABLE empty (id int);
CREATE TABLE "odd ""name" ("it's" int, "select" text COLLATE "C" NOT NULL, dropped int, "a\b" int);
ALTER TABLE "odd ""name" DROP COLUMN dropped;
INSERT INTO "odd ""name" VALUES (1, E'it''s a \\', 2);
CREATE TABLE parts (id int, v text) PARTITION BY RANGE (id);
CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (0) TO (2000);
CREATE TABLE parts_high PARTITION OF parts FOR VALUES FROM (2000) TO (5000);
INSERT INTO parts SELECT i, 'v' || i FROM generate_series(0, 4999) i;

-- Short, long, compressed and out of line; one is larger than a packet and than the ring.
CREATE TABLE wide (id int, s text, b bytea);
INSERT INTO wide SELECT i, repeat('é' || i, i * i), convert_to(repeat('x', i), 'UTF8') FROM generate_series(0, 140) i;
INSERT INTO wide SELECT 200, string_agg(md5(i::text), ''), NULL FROM generate_series(1, 2000) i;
INSERT INTO wide VALUES (201, repeat('large', 700000), '\x00ff00');

-- Runs of rows whose values spread over 0 to 63 bits, with no, some or only NULLs.
CREATE TABLE kinds AS
SELECT i AS id, n AS c_int8, (n % 2147483648)::int AS c_int4, (n % 32768)::int2 AS c_int2, n > 0 AS c_bool,
       (n & 127)::int::"char" AS c_char, (n & 4294967295)::oid AS c_oid, n / 7::float8 AS c_float8,
       (n / 3::float8)::float4 AS c_float4, date '2000-01-01' + (n % 2000000)::int AS c_date,
       time '12:00' + n % 40000000000 * interval '1 us' AS c_time,
       timestamp '2000-01-01' + n % 1000000000000000 * interval '1 us' AS c_timestamp,
       timestamptz '2000-01-01 UTC' + n % 1000000000 * interval '1 s' AS c_timestamptz,
       (n * 0.001)::numeric(22, 3) AS c_fixed, round(n / 3.0, i % 9) AS c_numeric, md5(n::text)::uuid AS c_uuid,
       repeat(n::text, i % 12) AS c_text, ('ü' || n)::varchar(9) AS c_varchar, (n % 100)::char(5) AS c_bpchar,
       int8send(n) AS c_bytea, n::text::name AS c_name, n % 100000 * interval '1 day 1 s' AS c_interval,
       '0.0.0.0'::inet + (n & 16777215) AS c_inet, n::bit(40) AS c_bit, point(n, i) AS c_point,
       int8range(n / 2, n / 2 + 9) AS c_range, ARRAY[n, NULL] AS c_integers,
       ARRAY['ß"' || n, NULL] AS c_texts, jsonb_build_object('ñ', n) AS c_jsonb, (n % 9999)::money AS c_money,
       (enum_range(NULL::mood))[1 + (n & 1)] AS c_enum, (i, 'å,' || n)::pair AS c_composite,
       (1 + (n & 255))::positive AS c_domain, ('{pg_class,pg_type}'::regclass[])[1 + (n & 1)] AS c_regclass
FROM (SELECT i, CASE WHEN random() >= (ARRAY[0, 0.3, 0, 1, 0])[1 + i / 250 % 5]
                     THEN hashint8extended(i, 0) >> (63 - i / 60) END AS n
      FROM generate_series(0, 3839) i) s;
INSERT INTO kinds (id, c_int8, c_int4, c_float8, c_float4, c_date, c_time, c_timestamp, c_numeric, c_fixed) VALUES
    (-1, -9223372036854775808, -2147483648, '-0', 'NaN', '-infinity', '00:00', '-infinity', 'NaN', 'NaN'),
    (-2, 9223372036854775807, 2147483647, 'Infinity', '1e-45', 'infinity', '24:00', 'infinity', '-Infinity', 0),
    (-3, 0, 0, '4.9e-324', '-0', '4714-11-24 BC', NULL, '4714-11-24 BC', 1e-200, -0.001),
    (-4, 0, 0, 'NaN', 0, '5874897-12-31', NULL, '294276-12-31 23:59:59.999999', 1e200, NULL);

CREATE VIEW top_facts AS SELECT id, dim FROM facts LIMIT 30000;
CREATE VIEW fails_late AS SELECT id, 1 / (id - 700) AS ratio FROM facts;
CREATE FUNCTION pause_at(id int, at int) RETURNS int LANGUAGE plpgsql AS
    'BEGIN IF id = at THEN PERFORM pg_sleep(3600); END IF; RETURN id; END';
CREATE VIEW stalls AS SELECT pause_at(id, 700) AS id FROM facts;
CREATE VIEW endless AS SELECT generate_series(1, 2000000000) AS id, repeat('x', 200) AS pad;
CREATE VIEW backend AS SELECT pg_backend_pid() AS pid;
VACUUM ANALYZE facts, dims, kinds, wide;
