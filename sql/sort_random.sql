-- HwcSort against stock for random columns, directions, collations, sizes, limits, memory and
-- CPU paths.  Stock says which rank each row has, so ties may come in any order.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS hwc;
LOAD 'hwc';
RESET client_min_messages;
CREATE SCHEMA sort_random;
SET search_path = sort_random, public;
SET max_parallel_workers_per_gather = 0;
SET jit = off;

CREATE COLLATION icu_order (provider = icu, locale = 'en-US');
CREATE COLLATION icu_no_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE COLLATION icu_numbers (provider = icu, locale = 'cs-u-ka-shifted-kn');
CREATE COLLATION libc_order (provider = libc, locale = 'C.utf8');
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

-- A column's expression: a recipe, with some number of distinct values and of NULLs.
CREATE FUNCTION random_column(n int, OUT expression text, OUT collatable bool)
LANGUAGE plpgsql AS $$
DECLARE
    chosen recipes := pick(ARRAY(SELECT r FROM recipes r, generate_series(1, 1 + r.collatable::int)
                                 ORDER BY recipe COLLATE "C"));
    salt int := draw(1000000);
    number text := pick(ARRAY['id', format('%s - id', n), 'id / 50', '0'] ||
                        ARRAY(SELECT format('(hashint4(id + %s) & 2147483647) %% %s', salt, d)
                              FROM unnest(ARRAY[2, 3, 20, 300, 1 + n / 3, 1000000]) d));
BEGIN
    collatable := chosen.collatable;
    expression := format('(SELECT %s FROM (SELECT s, hashint4(s) AS h, hashint4extended(s, 1) AS w
                                           FROM (SELECT %s AS s) s) s WHERE %s)',
                         chosen.recipe, number,
                         pick(ARRAY['true', 'true', 'true', format('hashint4(id - %s) %% 3 <> 0', salt),
                                    format('id <> %s', n), format('id > %s', n / 2)]));
END $$;

CREATE FUNCTION sorts_run() RETURNS bigint
    RETURN (SELECT executions FROM hwc_stats() WHERE operator = 'sort');

-- Returns a description of the case if HwcSort gets it wrong or does not run.
CREATE FUNCTION try_case(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    nkeys int := 1 + draw(4);
    columns text[];
    keys text[];
    presorted text := '';
    bound int := pick(ARRAY[NULL, NULL, NULL, NULL, 1, 10, 1024, 1 + n / 3, n + 1]);
    memory text := pick(ARRAY['64kB', '300kB', '64MB', '64MB']);
    query text;
    rank_of int[];
    hash_of int[];
    ids int[];
    hashes int[];
    before bigint;
    c record;
BEGIN
    FOR k IN 1 .. nkeys + 1 LOOP
        c := random_column(n);
        columns := columns || format('%s AS c%s', c.expression, k);
        keys := keys || concat_ws(' ', 'c' || k,
            CASE WHEN c.collatable THEN 'COLLATE ' ||
                pick(ARRAY['"C"', '"C"', 'icu_order', 'icu_no_case', 'icu_numbers', 'libc_order']) END,
            pick(ARRAY['ASC', 'DESC']), pick(ARRAY['NULLS FIRST', 'NULLS LAST']));
    END LOOP;
    keys := keys[:nkeys];

    SET LOCAL hwc.enable = off;
    SET LOCAL work_mem = '64MB';
    EXECUTE format('CREATE TEMP TABLE input AS SELECT id, %s FROM generate_series(1, %s) id',
                   array_to_string(columns, ', '), n);
    EXECUTE format('SELECT array_agg(rank ORDER BY id), array_agg(hash ORDER BY id)
                    FROM (SELECT id, rank() OVER (ORDER BY %s), hashtext(input::text) AS hash
                          FROM input) ranked', array_to_string(keys, ', '))
        INTO rank_of, hash_of;

    -- A sorted subquery makes the outer sort an incremental one.
    IF nkeys > 1 AND draw(4) = 0 THEN
        presorted := format('ORDER BY %s OFFSET 0', array_to_string(keys[:1 + draw(nkeys - 1)], ', '));
    END IF;
    query := format('SELECT * FROM (SELECT * FROM input %s) input ORDER BY %s LIMIT %s',
                    presorted, array_to_string(keys, ', '), coalesce(bound::text, 'ALL'));
    SET LOCAL hwc.enable = on;
    SET LOCAL hwc.force = on;
    PERFORM set_config('work_mem', memory, true),
            set_config('hwc.simd', pick(ARRAY['portable', 'auto']), true);
    before := sorts_run();
    EXECUTE format('SELECT array_agg(id), array_agg(hashtext(q::text)) FROM (%s) q', query)
        INTO ids, hashes;
    SET LOCAL hwc.enable = off;
    DROP TABLE input;

    -- A row's rank is its place, or that of the row before it if they tie.
    IF sorts_run() > before AND coalesce(cardinality(ids), 0) = least(n, bound) AND
       (SELECT count(DISTINCT id) = count(*) AND
               count(*) FILTER (WHERE hash = hash_of[id] AND
                                rank_of[id] IN (place, rank_of[ids[place - 1]])) = count(*)
        FROM unnest(ids, hashes) WITH ORDINALITY AS sorted (id, hash, place)) THEN
        RETURN NULL;
    END IF;
    RETURN format('%s rows of %s; work_mem %s; %s', n, columns, memory, query);
END $$;

-- Sizes around the networks, the small sort, a batch, and the kernel's scratch space.
SELECT count(*) AS cases, string_agg(try_case(n), E'\n') AS failures
FROM (VALUES ('{0, 1, 2, 4, 5, 8, 9, 16, 17, 31, 32, 64, 65, 257}'::int[], 10),
             ('{1023, 1024, 1025, 2048, 2049, 3000, 5000}', 30),
             ('{20000}', 10),
             ('{65792, 65793}', 2)) AS sizes (list, repeats),
     unnest(list) AS n, generate_series(1, repeats);

SET client_min_messages = warning;
DROP SCHEMA sort_random CASCADE;
