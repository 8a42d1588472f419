-- HwcWindow and the first rows of groups against stock, for random partitions, orders, frames,
-- functions, ties, NULLs and memory.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql

CREATE FUNCTION random_numeric() RETURNS text
    RETURN pick(ARRAY['(h / 100.0)::numeric(12, 2)', '(h / 100.0)::numeric(12, 2)', 'round(h / 7.0, s % 4)',
                      'round(h / 7.0, s / 400)', 'w::numeric * w',
                      $$CASE s % 500 WHEN 90 THEN 'NaN' WHEN 191 THEN 'Infinity' ELSE h * 0.1 END$$]);

CREATE PROCEDURE create_input(n int, INOUT columns text) LANGUAGE plpgsql AS $$
BEGIN
    columns := format('%s AS p, %s AS k, %s AS v, %s AS r, %s AS i, %s AS b, %s AS n',
        value_of((random_recipe()).recipe, '(hashint4(id) & 2147483647) % ' ||
                                           pick(ARRAY[1, 3, 40, 1 + n / 4, 1000000])),
        value_of((random_recipe()).recipe, 'id % ' || pick(ARRAY[2, 50, 1000000])),
        value_of((random_recipe()).recipe, 'id % 800'), value_of('h % 300', 'id'), value_of('h', 'id'),
        value_of(pick(ARRAY['w', '9223372036854775807 - s']), 'id'), value_of(random_numeric(), 'id'));
    EXECUTE format('CREATE TABLE input AS SELECT id, %s FROM generate_series(1, %s) id', columns, n);
    IF draw(2) = 0 THEN
        ANALYZE input;
    END IF;
END $$;

CREATE FUNCTION random_direction() RETURNS text
    RETURN pick(ARRAY['', '', 'DESC', 'NULLS FIRST', 'DESC NULLS LAST']);

-- Where a frame is large and moves, core takes quadratic time for an aggregate without an inverse.
CREATE FUNCTION random_function(total_order bool, is_small bool) RETURNS text
    RETURN pick(ARRAY['rank()', 'dense_rank()', 'percent_rank()', 'cume_dist()', 'count(*)', 'count(v)',
                      'count(*) FILTER (WHERE i > 0)', 'sum(i)', 'avg(i)', 'sum(b)', 'avg(b)',
                      'avg(i) FILTER (WHERE id > 50 AND id < 60)', 'bool_or(i > 2000000000)',
                      'stddev_pop(r)', 'sum(r::int2)', $$sum(r * interval '1 h')$$, 'sum(r::money)'] ||
                CASE WHEN is_small THEN
                    ARRAY['sum(n)', 'sum(n)', 'avg(n)', 'var_samp(n)', 'min(i)', 'max(b)', 'sum(r::float8)',
                          'max(i::text COLLATE icu_order)', 'bit_xor(i)', 'regr_count(i, r)'] END ||
                CASE WHEN total_order THEN
                    ARRAY['row_number()', 'ntile(7)', 'ntile(2000)', 'lag(v)', 'lead(v)', 'lag(v, 0)',
                          'lag(i, -2, id)', 'lead(n, 1500, 0.5)', 'lag(v, 1100)', 'first_value(v)',
                          'last_value(v)', 'nth_value(v, 3)'] END ||
                CASE WHEN total_order AND is_small THEN ARRAY['avg(i::float8)'] END);

CREATE FUNCTION random_window(n int, OUT clause text, OUT functions text) LANGUAGE plpgsql AS $$
DECLARE
    unit text := pick(ARRAY['ROWS', 'ROWS', 'GROUPS', 'RANGE']);
    total_order bool := unit = 'ROWS' OR (unit = 'GROUPS' AND draw(2) = 0);
    far int := pick(ARRAY[3, 3, 20, 1200]);
    edges text[] := ARRAY['UNBOUNDED PRECEDING', far || ' PRECEDING', draw(3) || ' PRECEDING', 'CURRENT ROW',
                          draw(3) || ' FOLLOWING', far || ' FOLLOWING', 'UNBOUNDED FOLLOWING'];
    first int := pick(ARRAY[1, 1, 1, 2, 2, 3, 4, 5, 6]);
    last int := greatest(pick(ARRAY[2, 3, 4, 4, 4, 5, 6, 7, 7]), CASE WHEN first > 4 THEN 5 WHEN first = 4 THEN 4 END);
    is_small bool := n <= 300 OR first = 1 OR (total_order AND far < 100 AND last < 7);
