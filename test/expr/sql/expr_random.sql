-- Random expressions over ordinary and boundary values give stock's values, digits and errors.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql

SET timezone = 'America/Sao_Paulo';
CREATE FUNCTION users_own(x int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN x / 2; END';

-- Per type: an ordinary value from the random int4 h, and the values at its limits.
CREATE TABLE types (type text, ordinary text, limits text[]);
INSERT INTO types VALUES
    ('int2', 'h % 100', '{0, -1, 32767, -32768}'),
    ('int4', 'h % 10000', '{0, -1, 46341, 2147483647, -2147483648}'),
    ('int8', 'h', '{0, -1, 3037000500, 9007199254740993, 9223372036854775807, -9223372036854775808}'),
    ('float4', 'h / 1e5', '{0, -0, 0.5, 2.5, NaN, Infinity, 3e38, 1e-45, 2147483648}'),
    ('float8', 'h / 1e5', '{0, -0, 1.5, NaN, -Infinity, 1e308, 5e-324, 32767.5, 9223372036854775808}'),
    ('numeric', 'round(h / 1e5, 2)',
     '{0, 0.000, -0.5, 9999.995, 10000, NaN, Infinity, 1e-38, 1e-39, 9223372036854775807.5,
       92233720368547758.07, 99999999999999999999999999999999999999, -1e60}'),
    ('date', $$date '2018-11-04' + h % 900$$,
     '{infinity, -infinity, 0001-01-01, "0044-03-15 BC", 9999-12-31, 300000-01-01, 2000-02-29}'),
    ('timestamp', $$timestamp '2018-11-04' + h * interval '9 ms'$$,
     '{infinity, "0001-01-01 BC", 294276-12-31, "2018-11-04 00:30", "1999-12-31 23:59:59.999999"}'),
    ('timestamptz', $$timestamptz '2018-02-18' + h * interval '9 ms'$$,
     '{-infinity, 1900-01-01, "2018-02-17 23:30-02", "2018-02-17 23:30-03", 20000-01-01}'),
    ('text', $$translate(to_hex(h % 999), 'abc1', 'é%_ ')$$, ARRAY['', ' ', '\', repeat('é2', 3000), 'ΟΔΟΣ', 'İIıiß', 'ǅŉЁж', U&'I\0307', '12',
        '  a,b,,é, ', 'aaa', 'Anna Z@`[{', 'annab', '2é2é2€', 'bb']),
    ('jsonb', $$jsonb_build_object('a', h % 3, 'bb', to_hex(h % 2), 'c', jsonb_build_array(h % 2, 'x'),
                                   'd', jsonb_build_object('a', (h % 4) / 2.0, 'bb', h > 0))$$,
     ARRAY['null', '1', '"x"', '[]', '{}', '[1, ["x"], {"a": 1}]', '{"a": null}', '{"a": 1.0}',
           '{"c": ["x"]}', '{"c": "x"}', '{"d": {"bb": true}}', '{"a": 1e40, "": 0}', '[1]', '{"a": 1}',
           '{"a": -0.050, "c": [[0, "x"], {"0": 1e-20}], "d": {"a": [7]}}', '["a", "bb", 1]', '"a"',
           jsonb_build_object('a', 2.5, 'bb', repeat('long', 900), 'c', '[1, "a"]'::jsonb,
                              'd', jsonb_build_object('a', 1, 'k39', repeat('é', 2000)))::text,
           jsonb_build_array('a', repeat('long', 900))::text,
           (SELECT jsonb_object_agg('k' || n, n) || '{"bb": "1"}' FROM generate_series(1, 40) n)::text,
           (SELECT jsonb_object_agg('k' || n, n) || '{"a": 1}' FROM generate_series(1, 900) n)::text]),
    ('bpchar', 'to_hex(h % 99)::char(10)', '{"", " ", "2 ", "2", "eight  8 "}'),
    ('money', 'h % 999', '{0, -0.01, 92233720368547758.07}'),
    ('size', '(enum_range(NULL::size))[1 + (h & 1) * 2]', '{medium}'),
    ('interval', 'make_interval(months => h % 3 * (h & 7), days => h % 5 * (h >> 4 & 15), secs => h / 1e4)',
     '{0, "1 day", "24 h", "-1 mon 30 days", "1 us", "15 min", "7000 years", "178956970 years 7 mons",
       "-178956970 years -8 mons", "2147483647 days", "-2147483648 days", "2562047788 h"}'::text[] ||
     CASE WHEN current_setting('server_version_num')::int >= 170000 THEN '{infinity, -infinity}'::text[] END),
    ('uuid', $$lpad(to_hex(h % 9), 16, '8') || rpad(to_hex(h % 7), 16, 'a')$$,
     '{00000000-0000-0000-0000-000000000000, ffffffff-ffff-ffff-ffff-ffffffffffff}'),
    ('_int2', 'ARRAY[h % 100, h % 3, h % 7, nullif(h % 5, 0)]::int2[]',
     ARRAY['{}', '{NULL}', '{1}', '[-1:1]={0,1,2}', '{{1,2},{0,-1}}', '[2147483646:2147483646]={1}',
           array_fill(1, '{600}')::text, array_fill(2, '{9000}')::text]),
    ('_text', $$string_to_array(translate(to_hex(h % 999), 'abc1', 'é%_ '), NULL, '7')$$,
     ARRAY['{}', '{NULL}', '{""}', '{{2},{3}}', ARRAY['2', repeat('x', 200), '12']::text,
           ARRAY[repeat('é2', 3000)]::text]),
    ('bool', 'h > 0', '{true}');

