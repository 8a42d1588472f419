-- Each fact belongs to a parent and has a kind.  Its columns a, b and c are equal, so the planner
-- underestimates a condition on all three.
CREATE TABLE fact AS
SELECT i AS id, (hashint4(i) & 2147483647) % (:rows / 10) AS parent, i % 100 AS kind,
       i % 32 AS a, i % 32 AS b, i % 32 AS c, (i % 9973 / 7.0)::numeric(10, 2) AS amount,
       md5(i::text) AS label
FROM generate_series(0, :rows - 1) i;
ALTER TABLE fact ADD PRIMARY KEY (id);
CREATE INDEX ON fact (parent);
CREATE INDEX ON fact (label);

CREATE TABLE parent AS SELECT i AS id, i % 50 AS region FROM generate_series(0, :rows / 10 - 1) i;
ALTER TABLE parent ADD PRIMARY KEY (id);

CREATE TABLE kind AS SELECT i AS id, 'kind ' || i AS name FROM generate_series(0, 99) i;
CREATE TABLE small AS SELECT * FROM fact WHERE id < 3000;
CREATE TABLE medium AS SELECT * FROM fact WHERE id < 30000;

CREATE TABLE parted (LIKE fact) PARTITION BY HASH (id);
DO $$
BEGIN
    FOR p IN 0 .. :partitions - 1 LOOP
        EXECUTE format('CREATE TABLE part%s PARTITION OF parted
                        FOR VALUES WITH (MODULUS :partitions, REMAINDER %1$s)', p);
    END LOOP;
    EXECUTE format('CREATE TABLE many_columns AS SELECT id, parent, %s FROM fact WHERE id < :rows / 20',
                   (SELECT string_agg(format('id + %s AS c%1$s', n), ', ') FROM generate_series(1, 200) n));
END $$;
INSERT INTO parted SELECT * FROM fact WHERE id < :rows / 10;

CREATE TABLE long_values (id int PRIMARY KEY, parent int, body text);
INSERT INTO long_values SELECT id, parent, repeat(label, 55) FROM fact WHERE id < :rows / 20;
