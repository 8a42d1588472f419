-- HwcSort against stock for random columns, directions, collations, sizes, limits, memory and
-- CPU paths.  Stock says which rank each row has, so ties may come in any order.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql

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
    before := executions('sort');
    EXECUTE format('SELECT array_agg(id), array_agg(hashtext(q::text)) FROM (%s) q', query)
        INTO ids, hashes;
    SET LOCAL hwc.enable = off;
    DROP TABLE input;

    -- A row's rank is its place, or that of the row before it if they tie.
    IF executions('sort') > before AND coalesce(cardinality(ids), 0) = least(n, bound) AND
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
