-- Small tables of many types, with NULLs, repeats, indexes and partitions, for random queries.
CREATE EXTENSION hwc SCHEMA information_schema; -- where SQLsmith does not look
CREATE ROLE smith;
GRANT CREATE ON SCHEMA public TO smith;
SET ROLE smith;

CREATE TABLE wide AS
SELECT n AS id, nullif(n % 7, 3)::int2 AS small, nullif(h % 50, 0) AS whole, h::int8 * n AS big,
       nullif(h % 99, 1) / 4.0::float8 AS double, (h % 9 / 2.0)::float4 AS single,
       nullif(h % 9999 / 100.0, 0)::numeric(8, 2) AS price, trim_scale(h % 30 / 4.0) AS any_scale,
       nullif(n % 3, 0) = 1 AS flag, nullif(translate(to_hex(h % 300), 'abf', 'éB%'), '1') AS label,
       to_hex(n % 11)::char(4) AS code, date '2020-03-01' + h % 40 AS day,
       timestamp '2020-03-08' + h % 99 * interval '37 min' AS local,
       nullif(timestamptz '2020-10-25 UTC' + h % 9 * interval '1 h', '2020-10-25 UTC') AS moment,
       n % 5 * interval '1 day' AS span, jsonb_build_object('a', n % 3, 'b', to_hex(n % 4)) AS document,
       md5((n % 9)::text)::uuid AS token, ARRAY[n % 2, h % 3] AS pair, int4send(h % 5) AS bytes
FROM generate_series(1, 30) n, hashint4(n) h;
CREATE INDEX ON wide (whole);
CREATE INDEX ON wide (label);

CREATE TABLE keyed (id int PRIMARY KEY, whole int NOT NULL, label varchar(9), price numeric(8, 2), day date);
INSERT INTO keyed SELECT id, id % 4, label, price, day FROM wide WHERE id < 13;

CREATE TABLE long AS SELECT n AS id, nullif(n % 40, 0)::int8 AS big, to_hex(n % 20) AS label
FROM generate_series(1, 1100) n;
CREATE INDEX ON long (id);

CREATE TABLE empty (LIKE keyed);

CREATE TABLE parted (LIKE keyed) PARTITION BY LIST (whole);
CREATE TABLE parted_low PARTITION OF parted FOR VALUES IN (0, 1);
CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
INSERT INTO parted SELECT * FROM keyed;

-- SQLsmith writes no GROUP BY, so views bring in what it leaves out.
CREATE VIEW grouped AS
SELECT small, flag, count(*) AS n, sum(price) AS price, avg(whole) AS mean, max(label) AS label,
       count(DISTINCT day) AS days FROM wide GROUP BY small, flag;
CREATE VIEW rolled AS
SELECT whole, day, grouping(day) AS level, sum(id) AS big FROM keyed GROUP BY ROLLUP (whole, day);
CREATE VIEW ordered AS
SELECT code, percentile_cont(0.5) WITHIN GROUP (ORDER BY whole) AS double,
       string_agg(label, '' ORDER BY id) AS label FROM wide GROUP BY code;
CREATE VIEW ranked AS
SELECT id, small, row_number() OVER w AS place, lag(label) OVER w AS label, sum(price) OVER w AS price
FROM wide WINDOW w AS (PARTITION BY small ORDER BY id);
CREATE VIEW latest AS SELECT DISTINCT ON (big) big, id, label FROM long ORDER BY big, id DESC;
CREATE VIEW correlated AS
SELECT id, (SELECT count(*) FROM wide WHERE small = k.whole) AS big FROM keyed k
WHERE id NOT IN (SELECT whole FROM wide WHERE whole > 0);
RESET ROLE;
ANALYZE;
