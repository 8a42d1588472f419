-- Random patterns match, and random strings are ordered, as on stock.
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/random.sql

CREATE FUNCTION string_of(parts text[], most int) RETURNS text LANGUAGE sql
    AS $$SELECT coalesce(string_agg(pick(parts), ''), '') FROM generate_series(1, draw(most + 1))$$;

-- The first rows are ASCII, so that all strings of some batches are.
CREATE TABLE strings AS
SELECT id, nullif(string_of(parts, CASE WHEN id % 50 = 0 THEN 90 ELSE 7 END), 'b') AS s, string_of(parts, 3) AS t
FROM generate_series(1, 300) id,
     LATERAL (SELECT ARRAY['a', 'a', 'b', 'c', 'abc', 'A', 'B', 'ch', 'h', 'I', 'i', '1', '10', '9', ' ', '-', '.', '_', E'\n']
                     || CASE WHEN id > 150 THEN ARRAY['é', 'É', 'ı', '€', '٣', '１', '😀', U&'\0301', '·'] END) p (parts);
INSERT INTO strings VALUES (301, repeat('abc é', 2000), 'a');

CREATE FUNCTION random_regex(depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text := '';
BEGIN
    FOR part IN 0..draw(3) LOOP
        result := result || CASE
            WHEN depth > 0 AND draw(4) = 0
            THEN pick(ARRAY['(', '(', '(', '(?:', '(?:', '(?=', '(?<!']) || random_regex(depth - 1) || ')'
            ELSE pick(ARRAY['a', 'b', 'abc', 'abc', 'bca', 'A', 'i', 'é', '€', '.', '.', '\.', '[a-c]', '[^a]', '[é-€]',
                            '\d', '\w', '\W', '\s', '[[:upper:]]', '[\D1]', '\x61', '\n', '()'])
            END || pick(ARRAY['', '', '', '', '', '', '*', '+', '?', '*?', '{2}', '{0,3}'])
            || CASE WHEN draw(4) = 0 THEN pick(ARRAY['|', '|', '|', '^', '$', '$', '\y', '\m', '\Y', '\Z', '\1', ')']) ELSE '' END;
    END LOOP;
    RETURN result;
END $$;

CREATE FUNCTION try_pattern(OUT taken bool, OUT raised bool, OUT failure text) LANGUAGE plpgsql AS $$
DECLARE
    subject text := format('s COLLATE %I', pick('{C, icu_order, icu_turkish, libc_order}'::text[]));
    regex text := pick(ARRAY['', '', '', '', '^', '^', '\A', '(?i)', '(?n)', '(?w)^', '(?x)', '(?b)', '***=']) || random_regex(2);
    wildcards text := string_of(ARRAY['%', '%', '%', '_', '_', 'a', 'a', 'b', 'bc', 'é', '\_', '€'], 6);
    query text := format($q$SELECT id, %1$s ~ %2$L, %1$s !~* %2$L, %1$s LIKE %3$L, %1$s NOT ILIKE %3$L, %1$s SIMILAR TO %3$L, $q$
                         || pick(ARRAY['substring(%1$s FROM %2$L)', 'regexp_match(%1$s, %2$L)', 'regexp_count(%1$s, %2$L)',
                                       $q$regexp_like(%1$s, %2$L, 'i')$q$, $q$regexp_like(%1$s, %2$L, 'n')$q$,
                                       $q$regexp_replace(%1$s, %2$L, '<\&>', 'gi')$q$])
                         || ' FROM strings WHERE id <= 300', subject, regex, wildcards);
    before bigint := executions('scan');
    stock text := outcome(query, false);
    ours text := outcome(query, true);
BEGIN
    raised := stock LIKE 'error%';
    taken := executions('scan') > before;
    failure := CASE WHEN stock <> ours THEN query END;
END $$;

SELECT count(*) AS cases, bool_and((c).taken) FILTER (WHERE NOT (c).raised) AS taken,
       avg((c).raised::int) BETWEEN 0.02 AND 0.3 AS some_raised, string_agg((c).failure, E'\n') AS failures
FROM (SELECT try_pattern() AS c FROM generate_series(1, 400) OFFSET 0) cases;

-- Patterns that change at each rescan, that outgrow the automaton's table, or that no row reaches.
CREATE TABLE long_strings AS SELECT string_of('{a, b}', 60) AS s FROM generate_series(1, 300);
SELECT count(*) AS cases, string_agg(query, E'\n') FILTER (WHERE outcome(query, false) <> outcome(query, true)) AS failures
FROM unnest(ARRAY[
    $$SELECT p, (SELECT count(*) FROM strings WHERE s ~ p) FROM unnest('{abc, bca, abc, ^a, é$, NULL}'::text[]) p$$,
    $$SELECT s FROM long_strings WHERE s ~ 'a[ab]{14}$'$$,
    $$SELECT id FROM strings WHERE s ~ '(a{200}){30}|é'$$,
    $$SELECT CASE WHEN id < 0 THEN s ~ '(' END FROM strings$$,
    $$SELECT id > 5 AND s ~ '(' FROM strings LIMIT 5$$]) query;

-- Each pair of strings, and the extremes of groups.
SELECT count(*) AS cases, string_agg(query, E'\n') FILTER (WHERE outcome(query, false) <> outcome(query, true)) AS failures
FROM unnest('{C, icu_order, icu_numbers, icu_turkish, libc_order}'::text[]) name,
     unnest(ARRAY[
        $$SELECT a.id, sum(b.id) FILTER (WHERE a.s < b.t COLLATE %1$I), sum(b.id) FILTER (WHERE a.t >= b.t COLLATE %1$I),
                 sum(b.id) FILTER (WHERE a.t::bpchar > b.t::bpchar COLLATE %1$I)
          FROM strings a, strings b WHERE a.id <= 300 GROUP BY 1$$,
        $$SELECT id %% 40, min(s COLLATE %1$I), max(s COLLATE %1$I), min(t::bpchar COLLATE %1$I),
                 max(t::bpchar COLLATE %1$I) FILTER (WHERE id > 9)
          FROM strings GROUP BY 1$$]) form,
     format(form, name) query;

SET client_min_messages = warning;
DROP SCHEMA text_random CASCADE;