BEGIN
    clause := format('%s ORDER BY %s %s %s %s BETWEEN %s AND %s',
                     pick(ARRAY['', 'PARTITION BY p', 'PARTITION BY p', 'PARTITION BY r % 2, p']),
                     CASE unit WHEN 'RANGE' THEN pick(ARRAY['r', 'r::numeric', 'r::float8']) ELSE 'k' END,
                     random_direction(), CASE WHEN total_order THEN ', id' END, unit, edges[first], edges[last]);

    -- With EXCLUDE, core aggregates every frame anew.
    IF n <= 300 OR (total_order AND far < 100 AND first > 1 AND last < 7) THEN
        clause := clause || pick(ARRAY['', '', '', ' EXCLUDE CURRENT ROW', ' EXCLUDE GROUP'] ||
                                 CASE WHEN NOT total_order OR first < 5 AND last > 3 THEN ARRAY[' EXCLUDE TIES'] END);
    END IF;
    SELECT string_agg(random_function(total_order, is_small) || ' OVER %1$s', ', ') INTO functions
    FROM generate_series(1, 3);
END $$;

-- "failure" describes the case if hwc gets it wrong.
CREATE FUNCTION try_window(n int, OUT taken bool, OUT failure text) LANGUAGE plpgsql AS $$
DECLARE
    one record := random_window(n);
    two record := random_window(n);
    query text := format('SELECT id, v, %s %s FROM input WINDOW one AS (%s), two AS (%s)',
                         format(one.functions, 'one'), pick(ARRAY['', '', ', ' || format(two.functions, 'two')]),
                         one.clause, two.clause);
    columns text;
    settings text;
    before bigint := executions('window');
BEGIN
    CALL create_input(n, columns);
    settings := random_settings();
    IF outcome(query, false) <> outcome(query, true) THEN
        failure := format('%s rows of %s; %s; %s', n, columns, settings, query);
    END IF;
    taken := executions('window') > before;
    SET LOCAL work_mem = '64MB';
    DROP TABLE input;
END $$;

SELECT count(*) AS cases, avg(taken::int) > 0.75 AS most_taken, string_agg(failure, E'\n') AS failures
FROM unnest('{0, 1, 30, 300, 300, 1025, 5000}'::int[]) AS n, generate_series(1, 36) AS round,
     try_window(n + 0 * round);
SELECT spills > 0 AS some_spilled FROM hwc_stats() WHERE operator = 'window';

CREATE FUNCTION plan_has(query text, line text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    SET LOCAL hwc.enable = on;
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
    SET LOCAL hwc.enable = off;
    RETURN strpos(plan, line) > 0;
END $$;

CREATE FUNCTION try_first_rows(n int, OUT taken bool, OUT failure text) LANGUAGE plpgsql AS $$
DECLARE
    keys text := pick(ARRAY['p', 'p', 'p', 'r % 2, p']);
    order_by text := pick(ARRAY['k', 'k', 'n', 'i']) || ' ' || random_direction();
    query text := format(pick(ARRAY[
        'SELECT DISTINCT ON (%1$s) id, v FROM input ORDER BY %1$s, %2$s, id',
        'SELECT id, v, place FROM (SELECT *, row_number() OVER (PARTITION BY %s ORDER BY %s, id) AS place
                                   FROM input) s WHERE %s',
        'SELECT id, v, place FROM (SELECT *, row_number() OVER (ORDER BY %2$s, id) AS place
                                   FROM input) s WHERE %3$s',
        'SELECT id, v, place, dense FROM (SELECT *, rank() OVER w AS place, dense_rank() OVER w AS dense
                                          FROM input WINDOW w AS (PARTITION BY %s ORDER BY %s)) s WHERE %s']),
        keys, order_by, pick(ARRAY['place = 1', 'place <= 3', 'place < 3', '70 >= place', 'place = 2']));
    columns text;
    settings text;
BEGIN
    CALL create_input(n, columns);
    settings := random_settings();
    IF outcome(query, false) <> outcome(query, true) THEN
        failure := format('%s rows of %s; %s; %s', n, columns, settings, query);
    END IF;
    taken := plan_has(query, 'Rows per Group');
    SET LOCAL work_mem = '64MB';
    DROP TABLE input;
END $$;

SELECT count(*) AS cases, avg(taken::int) > 0.6 AS most_taken, string_agg(failure, E'\n') AS failures
FROM unnest('{0, 1, 300, 1025, 9000}'::int[]) AS n, generate_series(1, 20) AS round,
     try_first_rows(n + 0 * round);

CREATE TABLE series AS SELECT id, id % 3 AS p, md5(id::text) AS v FROM generate_series(1, 100000) id;
ANALYZE series;