-- {type} stands for an expression of that type, and {=type} for a constant.
CREATE TABLE forms (type text, form text);
INSERT INTO forms
SELECT type, replace(form, 'T', type) FROM types, unnest(ARRAY[
    'case when {bool} then {T} else {T} end', 'case when {bool} then {T} when {bool} then {T} end',
    'case {int2} when 1 then {T} when 0 then {T} end', 'coalesce({T}, {T})', 'nullif({T}, {T})',
    'case {T} when {=T} then {=T} when {=T} then {T} when {=T} then {T} when {=T} then {=T} end',
    'case {T} when {T} then {T} when {=T} then {=T} else {=T} end',
    'case when T_1 = {=T} then {=T} when T_1 = {=T} then {T} when T_1 = {=T} then {T} else {T} end',
    'case when T_1 < T_2 then greatest(T_1, T_2) else coalesce(greatest(T_1, T_2), {T}) end',
    'greatest({T}, {T})', 'least({T}, {=T}, {T})']) form
UNION ALL
SELECT 'bool', replace(form, 'T', type) FROM types, unnest(ARRAY[
    '{T} = {T}', '{T} <> {=T}', '{T} < {T}', '{T} >= {=T}', '{T} between {T} and {T}', '{T} is null',
    '{T} in ({=T}, {=T}, {=T})', '{T} not in ({=T}, {=T})']) form
UNION ALL
SELECT t.type, format(t.form, zone)
FROM unnest('{America/New_York, Australia/Lord_Howe, Pacific/Apia, utc, PST, MSK, UTC+3, Nowhere}'::text[]) zone,
     (VALUES ('timestamp', '{timestamptz} at time zone %L'), ('timestamptz', '{timestamp} at time zone %L'),
             ('timestamptz', $$date_trunc('day', {timestamptz}, %L)$$),
             ('timestamptz', $$date_trunc('hour', {timestamptz}, %L)$$),
             ('timestamptz', $$date_trunc('month', {timestamptz}, %L)$$)) t (type, form)
UNION ALL
SELECT 'text', format('to_char({%s}, %L)', source, pattern)
FROM unnest('{timestamp, timestamptz}'::text[]) source,
     unnest(ARRAY['YYYY-MM', 'Dy IW', 'hh12 am', 'DD HH24:MI', 'SS', 'Mon OF']) pattern
