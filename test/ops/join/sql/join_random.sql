-- HwcRadixJoin against stock for random join types, keys, payloads, skew, conditions, memory,
-- strategies and parallelism.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql

SET enable_mergejoin = off;
SET enable_nestloop = off;

CREATE PROCEDURE create_side(name text, n int, keys text[], numbers text[]) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %I AS SELECT id, %s AS k1, %s AS k2, %s AS payload
                    FROM generate_series(1, %s) id',
                   name, value_of(keys[1], numbers[1]), value_of(keys[2], numbers[2]),
                   value_of((random_recipe()).recipe, 'id'), n);
    -- The planner is right about the size, or wrong either way.
    EXECUTE format('ANALYZE %I (id)', name);
    UPDATE pg_class SET reltuples = pick(ARRAY[n, n, 10, 100 * n]) WHERE oid = name::regclass;
END $$;

-- Returns a description of the case if HwcRadixJoin gets it wrong or does not run.
CREATE FUNCTION try_case(a_rows int, b_rows int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    first recipes := CASE WHEN draw(3) = 0 THEN ROW(pick(ARRAY['s', 'h', 'w', 's::int8']), false)::recipes
                          ELSE random_recipe() END;
    keys text[] := ARRAY[first.recipe, (random_recipe()).recipe];
    spread text := format('(hashint4(id) & 2147483647) %% %s', 1 + greatest(a_rows, b_rows));
    condition text := 'a.k1 = b.k1' ||
        CASE WHEN first.collatable AND draw(4) = 0 THEN ' COLLATE icu_no_case' ELSE '' END;
    matches float8;
    query text;
    settings text;
    before bigint;
    correct bool;
BEGIN
    CALL create_side('a', a_rows, keys,
                     ARRAY[pick(ARRAY['id', spread, 'id / 3', 'greatest(id - 3000, 0)']), 'id % 2']);
    CALL create_side('b', b_rows, keys, ARRAY[pick(ARRAY['id', spread, 'id * 9', 'id / 3']), 'id % 3']);

    -- A recipe with few values would make the result quadratic.
    EXECUTE 'SELECT sum(n * m) FROM (SELECT k1, count(*) AS n FROM a GROUP BY k1) a
             JOIN (SELECT k1, count(*) AS m FROM b GROUP BY k1) b ON ' || condition INTO matches;
    IF matches > 100000 THEN
        condition := condition || ' AND a.id / 2 = b.id';
    END IF;
    condition := condition || pick(ARRAY['', '', ' AND a.k2 = b.k2']) ||
        pick(ARRAY['', '', ' AND a.id <> b.id', ' AND (a.id + b.id) % 3 = 0',
                   ' AND hashint4(a.id # b.id) > 0', ' AND a.id % 5 > 0']);
    query := format(pick(ARRAY[
        'SELECT a.*, b.* FROM a JOIN b ON %s', 'SELECT a.id, b.payload FROM a JOIN b ON %s',
        'SELECT a.*, b.* FROM a LEFT JOIN b ON %s', 'SELECT a.id, b.id FROM a RIGHT JOIN b ON %s',
        'SELECT a.*, b.* FROM a FULL JOIN b ON %s',
        'SELECT a.id, b.k2 FROM a LEFT JOIN b ON %s WHERE coalesce(b.id, a.id) %% 2 = 0',
        'SELECT a.* FROM a WHERE EXISTS (SELECT FROM b WHERE %s)',
        'SELECT b.id FROM b WHERE EXISTS (SELECT FROM a WHERE %s)',
        'SELECT a.id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE %s)',
        'SELECT b.* FROM b WHERE NOT EXISTS (SELECT FROM a WHERE %s)',
        'SELECT count(*), sum(a.id), max(b.id) FROM a JOIN b ON %s']), condition);

    settings := concat_ws(', ', random_settings(),
        set_config('hwc.join_strategy', pick(ARRAY['auto', 'auto', 'radix', 'single']), true),
        set_config('hwc.join_radix_bits', pick(ARRAY['0', '0', '3', '12']), true));
    before := executions('join');
    correct := outcome(query, false) = outcome(query, true) AND executions('join') > before;
    SET LOCAL work_mem = '64MB';
    DROP TABLE a, b;
    RETURN CASE WHEN NOT correct THEN
        format('%s and %s rows of %s; %s; %s', a_rows, b_rows, keys, settings, query) END;
END $$;

-- Sizes around a batch, and beyond the smallest memory.
SELECT count(*) AS cases, string_agg(try_case(a_rows, b_rows), E'\n') AS failures
FROM unnest('{0, 1, 100, 1024, 1025, 9000}'::int[]) AS a_rows,
     unnest('{0, 7, 1023, 2049, 12000}'::int[]) AS b_rows, generate_series(1, 8);

SELECT spills > 0 AS some_spilled FROM hwc_stats() WHERE operator = 'join';

SET client_min_messages = warning;
DROP SCHEMA join_random CASCADE;
