-- HwcAgg against stock for random keys, grouping sets, aggregates, filters, numbers of groups,
-- memory and parallelism.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql

CREATE FUNCTION random_aggregate() RETURNS text
    RETURN format(pick(ARRAY[
        'count(*) %s', 'count(k2) %s', 'count(DISTINCT k2) %s', 'bool_and(i > 0) %s',
        'bool_or(i %% 50 = 0) %s', 'bit_xor(i) %s', 'max(i::money) %s', 'min(i::text COLLATE icu_order) %s',
        'cardinality(array_agg(i) %s)', 'max(i::float8) %s', 'sum((i %% 1000)::float8) %s',
        $$min(date '2000-01-01' + i %% 999) %s$$, 'trim_scale(max(n) %s)', 'count(DISTINCT n) %s',
        'sum(DISTINCT i %% 7) %s', 'avg(DISTINCT b) %s',
        'md5((array_agg(k2 ORDER BY id DESC) %s)::text)', 'sum(i / 7::float8 ORDER BY b, id) %s',
        $$md5(string_agg(i::text, ',' ORDER BY k1 NULLS FIRST, id) %s)$$, 'sum(n ORDER BY i) %s',
        'md5((array_agg(DISTINCT i %% 9) %s)::text)', 'avg(DISTINCT (i %% 99) / 7::float8) %s',
        $$string_agg(DISTINCT left(i::text, 2) COLLATE icu_order, '' ORDER BY left(i::text, 2) COLLATE icu_order DESC) %s$$,
        'percentile_cont(0.5) WITHIN GROUP (ORDER BY i) %s', 'percentile_disc(0) WITHIN GROUP (ORDER BY b) %s',
        $$percentile_cont('{0.95, 1, 0.1}'::float8[]) WITHIN GROUP (ORDER BY n DESC) %s$$,
        $$percentile_disc('{0.3, 1}'::float8[]) WITHIN GROUP (ORDER BY i::text) %s$$,
        'percentile_disc(0.77) WITHIN GROUP (ORDER BY i DESC) %s'] ||
        ARRAY(SELECT format('%s(%s) %%s', aggregate, pick(ARRAY['i', 'b', '(i >> 16)::int2']))
              FROM unnest('{min, max, sum, avg, var_pop, stddev_samp}'::text[]) aggregate) ||
        ARRAY(SELECT format('%s(%s) %%s', aggregate, pick(ARRAY['n', 'n', 'n * i', 'n + b']))
              FROM unnest('{sum, sum, sum, avg, avg, var_samp, stddev_pop}'::text[]) aggregate)),
        pick(ARRAY['', '', '', 'FILTER (WHERE i % 3 = 0)', 'FILTER (WHERE id < 0)']));

CREATE FUNCTION random_numeric() RETURNS text
    RETURN pick(ARRAY['(h / 100.0)::numeric(12, 2)', 'round(h / 7.0, s % 4)',
                      'round(h / 7.0, s / 400)', 'w::numeric * w', 'w * 1e30', 'w * 1e-30',
                      $$CASE s WHEN 90 THEN 'NaN' WHEN 91 THEN 'Infinity' ELSE h * 0.1 END$$]);

-- "failure" describes the case if hwc gets it wrong.  Some grouping sets stay with core.
CREATE FUNCTION try_case(n int, OUT taken bool, OUT failure text) LANGUAGE plpgsql AS $$
DECLARE
    key recipes := random_recipe();
    columns text := format('%s AS k1, %s AS k2, %s AS i, %s AS b, %s AS n',
        value_of(key.recipe, pick(ARRAY['id', 'id / 3', '(hashint4(id) & 2147483647)']) || ' % ' ||
                             pick(ARRAY[1, 3, 300, 1 + n / 2, 1000000])),
        value_of((random_recipe()).recipe, 'id % 5'), value_of('h', 'id'),
        value_of(pick(ARRAY['w', 'h::int8', '9223372036854775807 - s']), 'id'),
        value_of(random_numeric(), 'id'));
    keys text := pick(ARRAY['', 'k1', 'k1', 'k1', 'k1, k2', 'i % 4, k2, k1',
                            -- Keys that ascend to the end, or for a while.
                            pick(ARRAY['id / 3', 'id * 9 % 22500', 'nullif(id / 2 * 7, 10500)',
                                       '-9223372036854775808 + id / 2 * 7']),
                            pick(ARRAY['ROLLUP (k2, k1)', 'CUBE (i % 3, k1)', 'GROUPING SETS (k1, k2, ())',
                                       'k2, ROLLUP (i % 5)']),
                            CASE WHEN key.collatable THEN 'k1 COLLATE icu_no_case' ELSE 'i' END]);
    -- Equal keys may print differently, so a group is known by its first id.
    query text := format('SELECT min(id), %s, %s, %s, %s FROM input %s %s %s',
                         CASE WHEN keys ~ '[A-Z] \(.*k2.*k1|SETS' THEN 'grouping(k1, k2)' ELSE '0' END,
                         random_aggregate(), random_aggregate(), random_aggregate(),
                         pick(ARRAY['', '', 'WHERE i > 0']), 'GROUP BY ' || nullif(keys, ''),
                         pick(ARRAY['', '', 'HAVING count(*) % 2 = 1']));
    settings text;
    before bigint := executions('agg');
BEGIN
    EXECUTE format('CREATE TABLE input AS SELECT id, %s FROM generate_series(1, %s) id', columns, n);
    IF draw(2) = 0 THEN
        ANALYZE input;
    END IF;
    settings := random_settings() || ', ' || set_config('enable_hashagg', (draw(4) > 0)::text, true);
    IF outcome(query, false) <> outcome(query, true) THEN
        failure := format('%s rows of %s; %s; %s', n, columns, settings, query);
    END IF;
    -- The checksum is one aggregate.
    taken := executions('agg') > before + 1;
    SET LOCAL work_mem = '64MB';
    DROP TABLE input;
END $$;

SELECT count(*) AS cases, avg(taken::int) > 0.8 AS most_taken, string_agg(failure, E'\n') AS failures
FROM unnest('{0, 1, 100, 1024, 1025, 4000, 15000}'::int[]) AS n, generate_series(1, 45) AS round,
     try_case(n + 0 * round);

SELECT spills > 0 AS some_spilled FROM hwc_stats() WHERE operator = 'agg';

-- Grouping sets combine the groups of an HwcAgg or run in one, also without rows.
CREATE TABLE sales AS SELECT n % 2 AS a, nullif(n % 3, 0) AS b, n / 4.0 AS x FROM generate_series(1, 60) n;
SET hwc.enable = on;
SELECT executions('agg') AS before \gset
SELECT a, b, grouping(a, b), count(*), round(avg(x), 2), sum(x) FILTER (WHERE x > 14) > 0
FROM sales GROUP BY ROLLUP (a, b) HAVING min(x) < 1.5 ORDER BY 3, 1, 2;
SELECT a, count(*), sum(x) FROM sales WHERE x < 0 GROUP BY GROUPING SETS (a, (), ());
SELECT a, grouping(a), count(DISTINCT x) FROM sales WHERE x < 0 GROUP BY ROLLUP (a);
SELECT executions('agg') - :before AS taken;

SET client_min_messages = warning;
DROP SCHEMA agg_random CASCADE;
