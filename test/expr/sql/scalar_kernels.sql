-- Kernels give stock's bytes at the edges of what they take on.  In expr_random.sql a value beyond
-- those edges often sends its whole batch to core.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql

CREATE FUNCTION failures(source text, VARIADIC expressions text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    query text;
    stock text;
    before bigint;
BEGIN
    FOR query IN SELECT format('SELECT %s FROM %s', unnest(expressions), source) LOOP
        stock := outcome(query, false);
        before := executions('scan');
        IF stock LIKE 'error%' OR stock <> outcome(query, true) OR executions('scan') = before THEN
            RETURN NEXT query || ': ' || stock;
        END IF;
    END LOOP;
END $$;

-- The ends of months, and hours that are skipped or repeated, in all pairs.
CREATE TABLE moments AS
SELECT day + hour * interval '50 min 0.25 s' AS at
FROM unnest('{2011-12-30, 2016-01-31, 2016-02-29, 2017-10-14, 2017-10-15, 2018-02-17, 2018-02-18,
              2018-03-31, 1899-12-31}'::timestamp[]) day, generate_series(0, 4) hour;
CREATE TABLE pairs AS
SELECT x.at AT TIME ZONE 'UTC' AS a, y.at AT TIME ZONE 'UTC' AS b, x.at AS c, y.at AS d,
       CASE WHEN h % 9 <> 0 THEN make_interval(months => h % 3 * (h & 7), days => w % 3 * (w & 31),
                                               secs => h % 3 * (w % 99999) / 7.0) END AS span, h % 50 AS k
FROM moments x, moments y, timestamp_hash(x.at + (y.at - '2000-01-01') / 7) h, hashint4(h) w;
SELECT zone, failure
FROM unnest('{UTC, America/Sao_Paulo, Pacific/Apia, UTC+50}'::text[]) zone,
     failures('pairs' || left(set_config('timezone', zone, true), 0),
              'a + span', 'a - span', $$a + interval '1 mon'$$, $$a - interval '1 day'$$, 'c + span',
              'c::date - span', 'a - b', 'c - d', 'age(a, b)', 'age(c, d)', $$date_bin('50 min 0.25 s', a, b)$$,
              $$date_bin((abs(k) + 1) * interval '1 day 1 s', c, d)$$, 'extract(week from a)',
              'extract(doy from a)', $$to_timestamp(date_part('epoch', a) / 3)$$) failure;
SELECT failures('pairs', 'span < a - b', 'span = span * 1', 'span + (a - b)', 'span - age(a, b)', '- span',
                'span * k', 'k / 8.0 * span', 'span / 3', 'span / -0.5', 'extract(epoch from span)',
                'extract(second from span)', 'extract(minute from span)', 'extract(hour from span)',
                'extract(month from span)', 'extract(year from span)', $$date_part('epoch', span)$$,
                $$date_part('second', span)$$, $$date_part('day', span)$$);

-- A zone for each row: more zones than a batch takes on, some of them rare, and one that only core knows.
SELECT failures($$(SELECT a, c, CASE WHEN k > 45 THEN NULL WHEN k < -40 THEN 'MSK' WHEN k < 0 THEN 'Pacific/Apia'
                                    ELSE format('UTC+%s:%s', k % 12, timestamp_hash(c + (d - c) / 3) & 31) END AS zone
                   FROM pairs OFFSET 0) zoned$$, 'a AT TIME ZONE zone', 'c AT TIME ZONE zone');

-- Quotients that are whole, a half, or next to one, with dividends of up to 18 digits.
CREATE TABLE numbers AS
SELECT digits, ((n * 10::numeric ^ digits + off) * 0.01)::numeric(20, 2) AS x, nullif(n, 7)::numeric(4, 1) AS y,
       nullif(n, 3) AS k, (n / 10.0)::float8 AS f
FROM unnest('{0, 2, 12, 14, 16}'::int[]) digits, generate_series(-60, 60) n, generate_series(-1, 1) off;
SELECT failure
FROM unnest('{0, 2, 12, 14, 16}'::int[]) digits,
     failures('numbers WHERE digits = ' || digits,
              'floor(x / 25.0)', 'ceil(x / 0.03)', 'floor(x / 1e14)', 'ceil(x / 1e16)', 'round(x / 2e14)',
              'trunc(x / nullif(y, 0), 2)', 'round(x / nullif(abs(k), 0), 3)', 'round(x, 1)', 'floor(x)',
              'x::int8', 'width_bucket(x, -30, 30.5, 121)', 'width_bucket(x, 6e12, -6e12, 12)',
              'width_bucket(y, x, 1e15 + 0.5, 7)') failure;
SELECT failures('numbers', 'width_bucket(f, -3, 3, 60)', 'width_bucket(f, 0.7, -2.1, 28)', 'round(f)', 'trunc(f)',
                'greatest(k, 0)', 'least(k, digits, NULL)', 'greatest(k, nullif(digits, 2))', 'greatest(y, k)',
                'least(k, y, x, 0.000)', $$greatest(-f, f, nullif('NaN', f * 'Infinity'))$$, 'least(f::real, -0.0::real)');

-- Each spelling on its own, since many are errors.
CREATE TABLE spellings AS
SELECT row_number() OVER () AS id, s FROM unnest(ARRAY[
    '', '-', '.', '0', '-0', '-0.00', '+1', '1.', '.5', '1.2.3', ' 1', '1 ', '007', '1_000', '0x1F', '1e3', '1-',
    '32767', '32768', '-32768', '-32769', '2147483648', '-2147483648', '999999999999999999',
    '9223372036854775808', '18446744073709551617', '0.00000000000000001', '9007199254740993', '0.1',
    '16777217', '1.6777215', '8388608.5', 'NaN', 't', 'tr', 'true', 'truer', 'f', 'false', 'FALSE', 'fals0', 'o', 'on',
    '2024-02-29', '2023-02-29', '0000-01-01', '0001-12-31', '2024-13-01', '2024-00-10', '2024-01-00', '2024-1-011',
    'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380A1F', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1g',
    'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1:', 'a0eebc999c0b-4ef8-bb6d-6bb9-bd380a11']) s;
SET datestyle = 'SQL, DMY';
SELECT count(*) AS cases, string_agg(query, E'\n') FILTER (WHERE outcome(query, false) <> outcome(query, true)) AS failures
FROM spellings, unnest('{int2, int4, int8, float4, float8, numeric, bool, date, uuid}'::text[]) type,
     format('SELECT s::%s, s::%1$s::text FROM spellings WHERE id IN (%s, 4)', type, id) query;
RESET datestyle;

-- Labels whose OIDs are in order, and one that was put between them.  Arrays of each alignment.
CREATE TABLE things AS
SELECT n, (enum_range(NULL::size))[1 + n % 2 * 2] AS plain,
       (enum_range(NULL::size))[CASE WHEN n > 2500 THEN n % 4 ELSE 1 + n % 2 * 2 END] AS mixed,
       md5((n % 5)::text)::uuid AS u, ARRAY[md5((n % 3)::text)::uuid, NULL] AS us,
       ARRAY[n % 3, n % 7]::int8[] AS longs, ARRAY[n / 7.0, NULL, n] AS exact,
       ARRAY[repeat('x', n % 200), (n % 9)::text]::varchar[] AS words,
       ARRAY[(enum_range(NULL::size))[n % 4]] AS sizes
FROM generate_series(1, 3000) n;
SELECT failures('things', 'plain < mixed', $$mixed >= 'medium'$$, 'mixed::text', 'u::text', 'u < us[1]',
                'u = ANY (us)', 'us @> ARRAY[u]', 'n % 7 <> ALL (longs)', $$longs <@ '{0, 1, 2}'$$, 'longs[2]',
                'exact[3] + exact[1]', 'words[2]', 'words[1]', $$'3' = ANY (words)$$, $$words && '{x, 4}'$$,
                $$'X' COLLATE icu_no_case = ANY (words)$$, 'plain = ANY (sizes)', $$sizes && '{medium}'$$,
                $$exact @> '{1.00}'$$, 'row_number() OVER (ORDER BY plain DESC, n), n',
                'row_number() OVER (ORDER BY mixed, n), n');
SELECT failures('things GROUP BY n % 50', 'min(plain), max(plain), min(mixed), max(mixed)');
SELECT failures('(SELECT * FROM things ORDER BY mixed DESC NULLS LAST, n LIMIT 1400) t', 'n');

-- A chart's key rises out of every range that the map of groups has chosen for it.
CREATE TABLE readings AS
SELECT timestamp '2025-01-01' + n * interval '7 s' AS at, n % 5 AS host, (n % 99 / 8.0)::numeric(6, 3) AS x
FROM generate_series(1, 40000) n;
SELECT failures($$readings WHERE x > 1 GROUP BY floor(extract(epoch FROM at) / 600) * 600,
                                                date_bin('1 h', at, '2025-01-01'), nullif(host, 2)$$,
                'min(at), nullif(host, 2), count(*), sum(CASE WHEN x > 11 THEN x WHEN x > 9 THEN 0.5 ELSE 2 END)');

-- Aggregates of intervals: whole, in workers, and over frames.
SELECT failure
FROM unnest('{0, 2}'::text[]) workers,
     failures('pairs GROUP BY k' || left(set_config('max_parallel_workers_per_gather', workers, true), 0),
              'sum(span), avg(span), min(a - b), max(a - b), sum(span) FILTER (WHERE k > 40)',
              'avg(DISTINCT a - b), avg(span) FILTER (WHERE k > 40)') failure;
SELECT failures('pairs', 'avg(span) OVER (ORDER BY a, b), min(span) OVER (ORDER BY a, b ROWS 3 PRECEDING)',
                'sum(span) OVER (ORDER BY a, b ROWS 3 PRECEDING)');
CREATE TABLE extremes AS
SELECT row_number() OVER () AS id, span::interval FROM unnest(
    '{"1 day", "24 h", "178956970 years 7 mons", "-178956970 years -8 mons", "2147483647 days", "2562047788 h"}'::text[] ||
    CASE WHEN current_setting('server_version_num')::int >= 170000 THEN '{infinity, -infinity}'::text[] END) span;
SELECT string_agg(query, E'\n') FILTER (WHERE outcome(query, false) <> outcome(query, true)) AS failures
FROM extremes x, extremes y,
     format('SELECT sum(span), avg(span), min(span), max(span) FROM extremes WHERE id IN (%s, %s)', x.id, y.id) query;

-- A kernel that leaves nearly all rows to core pauses, and one that leaves a few is not speculated on.
CREATE TABLE stretches AS
SELECT n, CASE WHEN n < 200 OR n BETWEEN 6000 AND 8000 OR n % 900 = 0 THEN ' ' ELSE '' END || n AS s,
       repeat(',', n % 3) || n || repeat(',é,', n % 4) AS fields
FROM generate_series(1, 12000) n;
SELECT failures('stretches WHERE s::int % 3 > 0' || stop, 's::numeric, n', $$s ~ '^(?= )'$$)
FROM unnest('{"", " LIMIT 7000"}'::text[]) stop;
-- Below a LIMIT, the rows around a declined one are tested without reaching a later error.
UPDATE stretches SET s = 'x' WHERE n = 11990;
SELECT failures(format('(SELECT * FROM stretches WHERE %s LIMIT 1300) q', condition), 'n')
FROM unnest(ARRAY['s::int % 9 = 0', 's::int > 100 AND s::int % 8 = 1 AND fields <> current_user',
                  $$s::int % 7 = 0 AND n NOT IN (7, 14) AND s::numeric > (SELECT 30)$$]) condition;
SELECT failures('stretches WHERE n < 500', $$split_part(fields, ',', -1 - n % 11)$$,
                $$split_part(fields, ',,', -1 - n % 5)$$, $$split_part(fields, '', -1 - n % 2)$$);

-- Below a LIMIT, hwc takes a scan only if kernels compute all of it. Arrays of numerics have none.
RESET hwc.force;
SET hwc.enable = on;
CREATE TABLE large AS SELECT things.*, a, b, n::text AS s FROM things, (TABLE pairs LIMIT 10) pairs;
ANALYZE large;
CREATE FUNCTION plan_of(query text) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN plan;
END $$;
SELECT condition AS without_kernel
FROM unnest(ARRAY[$$a - b > '1 day'$$, $$a + n * interval '1 day' < b$$, 'extract(year from age(a, b)) = 1',
                  $$date_bin('1 h', a, b) = a$$, 'greatest(n, 5) = 7', 'width_bucket(n, 0, 9, 3) = 2',
                  's::int = 7', 's::numeric = 7', 'u::text = s', 'mixed::text = s', 'plain < mixed',
                  'n = ANY (longs)', $$words && '{x}'$$, 'longs[1] = 2', 'cardinality(us) = 3',
                  $$exact @> '{1}'$$]) condition
WHERE plan_of(format('SELECT n FROM large WHERE %s LIMIT 20000', condition))::text NOT LIKE '%HwcScan%';

SET client_min_messages = warning;
DROP SCHEMA scalar_kernels CASCADE;
