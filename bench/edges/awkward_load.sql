-- Long values: in the TOAST table, and compressed within the row.
CREATE TABLE document AS
SELECT i AS id, 'tenant' || i % 1000 AS tenant,
       (SELECT string_agg(md5((i + j)::text), ' ') FROM generate_series(1, 100) j) AS body,
       (SELECT jsonb_object_agg('k' || j, md5((i + j)::text)) FROM generate_series(1, 100) j)
           || jsonb_build_object('status', 's' || (hashint4(i) & 15), 'stage', i % 16) AS doc
FROM generate_series(1, :rows / 100) i;
CREATE INDEX ON document ((doc ->> 'stage'));

CREATE TABLE packed AS
SELECT i AS id, CASE WHEN i % 3 = 0 THEN i END AS native,
       jsonb_build_object('ref', i::text, 'status', jsonb_build_object('phase', 'p' || i % 4),
                          'body', repeat(md5(i::text), 300)) AS doc
FROM generate_series(1, :rows / 40) i;

-- Few jobs end before they begin, which the planner cannot know.
CREATE TABLE job AS
SELECT i AS id, i % 50 AS region, i AS began, i + CASE WHEN i % 5000 = 0 THEN -1 ELSE 1 END AS ended,
       md5(i::text) AS name
FROM generate_series(1, :rows / 20) i;
ALTER TABLE job ADD PRIMARY KEY (id);

CREATE TABLE step AS
SELECT i AS id, 1 + (hashint4(i) & 2147483647) % (:rows / 20) AS job, i % 200 AS kind,
       i % 6 AS state, hashint4(i) & 1048575 AS cost
FROM generate_series(1, :rows / 2) i;
CREATE INDEX ON step (job);
CREATE INDEX ON step (kind);

CREATE TABLE link AS
SELECT md5((1 + (hashint4(i) & 2147483647) % (:rows / 20))::text) AS parent,
       md5((1 + (hashint4(-i) & 2147483647) % (:rows / 20))::text) AS child
FROM generate_series(1, :rows / 100) i;
CREATE INDEX ON link (parent);
CREATE INDEX ON link (child);
CREATE TABLE few_links AS SELECT * FROM link ORDER BY 1, 2 LIMIT 40;

CREATE TABLE ledger (id int PRIMARY KEY);

CREATE FUNCTION join_tiny_tables() RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    hits int := 0;
BEGIN
    FOR turn IN 1 .. :rows / 100 LOOP
        PERFORM a.kind, count(*) FROM tiny a JOIN tiny b USING (id) GROUP BY 1 ORDER BY 2;
        hits := hits + found::int;
    END LOOP;
    RETURN hits;
END $$;

CREATE FUNCTION find_first_steps() RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    hits int := 0;
    first int;
BEGIN
    FOR turn IN 1 .. :rows / 100 LOOP
        SELECT id INTO first FROM step WHERE state = turn % 5;
        hits := hits + found::int;
    END LOOP;
    RETURN hits;
END $$;
