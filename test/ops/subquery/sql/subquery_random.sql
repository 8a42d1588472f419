-- Subqueries that are computed for all keys against stock, for random keys, NULLs, empty groups, joins,
-- places in the query, memory and wrong statistics.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql

-- Does the plan have a pass for a subquery?
CREATE FUNCTION has_pass(query text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    SET LOCAL hwc.enable = on;
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
    SET LOCAL hwc.enable = off;
    RETURN plan @? '$.** ? (@."Custom Plan Provider" == "HwcSubquery")';
END $$;

CREATE FUNCTION random_correlation() RETURNS text
    RETURN pick(ARRAY['c.k = p.k', 'p.k = c.k', 'c.k = p.k AND c.j = p.j', 'c.j = p.j::int8', 'c.id = p.id',
                      'c.id = p.id', 'c.id = p.j AND c.j = p.j', 'coalesce(c.j, 9) = p.id']) ||
           pick(ARRAY['', '', '', ' AND c.i > 0', ' AND c.id < 0', ' AND c.id < 900']);

-- The rows of one call.
CREATE FUNCTION random_source() RETURNS text
    RETURN format(pick(ARRAY[
        'child c WHERE %s', 'child c WHERE %s', 'child c WHERE %s', 'child c WHERE %s',
        'child c JOIN parent o ON o.id = c.id WHERE %s',
        'child c JOIN parent o ON o.id = c.j AND o.i < c.i JOIN child d ON d.id = o.id WHERE %s',
        'parent o LEFT JOIN child d ON d.id = o.id AND d.j = 1 JOIN child c ON c.id = o.id WHERE d.i IS NULL AND %s',
        'child c LEFT JOIN parent o ON o.id = c.id AND o.j > 1 WHERE o.j IS DISTINCT FROM 3 AND %s',
        'child c WHERE NOT EXISTS (SELECT FROM parent o WHERE o.id = c.id AND o.j = 2) AND %s',
        'child c WHERE c.id IN (SELECT id FROM parent WHERE j <> 2) AND %s',
        '(TABLE child UNION ALL TABLE parent) c WHERE %s',
        'kept c WHERE %s']), random_correlation());

CREATE FUNCTION random_scalar() RETURNS text
    RETURN format(pick(ARRAY[
        '(SELECT %s FROM %s)', '(SELECT %s FROM %s)', '(SELECT %s FROM %s)', '(SELECT %s FROM %s)',
        '(SELECT %s FROM %s HAVING count(*) <> 1)', '(SELECT c.i FROM %2$s)',
        'length((SELECT c.k FROM child c WHERE c.id = p.id)::text)',
        '(SELECT c.i FROM child c WHERE %3$s ORDER BY c.n DESC, c.id LIMIT 1)']),
        pick(ARRAY['count(*)', 'count(c.i)', 'count(DISTINCT c.j)', 'sum(c.n)', 'coalesce(sum(c.n), 0)',
                   'round(avg(c.i), 2)', 'max(c.i)', 'count(*) FILTER (WHERE c.i > 0)',
                   'CASE WHEN count(*) = 0 THEN 7 ELSE min(c.i) END', 'count(*) + p.j', '100 / (count(*) - 3)',
                   'sum(1000 / (c.id - 500))', $$hashtext(string_agg(c.i::text, '' ORDER BY c.id))$$]),
        random_source(), random_correlation());

CREATE FUNCTION random_test() RETURNS text
    RETURN format(pick(ARRAY[
        'p.k NOT IN (SELECT k FROM child %s)', 'p.k <> ALL (SELECT DISTINCT k FROM child %s)',
        'p.j NOT IN (SELECT j::int8 FROM child %s)',
        'p.id NOT IN (SELECT id FROM child %s UNION SELECT j FROM parent WHERE j > 0)',
        '(p.id, p.j) NOT IN (SELECT id, j FROM child %s)', '(p.k, p.j) IN (SELECT k, j FROM child %s)',
        '60 / (p.id - 7) NOT IN (SELECT j FROM child %s)',
        'EXISTS (SELECT FROM %2$s)', 'EXISTS (SELECT FROM %2$s OFFSET 0)', 'p.j IN (SELECT c.j FROM %2$s)',
        'p.k NOT IN (SELECT c.k FROM %2$s)', '(p.j, p.i) IN (SELECT c.j, c.i FROM %2$s)',
        'p.j <> ALL (SELECT c.j FROM %2$s)']),
        pick(ARRAY['', 'WHERE k IS NOT NULL AND j > 1', 'WHERE k IS NOT NULL', 'WHERE id < 0']), random_source());

CREATE FUNCTION random_query() RETURNS text
    RETURN 'WITH kept AS MATERIALIZED (TABLE child) ' || format(pick(ARRAY[
        'SELECT p.id, %1$s, %2$s FROM parent p',
        'SELECT p.id FROM parent p WHERE p.i < %1$s OR p.j = 1',
        'SELECT p.id FROM parent p WHERE %1$s > 1 AND p.j > 0',
        'SELECT p.j, sum(%1$s), count(%2$s) FROM parent p GROUP BY p.j',
        'SELECT q.id, %1$s FROM parent q LEFT JOIN parent p ON p.id = q.id AND p.j = 2',
        'SELECT id, %1$s FROM parent p FULL JOIN (SELECT id FROM child) q USING (id)',
        'SELECT q.id FROM parent p JOIN child q ON q.id = p.id AND q.i < %1$s WHERE q.j = 1',
        'SELECT q.id FROM parent p JOIN child q ON q.id = p.id WHERE p.i < %1$s AND q.id < 9',
        'SELECT p.cmin, CASE WHEN p.j > 1 THEN %1$s END, %3$s FROM parent p',
        'SELECT r, (SELECT sum(%1$s) FROM parent p WHERE p.j <> r) FROM generate_series(1, 3) r',
        'SELECT r, (SELECT count(*) FROM parent p
                    WHERE p.j < (SELECT count(*) FROM child c WHERE c.j = p.j AND c.id < r)
                       OR p.id IN (SELECT id FROM child WHERE j = r)) FROM generate_series(1, 3) r',
        ', w AS (SELECT p.id, %1$s AS x FROM parent p) SELECT * FROM w ORDER BY x, id LIMIT 20',
        'SELECT p.id, %3$s FROM parent p',
        'SELECT p.id, %3$s FROM parent p',
        'SELECT p.id FROM parent p WHERE %3$s OR p.j = 1',
        'SELECT p.id FROM parent p WHERE %3$s',
        'SELECT q.id FROM parent q LEFT JOIN parent p ON p.id = q.id AND p.j = 2 WHERE q.i > 0 AND %3$s',
        'SELECT p.id, l.* FROM parent p, LATERAL %4$s l ORDER BY p.id, l.i',
        'SELECT p.j, count(*), sum(l.i), count(l.x) FROM parent p LEFT JOIN LATERAL %4$s l ON true GROUP BY 1']),
        random_scalar(), random_scalar(), random_test(),
        format('(SELECT c.i, coalesce(c.n, 0) AS x FROM child c WHERE %s ORDER BY c.j %s, c.id LIMIT %s)',
               random_correlation(), pick(ARRAY['', 'DESC']), pick(ARRAY[1, 3, 200])));