UNION ALL
SELECT t.type, format(t.form, name)
FROM unnest('{C, icu_order, icu_turkish, libc_order}'::text[]) name,
     (VALUES ('text', 'lower({text} collate %I) collate "default"'),
             ('text', 'upper({text} collate %I) collate "default"'),
             ('bool', $${text} collate %I ilike '%%É%%'$$), ('bool', '{text} collate %I not ilike {=text}'),
             ('bool', $${bpchar} collate %I ilike 'A%%'$$)) t (type, form)
UNION ALL
SELECT t.type, format(t.form, key)
FROM unnest('{a, bb, c, d, k39, ""}'::text[]) key,
     (VALUES ('jsonb', '{jsonb} -> %L'), ('text', '{jsonb} ->> %L'), ('int4', '{jsonb} ->> %L'),
             ('bool', '{jsonb} @> {=jsonb}'), ('bool', '{jsonb} -> %L @> {=jsonb}'),
             ('bool', '{jsonb} ? %L'), ('bool', $${jsonb} ?| ARRAY[%L, 'x']$$),
             ('bool', $${jsonb} ?& ARRAY[%L, 'a']$$), ('jsonb', '({jsonb})[%L]'),
             ('jsonb', '({jsonb})[%L][0]'), ('text', $$jsonb_1 -> 'd' ->> %L$$),
             ('text', $${jsonb} #>> ARRAY['d', %L]$$)) t (type, form)
UNION ALL
SELECT t.type, format(t.form, path)
FROM unnest(ARRAY['{}', '{"0"}', '{c,-1}', '{c," +1"}', '{c,1x}', '{c,0,1}', '{c,1,0}', '{c,NULL}',
                  '{c,-2147483648}', '{c,4294967296}', '{{"d"},{"a"}}']) path,
     (VALUES ('jsonb', '{jsonb} #> %L'), ('text', '{jsonb} #>> %L'), ('bool', '{jsonb} ?& %L')) t (type, form)
UNION ALL
SELECT t.type, format(t.form, name)
FROM unnest('{C, icu_order, icu_numbers, icu_no_case, libc_order}'::text[]) name,
     (VALUES ('bool', '{text} collate %I < {text} collate %1$I'), ('bool', '{text} collate %I >= {=text}'),
             ('bool', '{bpchar} collate %I <= {bpchar} collate %1$I'), ('bool', $${text} collate %I ~* 'É|^a+'$$),
             ('int4', 'strpos({text} collate %I, {=text})')) t (type, form)
UNION ALL
SELECT t.type, format(t.form, wanted)
FROM unnest(ARRAY[$$''$$, $$','$$, $$'é'$$, $$'aa'$$, $$' 2'$$, '{text}']) wanted,
     (VALUES ('text', 'split_part({text}, %s, {int2} %% 4)'), ('text', $$replace({text}, %s, {text})$$),
             ('int4', 'position(%s in {text})'), ('bool', 'starts_with({text}, %s)'),
             ('text', 'btrim({text}, %s)'), ('text', 'rtrim({text}, %s)')) t (type, form)
UNION ALL
SELECT a, replace(replace(form, 'A', a), 'B', b)
FROM unnest('{int2, int4, int8, float4, float8, numeric}'::text[]) a,
     unnest('{int2, int4, int8, float4, float8, numeric}'::text[]) b,
     unnest(ARRAY['{A} + {B}', '{B} - {A}', '{A} * {B}', '{A} / {B}', '{B}']) form
UNION ALL
SELECT type, replace(form, 'T', type)
FROM unnest('{int2, int4, int8, numeric}'::text[]) type,
     unnest(ARRAY['{T} % {T}', '- {T}', 'abs({T})', '{T} + {T}', '{T} * {T}', '{T} / {T}']) form
UNION ALL
SELECT 'bool', format('{%s} %s {%s%s}', a, operator, constant, b)
FROM unnest('{date, timestamp, timestamptz}'::text[]) a, unnest('{date, timestamp, timestamptz}'::text[]) b,
     unnest('{<, <=, =, <>, >=, >}'::text[]) operator, unnest('{"", =}'::text[]) constant WHERE a <> b
UNION ALL
SELECT a, format('{%s}', b)
FROM unnest('{date, timestamp, timestamptz}'::text[]) a, unnest('{date, timestamp, timestamptz}'::text[]) b
UNION ALL
SELECT t.type, format(t.form, unit, source)
FROM unnest('{year, quarter, month, week, day, hour, minute, second}'::text[]) unit,
     unnest('{timestamp, timestamptz}'::text[]) source,
     LATERAL (VALUES ('numeric', 'extract(%s from {%s})'), ('float8', 'date_part(%L, {%s})'),
                     (source, 'date_trunc(%L, {%s})')) t (type, form)
UNION ALL
SELECT t.type, replace(t.form, 'T', source)
FROM unnest('{timestamp, timestamptz}'::text[]) source,
     LATERAL (VALUES (source, '{T} + {interval}'), (source, '{T} - {=interval}'), ('interval', '{T} - {T}'),
                     ('interval', 'age({T}, {T})'), (source, 'date_bin({interval}, {T}, {T})'),
                     (source, $$date_bin('15 min', {T}, {=T})$$), ('numeric', 'extract(doy from {T})'),
                     ('numeric', 'extract(week from {T})')) t (type, form)
UNION ALL
SELECT t.type, format(t.form, unit)
FROM unnest('{epoch, year, quarter, month, day, hour, minute, second}'::text[]) unit,
     (VALUES ('numeric', 'extract(%s from {interval})'), ('float8', 'date_part(%L, {interval})')) t (type, form)
UNION ALL
SELECT t.type, replace(t.form, 'E', element)
FROM unnest('{int2, text}'::text[]) element,
     LATERAL (VALUES ('bool', '{E} = any({_E})'), ('bool', '{E} <> all({_E})'), ('bool', '{_E} && {_E}'),
                     ('bool', '{_E} @> {=_E}'), ('bool', '{_E} <@ {_E}'), (element, '({_E})[2]'),
                     (element, '({_E})[int2_1 % 4]'), (element, '({=_E})[{int2}]'),
                     ('int4', 'cardinality({_E})'), ('int4', 'array_length({_E}, {int2} % 3)')) t (type, form)
UNION ALL
SELECT t.type, replace(t.form, 'T', source)
FROM unnest('{int2, int4, int8, float4, float8, numeric, bool, date, uuid}'::text[]) source,
     LATERAL (VALUES ('text', '{T}'), (source, '{T}::text')) t (type, form)
UNION ALL VALUES
    ('interval', '{interval} + {interval}'), ('interval', '{interval} - {interval}'), ('interval', '- {interval}'),
    ('interval', '{interval} * {float8}'), ('interval', '{int2} * {interval}'), ('interval', '{interval} / {int2}'),
    ('timestamp', '{date} + {interval}'), ('timestamp', '{date} - {=interval}'),
    ('timestamptz', 'to_timestamp({float8} * 9999)'), ('float8', 'round({float8})'), ('float8', 'trunc({float8})'),
    ('numeric', 'floor({numeric} / {numeric})'), ('numeric', 'round({numeric} / {=numeric}, 3)'),
    ('numeric', 'trunc({int8} / 0.3)'), ('int4', 'width_bucket({numeric}, {numeric}, {=numeric}, {int2})'),
    ('int4', 'width_bucket({float8}, -9999, {float8}, 30)'), ('bool', '{int8} = any({_int2})')
UNION ALL
SELECT 'bool', form FROM generate_series(1, 8), unnest(ARRAY[
    '{bool} and {bool}', '{bool} or {bool} or {bool}', 'not {bool}', '{int4} < {int8}',
    '{float4} = {float8}', $${text} like '%2%'$$, $${text} not like '_é%'$$, $${text} like '2%\%'$$,
    $${bpchar} like '%2'$$, '{text} like {=text}']) form
UNION ALL VALUES
    ('numeric', 'floor({numeric})'), ('numeric', 'ceil({numeric} / 7)'), ('numeric', 'trunc({numeric}, 1)'),
    ('float8', 'floor({float8})'), ('float8', 'ceil({float8})'), ('numeric', 'extract(epoch from {date})'),
    ('numeric', 'extract(epoch from {timestamp})'), ('numeric', 'extract(epoch from {timestamptz})'),
    ('float8', $$date_part('epoch', {timestamptz})$$), ('int4', 'case when {bool} then {=int4} else 0 end'),
    ('numeric', 'round({numeric}, 1)'), ('numeric', '{numeric}::numeric(8, 3)'),
    ('numeric', '{numeric}::numeric(5, -1)'), ('numeric', 'extract(isodow from {date})'),
    ('numeric', 'extract(year from {date})'), ('int4', '{date} - {date}'), ('date', '{date} + {int4}'),
    ('int4', 'users_own({int4})'), ('int4', '(select {int4})'), ('int8', '{int8} & {int8}'),
    ('text', 'substring({text} from {int2} for {int2})'), ('text', 'substring({text} from 2 for 2)'),
    ('text', 'substr({text}, 2)'), ('text', '{bpchar}'), ('text', '{size}'), ('int4', 'length({text})'), ('text', '{text} || {text}'),
    ('text', 'trim({text})'), ('text', 'ltrim({text})'), ('text', 'left({text}, {int2} % 5)'),
    ('text', 'right({text}, {int4})'), ('text', 'right({text}, {int2} % 5)'), ('jsonb', '{jsonb} -> {text}'),
    ('jsonb', '{jsonb} -> ({int2} % 3)'), ('text', '{jsonb} ->> {int4}'), ('bool', '{jsonb} ? {text}'),
    ('bool', '{text} ~ {=text}'), ('bool', $${bpchar} !~ '2 *$'$$), ('bool', $${text} similar to '%(2|é)_'$$),
    ('timestamptz', $$now() - interval '1 day'$$);

-- Each table has two columns per type.  One value in "rarity" is NULL, and one is at a limit.
CREATE PROCEDURE create_table(name text, n int, rarity int) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %I AS SELECT id, %s FROM generate_series(1, %s) id', name,
        (SELECT string_agg(format(
            '(SELECT CASE (h >> 8 & 65535) %% %s WHEN 1 THEN NULL
                          WHEN 2 THEN (%L::text[])[1 + (h & 255) %% %4$s]::%3$s ELSE (%5$s)::%3$s END
              FROM hashint4(id * 1000 + %6$s) h) AS %3$s_%7$s',
            rarity, limits, type, cardinality(limits), ordinary, draw(1000), copy), ', ')
         FROM types, generate_series(1, 2) copy), n);