-- Conditions on a window's result, rescans, early stops, and arguments that only some rows can bear.
SELECT outcome(query, true) AS ours, outcome(query, true) = outcome(query, false) AS same,
       plan_has(query, 'HwcWindow') AS taken
FROM unnest(ARRAY[
    'SELECT id FROM (SELECT id, count(*) OVER (PARTITION BY id / 7) AS n FROM series) s WHERE n < 7',
    'SELECT * FROM (SELECT id, rank() OVER (PARTITION BY p ORDER BY id) AS a,
                           rank() OVER (PARTITION BY id % 5 ORDER BY id DESC) AS b FROM series) s
     WHERE a <= 50000 AND b <= 4',
    'SELECT (SELECT max(x) FROM (SELECT lag(v) OVER (ORDER BY id) AS x FROM series WHERE id < n) s)
     FROM generate_series(1, 4) n',
    'SELECT id, sum(id) OVER (ORDER BY id ROWS 2 PRECEDING) FROM series ORDER BY id LIMIT 3',
    'SELECT first_value(1 / (id - 2)) OVER (ORDER BY id) FROM series',
    'SELECT sum(1 / (id - 2)) OVER (ORDER BY id) FROM series',
    'SELECT sum(1 / (id - 5)) OVER (ORDER BY id) FROM series LIMIT 1',
    'SELECT sum(1e308::float8) OVER (ORDER BY id) FROM series LIMIT 1',
    'SELECT * FROM (SELECT 1 / (2 - row_number() OVER w), row_number() OVER w AS place
                    FROM series WINDOW w AS (PARTITION BY p ORDER BY id)) s WHERE place <= 1',
    $$SELECT sum((SELECT nextval('draws') * 0 WHERE id > 0)) OVER (ORDER BY id ROWS 1 PRECEDING)
      FROM series WHERE id < 9$$,
    'SELECT max(v) OVER (ORDER BY id) FROM series', 'SELECT max(v) OVER (PARTITION BY p) FROM series']) query;

-- Holes that span batches, and the values that core picks beside a hole among peers.
SET work_mem = '64kB';
SELECT count(*) AS cases, bool_and(plan_has(query, exclusion)) AS taken,
       string_agg(query, E'\n') FILTER (WHERE outcome(query, true) <> outcome(query, false)) AS failures
FROM unnest(ARRAY['EXCLUDE CURRENT ROW', 'EXCLUDE GROUP', 'EXCLUDE TIES']) exclusion,
     unnest(ARRAY['ROWS BETWEEN 2 FOLLOWING AND 9 FOLLOWING', 'ROWS BETWEEN 9 PRECEDING AND 2 PRECEDING',
                  'ROWS BETWEEN 5 PRECEDING AND 4 FOLLOWING', 'GROUPS BETWEEN 1 PRECEDING AND 3 FOLLOWING',
                  'ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING']) frame,
     format('SELECT id, first_value(v) OVER w, last_value(v) OVER w, nth_value(id, 4) OVER w %s
             FROM (SELECT id, v, CASE WHEN id < 1010 OR id > 2060 THEN id / 3 + id / 7 ELSE 490 END AS k
                   FROM series WHERE id < 2200 ORDER BY k, id) s
             WINDOW w AS (ORDER BY k %s %s)',
            CASE WHEN frame NOT LIKE '%UNBOUNDED%' THEN ', sum(id) OVER w, max(id) OVER w' END,
            frame, exclusion) query
WHERE exclusion <> 'EXCLUDE TIES' OR frame !~ '2 FOLLOWING|2 PRECEDING';

-- One huge partition stays within work_mem, and is kept only as far as a function looks.
CREATE FUNCTION window_node(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, '$.** ? (@."Custom Plan Provider" == "HwcWindow")');
END $$;
SET hwc.enable = on;
SET work_mem = '256kB';
SELECT call, node->>'Frame' AS frame, (node->'Peak Memory Usage')::int <= 256 AS within, node->'Spills' AS spills
FROM unnest(ARRAY['count(*) OVER ()', 'sum(id) OVER (ORDER BY id)', 'lag(v) OVER (ORDER BY id)',
                  'max(id) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING)',
                  'sum(id) OVER (ORDER BY id ROWS 2 PRECEDING EXCLUDE GROUP)',
                  'last_value(v) OVER (ORDER BY id ROWS 2 PRECEDING EXCLUDE CURRENT ROW)']) call,
     window_node(format('SELECT v, %s FROM series', call)) node;
SET hwc.enable_window = off;
SELECT window_node('SELECT count(*) OVER () FROM series') IS NULL AS switched_off;

SET client_min_messages = warning;
DROP SCHEMA window_random CASCADE;
