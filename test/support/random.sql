-- Opens a random regress test: schema.sql, then seeded draws and recipes for values of many types.
-- hwc is left off, and forced wherever the test switches it on.
\ir schema.sql

CREATE TYPE size AS ENUM ('small', 'large');
ALTER TYPE size ADD VALUE 'medium' BEFORE 'large';

-- Seeded draws: a number below n, and an element of an array.
CREATE SEQUENCE draws;
CREATE FUNCTION draw(n int) RETURNS int
    RETURN (hashint8(nextval('draws')) & 2147483647) % n;
CREATE FUNCTION pick(choices anyarray) RETURNS anyelement LANGUAGE sql
    AS 'SELECT choices[1 + draw(cardinality(choices))]';

-- Each makes a value from a small number s, a random int4 h and a random int8 w, all of which
-- repeat together.
CREATE TABLE recipes (recipe text, collatable bool DEFAULT false);
INSERT INTO recipes VALUES
    ('s'), ('h'), ('w'), ('(h % 32768)::int2'), ('h > 0'), ('h::oid'), ('(h % 128)::"char"'),
    ('w >> (h & 63)'), ('s::int8 << 40'), ('h::money'),
    ($$(ARRAY[-9223372036854775808, 9223372036854775807, 0, -1, w])[1 + s % 5]$$),
    ($$(ARRAY['NaN', '-NaN', '-0', 0, 'Infinity', '-Infinity', 5e-324, w, 1.0 / (h | 1)]::float8[])[1 + s % 9]$$),
    ($$(ARRAY['NaN', '-NaN', '-0', 0, 'Infinity', '-Infinity', 1e-45, w, 1.0 / (h | 1)]::float4[])[1 + s % 9]$$),
    ('(h / 100.0)::numeric(12, 2)'), ('round(h % 50 / 4.0, s % 4)'), ('round(h / 7.0, s / 400)'),
    ('w::numeric * w / 7'), ('w::numeric'),
    ($$CASE s WHEN 900 THEN 'NaN' WHEN 901 THEN '-Infinity' ELSE h::numeric END$$),
    ($$CASE s WHEN 1 THEN 'infinity' ELSE date '2000-01-01' + h % 9999 END$$),
    ($$CASE s WHEN 1 THEN '-infinity' ELSE timestamp '2000-01-01' + h * interval '1 s' END$$),
    ($$timestamptz '2000-01-01 UTC' + h * interval '1 ms'$$), ($$time '0:0' + h * interval '1 ms'$$),
    ($$format('%s:00%s', s % 24, to_char(h % 13, 'S00'))::timetz$$),
    ($$make_interval(months => h % 3, days => (w % 3)::int * 30, secs => s % 7 / 1e6)$$),
    ($$h * interval '1 mon' + (w % 1000) * interval '1 us'$$),
    ('md5(s::text)::uuid'), ($$lpad(to_hex(h), 32, 'f')::uuid$$),
    ($$substr(int8send(w & x'ff0000ff000000ff'::int8) || int8send(s % 2), 1, h & 15)$$),
    ('(enum_range(NULL::size))[1 + s % 3]'), ('ARRAY[h % 3, s]'), ($$inet '0.0.0.0' + (h & 2147483647)$$),
    ('to_jsonb(h)'), ('h::text::name');
INSERT INTO recipes SELECT unnest(ARRAY[
    $$chr(19968 + (h & 4095)) || s$$, $$translate(md5(s::text), 'abcdef12', 'ÁbçDé ß-')$$,
    'left(md5(s::text), h & 31)', 'h::varchar', $$repeat('a', s % 40)$$,
    $$'https://example.org/a/long/shared/prefix/' || h$$,
    $$(h % 10) || repeat('-', 70) || s$$,
    $$(ARRAY['pear', 'Pear', 'péar', 'Éclair', '_z', 'a b', 'a-b', ''])[1 + s % 8] || h % 40$$,
    $$((ARRAY['a', 'a ', E'a\t', 'A', '', 'seven 7', 'eight  8'])[1 + s % 7] || left(h::text, h & 1))::char(12)$$,
    $$(h % 9 || repeat(' ', s % 11))::bpchar$$,
    $$CASE WHEN s % 701 = 700 THEN repeat(h::text, 2000) ELSE h::text END$$]), true;

CREATE FUNCTION executions(of_operator text) RETURNS bigint
    RETURN (SELECT executions FROM hwc_stats() WHERE operator = of_operator);

-- The number of rows and a checksum that ignores their order, or the error's code.
CREATE FUNCTION outcome(query text, with_hwc bool) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    PERFORM set_config('hwc.enable', with_hwc::text, true);
    EXECUTE format('SELECT count(*) || %L || coalesce(sum(hashtextextended(q::text, 0)), 0)
                    FROM (%s OFFSET 0) q', ' rows, ', query) INTO result;
    SET LOCAL hwc.enable = off;
    RETURN result;
EXCEPTION WHEN data_exception OR cardinality_violation OR feature_not_supported THEN
    RETURN 'error ' || SQLSTATE;
END $$;

-- A recipe's value for the number that an expression gives, with some share of NULLs.
CREATE FUNCTION value_of(recipe text, number text) RETURNS text
    RETURN format('(SELECT %s FROM (SELECT s, hashint4(s) AS h, hashint4extended(s, 1) AS w
                                    FROM (SELECT %s AS s) s) s WHERE %s)', recipe, number,
                  pick(ARRAY['true', 'true', format('hashint4(id - %s) %% 4 <> 0', draw(1000))]));

-- A recipe for a type that can be hashed.
CREATE FUNCTION random_recipe() RETURNS recipes
    RETURN pick(ARRAY(SELECT r FROM recipes r WHERE recipe <> 'h::money' ORDER BY recipe COLLATE "C"));

-- Random memory, CPU path and parallelism, until the transaction ends.  Returns them as text.
CREATE FUNCTION random_settings() RETURNS text
    RETURN concat_ws(', ',
        set_config('work_mem', pick(ARRAY['64kB', '64kB', '400kB', '64MB']), true),
        set_config('hwc.simd', pick(ARRAY['portable', 'auto']), true),
        set_config('max_parallel_workers_per_gather', pick(ARRAY['0', '0', '0', '2']), true),
        set_config('enable_parallel_hash', pick(ARRAY['on', 'on', 'off']), true));
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET hwc.enable = off;
SET hwc.force = on;
\set ECHO all