END $$;
CALL create_table('plain', 1500, 1);
CALL create_table('rare', 3000, 2000);
CALL create_table('harsh', 100, 4);

CREATE FUNCTION random_expression(wanted text, depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
    hole text;
BEGIN
    IF wanted LIKE '=%' OR draw(12) = 0 THEN
        wanted := ltrim(wanted, '=');
        EXECUTE format('SELECT quote_nullable(%s_1) FROM harsh WHERE id = $1', wanted)
            INTO result USING 1 + draw(100);
        -- An array's braces must not be taken for a hole.
        RETURN format('(%s::%s)', replace(regexp_replace(result, '^''', 'E'''), '{', '\173'), wanted);
    ELSIF depth = 0 THEN
        RETURN format('%s_%s', wanted, 1 + draw(2));
    END IF;
    result := pick(ARRAY(SELECT form FROM forms WHERE type = wanted ORDER BY form COLLATE "C"));
    LOOP
        hole := substring(result FROM '\{(=?\w+)\}');
        EXIT WHEN hole IS NULL;
        result := overlay(result PLACING random_expression(hole, draw(depth))
                          FROM strpos(result, '{' || hole) FOR length(hole) + 2);
    END LOOP;
    RETURN format('((%s)::%s)', result, wanted);
END $$;

-- Where two rows fail differently, either error may be reported.
CREATE FUNCTION try_case(OUT taken bool, OUT raised bool, OUT failure text) LANGUAGE plpgsql AS $$
DECLARE
    value text := random_expression(pick(ARRAY(SELECT type FROM types ORDER BY type COLLATE "C")), 3);
    query text := format('SELECT id, %s FROM %s WHERE %s %s', value, pick('{plain, rare, harsh}'::text[]),
                         pick(ARRAY['true', random_expression('bool', 3)]),
                         pick(ARRAY['', '', 'LIMIT 5']));
    before bigint := executions('scan');
    stock text := outcome(query, false);
    ours text;
BEGIN
    PERFORM set_config('hwc.simd', pick(ARRAY['portable', 'auto']), true);
    ours := outcome(query, true);
    raised := stock LIKE 'error%';
    taken := executions('scan') > before;
    IF stock <> ours AND NOT (raised AND ours LIKE 'error%') THEN
        failure := format('%s: %s, not %s', query, ours, stock);
    END IF;
END $$;

SELECT count(*) AS cases, avg((c).taken::int) FILTER (WHERE NOT (c).raised) > 0.85 AS most_taken,
       avg((c).raised::int) BETWEEN 0.02 AND 0.3 AS some_raised, string_agg((c).failure, E'\n') AS failures
FROM (SELECT try_case() AS c FROM generate_series(1, 4500) OFFSET 0) cases;

-- Times around these zones' changes, in and out of order.
CREATE TABLE moments AS
SELECT timestamptz '1890-01-01 UTC' + (hashint4(n) & 65535) * interval '24 h' + n * interval '1 min' AS at
FROM generate_series(1, 3000) n
UNION ALL
SELECT generate_series(timestamptz '2011-01-01 UTC', '2012-01-02 UTC', '45 min');
SELECT count(*) AS cases, string_agg(query, E'\n') FILTER (WHERE differs) AS failures
FROM unnest('{America/Sao_Paulo, Australia/Lord_Howe, Pacific/Apia, Africa/Casablanca, Europe/Moscow,
              EST5EDT, UTC-30, CEST}'::text[]) zone,
     format($$SELECT at AT TIME ZONE %1$L, at AT TIME ZONE 'UTC' AT TIME ZONE %1$L,
                     date_trunc('day', at, %1$L), date_trunc('week', at, %1$L),
                     to_char(at, 'DDD'), to_char(at, 'HH24'), at AT TIME ZONE nullif(own, 'UTC+1'),
                     at AT TIME ZONE 'UTC' AT TIME ZONE own
              FROM (SELECT at, CASE WHEN timestamp_hash(at::timestamp) %% 3 = 0 THEN %1$L
                               ELSE 'UTC+' || (timestamp_hash(at::timestamp) & 31) END AS own
                    FROM moments OFFSET 0) zoned$$, zone) query,
     LATERAL (SELECT outcome(query, false) <> outcome(query, true) AS differs) o;

-- A function is called once for each distinct input, unless it is volatile.
CREATE SEQUENCE calls;
CREATE FUNCTION counted(x int) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS $$BEGIN PERFORM nextval('calls'); RETURN x * 2; END$$;
SET hwc.enable = on;
SELECT sum(counted(id % 7)) FROM rare;
SELECT last_value < 50 AS remembered, setval('calls', 1, false) FROM calls;
ALTER FUNCTION counted VOLATILE;
SELECT sum(counted(id % 7)) FROM rare;
SELECT last_value FROM calls;

SET client_min_messages = warning;
DROP SCHEMA expr_random CASCADE;