-- Leaves the statistics missing, right, or far too low or too high.
CREATE FUNCTION random_statistics() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    factor float8 := pick('{NULL, 1, 1, 0.002, 500}'::float8[]);
BEGIN
    IF factor IS NOT NULL THEN
        EXECUTE pick(ARRAY['CREATE INDEX ON child (id)', 'CREATE INDEX ON child (id, j) WHERE id < 900',
                           'CREATE INDEX ON child (j); CREATE INDEX ON child (id)']);
        CREATE INDEX ON parent (id);
        ANALYZE parent, child;
        UPDATE pg_class SET reltuples = reltuples * factor
        WHERE oid = (SELECT pick('{parent, child, child}'::regclass[]));
    END IF;
    RETURN concat_ws(', ', factor, set_config('random_page_cost', pick('{0.1, 4}'::text[]), true),
                     set_config('hwc.force', pick('{on, on, off}'::text[]), true));
END $$;

-- "failure" describes the case if hwc gets it wrong.  Another plan may avoid stock's division by zero.
CREATE FUNCTION try_case(n int, OUT taken bool, OUT failure text) LANGUAGE plpgsql AS $$
DECLARE
    recipe text := (random_recipe()).recipe;
    query text;
    stock text;
    columns text;
    described text := '';
    name text;
