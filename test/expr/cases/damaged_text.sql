-- Strings that are not valid UTF8, which a cast or an old bug can leave in a table.
CREATE CAST (bytea AS text) WITHOUT FUNCTION;
CREATE TABLE damaged AS
SELECT n, bytes::text AS t
FROM unnest(ARRAY['caf\303\251', 'caf\303', 'ca\000fe', 'caf\303\000de', '\251x', '\303A', '\300\201',
                  'c\301\241fe']::bytea[])
     WITH ORDINALITY s (bytes, n);
CREATE COLLATION unicode_case (provider = libc, locale = 'C.utf8');

SELECT format('SELECT %s, %s FROM damaged WHERE n = %1$s', n, call)
FROM generate_series(1, 8) n,
     unnest(ARRAY['length(t)', 'textsend(substring(t, 1, 3))', 'textsend(substring(t, 4))',
                  'textsend(upper(t COLLATE unicode_case))', $$t COLLATE unicode_case ILIKE '%E'$$,
                  $$t LIKE '%f_'$$, $$t LIKE '_x%'$$, $$strpos(t, 'e')$$, $$starts_with(t, 'ca')$$,
                  'textsend(trim(t))', 'textsend(left(t, 4))', 'textsend(right(t, 2))',
                  $$textsend(split_part(t, 'f', 2))$$, $$textsend(replace(t, 'f', 'ff'))$$]) call
ORDER BY 1 \gexec

-- Enough rows for a regular expression's automaton, and for the search for its literal.
SELECT n, count(*) FILTER (WHERE t ~ 'cafe'), count(*) FILTER (WHERE t ~ 'f.\d$')
FROM (SELECT n, t || i AS t FROM damaged, generate_series(1, 40) i OFFSET 0) s
GROUP BY n ORDER BY n;
