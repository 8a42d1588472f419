-- Subqueries that become joins against stock, for random keys, NULLs, empty groups, places in the
-- query and memory.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql

-- Does the plan run a subquery for each row?
CREATE FUNCTION loops(query text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    SET LOCAL hwc.enable = on;
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
    SET LOCAL hwc.enable = off;
    RETURN plan @? '$.** ? (@."Parent Relationship" == "SubPlan" ||
                            (@."Node Type" == "Limit" && exists(@."Parent Relationship")))';
END $$;

CREATE FUNCTION random_correlation() RETURNS text
    RETURN pick(ARRAY['c.k = p.k', 'p.k = c.k', 'c.k = p.k AND c.j = p.j', 'c.j = p.j::int8', 'c.id = p.id']) ||
           pick(ARRAY['', '', ' AND c.i > 0', ' AND c.id < 0']);

CREATE FUNCTION random_scalar() RETURNS text
    RETURN format(pick(ARRAY[
        '(SELECT %s FROM child c WHERE %s)', '(SELECT %s FROM child c WHERE %s)',
        '(SELECT %s FROM child c JOIN parent o ON o.id = c.id WHERE %s)',
        '(SELECT c.i FROM child c WHERE %2$s ORDER BY c.n DESC, c.id LIMIT 1)']),
        pick(ARRAY['count(*)', 'count(c.i)', 'count(DISTINCT c.j)', 'sum(c.n)', 'coalesce(sum(c.n), 0)',
                   'round(avg(c.i), 2)', 'max(c.i)', 'count(*) FILTER (WHERE c.i > 0)',
                   'CASE WHEN count(*) = 0 THEN 7 ELSE min(c.i) END']),
        random_correlation());

CREATE FUNCTION random_query() RETURNS text
    RETURN format(pick(ARRAY[
        'SELECT p.id, %1$s, %2$s FROM parent p',
        'SELECT p.id FROM parent p WHERE p.i < %1$s OR p.j = 1',
        'SELECT p.id FROM parent p WHERE %1$s > 1 AND p.j > 0',
        'SELECT p.j, sum(%1$s), count(%2$s) FROM parent p GROUP BY p.j',
        'SELECT q.id, %1$s FROM parent q LEFT JOIN parent p ON p.id = q.id AND p.j = 2',
        'SELECT id, %1$s FROM parent p FULL JOIN (SELECT id FROM child) q USING (id)',
        'WITH w AS (SELECT p.id, %1$s AS x FROM parent p) SELECT * FROM w ORDER BY x, id LIMIT 20',
        'SELECT p.id FROM parent p WHERE %3$s',
        'SELECT p.id FROM parent p WHERE %3$s',
        'SELECT q.id FROM parent q LEFT JOIN parent p ON p.id = q.id AND p.j = 2 WHERE q.i > 0 AND %3$s',
        'SELECT p.id, l.* FROM parent p, LATERAL %4$s l ORDER BY p.id, l.i',
        'SELECT p.j, count(*), sum(l.i), count(l.x) FROM parent p LEFT JOIN LATERAL %4$s l ON true GROUP BY 1']),
        random_scalar(), random_scalar(),
        format(pick(ARRAY['p.k NOT IN (SELECT k FROM child %s)', 'p.k <> ALL (SELECT DISTINCT k FROM child %s)',
                          'p.j NOT IN (SELECT j::int8 FROM child %s)',
                          'p.id NOT IN (SELECT id FROM child %s UNION SELECT j FROM parent WHERE j > 0)']),
               pick(ARRAY['', 'WHERE k IS NOT NULL AND j > 1', 'WHERE k IS NOT NULL', 'WHERE id < 0'])),
        format('(SELECT c.i, coalesce(c.n, 0) AS x FROM child c WHERE %s ORDER BY c.j %s, c.id LIMIT %s)',
               random_correlation(), pick(ARRAY['', 'DESC']), pick(ARRAY[1, 3, 200])));

-- "failure" describes the case if hwc gets it wrong.
CREATE FUNCTION try_case(n int, OUT taken bool, OUT failure text) LANGUAGE plpgsql AS $$
DECLARE
    recipe text := (random_recipe()).recipe;
    query text := random_query();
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
    IF draw(2) = 0 THEN
        CREATE INDEX ON child (id);
        ANALYZE parent, child;
    END IF;
    described := described || random_settings();
    IF outcome(query, false) <> outcome(query, true) THEN
        failure := format('%s rows; %s; %s', n, described, query);
    END IF;
    taken := NOT loops(query);
    SET LOCAL work_mem = '64MB';
    DROP TABLE parent, child;
END $$;

SELECT count(*) AS cases, avg(taken::int) > 0.8 AS most_taken, string_agg(failure, E'\n') AS failures
FROM unnest('{0, 1, 100, 100, 2000}'::int[]) AS n, generate_series(1, 40) AS round, try_case(n + 0 * round);

-- A join would evaluate these on other rows, or give their rows another order.
CREATE TABLE parent AS SELECT id FROM generate_series(1, 5) id;
CREATE TABLE child AS SELECT id, id % 7 AS k FROM generate_series(1, 50) id;
SELECT outcome(query, true) AS ours, outcome(query, true) = outcome(query, false) AS same, loops(query)
FROM unnest(ARRAY[
    'SELECT (SELECT sum(id) FROM child WHERE k = p.id) FROM parent p',
    'SELECT (SELECT sum(1 / k) FROM child WHERE k = p.id) FROM parent p',
    'SELECT (SELECT 1 / count(*) FROM child WHERE k = p.id) FROM parent p',
    'SELECT (SELECT sum(id) FROM child WHERE k < p.id) FROM parent p',
    'SELECT (SELECT id FROM child WHERE k = p.id) FROM parent p',
    'SELECT (SELECT id FROM child WHERE k = p.id LIMIT 1) FROM parent p',
    'SELECT id NOT IN (SELECT nullif(k, 3) FROM child) FROM parent',
    'SELECT array_agg(l.id) FROM parent p, LATERAL (SELECT id FROM child WHERE k = p.id ORDER BY id DESC LIMIT 2) l',
    'SELECT n FROM (SELECT (SELECT count(*) FROM child WHERE k = p.id) AS n,
                           (SELECT 9 / count(*) FROM child WHERE k = p.id) AS unused FROM parent p) s',
    'SELECT array_agg((SELECT sum(id) FROM child WHERE k = p.id)) FROM (TABLE parent ORDER BY id DESC) p',
    'WITH c AS (SELECT k FROM child ORDER BY id LIMIT 3) SELECT * FROM parent WHERE id NOT IN (TABLE c)'
    ]) query;

SET client_min_messages = warning;
DROP SCHEMA subquery_random CASCADE;
