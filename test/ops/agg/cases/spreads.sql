-- Variances and standard deviations have core's digits, whatever the size and the scale of the values.
SELECT setseed(0.5);
CREATE TABLE t AS SELECT (sqrt(i) * 12)::int AS g, nullif((random() * 10 ^ (random() * 9))::int, 1) AS v FROM generate_series(1, 3000) i;
INSERT INTO t SELECT -g, 7 FROM generate_series(1, 3) g, generate_series(1, g);
ANALYZE t;
SELECT g, stddev_samp(v), stddev_pop(v), var_samp(v), var_pop(v) FROM t GROUP BY g ORDER BY g;
SELECT g, stddev_samp(v % 1000), stddev_pop((v % 3)::int2), var_samp(v % 100 - 50) FROM t GROUP BY g ORDER BY g;
SELECT g, stddev_samp(v % 1000 * 0.01), stddev_pop(v * 1e-9), var_pop(round(v % 9, g % 3)), stddev_samp(v * 1000000::int8) FROM t GROUP BY g ORDER BY g;
-- So have their quotients, whose dividends outgrow 128 bits on the way.
SELECT g, stddev_samp(v % 1000) / avg(v % 1000 + 1), avg(-v) / avg(v % 7 + 1), avg(v % 99) / -avg(v % 5000 + 1) FROM t GROUP BY g ORDER BY g;