BEGIN
    FOREACH name IN ARRAY '{parent, child}'::text[] LOOP
        columns := format('%s AS k, %s AS j, %s AS i, (%s)::numeric(12, 2) AS n',
                          value_of(recipe, 'id % ' || pick(ARRAY[3, 50, 700])), value_of('s', 'id % 4'),
                          value_of('h', 'id'), value_of('h / 100.0', 'id'));
        EXECUTE format('CREATE TABLE %s AS SELECT id, %s FROM generate_series(1, %s) id',
                       name, columns, CASE name WHEN 'child' THEN n ELSE 120 END);
        described := described || columns || '; ';
    END LOOP;
    described := described || random_statistics() || '; ' || random_settings();
    query := random_query();
    stock := outcome(query, false);
    IF outcome(query, true) <> stock AND stock <> 'error 22012' THEN
        failure := format('%s rows; %s; %s', n, described, query);
    END IF;
    taken := CASE WHEN current_setting('hwc.force')::bool THEN has_pass(query) END;
    SET LOCAL work_mem = '64MB';
    DROP TABLE parent, child;
END $$;

SET jit = off;
SELECT count(*) AS cases, avg(taken::int) > 0.6 AS most_taken, string_agg(failure, E'\n') AS failures
FROM unnest('{0, 1, 100, 100, 2000}'::int[]) AS n, generate_series(1, 50) AS round, try_case(n + 0 * round);

-- A pass sees other rows than the calls do, and in another order.
CREATE TABLE parent AS SELECT id FROM generate_series(1, 5) id;
CREATE TABLE child AS SELECT id, id % 7 AS k FROM generate_series(1, 50) id;
SELECT outcome(query, true) AS ours, outcome(query, true) = outcome(query, false) AS same, has_pass(query)
FROM unnest(ARRAY[
    'SELECT (SELECT sum(id) FROM child WHERE k = p.id) FROM parent p',
    'SELECT (SELECT sum(1 / k) FROM child WHERE k = p.id) FROM parent p',
    'SELECT (SELECT 1 / count(*) FROM child WHERE k = p.id) FROM parent p',
    'SELECT (SELECT 1 / count(*) FROM child WHERE k = p.id AND k < 5) FROM parent p',
    'SELECT (SELECT sum(id) FROM child WHERE k < p.id) FROM parent p',
    'SELECT (SELECT id FROM child WHERE k = p.id) FROM parent p',
    'SELECT (SELECT id FROM child WHERE k = p.id AND (id < 8 OR k = 0)) FROM parent p',
    'SELECT (SELECT id FROM child WHERE k = p.id LIMIT 1) FROM parent p',
    'SELECT (SELECT array_agg(id) FROM child WHERE k = p.id) FROM parent p',
    'SELECT (SELECT sum(id / 7::float8) FROM child WHERE k = p.id) FROM parent p',
    'SELECT id NOT IN (SELECT nullif(k, 3) FROM child) FROM parent',
    'SELECT 1 / (id - 1) NOT IN (SELECT k FROM child WHERE id < 0) FROM parent',
    'SELECT array_agg(l.id) FROM parent p, LATERAL (SELECT id FROM child WHERE k = p.id ORDER BY id DESC LIMIT 2) l',
    'SELECT n FROM (SELECT (SELECT count(*) FROM child WHERE k = p.id) AS n,
                           (SELECT 9 / count(*) FROM child WHERE k = p.id) AS unused FROM parent p) s',
    'SELECT array_agg((SELECT sum(id) FROM child WHERE k = p.id)) FROM (TABLE parent ORDER BY id DESC) p',
    'WITH c AS (SELECT k FROM child ORDER BY id LIMIT 3) SELECT * FROM parent WHERE id NOT IN (TABLE c)'
    ]) query;

SET client_min_messages = warning;
DROP SCHEMA subquery_random CASCADE;
