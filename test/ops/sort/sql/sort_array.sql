-- hwc_sort()
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS hwc;
RESET client_min_messages;
\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/support/collations.sql
\set ECHO all

SELECT hwc_sort(ARRAY[3, -1, 2147483647, -2147483648, 3]),
       hwc_sort(ARRAY[3, -1, 9223372036854775807, -9223372036854775808], descending => true);

-- NULLs go where ORDER BY puts them.
SELECT hwc_sort(ARRAY[2, NULL, 1]), hwc_sort(ARRAY[2, NULL, 1], true),
       hwc_sort(ARRAY[NULL, NULL]::text[]);
SELECT hwc_sort(NULL::int[]) IS NULL AS null_array, hwc_sort(ARRAY[1], NULL) IS NULL AS null_direction,
       hwc_sort('{}'::int[]) AS empty, hwc_sort(ARRAY['one']) AS single;

-- Subscripts, and the images of equal values, are kept.
SELECT hwc_sort('[5:7]={3,1,2}'::int[]), hwc_sort('[-1:0]={b,a}'::text[]),
       hwc_sort('3 1 2'::int2vector);
SELECT hwc_sort('{NaN,-0,1,-Infinity}'::float8[]), hwc_sort('{1.50,NaN,-2,1.2}'::numeric[]);
SELECT hwc_sort(ARRAY['b', 'A', 'a', 'B'] COLLATE "C") AS c,
       hwc_sort(ARRAY['b', 'A', 'a', 'B'] COLLATE icu_order) =
           CASE WHEN :'has_icu' THEN '{a,A,b,B}'::text[] ELSE '{A,B,a,b}' END AS icu,
       hwc_sort(ARRAY[(2, 'a'::text), (1, 'b'::text)]) AS records;

-- The argument is left alone, and one call site can take both directions.
SELECT descending, hwc_sort(a, descending), hwc_sort(a::text[], descending), a
FROM (SELECT ARRAY[2, 3, 1] OFFSET 0) AS input (a), unnest(ARRAY[false, true, false]) descending;

SELECT hwc_sort(ARRAY[[2, 1], [4, 3]]);
\echo :LAST_ERROR_SQLSTATE
SELECT hwc_sort(ARRAY['{}'::json]);
\echo :LAST_ERROR_SQLSTATE

-- Against array_agg(... ORDER BY ...), around a batch and beyond the kernel's scratch space.
CREATE FUNCTION pg_temp.sorts_as_stock(a anyarray) RETURNS bool LANGUAGE sql AS $$
    SELECT hwc_sort(a) = array_agg(x ORDER BY x) AND hwc_sort(a, true) = array_agg(x ORDER BY x DESC)
    FROM unnest(a) x
$$;
SET work_mem = '16MB';
SELECT n, pg_temp.sorts_as_stock(array_agg(h)) AS int4,
       pg_temp.sorts_as_stock(array_agg(h::int8 * i)) AS int8,
       pg_temp.sorts_as_stock(array_agg(nullif(h % 1000, 7)::int2)) AS int2,
       pg_temp.sorts_as_stock(array_agg(date '2000-01-01' + h % 9999)) AS date,
       pg_temp.sorts_as_stock(array_agg(h / 7.0::float4) FILTER (WHERE i < 5000)) AS float,
       pg_temp.sorts_as_stock(array_agg(round(h / 7.0, i % 3)) FILTER (WHERE i < 5000)) AS numeric,
       pg_temp.sorts_as_stock(array_agg(h::text) FILTER (WHERE i < 5000)) AS text
FROM unnest(ARRAY[2, 65, 1024, 1025, 140000]) n, generate_series(1, n) i, hashint4(i) h
GROUP BY n ORDER BY n;
