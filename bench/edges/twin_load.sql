-- The large statistics target makes ANALYZE read up to 3 million rows, so both twins get one plan.
CREATE TABLE queue WITH (autovacuum_enabled = off) AS
SELECT i AS id, sign(i % 10)::int AS state, repeat('x', 60) AS payload
FROM generate_series(1, :rows / 4) i;
ALTER TABLE queue ADD PRIMARY KEY (id), ALTER payload SET STATISTICS 10000;
CREATE INDEX ON queue (state);
