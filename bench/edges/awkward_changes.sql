-- This table comes after the vacuum, so it has no statistics.
CREATE TABLE tiny WITH (autovacuum_enabled = off) AS
SELECT i AS id, i AS kind FROM generate_series(1, 5) i;
