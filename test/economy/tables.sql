-- The awkward data of economy_test.py.  Every table has the columns of rows_between(), and "id" is
-- unique in each.  ANALYZE reads every row, so the statistics are the same each time.
SET client_min_messages = warning;

-- "ref" is uniform, half of "skew" is 1, "grp" and "echo" are correlated, and "amount" has NULLs.
CREATE FUNCTION rows_between(first int, last int)
RETURNS TABLE (id int, ref int, skew int, grp int, echo int, amount numeric(10, 2), day date,
               tenant text, label text)
LANGUAGE sql AS $$
    SELECT i, 1 + (hashint4(i) & 2147483647) % 4000, 4000 / (1 + (hashint4(-i) & 2147483647) % 4000),
           i % 100, i % 100, nullif(i % 9973, i % 10 * 997) / 7.0, date '2020-01-01' + i / 50,
           'tenant' || i % 200, md5(i::text)
    FROM generate_series(first, last) i
$$;

CREATE TABLE fact AS SELECT * FROM rows_between(1, 60000);
ALTER TABLE fact ADD PRIMARY KEY (id), ALTER id SET STATISTICS 200;
CREATE INDEX ON fact (ref);
CREATE INDEX ON fact (grp);
CREATE INDEX ON fact USING brin (day) WITH (pages_per_range = 16);

CREATE TABLE dim AS SELECT * FROM rows_between(1, 4000);
ALTER TABLE dim ADD PRIMARY KEY (id);

-- In every third row, the last four values are long and in the TOAST table.
CREATE TABLE toasted (LIKE dim, body text, doc jsonb, tags int[], big numeric)
WITH (toast_tuple_target = 256);
ALTER TABLE toasted ALTER body SET STORAGE EXTERNAL, ALTER doc SET STORAGE EXTERNAL,
    ALTER tags SET STORAGE EXTERNAL, ALTER big SET STORAGE EXTERNAL;
INSERT INTO toasted
SELECT r.*, repeat(label, 1 + long * (20 + id % 2)),
       jsonb_build_object('status', 's' || id % 16, 'n', ref, 'text', repeat(label, long * 20)),
       grp || array_fill(ref, ARRAY[long * 120]), (id || repeat('7', long * 500))::numeric
FROM rows_between(1, 15000) r, CAST(id % 3 = 0 AS int) long;
ALTER TABLE toasted ADD PRIMARY KEY (id);
CREATE INDEX ON toasted (ref);
CREATE INDEX ON toasted ((doc ->> 'status'));

-- Here they are always long, are compressed, and stay in the row.
CREATE TABLE packed (LIKE toasted) WITH (toast_tuple_target = 1000);
ALTER TABLE packed ALTER body SET STORAGE MAIN, ALTER doc SET STORAGE MAIN,
    ALTER tags SET STORAGE MAIN;
INSERT INTO packed
SELECT *, repeat(label, 100 + id % 3),
       jsonb_build_object('status', 's' || id % 16, 'n', ref, 'text', repeat(label, 300)),
       grp || array_fill(ref, ARRAY[400]), (id || repeat('7', 2000))::numeric
FROM rows_between(1, 5000);
ALTER TABLE packed ADD PRIMARY KEY (id);

CREATE TABLE queue AS SELECT * FROM rows_between(1, 30000);
ALTER TABLE queue ADD PRIMARY KEY (id);
CREATE INDEX ON queue (ref);
CREATE INDEX ON queue (grp);

CREATE TABLE stale AS SELECT * FROM rows_between(1, 600) WHERE grp < 50;
ALTER TABLE stale ADD PRIMARY KEY (id);
CREATE INDEX ON stale (ref);

VACUUM (FREEZE, ANALYZE) fact, dim, toasted, packed, queue, stale;

-- Most rows and index entries of "queue" are dead, and "stale" has outgrown its statistics.
DELETE FROM queue WHERE id <= 24000 AND id % 50 <> 0;
UPDATE queue SET grp = 99 WHERE grp < 20;
INSERT INTO stale SELECT * FROM rows_between(601, 15000);

-- These have no statistics.
CREATE TABLE raw AS SELECT * FROM rows_between(1, 15000);
CREATE TABLE tiny AS SELECT * FROM rows_between(1, 5);

-- The target of INSERT ... SELECT, which is filled anew for every run.
CREATE TABLE ledger (id int PRIMARY KEY, ref int);
CREATE PROCEDURE refill_ledger() LANGUAGE sql AS $$
    TRUNCATE ledger;
    INSERT INTO ledger SELECT i, i FROM generate_series(-29000, 1000) i;
    ANALYZE ledger;
$$;
CALL refill_ledger();
